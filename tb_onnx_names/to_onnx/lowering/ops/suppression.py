"""Non-max suppression. ONNX's node does the plain kind, and a Loop the others."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import length, reshaped
from tb_onnx_names.to_onnx.lowering.registry import lowers

_FLOAT = ir.DataType.FLOAT
_GONE = -math.inf
"""The score of a box that can no longer be chosen."""

_Rescoring = Callable[[OpBuilder, Value, Value], Value]
"""Given all scores and the index of the box that was just chosen, returns the new scores."""


@lowers("NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5)))
def suppress(b: OpBuilder, op: Op, boxes: Value, scores: Value, most: Value, *settings: Value) -> Any:
    """The settings are the overlap's threshold, the score's threshold, and the sigma of soft suppression."""
    settings = settings or (b.const(op.attr("iou_threshold"), _FLOAT),)
    boxes, scores, *limits = (b.cast(each, _FLOAT) for each in (boxes, scores, *settings))
    most = b.Reshape(b.cast(most), [1])
    if len(limits) == 3 and limits[2].scalar != 0:
        chosen, their_scores = _one_by_one(b, scores, most, limits[1], _soft(b, boxes, limits[0], limits[2]))
    else:
        thresholds = (b.Reshape(each, [1]) for each in limits[:2])
        found = b.NonMaxSuppression(b.Unsqueeze(boxes, [0]), b.Unsqueeze(scores, [0, 1]), most, *thresholds)
        chosen = b.Gather(found, 2, axis=1)
        their_scores = b.Gather(scores, chosen)
    outputs = [chosen, their_scores] if op.type.endswith("V5") else [chosen]
    if op.attr("pad_to_max_output_size"):
        pads = b.Concat([0], b.Sub(most, b.size(chosen, 0)), axis=0)
        outputs = [b.Pad(each, pads) for each in outputs]
    return [*outputs, length(b, chosen, 0)]


@lowers("NonMaxSuppressionWithOverlaps")
def suppress_by_overlaps(
    b: OpBuilder, op: Op, overlaps: Value, scores: Value, most: Value, most_overlap: Value, least_score: Value
) -> Value:
    def rescored(inner: OpBuilder, current: Value, best: Value) -> Value:
        return inner.Where(inner.Greater(inner.Gather(overlaps, best, axis=1), most_overlap), _GONE, current)

    return _one_by_one(b, scores, b.cast(most), least_score, rescored)[0]


def _soft(b: OpBuilder, boxes: Value, most_overlap: Value, sigma: Value) -> _Rescoring:
    """Lowers each score by its box's overlap with the chosen one. A sigma of 0 means plain suppression."""
    one, other = b.split(boxes, 2, axis=1)
    low, high = b.Min(one, other), b.Max(one, other)
    areas = b.reduce("ReduceProd", b.Sub(high, low), [1])
    scale = b.Div(-0.5, sigma)

    def rescored(inner: OpBuilder, current: Value, best: Value) -> Value:
        sides = inner.Sub(inner.Min(high, inner.Gather(high, best)), inner.Max(low, inner.Gather(low, best)))
        shared = inner.reduce("ReduceProd", inner.Max(sides, 0), [1])
        united = inner.Sub(inner.Add(areas, inner.Gather(areas, best)), shared)
        overlap = inner.Where(inner.Greater(shared, 0), inner.Div(shared, united), 0)
        softly = inner.Mul(current, inner.Exp(inner.Mul(inner.Mul(scale, overlap), overlap)))
        if sigma.array is not None:
            return softly
        plainly = inner.Where(inner.Greater(overlap, most_overlap), _GONE, current)
        return inner.Where(inner.Greater(sigma, 0), softly, plainly)

    return rescored


def _one_by_one(b: OpBuilder, scores: Value, most: Value, least: Value, rescored: _Rescoring) -> list[Value]:
    """Chooses the best box that is left, until none scores above `least`. Returns the indices and their scores."""

    def sifted(builder: OpBuilder, current: Value) -> tuple[Value, Value]:
        stays = builder.Greater(current, least)
        any_stays = builder.Greater(builder.reduce("ReduceSum", builder.cast(stays), [0]), 0)
        return builder.Where(stays, current, _GONE), any_stays

    scores.dims = scores.dims or (None,)
    first, any_at_first = sifted(b, scores)
    current = Value(_FLOAT, scores.dims)
    inner, _, _ = b.loop_body(current)
    # Soft suppression raises a negative score, but TensorFlow still ranks that box by its first one.
    best = inner.ArgMax(inner.Min(current, first), axis=0, keepdims=0)
    rest = inner.ScatterElements(rescored(inner, current, best), inner.Unsqueeze(best, [0]), [_GONE])
    rest, any_left = sifted(inner, rest)
    body = inner.finish([any_left, rest, best, inner.Gather(current, best)])
    _, *chosen = b.loop(b.reshape(most, ()), any_at_first, [first], body)
    return chosen


@lowers("CombinedNonMaxSuppression")
def suppress_by_class(
    b: OpBuilder, op: Op, boxes: Value, scores: Value, per_class: Value, total: Value, *thresholds: Value
) -> Any:
    """`boxes` are [batch, boxes, classes or 1, 4], and `scores` [batch, boxes, classes]."""
    boxes.dims, scores.dims = boxes.dims or (None,) * 4, scores.dims or (None,) * 3
    batch, count, classes = (b.size(scores, axis) for axis in range(3))
    per_class, total = (b.Reshape(b.cast(each), [1]) for each in (per_class, total))
    if op.attr("pad_per_class"):
        total = b.Min(total, b.Mul(per_class, classes))
    image, label, box = _survivors(b, boxes, b.transpose(scores, [0, 2, 1]), per_class, thresholds)

    # A row for each image has the scores of all survivors, then those of TensorFlow's empty slots, which rank as -1.
    rows = b.range(b.Max(batch, 1))  # ONNX Runtime 1.20 crashes in a TopK with no rows.
    is_own = b.Equal(b.Unsqueeze(rows, [1]), image)
    found = b.reduce("ReduceSum", b.cast(is_own), [1], keepdims=True)
    empty_slots = b.Sub(b.Mul(b.Min(per_class, count), classes), found)
    ranks = b.range(total)
    slots = b.Where(b.Less(ranks, empty_slots), np.float32(-1), np.float32(_GONE))
    candidates = b.Concat(b.Where(is_own, _at(b, scores, image, box, label), _GONE), slots, axis=1)
    ranked = b.node("TopK", [candidates, total], {"axis": 1}, 2)
    images = b.Expand(b.range(batch), b.size(boxes, 0))  # That shows the two batches to be one size.
    best_scores, best, found = (b.Gather(each, images) for each in (*ranked, found))

    # An empty slot, and any rank beyond those found, reads the entry that is put after the last survivor.
    is_valid, after_last = b.Less(ranks, found), b.size(image, 0)
    picks = b.Where(is_valid, b.Min(best, after_last), after_last)
    own_boxes = _at(b, boxes, image, box, b.Mod(label, b.size(boxes, 2)))
    best_boxes = b.Gather(b.Concat(own_boxes, np.zeros((1, 4), np.float32), axis=0), picks)
    return [
        b.Clip(best_boxes, 0, 1) if op.attr("clip_boxes") else best_boxes,
        b.Where(is_valid, best_scores, 0),
        b.Where(is_valid, b.Gather(b.Concat(label, [-1], axis=0), picks), 0),
        b.Min(b.Squeeze(found, [1]), total),
    ]


def _survivors(b: OpBuilder, boxes: Value, by_class: Value, most: Value, thresholds: Sequence[Value]) -> list[Value]:
    """The image, the class and the index of each box that survives within its class."""
    batch, classes, count = (b.size(by_class, axis) for axis in range(3))
    settings = [most, *(b.Reshape(each, [1]) for each in thresholds)]
    if boxes.known_dims[2] == 1:
        found = b.NonMaxSuppression(b.Squeeze(boxes, [2]), by_class, *settings)
        return [b.Gather(found, column, axis=1) for column in range(3)]
    # ONNX's node shares the boxes among the classes, so each class of each image counts as an image.
    groups = b.Mul(batch, classes)
    own_boxes = b.Gather(b.transpose(boxes, [0, 2, 1, 3]), b.Mod(b.range(classes), b.size(boxes, 2)), axis=1)
    own_boxes = reshaped(b, own_boxes, b.Concat(groups, count, [4], axis=0))
    found = b.NonMaxSuppression(own_boxes, reshaped(b, by_class, b.Concat(groups, [1], count, axis=0)), *settings)
    group = b.Gather(found, 0, axis=1)
    return [b.Div(group, classes), b.Mod(group, classes), b.Gather(found, 2, axis=1)]


def _at(b: OpBuilder, x: Value, *indices: Value) -> Value:
    return b.GatherND(x, b.Concat(*(b.Unsqueeze(each, [1]) for each in indices), axis=1))
