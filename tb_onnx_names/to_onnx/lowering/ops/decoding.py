"""Ops that turn a model's scores into the likeliest labels."""

from typing import Any

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.gathering import nonzero
from tb_onnx_names.to_onnx.lowering.ops.pieces import length
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import longest
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("CTCGreedyDecoder")
def decode_greedily(b: OpBuilder, op: Op, scores: Value, lengths: Value) -> Any:
    """Returns the three parts of a sparse tensor of labels, and the negated sum of the best scores."""
    scores = b.transpose(scores, [1, 0, 2])
    labels = b.ArgMax(scores, axis=2, keepdims=0)
    inside = b.Less(b.range(length(b, scores, 1)), b.Unsqueeze(b.cast(lengths), [1]))
    blank = b.Mod(op.attr("blank_index", -1), length(b, scores, 2))
    kept = b.And(inside, b.Not(b.Equal(labels, blank)))
    if op.attr("merge_repeated"):
        kept = b.And(kept, b.Not(b.Equal(labels, b.Slice(b.Pad(labels, [0, 1, 0, 0], -1), [0], [-1], [1]))))
    places = nonzero(b, op, kept)
    columns = b.GatherND(b.CumSum(b.cast(kept), 1, exclusive=1), places)
    indices = b.Concat(b.Gather(places, [0], axis=1), b.Unsqueeze(columns, [1]), axis=1)
    width = b.Unsqueeze(longest(b, b.Add(columns, 1)), [0])
    total = b.reduce("ReduceSum", b.Where(inside, b.reduce("ReduceMax", scores, [2]), 0), [1], keepdims=True)
    return [indices, b.GatherND(labels, places), b.Concat(b.size(scores, 0), width, axis=0), b.Neg(total)]
