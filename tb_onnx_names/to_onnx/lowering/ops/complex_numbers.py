"""Complex numbers, which ONNX Runtime does not have. A tensor is held with a last axis for its two parts."""

from typing import Any

import tensorflow as tf

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import NOT_ON_COMPLEX, onnx_type
from tb_onnx_names.to_onnx.lowering.registry import HANDLERS, lowers_for

Parts = tuple[Value, Value]

_PART_BY_PART = """Add AddN AddV2 BroadcastTo ConcatV2 Cumsum ExpandDims Fill GatherNd GatherV2 Mean MirrorPad Neg Pack
Pad PadV2 Reshape ReverseV2 Roll Select SelectV2 Slice Split SplitV Squeeze StridedSlice Sub Sum Tile Transpose Unpack
ZerosLike"""


def parts(b: OpBuilder, x: Value) -> Parts:
    if pair := x.meta.get("parts"):
        return pair
    return b.Gather(x, 0, axis=-1), b.Gather(x, 1, axis=-1)


def joined(b: OpBuilder, re: Value, im: Value) -> Value:
    """The parts must have one shape. If only they are read in the end, the nodes that join them are dropped."""
    x = b.Concat(b.Unsqueeze(re, [-1]), b.Unsqueeze(im, [-1]), axis=-1)
    x.meta["parts"] = re, im
    return x


def _result(b: OpBuilder, op: Op, re: Value, im: Value, index: int = 0) -> Value:
    for part in (re, im):
        part.dims = op.outputs[index].shape or part.dims
    return joined(b, re, im)


@lowers_for("complex", *_PART_BY_PART.split())
def part_by_part(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    """Ops that only move or add values."""
    pairs = [
        parts(b, value) if b.tensors[name].dtype.is_complex else (value, value)
        for name, value in zip(op.inputs, inputs, strict=True)
    ]
    halves = [HANDLERS[op.type](b, op, *half) for half in zip(*pairs, strict=True)]
    if NotImplemented in halves:
        raise Unsupported(NOT_ON_COMPLEX)
    res, ims = ([half] if isinstance(half, Value) else half for half in halves)
    return [_result(b, op, re, im, index) for index, (re, im) in enumerate(zip(res, ims, strict=True))]


@lowers_for("complex", "Shape", "Size", "Rank")
def measure(b: OpBuilder, op: Op, x: Value) -> Any:
    return HANDLERS[op.type](b, op, parts(b, x)[0])


@lowers_for("complex", "Complex")
def from_parts(b: OpBuilder, op: Op, re: Value, im: Value) -> Value:
    """A free size may be 1 in one part alone, so only fixed shapes are sure not to broadcast."""
    if re.dims != im.dims or re.dims is None or None in re.dims:
        re, im = b.Expand(re, b.Shape(im)), b.Expand(im, b.Shape(re))
    return _result(b, op, re, im)


@lowers_for("complex", "Real", "Imag")
def part(b: OpBuilder, op: Op, x: Value) -> Value:
    return parts(b, x)[op.type == "Imag"]


@lowers_for("complex", "Cast")
def cast(b: OpBuilder, op: Op, x: Value) -> Value:
    elem = onnx_type(op.attr("DstT"))
    if not op.attr("SrcT").is_complex:
        return _result(b, op, b.cast(x, elem), b.full(b.Shape(x), 0, elem))
    if op.attr("DstT") == tf.bool:
        raise Unsupported(NOT_ON_COMPLEX)
    return b.cast(x if op.attr("DstT").is_complex else parts(b, x)[0], elem)


@lowers_for("complex", "ComplexAbs")
def magnitude(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Sqrt(_squared_magnitude(b, parts(b, x)))


@lowers_for("complex", "Angle")
def angle(b: OpBuilder, op: Op, x: Value) -> Value:
    return HANDLERS["Atan2"](b, op, *reversed(parts(b, x)))


@lowers_for("complex", "Conj")
def conjugate(b: OpBuilder, op: Op, x: Value) -> Value:
    re, im = parts(b, x)
    return _result(b, op, re, b.Neg(im))


@lowers_for("complex", "Exp")
def exponential(b: OpBuilder, op: Op, x: Value) -> Value:
    re, im = parts(b, x)
    radius = b.Exp(re)
    return _result(b, op, b.Mul(radius, b.Cos(im)), b.Mul(radius, b.Sin(im)))


@lowers_for("complex", "Mul", "Square")
def product(b: OpBuilder, op: Op, x: Value, y: Value | None = None) -> Value:
    return _result(b, op, *_product(b, b.Mul, parts(b, x), parts(b, y or x)))


@lowers_for("complex", "RealDiv", "Div")
def quotient(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    re, im = parts(b, y)
    divisor = _squared_magnitude(b, (re, im))
    re, im = _product(b, b.Mul, parts(b, x), (re, b.Neg(im)))
    return _result(b, op, b.Div(re, divisor), b.Div(im, divisor))


@lowers_for("complex", "MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum")
def matrix_product(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    if len(inputs) == 1:
        return part_by_part(b, op, *inputs)
    operands = [parts(b, each) for each in inputs]
    adjoint = op.attr("adj_x"), op.attr("adj_y")
    x, y = ((re, b.Neg(im) if flag else im) for (re, im), flag in zip(operands, adjoint, strict=True))
    return _result(b, op, *_product(b, lambda *pair: HANDLERS[op.type](b, op, *pair), x, y))


def _product(b: OpBuilder, times: Any, x: Parts, y: Parts) -> Parts:
    return b.Sub(times(x[0], y[0]), times(x[1], y[1])), b.Add(times(x[0], y[1]), times(x[1], y[0]))


def _squared_magnitude(b: OpBuilder, x: Parts) -> Value:
    return b.Add(b.Mul(x[0], x[0]), b.Mul(x[1], x[1]))
