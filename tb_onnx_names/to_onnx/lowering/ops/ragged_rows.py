"""Rows of different lengths that lie one after another in a tensor, as those of a ragged tensor do.

Their *splits* say where each row starts, and then where the last one ends.
"""

from typing import NamedTuple

import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.ops.pieces import END


class Ragged(NamedTuple):
    values: Value
    splits: Value


def starts_and_lengths(b: Builder, splits: Value) -> tuple[Value, Value]:
    """Both are picked by the number of rows, so that this size keeps its name."""
    splits, count = b.cast(splits), b.Sub(b.size(splits, 0), 1)
    starts = b.Slice(splits, [0], count)
    return starts, b.Sub(b.Gather(splits, b.Add(b.range(count), 1)), starts)


def longest(b: Builder, lengths: Value) -> Value:
    """At least 0, which also spares ONNX Runtime 1.20 the maximum of no values, on which it fails."""
    return b.reduce("ReduceMax", b.Concat(lengths, [0], axis=0), None)


def splits_of(b: Builder, lengths: Value) -> Value:
    return b.CumSum(b.Concat([0], b.cast(lengths), axis=0), 0)


def places(b: Builder, lengths: Value) -> tuple[Value, Value]:
    """The row and the column of each value in rows of these lengths."""
    found = _filled(b, lengths, longest(b, lengths))
    return b.Gather(found, 0), b.Gather(found, 1)


def sparse_parts(b: Builder, lengths: Value) -> tuple[Value, Value]:
    """The indices and the dense shape of a sparse matrix whose rows, of these lengths, are filled from the left."""
    width = longest(b, lengths)
    indices = b.Transpose(_filled(b, lengths, width), perm=[1, 0])
    return indices, b.Concat(b.size(lengths, 0), b.Unsqueeze(width, [0]), axis=0)


def _filled(b: Builder, lengths: Value, width: Value) -> Value:
    """A row of row numbers and a row of column numbers, for the places that are filled."""
    return b.NonZero(b.Less(b.range(width), b.Unsqueeze(lengths, [1])))


def where(b: Builder, mask: Value) -> Value:
    """The indices at which a vector is true."""
    return b.Gather(b.NonZero(mask), 0)


def filtered(b: Builder, rows: Ragged, keep: Value) -> Ragged:
    """With only the values for which `keep` is true."""
    return Ragged(b.Gather(rows.values, where(b, keep)), b.Gather(splits_of(b, keep), rows.splits))


def ascending(b: Builder, keys: Value) -> Value:
    """The indices that sort a vector, with equal keys in their old order. TopK gets one more, as it needs some."""
    padded = b.Concat(b.cast(keys), [END], axis=0)
    return b.Slice(b.node("TopK", [padded, b.Shape(padded)], {"largest": 0}, 2)[1], [0], [-1])


def counts_of(b: Builder, ids: Value, count: Value) -> Value:
    """How often each number below `count` occurs in a vector of such numbers."""
    ids, zeros = b.cast(ids), b.full(b.Reshape(b.cast(count), [1]), 0, ir.DataType.INT64)
    if b.opset >= 16:
        return b.ScatterElements(zeros, ids, b.full(b.Shape(ids), 1, ids.elem), reduction="add")
    found, _, _, counts = b.node("Unique", [ids], count=4)
    return b.ScatterElements(zeros, found, counts)
