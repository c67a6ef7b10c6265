"""Products, sums and counts of sparse tensors. None makes a sparse operand dense, since that may not fit in memory."""

from typing import Any

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.counting import pinned
from tb_onnx_names.to_onnx.lowering.ops.pieces import known, length, reshaped, shape_of
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import counts_of, places, starts_and_lengths, where
from tb_onnx_names.to_onnx.lowering.ops.scattering import by_segment
from tb_onnx_names.to_onnx.lowering.ops.sparse_entries import Sparse, count_of, groups_of, in_order, keys_of, picked
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("SparseTensorDenseMatMul")
def times_matrix(b: OpBuilder, op: Op, indices: Value, values: Value, shape: Value, matrix: Value) -> Value:
    """Each entry picks a row of the matrix, and the rows are summed by the entries' rows."""
    outer = int(op.attr("adjoint_a"))
    matrix = b.transpose(matrix, [1, 0]) if op.attr("adjoint_b") else matrix
    products = b.Mul(b.Gather(matrix, b.Gather(indices, 1 - outer, axis=1)), b.Unsqueeze(values, [1]))
    return by_segment(b, "Sum", products, b.Gather(indices, outer, axis=1), b.Gather(shape, outer))


@lowers("SparseTensorDenseAdd")
def plus_dense(b: OpBuilder, op: Op, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
    keys = keys_of(b, Sparse(b.cast(indices), values, b.cast(shape)), range(dense.rank))
    return b.Add(dense, reshaped(b, by_segment(b, "Sum", values, keys, b.Size(dense)), shape_of(b, dense)))


@lowers("SparseDenseCwiseMul", "SparseDenseCwiseDiv", "SparseDenseCwiseAdd")
def with_dense(b: OpBuilder, op: Op, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
    """The dense tensor is broadcast, so an axis of size 1 is read at 0."""
    if dense.rank:
        last_axes = b.Gather(indices, list(range(-dense.rank, 0)), axis=1)
        dense = b.GatherND(dense, b.Min(last_axes, b.Sub(shape_of(b, dense), 1)))
    return b.node(op.type.removeprefix("SparseDenseCwise"), [values, dense])[0]


@lowers("SparseAdd", "SparseSparseMaximum", "SparseSparseMinimum")
def with_sparse(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    """An entry that only one side has meets a 0. Only a sum of two entries is dropped for being below the threshold."""
    x, y = Sparse(*inputs[:3]), Sparse(*inputs[3:6])
    both = Sparse(b.Concat(x.indices, y.indices, axis=0), b.Concat(x.values, y.values, axis=0), x.shape)
    firsts, groups = groups_of(b, both, range(x.rank))
    zeros, boundary = b.full(b.Shape(firsts), 0, x.values.elem), b.size(x.values, 0)
    left = b.ScatterElements(zeros, b.Slice(groups, [0], boundary), x.values)
    right = b.ScatterElements(zeros, b.Slice(groups, boundary, b.Shape(groups)), y.values)
    indices = b.Gather(both.indices, firsts)
    if op.type != "SparseAdd":
        return [indices, b.Max(left, right) if op.type.endswith("Maximum") else b.Min(left, right)]
    total = Sparse(indices, b.Add(left, right), x.shape)
    if inputs[6].scalar == 0:
        return total
    is_alone = b.Equal(counts_of(b, groups, length(b, firsts, 0)), 1)
    return picked(b, total, where(b, b.Or(is_alone, b.LessOrEqual(inputs[6], b.Abs(total.values)))))


@lowers("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse")
def reduce_entries(b: OpBuilder, op: Op, indices: Value, values: Value, shape: Value, given: Value) -> Any:
    """A maximum is that of the entries, and 0 only where there are none."""
    x, kind = Sparse(indices, values, shape), "Sum" if "Sum" in op.type else "Max"
    reduced = {axis % x.rank for axis in known(given, "axis").ravel().tolist()}
    others = [axis for axis in range(x.rank) if axis not in reduced]
    is_left = [int(axis in others) for axis in range(x.rank)]
    left = list(range(x.rank)) if op.attr("keep_dims") else others
    shape = b.Gather(b.Add(b.Mul(b.Sub(shape, 1), is_left), 1), left)
    if op.type.endswith("Sparse"):
        firsts, groups = groups_of(b, x, others)
        indices = b.Gather(b.Mul(b.Gather(indices, firsts), is_left), left, axis=1)
        return [indices, by_segment(b, kind, values, groups, length(b, firsts, 0)), shape]
    results = by_segment(b, kind, values, keys_of(b, x, others), count_of(b, x.shape, others), empty_is_zero=True)
    return reshaped(b, results, shape) if left else b.Squeeze(results, [0])


@lowers("SparseSoftmax")
def softmax(b: OpBuilder, op: Op, *parts: Value) -> Value:
    """Over the entries of each row. TensorFlow gives the results in the canonical order."""
    x = in_order(b, Sparse(*parts))
    firsts, rows = groups_of(b, x, range(x.rank - 1))
    count = length(b, firsts, 0)
    powers = b.Exp(b.Sub(x.values, b.Gather(by_segment(b, "Max", x.values, rows, count), rows)))
    return b.Div(powers, b.Gather(by_segment(b, "Sum", powers, rows, count), rows))


@lowers("SparseBincount")
def count_entries(b: OpBuilder, op: Op, indices: Value, values: Value, shape: Value, *settings: Value) -> Value:
    x = Sparse(indices, values, shape)
    leading = range(min(x.rank - 1, 1))
    counts = _counts_by_row(b, op, keys_of(b, x, leading), count_of(b, shape, leading), values, *settings)
    return counts if leading else b.Squeeze(counts, [0])


@lowers("RaggedBincount")
def count_in_rows(b: OpBuilder, op: Op, splits: Value, values: Value, *settings: Value) -> Value:
    _, lengths = starts_and_lengths(b, splits)
    return _counts_by_row(b, op, places(b, lengths)[0], length(b, lengths, 0), values, *settings)


def _counts_by_row(
    b: OpBuilder, op: Op, rows: Value, count: Value, values: Value, size: Value, weights: Value
) -> Value:
    """Values from `size` on are dropped."""
    values, size = b.Reshape(b.cast(values), [-1]), b.cast(pinned(b, size))
    inside = where(b, b.Less(values, size))
    cells, cell_count = b.Gather(b.Add(b.Mul(rows, size), values), inside), b.Mul(count, size)
    if op.attr("binary_output"):
        zeros = b.full(b.Unsqueeze(cell_count, [0]), 0, weights.elem)
        counts = b.ScatterElements(zeros, cells, b.full(b.Shape(cells), 1, weights.elem))
    elif 0 in weights.known_dims:
        counts = counts_of(b, cells, cell_count)
    else:
        counts = by_segment(b, "Sum", b.Gather(b.Reshape(weights, [-1]), inside), cells, cell_count)
    table = reshaped(b, counts, b.Concat(b.Unsqueeze(count, [0]), b.Unsqueeze(size, [0]), axis=0))
    table.dims = (count.scalar, size.scalar)
    return table
