"""Ops that make a tensor from a value, or a larger one by repeating or padding."""

from typing import Any

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.kernels import allowed
from tb_onnx_names.to_onnx.lowering.ops.pieces import length, shape_of, zero_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("Range")
def sequence(b: OpBuilder, op: Op, start: Value, limit: Value, delta: Value) -> Value:
    if start.elem.is_integer():
        return b.Range(*(allowed(b, "Range", each) for each in (start, limit, delta)))
    # ONNX Runtime adds up the steps, and with them their rounding.
    cast = limit.made_by("Cast")
    if cast and cast.inputs[0].elem.is_integer() and (start.scalar, delta.scalar) == (0, 1):
        count = b.cast(cast.inputs[0])  # Positions that are counted in floats keep the name of their length this way.
    else:
        count = b.cast(b.Ceil(b.Abs(b.Div(b.Sub(limit, start), delta))))
    return b.Add(b.Mul(b.cast(b.Range(0, count, 1), start.elem), delta), start)


@lowers("Fill")
def fill(b: OpBuilder, op: Op, dims: Value, value: Value) -> Value:
    if value.array is None or value.array.dtype == object:
        return b.Expand(value, b.cast(dims))
    return b.full(b.cast(dims), value.array.item(), value.elem)


@lowers("Empty")
def empty(b: OpBuilder, op: Op, dims: Value) -> Value:
    return b.full(b.cast(dims), 0, onnx_type(op.attr("dtype")))


@lowers("ZerosLike", "OnesLike")
def fill_like(b: OpBuilder, op: Op, x: Value) -> Value:
    if x.elem == ir.DataType.STRING:
        return b.Expand(zero_of(x.elem), shape_of(b, x))
    return b.full(shape_of(b, x), op.type == "OnesLike", x.elem)


@lowers("BroadcastTo")
def broadcast_to(b: OpBuilder, op: Op, x: Value, dims: Value) -> Value:
    return b.Expand(x, b.cast(dims))


@lowers("Tile")
def tile(b: OpBuilder, op: Op, x: Value, multiples: Value) -> Value:
    return x if x.dims == () else b.Tile(x, b.cast(multiples))


@lowers("Pad", "PadV2", "MirrorPad")
def pad(b: OpBuilder, op: Op, x: Value, paddings: Value, value: Value | None = None) -> Any:
    if op.attr("mode") == "SYMMETRIC":
        for axis in range(x.rank):
            x = _mirrored(b, x, axis, b.Gather(b.cast(paddings), axis))
        return x
    pads = b.Reshape(b.Transpose(b.cast(paddings), perm=[1, 0]), [-1])
    return b.Pad(x, pads, value, mode="reflect" if op.type == "MirrorPad" else None)


def _mirrored(b: OpBuilder, x: Value, axis: int, sides: Value) -> Value:
    """Pads one axis with its mirror image, edge included, which is a mode that ONNX lacks."""
    if sides.array is not None and not sides.array.any():
        return x
    count = length(b, x, axis)
    places = b.Sub(b.range(b.Add(count, b.Add(b.Gather(sides, 0), b.Gather(sides, 1)))), b.Gather(sides, 0))
    inside = b.Min(b.Max(places, b.Sub(-1, places)), b.Sub(b.Sub(b.Mul(count, 2), 1), places))
    return b.Gather(x, inside, axis=axis)
