"""TensorFlow's lists, held as one tensor of their stacked elements.

A list that was reserved but never written has no element shape yet. It is a vector of zeros, one to an element, and
takes on a shape by broadcasting at the first write.
"""

from typing import Any

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.ops.pieces import first_axes_merged
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("TensorListFromTensor", "TensorListStack")
def same_tensor(b: OpBuilder, op: Op, x: Value, element_shape: Value) -> Value:
    return x


@lowers("TensorListReserve", "EmptyTensorList")
def reserve(b: OpBuilder, op: Op, element_shape: Value, length: Value) -> Value:
    dims = b.Reshape(b.cast(length), [1]) if op.type == "TensorListReserve" else b.const([0])
    if element_shape.array is not None and element_shape.array.ndim == 1 and (element_shape.array >= 0).all():
        dims = b.Concat(dims, b.cast(element_shape), axis=0)
    return b.full(dims, 0, onnx_type(op.attr("element_dtype")))


@lowers("TensorListLength")
def length(b: OpBuilder, op: Op, items: Value) -> Value:
    return b.Gather(b.Shape(items), 0)


@lowers("TensorListGetItem", "TensorListGather")
def get_item(b: OpBuilder, op: Op, items: Value, index: Value, element_shape: Value) -> Value:
    return b.Gather(items, index)


@lowers("TensorListSetItem")
def set_item(b: OpBuilder, op: Op, items: Value, index: Value, item: Value) -> Value:
    index = b.Reshape(b.cast(index), [1])
    count = b.size(items, 0)
    items = _shaped_like(b, items, item)
    if op.attr("resize_if_index_out_of_bounds"):
        items = padded(b, items, b.Max(count, b.Add(index, 1)))
    return _of(b.ScatterND(items, b.Unsqueeze(index, [0]), b.Unsqueeze(item, [0])), item)


@lowers("TensorListPushBack")
def push_back(b: OpBuilder, op: Op, items: Value, item: Value) -> Value:
    return _of(b.Concat(_shaped_like(b, items, item), b.Unsqueeze(item, [0]), axis=0), item)


@lowers("TensorListResize")
def resize(b: OpBuilder, op: Op, items: Value, size: Value) -> Value:
    return padded(b, items, b.Reshape(b.cast(size), [1]))


@lowers("TensorListScatterIntoExistingList")
def scatter(b: OpBuilder, op: Op, items: Value, rows: Value, indices: Value) -> Value:
    first = b.Gather(rows, 0)
    return _of(b.ScatterND(_shaped_like(b, items, first), b.Unsqueeze(b.cast(indices), [1]), rows), first)


@lowers("TensorListConcat", "TensorListConcatV2")
def concat(b: OpBuilder, op: Op, items: Value, *unused: Value) -> Any:
    """Of elements that all have one length. `uneven_lists.py` has the others."""
    items = with_rank(b, items, len(op.outputs[0].shape or [None]))
    return [first_axes_merged(b, items), b.Expand(b.size(items, 1), b.size(items, 0))]


def with_rank(b: OpBuilder, items: Value, element_rank: int) -> Value:
    missing = list(range(items.rank, element_rank + 1))
    return b.Unsqueeze(items, missing) if missing else items


def padded(b: OpBuilder, items: Value, count: Value) -> Value:
    """The list, cut or filled with zeros to `count` elements."""
    pads = b.Concat([0] * items.rank, b.Sub(count, b.size(items, 0)), [0] * (items.rank - 1), axis=0)
    result = b.Pad(items, pads)
    result.dims = (None, *items.known_dims[1:])
    return result


def _shaped_like(b: OpBuilder, items: Value, item: Value) -> Value:
    return _of(b.Expand(with_rank(b, items, item.rank), b.Concat([1], b.Shape(item), axis=0)), item)


def _of(items: Value, item: Value) -> Value:
    items.dims = (None, *item.known_dims)
    return items
