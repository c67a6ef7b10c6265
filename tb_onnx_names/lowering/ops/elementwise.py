"""Ops that work on each element alone."""

from functools import reduce
from typing import Any

import onnx_ir as ir
import tensorflow as tf

from tb_onnx_names.graph.model import Value
from tb_onnx_names.lowering.builder import OpBuilder
from tb_onnx_names.lowering.dtypes import onnx_type
from tb_onnx_names.lowering.registry import lowers
from tb_onnx_names.program.model import Op

_SAME = """Abs Ceil Cos Elu Erf Exp Floor Greater Less Log Mul Neg Pow Reciprocal Relu Selu Sigmoid Sign Sin Softplus
Softsign Sqrt Sub Tanh"""
_NODE_TYPES = {name: name for name in _SAME.split()} | {
    "Add": "Add",
    "AddV2": "Add",
    "RealDiv": "Div",
    "Maximum": "Max",
    "Minimum": "Min",
    "Equal": "Equal",
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "LogicalNot": "Not",
    "SelectV2": "Where",
}


@lowers(*_NODE_TYPES)
def one_node(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    return b.node(_NODE_TYPES[op.type], inputs)


@lowers(
    "Identity",
    "IdentityN",
    "StopGradient",
    "PreventGradient",
    "Snapshot",
    "EnsureShape",
    "CheckNumerics",
    complex_too=True,
)
def identity(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    return inputs


@lowers("Cast")
def cast(b: OpBuilder, op: Op, x: Value) -> Value:
    if op.attr("DstT") == tf.bfloat16 != op.attr("SrcT"):
        x = b.cast(x, ir.DataType.BFLOAT16)  # For its rounding.
    return b.cast(x, onnx_type(op.attr("DstT")))


@lowers("BiasAdd", "BiasAddV1")
def bias_add(b: OpBuilder, op: Op, x: Value, bias: Value) -> Value:
    if op.attr("data_format", "NHWC").startswith("NC") and x.rank > 2:
        bias = b.Unsqueeze(bias, list(range(1, x.rank - 1)))
    return b.Add(x, bias)


@lowers("AddN")
def add_n(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    return reduce(b.Add, inputs)


@lowers("Relu6")
def relu6(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Clip(x, 0, 6)


@lowers("LeakyRelu")
def leaky_relu(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.LeakyRelu(x, alpha=op.attr("alpha"))


@lowers("Rsqrt")
def rsqrt(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Reciprocal(b.Sqrt(x))


@lowers("Square")
def square(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Mul(x, x)


@lowers("SquaredDifference")
def squared_difference(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    return square(b, op, b.Sub(x, y))


@lowers("Erfc")
def erfc(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Sub(1, b.Erf(x))


@lowers("NotEqual")
def not_equal(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    return b.Not(b.Equal(x, y))


@lowers("Select")
def select(b: OpBuilder, op: Op, condition: Value, x: Value, y: Value) -> Value:
    if 0 < condition.rank < x.rank:  # A vector picks rows.
        condition = b.Unsqueeze(condition, list(range(1, x.rank)))
    return b.Where(condition, x, y)


@lowers("Softmax", "LogSoftmax")
def softmax(b: OpBuilder, op: Op, x: Value) -> Any:
    return b.node(op.type, [x], {"axis": -1})
