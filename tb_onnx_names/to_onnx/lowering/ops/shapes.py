"""Ops that read, change or join shapes."""

import math
from typing import Any

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import UNKNOWN_RANK, Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.axes import AroundAxis, permuted
from tb_onnx_names.to_onnx.lowering.ops.pieces import is_size, length, operand, reshaped, shape_of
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
        raise Unsupported(UNKNOWN_RANK)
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
            raise Unsupported("its axis is computed while the model runs. Make the axis a constant")
        around = AroundAxis(b, x, axis)
        return list(map(around.leave, split_by_sizes(b, op, around.enter(x), sizes, b.const(1))))
    along, sizes = axis.array.item(), b.cast(sizes)
    if not is_size(sizes):  # A -1 takes what the others leave.
        rest = b.Sub(length(b, x, along), b.reduce("ReduceSum", b.Max(sizes, 0), [0]))
        sizes = b.Where(b.Less(sizes, 0), rest, sizes)
    return b.node("Split", [x, sizes], {"axis": along}, op.attr("num_split"))
