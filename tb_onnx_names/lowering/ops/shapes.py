"""Ops that read, change or join shapes. Those whose axes are only known at run time are left to tf2onnx."""

from typing import Any

from tb_onnx_names.graph.model import Value
from tb_onnx_names.lowering.builder import OpBuilder
from tb_onnx_names.lowering.registry import lowers
from tb_onnx_names.program.model import Op


@lowers("Shape")
def shape(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Shape(x) if x.dims is None or None in x.dims else b.const(x.dims)


@lowers("Rank")
def rank(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Size(b.Shape(x)) if x.dims is None else b.const(x.rank)


@lowers("Reshape")
def reshape(b: OpBuilder, op: Op, x: Value, target: Value) -> Value:
    """With a constant shape where one will do, which leaves the nodes that compute the shape unread."""
    dims: Any = op.outputs[0].shape
    if dims is None or 0 in dims:
        return b.Reshape(x, b.cast(target), allowzero=1 if dims and b.opset >= 14 else None)
    sizes = [0 if size is None and _copies_size(b, op, axis) else size for axis, size in enumerate(dims)]
    if sizes.count(None) > 1:
        return b.Reshape(x, b.cast(target))
    return b.Reshape(x, [-1 if size is None else size for size in sizes]) if 0 in sizes else b.reshape(x, dims)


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
    return b.Unsqueeze(x, b.Reshape(b.cast(axis), [1]))


@lowers("Squeeze")
def squeeze(b: OpBuilder, op: Op, x: Value) -> Value:
    axes = op.attr("squeeze_dims")
    if not axes and (x.dims is None or None in x.dims):
        return b.Squeeze(x)
    axes = axes or [axis for axis, size in enumerate(x.known_dims) if size == 1]
    added = x.made_by("Unsqueeze")
    if (
        added
        and x.dims
        and (undone := added.inputs[1].array) is not None
        and sorted(undone % x.rank) == sorted(axis % x.rank for axis in axes)
    ):
        return added.inputs[0]
    return b.Squeeze(x, axes) if axes else x


@lowers("Transpose")
def transpose(b: OpBuilder, op: Op, x: Value, perm: Value) -> Any:
    return NotImplemented if perm.array is None else b.transpose(x, (perm.array % max(perm.array.size, 1)).tolist())


@lowers("ConcatV2")
def concat(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    *parts, axis = inputs
    return NotImplemented if axis.array is None else b.Concat(*parts, axis=axis.array.item())


@lowers("Pack")
def pack(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    parts = [b.Unsqueeze(x, [op.attr("axis")]) for x in inputs]
    return b.Concat(*parts, axis=op.attr("axis")) if len(parts) > 1 else parts[0]


@lowers("Unpack")
def unpack(b: OpBuilder, op: Op, x: Value) -> Any:
    return [b.Gather(x, index, axis=op.attr("axis")) for index in range(op.attr("num"))]


@lowers("Split")
def split(b: OpBuilder, op: Op, axis: Value, x: Value) -> Any:
    return NotImplemented if axis.array is None else b.split(x, op.attr("num_split"), axis.array.item())


@lowers("Fill")
def fill(b: OpBuilder, op: Op, dims: Value, value: Value) -> Value:
    if value.array is None or value.array.dtype == object:
        return b.Expand(value, b.cast(dims))
    return b.full(b.cast(dims), value.array.item(), value.elem)


@lowers("ZerosLike", "OnesLike")
def fill_like(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.full(shape(b, op, x), op.type == "OnesLike", x.elem)


@lowers("BroadcastTo")
def broadcast_to(b: OpBuilder, op: Op, x: Value, dims: Value) -> Value:
    return b.Expand(x, b.cast(dims))


@lowers("Tile")
def tile(b: OpBuilder, op: Op, x: Value, multiples: Value) -> Value:
    return b.Tile(x, b.cast(multiples))


@lowers("Pad", "PadV2", "MirrorPad")
def pad(b: OpBuilder, op: Op, x: Value, paddings: Value, value: Value | None = None) -> Any:
    if op.attr("mode") == "SYMMETRIC":
        return NotImplemented
    pads = b.Reshape(b.Transpose(b.cast(paddings), perm=[1, 0]), [-1])
    return b.Pad(x, pads, value, mode="reflect" if op.type == "MirrorPad" else None)
