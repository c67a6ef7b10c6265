"""Ops that move or choose the entries of sparse tensors."""

from typing import Any

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import ascending, where
from tb_onnx_names.to_onnx.lowering.ops.sparse_entries import (
    Sparse,
    coordinates_of,
    count_of,
    in_order,
    keys_of,
    picked,
)
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("SparseFillEmptyRows")
def fill_empty_rows(b: OpBuilder, op: Op, indices: Value, values: Value, shape: Value, default: Value) -> Any:
    """The new entries go after the old ones, and a stable sort by row puts them in their places."""
    rows = b.Gather(indices, 0, axis=1)
    empty = b.full(b.Gather(shape, [0]), True, ir.DataType.BOOL)
    empty = b.ScatterElements(empty, rows, b.full(b.Shape(rows), False, ir.DataType.BOOL))
    added = b.Transpose(b.NonZero(empty), perm=[1, 0])
    indices = b.Concat(indices, b.Pad(added, b.Concat([0, 0, 0], b.Sub(b.size(shape, 0), 1), axis=0)), axis=0)
    values = b.Concat(values, b.Expand(default, b.size(added, 0)), axis=0)
    order = ascending(b, b.Gather(indices, 0, axis=1))
    return [b.Gather(indices, order), b.Gather(values, order), empty]


@lowers("SparseReorder")
def reorder(b: OpBuilder, op: Op, *parts: Value) -> Any:
    return in_order(b, Sparse(*parts))[:2]


@lowers("SparseReshape")
def reshape(b: OpBuilder, op: Op, indices: Value, shape: Value, target: Value) -> Any:
    """Each entry keeps its key. A -1 in `target` takes what the other sizes leave."""
    x, rank = Sparse(indices, indices, shape), target.known_dims[0]
    if rank is None:
        raise Unsupported("the rank of its new shape is unknown. Give that shape a fixed length")
    given = count_of(b, b.Abs(target), range(rank))
    rest = b.Div(count_of(b, shape, range(x.rank)), b.Max(given, 1))
    target = b.Where(b.Less(target, 0), rest, target)
    coordinates = coordinates_of(b, keys_of(b, x, range(x.rank)), target, rank)
    return [b.Concat(*(b.Unsqueeze(each, [1]) for each in coordinates), axis=1), target]


@lowers("SparseConcat")
def concat(b: OpBuilder, op: Op, *inputs: Value) -> Sparse:
    count = op.attr("N")
    first, *others = (Sparse(*inputs[index::count]) for index in range(count))
    along = [int(axis == op.attr("concat_dim") % first.rank) for axis in range(first.rank)]
    indices, shape = [first.indices], first.shape
    for other in others:
        indices.append(b.Add(other.indices, b.Mul(shape, along)))
        shape = b.Add(shape, b.Mul(other.shape, along))
    return in_order(b, Sparse(b.Concat(*indices, axis=0), b.Concat(*inputs[count : 2 * count], axis=0), shape))


@lowers("SparseSlice")
def slice_entries(b: OpBuilder, op: Op, indices: Value, values: Value, shape: Value, start: Value, size: Value) -> Any:
    shape = b.Max(b.Min(size, b.Sub(shape, start)), 0)
    indices = b.Sub(indices, start)
    outside = b.Or(b.Less(indices, 0), b.Not(b.Less(indices, shape)))
    inside = b.Equal(b.reduce("ReduceSum", b.cast(outside), [1]), 0)
    return picked(b, Sparse(indices, values, shape), where(b, inside))
