"""Non-max suppression. ONNX's node does the plain kind, and a Loop the others."""

import math
from collections.abc import Callable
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

_Lowering = Callable[[OpBuilder, Value, Value], Value]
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
    def lowered(inner: OpBuilder, current: Value, best: Value) -> Value:
        return inner.Where(inner.Greater(inner.Gather(overlaps, best, axis=1), most_overlap), _GONE, current)

    return _one_by_one(b, scores, b.cast(most), least_score, lowered)[0]


def _soft(b: OpBuilder, boxes: Value, most_overlap: Value, sigma: Value) -> _Lowering:
    """Lowers each score by its box's overlap with the chosen one. A sigma of 0 means plain suppression."""
    one, other = b.split(boxes, 2, axis=1)
    low, high = b.Min(one, other), b.Max(one, other)
    areas = b.reduce("ReduceProd", b.Sub(high, low), [1])
    scale = b.Div(-0.5, sigma)

    def lowered(inner: OpBuilder, current: Value, best: Value) -> Value:
        sides = inner.Sub(inner.Min(high, inner.Gather(high, best)), inner.Max(low, inner.Gather(low, best)))
        shared = inner.reduce("ReduceProd", inner.Max(sides, 0), [1])
        united = inner.Sub(inner.Add(areas, inner.Gather(areas, best)), shared)
        overlap = inner.Where(inner.Greater(shared, 0), inner.Div(shared, united), 0)
        softly = inner.Mul(current, inner.Exp(inner.Mul(inner.Mul(scale, overlap), overlap)))
        if sigma.array is not None:
            return softly
        plainly = inner.Where(inner.Greater(overlap, most_overlap), _GONE, current)
        return inner.Where(inner.Greater(sigma, 0), softly, plainly)

    return lowered


def _one_by_one(b: OpBuilder, scores: Value, most: Value, least: Value, lowered: _Lowering) -> list[Value]:
    """Chooses the best box that is left, until none scores above `least`. Returns the indices and their scores."""

    def sifted(builder: OpBuilder, current: Value) -> tuple[Value, Value]:
        stays = builder.Greater(current, least)
        any_stays = builder.Greater(builder.reduce("ReduceSum", builder.cast(stays), [0]), 0)
        return builder.Where(stays, current, _GONE), any_stays

    scores.dims = scores.dims or (None,)
    first, any_at_first = sifted(b, scores)
    current = Value(_FLOAT, scores.dims)
    inner, _, _ = b.loop_body(current)
    # Lowering raises a negative score, but TensorFlow still ranks that box by its first one.
    best = inner.ArgMax(inner.Min(current, first), axis=0, keepdims=0)
    rest = inner.ScatterElements(lowered(inner, current, best), inner.Unsqueeze(best, [0]), np.float32([_GONE]))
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
    by_class = b.transpose(scores, [0, 2, 1])
    pairs = b.Mul(classes, count)

    # From here on, a place is an index into the flattened `by_class`.
    places = _survivors(b, boxes, by_class, per_class, [b.Reshape(each, [1]) for each in thresholds])
    flat = b.Reshape(by_class, [-1])
    surviving = b.ScatterElements(b.full(b.Shape(flat), _GONE, _FLOAT), places, b.Gather(flat, places))
    surviving = reshaped(b, surviving, b.Concat(batch, pairs, axis=0))
    kept = b.Min(total, pairs)
    best_scores, best = b.node("TopK", [surviving, kept], {"axis": 1}, 2)
    is_valid = b.Greater(best_scores, _GONE)

    labels, rows = b.Div(best, count), b.Mod(best, count)
    images = b.Expand(b.Unsqueeze(b.range(batch), [1]), b.Shape(best))
    coordinates = (b.Unsqueeze(each, [2]) for each in (images, rows, b.Mod(labels, b.size(boxes, 2))))
    best_boxes = b.GatherND(boxes, b.Concat(*coordinates, axis=2))
    if op.attr("clip_boxes"):
        best_boxes = b.Clip(best_boxes, 0, 1)

    missing = b.Sub(total, kept)
    best_boxes = b.Where(b.Unsqueeze(is_valid, [2]), best_boxes, 0)
    outputs = [b.Pad(best_boxes, b.Concat([0, 0, 0, 0], missing, [0], axis=0))]
    for each in best_scores, b.cast(labels, _FLOAT):
        outputs.append(b.Pad(b.Where(is_valid, each, 0), b.Concat([0, 0, 0], missing, axis=0)))
    return [*outputs, b.reduce("ReduceSum", b.cast(is_valid), [1])]


def _survivors(b: OpBuilder, boxes: Value, by_class: Value, most: Value, thresholds: list[Value]) -> Value:
    """The places in the flattened scores of the boxes that survive within their class."""
    batch, classes, count = (b.size(by_class, axis) for axis in range(3))
    if boxes.known_dims[2] == 1:
        found = b.NonMaxSuppression(b.Squeeze(boxes, [2]), by_class, most, *thresholds)
        strides = b.Concat(b.Mul(classes, count), count, [1], axis=0)
    else:  # ONNX's node shares the boxes among the classes, so each class of each image counts as an image.
        groups = b.Mul(batch, classes)
        own_boxes = b.Expand(b.transpose(boxes, [0, 2, 1, 3]), b.Concat([1], classes, [1, 1], axis=0))
        own_boxes = reshaped(b, own_boxes, b.Concat(groups, count, [4], axis=0))
        own_scores = reshaped(b, by_class, b.Concat(groups, [1], count, axis=0))
        found = b.NonMaxSuppression(own_boxes, own_scores, most, *thresholds)
        strides = b.Concat(count, [0, 1], axis=0)
    return b.reduce("ReduceSum", b.Mul(found, strides), [1])
