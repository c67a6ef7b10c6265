"""Ops that read, change or join shapes."""

import math
from typing import Any

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.kernels import allowed
from tb_onnx_names.to_onnx.lowering.ops.axes import AroundAxis, permuted
from tb_onnx_names.to_onnx.lowering.ops.pieces import is_size, length, operand, reshaped, shape_of, zero_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("Shape", "ShapeN")
def shape(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    return [shape_of(b, x) for x in inputs]


@lowers("Size")
def size(b: OpBuilder, op: Op, x: Value) -> Value:
    dims: Any = x.dims
    return b.Size(x) if dims is None or None in dims else b.const(math.prod(dims))


@lowers("BroadcastArgs")
def broadcast_shapes(b: OpBuilder, op: Op, *shapes: Value) -> Value:
    one, other = aligned(b, *shapes)
    return b.Where(b.Equal(one, 1), other, one)


def aligned(b: OpBuilder, *shapes: Value) -> list[Value]:
    """The shapes, with ones in front to make them equally long."""
    counts: Any = [each.known_dims[0] for each in shapes]
    if None in counts:
        raise Unsupported("the rank of its input is unknown; declare the model's inputs with --shape")
    return [b.Concat([1] * (max(counts) - count), each, axis=0) for each, count in zip(shapes, counts, strict=True)]


@lowers("Rank")
def rank(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Size(b.Shape(x)) if x.dims is None else b.const(x.rank)


@lowers("Reshape")
def reshape(b: OpBuilder, op: Op, x: Value, target: Value) -> Value:
    """With a constant shape where one will do, which leaves the nodes that compute the shape unread."""
    dims: Any = op.outputs[0].shape
    if dims is None or 0 in dims:
        return reshaped(b, x, b.cast(target))
    sizes = [0 if size is None and _copies_size(b, op, axis) else size for axis, size in enumerate(dims)]
    # A -1 beside a copied size cannot be resolved for an empty batch, so it is used only where the model has one.
    if sizes.count(None) > 1 or (0 in sizes and None in sizes and not _says_rest(b, op, sizes.index(None))):
        return reshaped(b, x, b.cast(target))
    return b.Reshape(x, [-1 if size is None else size for size in sizes]) if 0 in sizes else b.reshape(x, dims)


def _says_rest(b: OpBuilder, reshape: Op, axis: int) -> bool:
    pack = b.maker(reshape.inputs[1], "Pack")
    return pack is not None and operand(b, pack, axis).scalar == -1


def _copies_size(b: OpBuilder, reshape: Op, axis: int) -> bool:
    """Whether the new shape says `tf.shape(x)[axis]` at `axis`."""
    pack = b.maker(reshape.inputs[1], "Pack")
    pick = pack and b.maker(pack.inputs[axis], "StridedSlice")
    source = pick and b.maker(pick.inputs[0], "Shape")
    if not pick or not source or b.values[source.inputs[0]] is not b.values[reshape.inputs[0]]:
        return False
    begin = b.values[pick.inputs[1]].array
    return begin is not None and begin.tolist() == [axis] and pick.attr("shrink_axis_mask") == 1


@lowers("ExpandDims")
def expand_dims(b: OpBuilder, op: Op, x: Value, axis: Value) -> Value:
    y = b.Unsqueeze(x, b.Reshape(b.cast(axis), [1]))
    if y.dims is None and x.dims is not None:
        y.dims = (None,) * (x.rank + 1)
    return y


@lowers("Squeeze")
def squeeze(b: OpBuilder, op: Op, x: Value) -> Value:
    axes = op.attr("squeeze_dims")
    if not axes and (x.dims is None or None in x.dims):
        return b.Squeeze(x)
    axes = axes or [axis for axis, size in enumerate(x.known_dims) if size == 1]
    added = x.made_by("Unsqueeze")
    undone = added.inputs[1].array if added and x.dims else None
    if added and undone is not None and sorted(undone % x.rank) == sorted(axis % x.rank for axis in axes):
        return added.inputs[0]
    return b.Squeeze(x, axes) if axes else x


@lowers("Transpose")
def transpose(b: OpBuilder, op: Op, x: Value, perm: Value) -> Any:
    if perm.array is None:
        return permuted(b, x, perm)
    return b.transpose(x, (perm.array % max(perm.array.size, 1)).tolist())


@lowers("ConcatV2", "Concat")
def concat(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    *parts, axis = inputs if op.type == "ConcatV2" else (*inputs[1:], inputs[0])
    if axis.array is None:
        around = AroundAxis(b, parts[0], axis)
        return around.leave(b.Concat(*map(around.enter, parts), axis=1))
    return b.Concat(*parts, axis=axis.array.item())


@lowers("Pack")
def pack(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    parts = [b.Unsqueeze(x, [op.attr("axis")]) for x in inputs]
    return b.Concat(*parts, axis=op.attr("axis")) if len(parts) > 1 else parts[0]


@lowers("Unpack")
def unpack(b: OpBuilder, op: Op, x: Value) -> Any:
    return [b.Gather(x, index, axis=op.attr("axis")) for index in range(op.attr("num"))]


@lowers("Split")
def split(b: OpBuilder, op: Op, axis: Value, x: Value) -> Any:
    if axis.array is None:
        around = AroundAxis(b, x, axis)
        return list(map(around.leave, split(b, op, b.const(1), around.enter(x))))
    return b.split(x, op.attr("num_split"), axis.array.item())


@lowers("SplitV")
def split_by_sizes(b: OpBuilder, op: Op, x: Value, sizes: Value, axis: Value) -> Any:
    if axis.array is None:
        if sizes.array is not None:  # TensorFlow then infers the shapes as if the axis were the last one.
            raise Unsupported("its axis is computed while the model runs; make the axis a constant")
        around = AroundAxis(b, x, axis)
        return list(map(around.leave, split_by_sizes(b, op, around.enter(x), sizes, b.const(1))))
    along, sizes = axis.array.item(), b.cast(sizes)
    if not is_size(sizes):  # A -1 takes what the others leave.
        rest = b.Sub(length(b, x, along), b.reduce("ReduceSum", b.Max(sizes, 0), [0]))
        sizes = b.Where(b.Less(sizes, 0), rest, sizes)
    return b.node("Split", [x, sizes], {"axis": along}, op.attr("num_split"))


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
