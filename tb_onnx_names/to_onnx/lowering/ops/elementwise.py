"""Ops that work on each element alone."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import onnx_ir as ir
import tensorflow as tf

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.kernels import allowed
from tb_onnx_names.to_onnx.lowering.ops.pieces import operand, sibling, signed, widened
from tb_onnx_names.to_onnx.lowering.ops.special import expm1, log1p
from tb_onnx_names.to_onnx.lowering.registry import lowers

_SAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Div Elu Exp Floor Greater Log Mul Neg Reciprocal
Round Selu Sign Sin Sinh Softplus Softsign Sqrt Sub Tan"""
_NODE_TYPES = {name: name for name in _SAME.split()} | {
    "Add": "Add",
    "Inv": "Reciprocal",
    "Rint": "Round",
    "IsNan": "IsNaN",
    "IsInf": "IsInf",
    "RealDiv": "Div",
    "Maximum": "Max",
    "Minimum": "Min",
    "Equal": "Equal",
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "LogicalNot": "Not",
}
_SIGMOID_IS_ONE = 80
"""Far past where it rounds to 1 even in float64, and short of where e to that power overflows float32."""
_TANH_IS_ONE = 7.9074
"""From here on, TensorFlow's float32 tanh gives 1."""


def _elu(b: OpBuilder, op: Op, x: Value, alpha: float = 1) -> Value:
    return b.Where(b.Less(x, 0), b.Mul(expm1(b, op, x), alpha), x)


_IN_FLOAT64: dict[str, Callable[[OpBuilder, Op, Value], Value]] = {
    "Elu": _elu,
    "Selu": lambda b, op, x: b.Mul(_elu(b, op, x, 1.6732632423543772), 1.0507009873554805),
    "Softplus": lambda b, op, x: b.Add(b.Max(x, 0), log1p(b, op, b.Exp(b.Neg(b.Abs(x))))),
    "Softsign": lambda b, op, x: b.Div(x, b.Add(b.Abs(x), 1)),
    "Sinh": lambda b, op, x: b.Mul(b.Sub(expm1(b, op, x), expm1(b, op, b.Neg(x))), 0.5),
    "Cosh": lambda b, op, x: b.Mul(b.Add(b.Exp(x), b.Exp(b.Neg(x))), 0.5),
    "Tan": lambda b, op, x: b.Div(b.Sin(x), b.Cos(x)),
}
"""ONNX Runtime has these nodes for float32 only."""


@lowers(*_NODE_TYPES)
def one_node(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    node_type = _NODE_TYPES[op.type]
    if inputs[0].elem == ir.DataType.DOUBLE and node_type in _IN_FLOAT64:
        return _IN_FLOAT64[node_type](b, op, *inputs)
    if inputs[0].elem.is_integer() and node_type == "Round":
        return inputs
    return b.node(node_type, [allowed(b, node_type, x) for x in inputs])


@lowers("Sigmoid")
def sigmoid(b: OpBuilder, op: Op, x: Value) -> Value:
    """ONNX Runtime's own gives 0 below -18. This form is exact where it is tiny, and rounds near 1 as TensorFlow's."""
    if op.outputs[0].name not in b.exactness.magnified:
        return b.Sigmoid(x)
    wide = widened(b, x)
    power = b.Exp(b.Clip(wide, None, _SIGMOID_IS_ONE))
    return b.Div(power, b.Add(power, 1))


@lowers("Tanh")
def tanh(b: OpBuilder, op: Op, x: Value) -> Value:
    """ONNX Runtime's own passes 1 for some values, and reaches it for others where TensorFlow's has not."""
    if x.elem != ir.DataType.FLOAT or op.outputs[0].name not in b.exactness.magnified:
        return b.Tanh(x)
    rounded = b.cast(b.Tanh(b.cast(x, ir.DataType.DOUBLE)), x.elem)
    return b.Where(b.Less(b.Abs(x), _TANH_IS_ONE), rounded, b.Clip(x, -1, 1))


@lowers("AddV2")
def add(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    return _celu(b, op) or b.Add(allowed(b, "Add", x), allowed(b, "Add", y))


def _celu(b: OpBuilder, add: Op) -> Value | None:
    """Keras's `maximum(x, 0) + alpha * expm1(minimum(x, 0) / alpha)` as one node."""
    above, scaled = sibling(b, add, 0, "Maximum"), sibling(b, add, 1, "Mul")
    grown = sibling(b, scaled, 1, "Expm1")
    divided = sibling(b, grown, 0, "RealDiv")
    below = sibling(b, divided, 0, "Minimum")
    if not (above and scaled and grown and divided and below):
        return None
    x, alpha = operand(b, above, 0), operand(b, scaled, 0).scalar
    if x is not operand(b, below, 0) or x.elem != ir.DataType.FLOAT or alpha is None or alpha <= 0:
        return None
    if [operand(b, each, 1).scalar for each in (above, below, divided)] != [0, 0, alpha]:
        return None
    b.absorb(above, below, divided, grown, scaled)
    return b.Celu(x, alpha=alpha)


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


@lowers("BiasAdd", "BiasAddV1")
def bias_add(b: OpBuilder, op: Op, x: Value, bias: Value) -> Value:
    if op.attr("data_format", "NHWC").startswith("NC") and x.rank > 2:
        bias = b.Unsqueeze(bias, list(range(1, x.rank - 1)))
    return b.Add(x, bias)


@lowers("AddN")
def add_n(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    return reduce(b.Add, inputs)


@lowers("Relu")
def relu(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Max(x, 0) if x.elem.is_integer() else b.Relu(x)


@lowers("Relu6")
def relu6(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Clip(x, 0, 6)


@lowers("LeakyRelu")
def leaky_relu(b: OpBuilder, op: Op, x: Value) -> Value:
    if x.elem == ir.DataType.DOUBLE:
        return b.Where(b.Greater(x, 0), x, b.Mul(x, op.attr("alpha")))
    return b.LeakyRelu(x, alpha=op.attr("alpha"))


@lowers("Rsqrt")
def rsqrt(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Reciprocal(b.Sqrt(x))


@lowers("Square")
def square(b: OpBuilder, op: Op, x: Value) -> Value:
    x = allowed(b, "Mul", x)
    return b.Mul(x, x)


@lowers("SquaredDifference")
def squared_difference(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    return square(b, op, b.Sub(x, y))


@lowers("IsFinite")
def is_finite(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Less(b.Abs(x), math.inf)


@lowers("ClipByValue")
def clip(b: OpBuilder, op: Op, x: Value, low: Value, high: Value) -> Value:
    return b.Max(b.Min(x, high), low)


@lowers("Less")
def less(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    masked = sibling(b, op, 0, "BitwiseAnd")
    bits = sibling(b, masked, 0, "Bitcast")
    if masked and bits and bits.attr("T") == tf.float32 and (operand(b, masked, 1).scalar, y.scalar) == (-(2**31), 0):
        b.absorb(bits, masked)  # Keras's signbit, which its argmax calls too.
        return b.Less(signed(b, operand(b, bits, 0)), 0)
    return b.Less(allowed(b, "Less", x), allowed(b, "Less", y))


@lowers("NotEqual")
def not_equal(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    return b.Not(b.Equal(x, y))


@lowers("Select", "SelectV2")
def select(b: OpBuilder, op: Op, condition: Value, x: Value, y: Value) -> Value:
    if op.type == "Select" and 0 < condition.rank < x.rank:  # A vector picks rows.
        condition = b.Unsqueeze(condition, list(range(1, x.rank)))
    return b.Where(condition, x, y)


@lowers("Softmax", "LogSoftmax")
def softmax(b: OpBuilder, op: Op, x: Value) -> Any:
    return b.node(op.type, [x], {"axis": -1})
