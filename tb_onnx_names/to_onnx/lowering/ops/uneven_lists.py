"""Ops on lists that are held as their concatenated rows and the length of each element.

An element that was never written has no rows, and the length -1. TensorFlow reads it as zeros, as long as the others.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, first_axes_merged, length, shape_of, zero_of
from tb_onnx_names.to_onnx.lowering.registry import lowers

_UNWRITTEN = -1


@lowers("UnevenTensorListReserve", "UnevenEmptyTensorList")
def reserve(b: OpBuilder, op: Op, element_shape: Value, count: Value) -> Any:
    """A size that is not known yet is 1, and takes on that of the first element by broadcasting."""
    rows = op.outputs[0]
    dims = [0, *(1 if size is None else size for size in (rows.shape or ())[1:])]
    empty = b.Expand(zero_of(onnx_type(rows.dtype)), dims)
    count = b.Reshape(b.cast(count), [1]) if op.type == "UnevenTensorListReserve" else b.const([0])
    return [empty, b.full(count, _UNWRITTEN, ir.DataType.INT64)]


@lowers("UnevenTensorListSplit")
def split(b: OpBuilder, op: Op, x: Value, element_shape: Value, lengths: Value) -> Any:
    return [x, lengths]


@lowers("UnevenTensorListFromTensor")
def unstack(b: OpBuilder, op: Op, x: Value, element_shape: Value) -> Any:
    return [first_axes_merged(b, x), b.Expand(b.size(x, 1), b.size(x, 0))]


@lowers("UnevenTensorListLength")
def count_of(b: OpBuilder, op: Op, rows: Value, lengths: Value) -> Value:
    return length(b, lengths, 0)


@lowers("UnevenTensorListResize")
def resize(b: OpBuilder, op: Op, rows: Value, lengths: Value, count: Value) -> Any:
    count = b.Reshape(b.cast(count), [1])
    return [_sliced(b, rows, b.const([0]), _start(b, lengths, count)), _resized(b, lengths, count)]


@lowers("UnevenTensorListSetItem")
def set_item(b: OpBuilder, op: Op, rows: Value, lengths: Value, index: Value, item: Value) -> Any:
    index = b.Reshape(b.cast(index), [1])
    if op.attr("resize_if_index_out_of_bounds"):
        lengths = _resized(b, lengths, b.Max(b.size(lengths, 0), b.Add(index, 1)))
    return _written(b, rows, lengths, index, item)


@lowers("UnevenTensorListPushBack")
def push_back(b: OpBuilder, op: Op, rows: Value, lengths: Value, item: Value) -> Any:
    return [b.Concat(_shaped_like(b, rows, item), item, axis=0), b.Concat(lengths, b.size(item, 0), axis=0)]


@lowers("UnevenTensorListScatterIntoExistingList")
def scatter(b: OpBuilder, op: Op, rows: Value, lengths: Value, items: Value, indices: Value) -> Any:
    indices = b.cast(indices)
    needed = b.reduce("ReduceMax", b.Concat(b.Add(indices, 1), b.size(lengths, 0), axis=0), [0], keepdims=True)
    state = Value(rows.elem, (None,) * rows.rank), Value(lengths.elem, (None,))
    inner, turn, going = b.loop_body(*state)
    after = _written(inner, *state, inner.Unsqueeze(inner.Gather(indices, turn), [0]), inner.Gather(items, turn))
    body = inner.finish([going, *after])
    return b.loop(length(b, indices, 0), b.const(np.True_), [rows, _resized(b, lengths, needed)], body)


@lowers("UnevenTensorListGetItem")
def get_item(b: OpBuilder, op: Op, rows: Value, lengths: Value, index: Value, element_shape: Value) -> Value:
    index = b.Reshape(b.cast(index), [1])
    own, start = b.Gather(lengths, index), _start(b, lengths, index)
    zeros = _zeros(b, rows, b.Where(b.Less(own, 0), _longest(b, lengths), 0))
    return b.Concat(_sliced(b, rows, start, b.Add(start, b.Max(own, 0))), zeros, axis=0)


@lowers("UnevenTensorListGather")
def gather(b: OpBuilder, op: Op, rows: Value, lengths: Value, indices: Value, element_shape: Value) -> Value:
    starts = b.CumSum(b.Max(lengths, 0), 0, exclusive=1)
    return _stacked(b, rows, b.Gather(starts, indices), b.Gather(lengths, indices))


@lowers("UnevenTensorListStack")
def stack(b: OpBuilder, op: Op, rows: Value, lengths: Value, *unused: Value) -> Value:
    return _stacked(b, rows, b.CumSum(b.Max(lengths, 0), 0, exclusive=1), lengths)


@lowers("UnevenTensorListConcat", "UnevenTensorListConcatV2")
def concat(b: OpBuilder, op: Op, rows: Value, lengths: Value, *unused: Value) -> Any:
    """The rows themselves, unless an element is unwritten. TensorFlow allows that if the others are equally long."""
    is_unwritten = b.Less(lengths, 0)
    with_zeros, as_they_are = b.body(), b.body()
    (joined,) = b.branch(
        b.Greater(b.reduce("ReduceSum", b.cast(is_unwritten), [0]), 0),
        with_zeros.finish([first_axes_merged(with_zeros, stack(with_zeros, op, rows, lengths))]),
        as_they_are.finish([rows]),
    )
    return [joined, b.Where(is_unwritten, _longest(b, lengths), lengths)]


def _written(b: OpBuilder, rows: Value, lengths: Value, index: Value, item: Value) -> list[Value]:
    rows, start = _shaped_like(b, rows, item), _start(b, lengths, index)
    end = b.Add(start, b.Max(b.Gather(lengths, index), 0))
    before, after = _sliced(b, rows, b.const([0]), start), _sliced(b, rows, end, b.const([END]))
    return [b.Concat(before, item, after, axis=0), b.ScatterElements(lengths, index, b.size(item, 0))]


def _stacked(b: OpBuilder, rows: Value, starts: Value, lengths: Value) -> Value:
    """Elements of one length. An unwritten one reads a row of zeros, which is put after the others."""
    places = b.Add(b.Unsqueeze(starts, [1]), b.range(_longest(b, lengths)))
    places = b.Where(b.Unsqueeze(b.Less(lengths, 0), [1]), b.size(rows, 0), places)
    return b.Gather(b.Concat(rows, _zeros(b, rows, b.const([1])), axis=0), places)


def _start(b: OpBuilder, lengths: Value, index: Value) -> Value:
    """The first row of an element. Both are vectors of one number, like the counts and lengths below."""
    return b.reduce("ReduceSum", b.Max(b.Slice(lengths, [0], index), 0), [0], keepdims=True)


def _longest(b: OpBuilder, lengths: Value) -> Value:
    return b.reduce("ReduceMax", b.Concat(lengths, [0], axis=0), [0], keepdims=True)


def _resized(b: OpBuilder, lengths: Value, count: Value) -> Value:
    return b.Slice(b.Concat(lengths, b.full(count, _UNWRITTEN, lengths.elem), axis=0), [0], count)


def _sliced(b: OpBuilder, rows: Value, start: Value, end: Value) -> Value:
    part = b.Slice(rows, start, end, [0])
    part.dims = (None, *rows.known_dims[1:])
    return part


def _zeros(b: OpBuilder, rows: Value, count: Value) -> Value:
    zeros = b.Expand(zero_of(rows.elem), b.Concat(count, b.Slice(shape_of(b, rows), [1], [END]), axis=0))
    zeros.dims = (None, *rows.known_dims[1:])
    return zeros


def _shaped_like(b: OpBuilder, rows: Value, item: Value) -> Value:
    if item.dims is None:
        item.dims = (None,) * rows.rank
    if rows.dims is not None and None not in rows.dims[1:] and rows.dims[1:] == item.dims[1:]:
        return rows
    grown = b.Expand(rows, b.Concat([1], b.Slice(shape_of(b, item), [1], [END]), axis=0))
    grown.dims = (None, *item.dims[1:])
    return grown
