"""Ragged and sparse tensors inside a model. A graph holds each as the dense tensors of its parts."""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import known, shape_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


def _rows(b: OpBuilder, splits: Value) -> tuple[Value, Value]:
    """Where each row starts, and how long it is."""
    splits = b.cast(splits)
    starts = b.Slice(splits, [0], [-1])
    return starts, b.Sub(b.Slice(splits, [1], b.size(splits, 0)), starts)


def _longest(b: OpBuilder, lengths: Value) -> Value:
    return b.Max(b.reduce("ReduceMax", lengths, None), 0)


def _places(b: OpBuilder, lengths: Value) -> tuple[Value, Value, Value]:
    """The splits of rows with these lengths, and the row and the column of each of their values."""
    places = b.NonZero(b.Less(b.range(_longest(b, lengths)), b.Unsqueeze(lengths, [1])))
    return b.CumSum(b.Concat([0], lengths, axis=0), 0), b.Gather(places, 0), b.Gather(places, 1)


@lowers("RaggedTensorToTensor")
def pad_rows(b: OpBuilder, op: Op, shape: Value, values: Value, default: Value, *partitions: Value) -> Value:
    """Each place in a row reads its value, or the default, which is put after the last value."""
    sizes = np.resize(known(shape, "shape"), values.rank + 1)
    inner = all(size in (-1, own) for size, own in zip(sizes[2:], values.known_dims[1:], strict=True))
    if op.attr("row_partition_types") != ["ROW_SPLITS"] or not inner:
        raise Unsupported("only one ragged axis, given by row splits, can be padded, and no later axis with it")
    starts, lengths = _rows(b, partitions[0])
    if sizes[0] >= 0:
        starts, lengths = (b.Slice(b.Pad(each, [0, sizes[0]]), [0], [sizes[0]]) for each in (starts, lengths))
    columns = b.range(b.const(sizes[1]) if sizes[1] >= 0 else _longest(b, lengths))
    places = b.Where(b.Less(columns, b.Unsqueeze(lengths, [1])), b.Add(b.Unsqueeze(starts, [1]), columns), -1)
    filler = b.Expand(default, b.Concat([1], b.Slice(shape_of(b, values), [1], [values.rank]), axis=0))
    return b.Gather(b.Concat(values, filler, axis=0), places)


@lowers("RaggedRange")
def ranges(b: OpBuilder, op: Op, *bounds: Value) -> Any:
    zeros = b.Reshape(b.Mul(b.Add(b.Add(*bounds[:2]), bounds[2]), 0), [-1])
    starts, limits, steps = (b.Add(each, zeros) for each in bounds)
    counts = b.Div(*(b.cast(each, ir.DataType.DOUBLE) for each in (b.Sub(limits, starts), steps)))
    splits, rows, columns = _places(b, b.Max(b.cast(b.Ceil(counts)), 0))
    return [splits, b.Add(b.Gather(starts, rows), b.Mul(b.Gather(steps, rows), b.cast(columns, steps.elem)))]


@lowers("RaggedGather")
def gather_rows(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    if len(inputs) != 3 or inputs[2].rank != 1:
        raise Unsupported("only one ragged axis can be gathered, by a vector of indices")
    splits, values, indices = inputs
    starts, lengths = (b.Gather(each, indices) for each in _rows(b, splits))
    splits, rows, columns = _places(b, lengths)
    return [splits, b.Gather(values, b.Add(b.Gather(starts, rows), columns))]


@lowers("SparseFillEmptyRows")
def fill_empty_rows(b: OpBuilder, op: Op, indices: Value, values: Value, shape: Value, default: Value) -> Any:
    """The new entries go after the old ones, and a stable sort by row puts them in their places."""
    rows = b.Gather(indices, 0, axis=1)
    empty = b.full(b.Gather(shape, [0]), True, ir.DataType.BOOL)
    empty = b.ScatterElements(empty, rows, b.full(b.Shape(rows), False, ir.DataType.BOOL))
    added = b.Transpose(b.NonZero(empty), perm=[1, 0])
    indices = b.Concat(indices, b.Pad(added, b.Concat([0, 0, 0], b.Sub(b.size(shape, 0), 1), axis=0)), axis=0)
    values = b.Concat(values, b.Expand(default, b.size(added, 0)), axis=0)
    order = b.node("TopK", [b.Gather(indices, 0, axis=1), b.size(indices, 0)], {"largest": 0}, 2)[1]
    return [b.Gather(indices, order), b.Gather(values, order), empty]
