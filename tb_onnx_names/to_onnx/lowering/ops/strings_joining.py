"""Ops that join texts: element by element, along an axis, by segment, or into n-grams."""

import math
from typing import Any

import numpy as np

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import flat, known, length, reshaped, shape_of
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import (
    Ragged,
    ascending,
    counts_of,
    places,
    splits_of,
    starts_and_lengths,
)
from tb_onnx_names.to_onnx.lowering.ops.text_nodes import joined, joined_runs, text
from tb_onnx_names.to_onnx.lowering.registry import lowers, lowers_for


@lowers("StringJoin")
@lowers_for("string", "Add", "AddV2")
def join(b: OpBuilder, op: Op, *parts: Value) -> Value:
    return joined(b, parts, op.attr("separator", ""))


@lowers("ReduceJoin")
def join_along(b: OpBuilder, op: Op, x: Value, given: Value) -> Value:
    """The first of the axes is joined first, so it is the one that changes fastest."""
    axes = [axis % x.rank for axis in known(given, "axis").ravel().tolist()] if x.rank else []
    others = [axis for axis in range(x.rank) if axis not in axes]
    rows, width = (_product(b, x, each) for each in (others, axes))
    vector = flat(b, b.transpose(x, [*others, *reversed(axes)]))
    starts = b.Mul(b.range(rows), width)
    result = joined_runs(b, vector, starts, b.Expand(width, b.Shape(starts)), op.attr("separator"))
    left = range(x.rank) if op.attr("keep_dims") else others
    sizes = [b.const([1]) if axis in axes else b.size(x, axis) for axis in left]
    return reshaped(b, result, b.Concat(*sizes, axis=0)) if sizes else b.Squeeze(result, [0])


def _product(b: OpBuilder, x: Value, axes: list[int]) -> Value:
    product = b.const(math.prod(size for axis in axes if (size := x.known_dims[axis]) is not None))
    for axis in axes:
        if x.known_dims[axis] is None:
            product = b.Mul(product, length(b, x, axis))
    return product


@lowers("UnsortedSegmentJoin")
def join_segments(b: OpBuilder, op: Op, x: Value, ids: Value, count: Value) -> Value:
    if x.rank != ids.rank:
        raise Unsupported("its texts have more axes than its segment ids. Join one column at a time")
    ids = flat(b, ids)
    starts, lengths = starts_and_lengths(b, splits_of(b, counts_of(b, ids, count)))
    return joined_runs(b, b.Gather(flat(b, x), ascending(b, ids)), starts, lengths, op.attr("separator"))


@lowers("StringNGrams")
def ngrams(b: OpBuilder, op: Op, words: Value, splits: Value) -> Any:
    """Each n-gram is a run of a padded row's words. The tables here have a row's n-grams of one width in a column."""
    widths, wanted = np.array(op.attr("ngram_widths"), np.int64), op.attr("pad_width")
    pads = widths - 1 if wanted < 0 else np.minimum(widths - 1, wanted)
    margin = max(wanted, int(pads.max(initial=0)))
    lengths = b.Unsqueeze(starts_and_lengths(b, splits)[1], [1])
    padded = _padded(b, op, Ragged(words, splits), margin) if margin else Ragged(words, splits)

    counts = b.Max(b.Add(lengths, 2 * pads - widths + 1), 0)
    run_lengths, first_words = b.Expand(b.const(widths), shape_of(b, counts)), margin - pads
    if op.attr("preserve_short_sequences") and wanted >= 0:  # A row that is too short for any is one itself.
        has_none = b.Equal(b.reduce("ReduceSum", counts, [1], keepdims=True), 0)
        counts = b.Concat(counts, b.cast(b.And(has_none, b.Greater(lengths, 0))), axis=1)
        run_lengths = b.Concat(run_lengths, b.Add(lengths, 2 * wanted), axis=1)
        first_words = np.append(first_words, margin - wanted)
    if margin:  # With no word in the whole batch, TensorFlow makes no n-gram of padding either.
        counts = b.Mul(counts, b.Min(length(b, words, 0), 1))

    run_starts = b.Add(b.Unsqueeze(starts_and_lengths(b, padded.splits)[0], [1]), first_words)
    cell, number = places(b, flat(b, counts))
    starts = b.Add(b.Gather(flat(b, run_starts), cell), number)
    values = joined_runs(b, padded.values, starts, b.Gather(flat(b, run_lengths), cell), op.attr("separator"))
    return [values, splits_of(b, b.reduce("ReduceSum", counts, [1]))]


def _padded(b: OpBuilder, op: Op, rows: Ragged, margin: int) -> Ragged:
    """With `margin` pads at each end of every row."""
    starts, lengths = starts_and_lengths(b, rows.splits)
    longer = b.Add(lengths, 2 * margin)
    row, column = places(b, longer)
    column = b.Sub(column, margin)
    picks = b.Where(b.Less(column, b.Gather(lengths, row)), b.Add(b.Gather(starts, row), column), -1)
    choices = b.Concat(rows.values, text(b, [op.attr("left_pad"), op.attr("right_pad")]), axis=0)
    return Ragged(b.Gather(choices, b.Where(b.Less(column, 0), -2, picks)), splits_of(b, longer))
