"""Resizing, one axis at a time: each output element is a weighted sum of a few input elements."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.folding import precomputed
from tb_onnx_names.backend.handlers.common import along, channels_last, count_to, vector, with_trailing_axes
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, Size, is_static, positive_axis
from tb_onnx_names.errors import ExportError


@dataclass(frozen=True)
class Axis:
    index: int
    size: Size
    target: Size
    scale: Any
    """None where it is `target / size`."""
    start: Any = 0.0
    end: Any = 1.0


@handles("Upsample", since=7, widen=True)
@handles("Resize", widen=True)
def resize(node: HandlerNode) -> ImportedValue:
    x = node.value(0)
    mode = node.choice("mode", {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic"})
    axes = _axes(node, x)
    if mode == "linear" and (result := _bilinear(node, x, axes)):
        return result
    y = x.held() if mode == "nearest" or not x.dtype.is_integer else tf.cast(x.held(), tf.float64)
    outside = []
    for axis in axes:
        at, taps = x.axis(axis.index), functools.partial(_taps, node, mode, axis.scale is None)
        scale = 1.0 if axis.scale is None else axis.scale
        indices, weights, beyond = precomputed(taps, axis.size, axis.target, scale, axis.start, axis.end)
        y = tf.gather(y, indices, axis=at)
        if mode != "nearest":
            y = tf.reduce_sum(y * with_trailing_axes(tf.cast(weights, y.dtype), x.rank - 1 - at), at + 1)
        outside.append(along(beyond, at, x.rank))
    if _transformation(node) == "tf_crop_and_resize" and outside:
        y = tf.where(functools.reduce(tf.logical_or, outside), tf.cast(node.attrs["extrapolation_value"], y.dtype), y)
    return x.like(y if y.dtype == x.dtype else tf.saturate_cast(tf.round(y), x.dtype))


def _transformation(node: HandlerNode) -> str:
    return node.attrs.get("coordinate_transformation_mode", "asymmetric")


def _axes(node: HandlerNode, x: ImportedValue) -> list[Axis]:
    """The axes that change."""
    indices = [positive_axis(axis, x.rank) for axis in node.attrs.get("axes") or range(x.rank)]
    if node.opset < 11:
        scales, targets = _items(node.get(1, "scales")), []
    else:
        scales, targets = _items(node.get(2)), _items(node.get(3))
    roi = _items(node.get(1)) if _transformation(node) == "tf_crop_and_resize" else []
    every_size = x.sizes()
    sizes = [every_size[index] for index in indices]
    policies = {"stretch": None, "not_larger": tf.reduce_min, "not_smaller": tf.reduce_max}
    policy = node.choice("keep_aspect_ratio_policy", policies, "stretch")
    if not targets and not scales:
        raise ExportError("it has neither scales nor sizes")
    if not targets:
        targets = [_scaled(size, scale) for size, scale in zip(sizes, scales, strict=True)]
    elif policy:
        scale = policy(tf.cast(vector(targets), tf.float64) / tf.cast(vector(sizes), tf.float64))
        scales, targets = [scale] * len(sizes), [tf.cast(scale * _real(size) + 0.5, tf.int64) for size in sizes]
    else:
        scales = [None] * len(sizes)
    roi = roi or [0.0] * len(sizes) + [1.0] * len(sizes)
    starts, ends = roi[: len(sizes)], roi[len(sizes) :]
    axes = [Axis(*parts) for parts in zip(indices, sizes, targets, scales, starts, ends, strict=True)]
    return [axis for axis in axes if not _stays(axis)]


def _items(value: ImportedValue | None) -> list[Any]:
    return value.items() if value else []


def _scaled(size: Size, scale: Any) -> Size:
    """In float32, as ONNX Runtime has it: 10 * 0.7 is 7."""
    if is_static(scale) and scale == int(scale):
        return size * int(scale) if scale != 1 else size
    if is_static(size, scale):
        return int(np.float32(size) * np.float32(scale))
    return tf.cast(tf.cast(size, tf.float32) * scale, tf.int64)


def _stays(axis: Axis) -> bool:
    if not is_static(axis.start, axis.end, axis.scale) or (axis.start, axis.end) != (0, 1):
        return False
    return axis.scale == 1 or (axis.scale is None and is_static(axis.size, axis.target) and axis.size == axis.target)


def _bilinear(node: HandlerNode, x: ImportedValue, axes: list[Axis]) -> ImportedValue | None:
    """TensorFlow's own op, where it computes the same."""
    mode = _transformation(node)
    if mode == "pytorch_half_pixel" and all(is_static(axis.target) and axis.target > 1 for axis in axes):
        mode = "half_pixel"
    whole = all(axis.scale is None or (is_static(axis.scale) and axis.scale == int(axis.scale)) for axis in axes)
    changed = [axis.index for axis in axes]
    fits = x.rank == 4 and x.dtype == tf.float32 and changed in ([2, 3], [1, 2]) and not node.attrs.get("antialias")
    if not fits or not whole or mode not in ("half_pixel", "asymmetric", "align_corners"):
        return None
    order = channels_last(4) if changed == [2, 3] else None
    size = tf.cast(vector([axis.target for axis in axes]), tf.int32)
    y = tf.raw_ops.ResizeBilinear(
        images=x.tensor(order),
        size=size,
        align_corners=mode == "align_corners",
        half_pixel_centers=mode == "half_pixel",
    )
    y.set_shape([None, *(axis.target if is_static(axis.target) else None for axis in axes), None])
    return ImportedValue(y, order)


def _real(number: Any) -> tf.Tensor:
    return tf.cast(number, tf.float64) if tf.is_tensor(number) else tf.constant(number, tf.float64)


def _taps(node: HandlerNode, mode: str, by_size: bool, *numbers: Any) -> list[tf.Tensor]:
    """For each output element: the input elements that it reads, their weights, and whether it lies outside."""
    size, target, scale, start, end = map(_real, numbers)
    scale = target / size if by_size else scale
    source = _source(node, size, target, scale, start, end, by_size)
    beyond = (source < 0) | (source > size - 1)
    if mode == "nearest":
        # In float32, as ONNX Runtime has it, so that a scale such as 0.6 falls on whole numbers where it should.
        source = tf.cast(source, tf.float32)
        roundings = {
            "round_prefer_floor": lambda: tf.math.ceil(source - 0.5),
            "round_prefer_ceil": lambda: tf.floor(source + 0.5),
            "floor": lambda: tf.floor(source),
            "ceil": lambda: tf.math.ceil(source),
            None: lambda: tf.where(scale < 1, tf.math.ceil(source), tf.floor(source)),
        }
        places, weights = _real(node.choice("nearest_mode", roundings)()), tf.ones([])
    else:
        squeeze = tf.minimum(scale, 1) if node.attrs.get("antialias") else _real(1)
        reach = tf.math.ceil((1 if mode == "linear" else 2) / squeeze)
        places = tf.floor(source)[:, None] + tf.range(1 - reach, reach + 1)
        distance = tf.abs(places - source[:, None]) * squeeze
        weights = tf.nn.relu(1 - distance) if mode == "linear" else cubic_weights(distance, node.attrs["cubic_coeff_a"])
        if node.attrs.get("exclude_outside"):
            weights *= _real((places >= 0) & (places < size))
        weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))
    return [tf.cast(tf.clip_by_value(places, 0, size - 1), tf.int64), weights, beyond]


def _source(node: HandlerNode, size: Any, target: Any, scale: Any, start: Any, end: Any, by_size: bool) -> tf.Tensor:
    """Where each output element lies in the input."""
    places = _real(count_to(tf.cast(target, tf.int64)))

    def unscaled(x: tf.Tensor) -> tf.Tensor:
        return x * size / target if by_size else x / scale

    def corners(first: Any, last: Any, alone: Any) -> tf.Tensor:
        spaced = tf.math.divide_no_nan(places * (last - first) * (size - 1), target - 1)
        return first * (size - 1) + tf.where(target > 1, spaced, alone * (last - first) * (size - 1))

    transformations = {
        "asymmetric": lambda: unscaled(places),
        "half_pixel": lambda: unscaled(places + 0.5) - 0.5,
        "half_pixel_symmetric": lambda: (size - unscaled(target)) / 2 + unscaled(places + 0.5) - 0.5,
        "pytorch_half_pixel": lambda: (unscaled(places + 0.5) - 0.5) * _real(target > 1),
        "tf_half_pixel_for_nn": lambda: unscaled(places + 0.5),
        "align_corners": lambda: corners(0, 1, 0),
        "tf_crop_and_resize": lambda: corners(start, end, 0.5),
    }
    return node.choice("coordinate_transformation_mode", transformations, "asymmetric")()


def cubic_weights(distance: tf.Tensor, a: float) -> tf.Tensor:
    """Keys's cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return tf.where(distance <= 1, near, tf.where(distance < 2, far, tf.zeros_like(far)))
