"""Ops that write elements to given indices, or reduce them by segment."""

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, as_index, flat, length, reshaped, shape_of
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import longest
from tb_onnx_names.to_onnx.lowering.registry import lowers

_REDUCTIONS = dict.fromkeys(["Sum", "Add", "Sub", "Mean", "SqrtN"], "add") | {"Prod": "mul", "Max": "max", "Min": "min"}
_FIRST_OPSET = {"add": 16, "mul": 16, "max": 18, "min": 18}


def _into_rows(b: OpBuilder, table: Value, rows: Value, updates: Value, reduction: str | None) -> Value:
    """Combines the rows of `updates` into those of `table` that the column `rows` names.

    ScatterND would be shorter, but ONNX Runtime spreads its updates over threads and loses some that share an index.
    """
    if reduction and b.opset < _FIRST_OPSET[reduction]:
        raise Unsupported(
            f"opset {b.opset} cannot scatter with '{reduction}'. Use --opset {_FIRST_OPSET[reduction]} or later"
        )
    if reduction and table.elem == ir.DataType.FLOAT16:  # ONNX Runtime fails on these only when it runs.
        table, updates = b.cast(table, ir.DataType.FLOAT), b.cast(updates, ir.DataType.FLOAT)
    return b.ScatterElements(table, b.Expand(rows, shape_of(b, updates)), updates, reduction=reduction)


def _scattered(b: OpBuilder, op: Op, x: Value, indices: Value, updates: Value, reduction: str | None) -> Value:
    if op.attr("bad_indices_policy") == "IGNORE":
        raise Unsupported("ONNX cannot ignore indices that are out of range. Leave them out")
    if indices.rank == 1:
        raise Unsupported("its indices are a vector, which is ambiguous. Give them a last axis of coordinates")
    depth = indices.known_dims[-1]
    if depth is None:
        raise Unsupported("the size of its indices' last axis is unknown. Fix it with tf.ensure_shape")
    coordinates = b.Flatten(b.cast(indices), axis=indices.rank - 1)
    rows = b.Gather(coordinates, [0], axis=1) if depth > 1 else coordinates
    for axis in range(1, depth):
        rows = b.Add(b.Mul(rows, length(b, x, axis)), b.Gather(coordinates, [axis], axis=1))
    table = _into_rows(b, b.Flatten(x, axis=depth), rows, b.Flatten(updates, axis=indices.rank - 1), reduction)
    return reshaped(b, table, shape_of(b, x))


@lowers("TensorScatterUpdate", "TensorScatterAdd", "TensorScatterSub", "TensorScatterMax", "TensorScatterMin")
def tensor_scatter(b: OpBuilder, op: Op, x: Value, indices: Value, updates: Value) -> Value:
    kind = op.type.removeprefix("TensorScatter")
    return _scattered(b, op, x, indices, b.Sub(0, updates) if kind == "Sub" else updates, _REDUCTIONS.get(kind))


@lowers("InplaceUpdate")
def update_rows(b: OpBuilder, op: Op, x: Value, rows: Value, updates: Value) -> Value:
    return b.ScatterND(x, b.Unsqueeze(b.cast(rows), [1]), updates)


@lowers("ScatterNd")
def scatter(b: OpBuilder, op: Op, indices: Value, updates: Value, shape: Value) -> Value:
    zeros = b.full(b.cast(shape), 0, updates.elem)
    zeros.dims = op.outputs[0].shape
    return _scattered(b, op, zeros, indices, updates, "add")


@lowers("SparseToDense")
def sparse_to_dense(b: OpBuilder, op: Op, indices: Value, shape: Value, values: Value, default: Value) -> Value:
    indices = b.cast(indices) if indices.rank == 2 else b.Reshape(b.cast(indices), [-1, 1])
    values = values if values.rank else b.Expand(values, b.size(indices, 0))
    return b.ScatterND(b.Expand(default, b.cast(shape)), indices, values)


@lowers("InvertPermutation")
def invert_permutation(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.ScatterElements(x, x, b.cast(b.range(length(b, x, 0)), x.elem))


@lowers("DynamicStitch", "ParallelDynamicStitch")
def stitch(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    pairs = list(zip(inputs[: op.attr("N")], inputs[op.attr("N") :], strict=True))
    rows = b.Concat(*(b.Reshape(b.cast(indices), [-1, 1]) for indices, _ in pairs), axis=0)
    updates = b.Concat(*(b.Flatten(data, axis=indices.rank) for indices, data in pairs), axis=0)
    count = _count(b, rows)
    table = b.full(b.Concat(count, b.size(updates, 1), axis=0), 0, updates.elem)
    return _unflattened(b, _into_rows(b, table, rows, updates, None), count, pairs[0][1], pairs[0][0].rank)


def _count(b: OpBuilder, ids: Value) -> Value:
    """One more than the largest, as a vector."""
    return b.Reshape(longest(b, b.Add(flat(b, b.cast(ids)), 1)), [1])


def _unflattened(b: OpBuilder, table: Value, count: Value, like: Value, start: int) -> Value:
    """Gives each row the shape that `like` has from the axis `start` on."""
    if like.dims is None:
        return reshaped(b, table, b.Concat(count, b.Slice(b.Shape(like), [start], [END]), axis=0))
    return reshaped(b, table, b.Concat(count, *(b.size(like, axis) for axis in range(start, like.rank)), axis=0))


def by_segment(b: OpBuilder, kind: str, data: Value, ids: Value, count: Value, empty_is_zero: bool = False) -> Value:
    """Data with a negative id is dropped: it goes to one more row, which is then cut off."""
    count, updates = b.Reshape(b.cast(count), [1]), b.Flatten(data, axis=ids.rank)
    rows = b.Max(b.Reshape(b.cast(ids), [-1, 1]), -1)

    def reduced(values: Value, reduction: str, start: float) -> Value:
        table = b.full(b.Concat(b.Add(count, 1), b.size(values, 1), axis=0), start, values.elem)
        return b.cast(b.Slice(_into_rows(b, table, rows, values, reduction), [0], [-1], [0]), values.elem)

    limits = np.iinfo(data.elem.numpy()) if data.elem.is_integer() else np.finfo(data.elem.numpy())
    table = reduced(updates, _REDUCTIONS[kind], {"Max": limits.min, "Min": limits.max, "Prod": 1}.get(kind, 0))
    if kind in ("Mean", "SqrtN") or (empty_is_zero and kind in ("Max", "Min")):
        members = reduced(b.full(b.Shape(rows), 1, ir.DataType.INT64), "add", 0)
        if kind in ("Max", "Min"):
            table = b.Where(b.Equal(members, 0), 0, table)
        else:
            members = b.cast(b.Max(members, 1), table.elem)
            table = b.Div(table, b.Sqrt(members) if kind == "SqrtN" else members)
    return _unflattened(b, table, count, data, ids.rank)


@lowers("UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMax", "UnsortedSegmentMin")
def segments(b: OpBuilder, op: Op, data: Value, ids: Value, count: Value) -> Value:
    return by_segment(b, op.type.removeprefix("UnsortedSegment"), data, ids, count)


@lowers("SegmentSum", "SegmentProd", "SegmentMax", "SegmentMin", "SegmentMean")
def sorted_segments(b: OpBuilder, op: Op, data: Value, ids: Value) -> Value:
    return by_segment(b, op.type.removeprefix("Segment"), data, ids, _count(b, ids), empty_is_zero=True)


@lowers(*(f"SparseSegment{kind}{end}" for kind in ("Sum", "Mean", "SqrtN") for end in ("", "WithNumSegments")))
def sparse_segments(b: OpBuilder, op: Op, data: Value, indices: Value, ids: Value, count: Value | None = None) -> Value:
    kind = op.type.removeprefix("SparseSegment").removesuffix("WithNumSegments")
    return by_segment(b, kind, b.Gather(data, as_index(b, indices)), ids, count or _count(b, ids))


@lowers("HistogramFixedWidth")
def histogram(b: OpBuilder, op: Op, x: Value, bounds: Value, count: Value) -> Value:
    """Values outside the bounds count for the first or the last bin."""
    low, high, bins = b.Gather(bounds, 0), b.Gather(bounds, 1), b.cast(count, ir.DataType.DOUBLE)
    above, span = (b.cast(b.Sub(each, low), bins.elem) for each in (b.Max(x, low), high))
    ids = b.cast(b.Min(b.Div(above, b.Div(span, bins)), b.Sub(bins, 1)))
    return by_segment(b, "Sum", b.full(shape_of(b, ids), 1, ids.elem), ids, count)
