"""Ops that turn a model's scores into its answer: the best boxes, or the likeliest labels."""

from typing import Any

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.gathering import nonzero
from tb_onnx_names.to_onnx.lowering.ops.pieces import length
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4", "NonMaxSuppressionV5")
def suppress(b: OpBuilder, op: Op, boxes: Value, scores: Value, most: Value, *settings: Value) -> Any:
    if len(settings) > 2 and settings[2].scalar != 0:
        raise Unsupported("ONNX has no soft suppression; set soft_nms_sigma to 0")
    most = b.Reshape(b.cast(most), [1])
    single = [b.cast(each, ir.DataType.FLOAT) for each in (boxes, scores, *settings[:2])]
    thresholds = (b.Reshape(each, [1]) for each in single[2:])
    found = b.NonMaxSuppression(b.Unsqueeze(single[0], [0]), b.Unsqueeze(single[1], [0, 1]), most, *thresholds)
    chosen = b.Gather(found, 2, axis=1)
    outputs = [chosen, b.Gather(scores, chosen)] if op.type.endswith("V5") else [chosen]
    if op.attr("pad_to_max_output_size"):
        pads = b.Concat([0], b.Sub(most, b.size(chosen, 0)), axis=0)
        outputs = [b.Pad(each, pads) for each in outputs]
    return [*outputs, length(b, chosen, 0)]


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
    width = b.Max(b.Add(b.reduce("ReduceMax", columns, [0], keepdims=True), 1), 0)
    total = b.reduce("ReduceSum", b.Where(inside, b.reduce("ReduceMax", scores, [2]), 0), [1], keepdims=True)
    return [indices, b.GatherND(labels, places), b.Concat(b.size(scores, 0), width, axis=0), b.Neg(total)]
