"""Ops that pick elements by their indices, or find indices."""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.kernels import allowed
from tb_onnx_names.to_onnx.lowering.ops.axes import AroundAxis
from tb_onnx_names.to_onnx.lowering.ops.pieces import as_index, known, length, moved, operand, sibling
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import where
from tb_onnx_names.to_onnx.lowering.ops.sparse_entries import coordinates_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("GatherV2", "Gather")
def gather(b: OpBuilder, op: Op, x: Value, indices: Value, axis: Value | None = None) -> Value:
    if axis and axis.array is None and not op.attr("batch_dims"):
        around = AroundAxis(b, x, axis)
        return around.leave(b.Gather(around.enter(x), as_index(b, indices), axis=1))
    along, batch = known(axis, "axis").item() if axis else 0, op.attr("batch_dims", 0)
    if not batch:
        return b.Gather(x, as_index(b, _before_wrapping(b, op, x, along) or indices), axis=along or None)
    batch = batch + indices.rank if batch < 0 else batch
    along %= x.rank
    picked = b.GatherND(moved(b, x, along, batch), b.Unsqueeze(b.cast(indices), [-1]), batch_dims=batch)
    # That is [batch, indices, before the axis, after it], and TensorFlow has the indices in the axis's place.
    end = indices.rank + along - batch
    perm = [*range(batch), *range(indices.rank, end), *range(batch, indices.rank)]
    return b.transpose(picked, [*perm, *range(end, indices.rank + x.rank - batch - 1)])


def _before_wrapping(b: OpBuilder, gather: Op, x: Value, axis: int) -> Value | None:
    """The `i` of Keras's `where(i < 0, i + size, i)`. ONNX counts negative indices from the end by itself."""
    choice = sibling(b, gather, 1, "SelectV2")
    test, wrapped = sibling(b, choice, 0, "Less"), sibling(b, choice, 1, "AddV2")
    if not (choice and test and wrapped) or x.dims is None or x.dims[axis] is None:
        return None
    indices = operand(b, choice, 2)
    same = all(operand(b, each, 0) is indices for each in (test, wrapped))
    if not same or [operand(b, each, 1).scalar for each in (test, wrapped)] != [0, x.dims[axis]]:
        return None
    b.absorb(test, wrapped, choice)
    return indices


@lowers("GatherNd")
def gather_nd(b: OpBuilder, op: Op, x: Value, indices: Value) -> Value:
    if op.attr("bad_indices_policy") == "IGNORE":
        raise Unsupported("ONNX cannot ignore indices that are out of range. Clip them, and mask the result")
    return b.GatherND(x, b.cast(indices))


@lowers("OneHot")
def one_hot(b: OpBuilder, op: Op, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    """By comparison. ONNX's OneHot would count a negative index from the end, where TensorFlow marks nothing."""
    axis = op.attr("axis")
    classes = b.range(b.cast(depth))
    if axis not in (-1, None) and axis < indices.rank:
        classes = b.Unsqueeze(classes, list(range(1, indices.rank - axis + 1)))
    hot = b.Equal(b.Unsqueeze(b.cast(indices), [axis]), classes)
    return hot if (on.scalar, off.scalar) == (1, 0) else b.Where(hot, on, off)


@lowers("Where")
def nonzero(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Transpose(b.NonZero(b.cast(x, ir.DataType.BOOL)), perm=[1, 0])


@lowers("TopKV2")
def top_k(b: OpBuilder, op: Op, x: Value, k: Value) -> Any:
    """Always sorted, which is one of the orders that `sorted=False` allows. Both put the first of equals first."""
    return b.node("TopK", [x, b.Reshape(b.cast(k), [1])], count=2)


@lowers("NthElement")
def nth_element(b: OpBuilder, op: Op, x: Value, n: Value) -> Value:
    count = b.Reshape(b.Add(b.cast(n), 1), [1])
    return b.Gather(b.node("TopK", [x, count], {"largest": int(op.attr("reverse"))}, 2)[0], -1, axis=-1)


@lowers("InTopKV2", "InTopK")
def in_top_k(b: OpBuilder, op: Op, scores: Value, targets: Value, k: Value | None = None) -> Value:
    """False for a target that is out of range, and for a row with a score that is not finite."""
    targets = b.cast(targets)
    inside = b.Min(b.Max(targets, 0), b.Sub(length(b, scores, 1), 1))
    own = b.GatherElements(scores, b.Unsqueeze(inside, [1]), axis=1)
    better = b.reduce("ReduceSum", b.cast(b.Greater(scores, own)), [1])
    finite = b.Equal(b.reduce("ReduceSum", b.Sub(scores, scores), [1]), 0)
    return b.And(b.And(b.Equal(inside, targets), finite), b.Less(better, b.cast(k) if k else op.attr("k")))


@lowers("LowerBound", "UpperBound")
def search_sorted(b: OpBuilder, op: Op, rows: Value, values: Value) -> Value:
    """A binary search of all values at once: it tries to pass each power of two of elements, largest first."""
    count = length(b, rows, 1)
    rounds = b.cast(b.Ceil(b.Div(b.Log(b.cast(b.Add(count, 1), ir.DataType.DOUBLE)), np.log(2).item() - 1e-12)))
    strides = b.const(2 ** np.arange(63, dtype=np.int64))
    passed = Value(count.elem, values.dims)
    inner, turn, going = b.loop_body(passed)
    tried = inner.Min(inner.Add(passed, inner.Gather(strides, inner.Sub(inner.Sub(rounds, 1), turn))), count)
    last = inner.GatherElements(rows, inner.Sub(tried, 1), axis=1)
    passes = inner.Less(last, values) if op.type == "LowerBound" else inner.Not(inner.Less(values, last))
    body = inner.finish([going, inner.Where(passes, tried, passed)])
    return b.loop(rounds, b.const(np.True_), [b.full(b.Shape(values), 0, count.elem)], body)[0]


@lowers("Unique", "UniqueWithCounts", "UniqueV2", "UniqueWithCountsV2")
def unique(b: OpBuilder, op: Op, x: Value, axis: Value | None = None) -> Any:
    along = known(axis, "axis").tolist() if axis and x.rank > 1 else []
    values, _, places, counts = b.node("Unique", [x], {"sorted": 0, "axis": along[0] if along else None}, 4)
    return [values, places, counts]


@lowers("ListDiff")
def difference(b: OpBuilder, op: Op, x: Value, y: Value) -> Any:
    same = b.Equal(b.Unsqueeze(allowed(b, "Equal", x), [1]), allowed(b, "Equal", y))
    places = where(b, b.Equal(b.reduce("ReduceSum", b.cast(same), [1]), 0))
    return [b.Gather(x, places), places]


@lowers("DynamicPartition")
def partition(b: OpBuilder, op: Op, x: Value, parts: Value) -> Any:
    if not parts.rank:
        x, parts = b.Unsqueeze(x, [0]), b.Unsqueeze(parts, [0])
    return [b.GatherND(x, nonzero(b, op, b.Equal(parts, part))) for part in range(op.attr("num_partitions"))]


@lowers("UnravelIndex")
def unravel_index(b: OpBuilder, op: Op, indices: Value, dims: Value) -> Value:
    rank = dims.known_dims[0]
    if rank is None:
        raise Unsupported("the rank of its shape is unknown. Give that shape a fixed length")
    return b.Concat(*(b.Unsqueeze(each, [0]) for each in coordinates_of(b, indices, dims, rank)), axis=0)
