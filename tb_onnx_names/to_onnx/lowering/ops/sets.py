"""`tf.sets`. A tensor holds one set along its last axis for each place on the others, and a result is sorted."""

from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import length, reshaped, shape_of
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import counts_of, longest, places, where
from tb_onnx_names.to_onnx.lowering.ops.sparse_entries import Sparse, coordinates_of, count_of, keys_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


class _Members(NamedTuple):
    values: Value
    sets: Value
    """The number of each value's set."""
    shape: Value
    rank: int


@lowers("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
def combine(b: OpBuilder, op: Op, *inputs: Value) -> Sparse:
    boundary = 1 if op.type.startswith("Dense") else 3
    x, y = _members(b, inputs[:boundary]), _members(b, inputs[boundary:])
    values, sets, numbers = _distinct(b, b.Concat(x.values, y.values, axis=0), b.Concat(x.sets, y.sets, axis=0))
    halves = b.Slice(numbers, [0], b.size(x.values, 0)), b.Slice(numbers, b.size(x.values, 0), b.Shape(numbers))
    in_x, in_y = (b.Greater(counts_of(b, half, length(b, values, 0)), 0) for half in halves)
    keep = {"intersection": b.And(in_x, in_y), "union": b.Or(in_x, in_y), "a-b": b.Not(in_y), "b-a": b.Not(in_x)}
    kept = where(b, keep[op.attr("set_operation").lower()])

    leading = list(range(x.rank - 1))
    sizes = counts_of(b, b.Gather(sets, kept), count_of(b, x.shape, leading))
    number, column = places(b, sizes)
    coordinates = [*coordinates_of(b, number, x.shape, len(leading)), column]
    indices = b.Concat(*(b.Unsqueeze(each, [1]) for each in coordinates), axis=1)
    shape = b.Concat(b.Gather(x.shape, leading), b.Unsqueeze(longest(b, sizes), [0]), axis=0)
    return Sparse(indices, b.Gather(values, kept), shape)


@lowers("SetSize")
def set_size(b: OpBuilder, op: Op, *parts: Value) -> Value:
    x = _members(b, parts)
    leading = list(range(x.rank - 1))
    _, sets, _ = _distinct(b, x.values, x.sets)
    return reshaped(b, counts_of(b, sets, count_of(b, x.shape, leading)), b.Gather(x.shape, leading))


def _members(b: OpBuilder, parts: Sequence[Value]) -> _Members:
    """Of a dense tensor, or of the three parts of a sparse one."""
    if len(parts) == 1:
        values, shape, rank = b.Reshape(parts[0], [-1]), shape_of(b, parts[0]), parts[0].rank
        sets = b.Div(b.range(length(b, values, 0)), b.Max(length(b, parts[0], rank - 1), 1))
    else:
        x = Sparse(*parts)
        values, shape, rank, sets = x.values, x.shape, x.rank, keys_of(b, x, range(x.rank - 1))
    return _Members(values if values.elem == ir.DataType.STRING else b.cast(values), sets, shape, rank)


def _distinct(b: OpBuilder, values: Value, sets: Value) -> tuple[Value, Value, Value]:
    """The values and sets of the distinct pairs, sorted by set and then by value, and which of them each pair is."""
    ranks = b.node("Unique", [values], count=3)[2]
    _, firsts, numbers = b.node("Unique", [b.Add(b.Mul(sets, length(b, values, 0)), ranks)], count=3)
    return b.Gather(values, firsts), b.Gather(sets, firsts), numbers
