"""Ops that read an image at places between its pixels."""

import itertools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tb_onnx_names.backend.handlers.common import channels_last, vector, with_trailing_axes
from tb_onnx_names.backend.handlers.resize import cubic_weights
from tb_onnx_names.backend.handlers.windows import Window
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, Size, product, sizes_of

Tap = tuple[tf.Tensor, tf.Tensor]
"""Places along one axis, as whole floats, and their weights."""


def linear_taps(places: tf.Tensor) -> list[Tap]:
    low = tf.floor(places)
    return [(low, low + 1 - places), (low + 1, places - low)]


def _cubic_taps(places: tf.Tensor) -> list[Tap]:
    low = tf.floor(places)
    return [(low + step, cubic_weights(tf.abs(low + step - places), -0.75)) for step in (-1, 0, 1, 2)]


def _nearest_taps(places: tf.Tensor) -> list[Tap]:
    return [(tf.math.rint(places), tf.ones_like(places))]


def _inside(tap: Tap, size: Size) -> Tap:
    """With integer places. One that lies outside the image reads the first pixel, with a weight of 0."""
    place, weight = tap
    is_inside = (place >= 0) & (place < tf.cast(size, place.dtype))
    zero = tf.zeros([], place.dtype)
    return tf.cast(tf.where(is_inside, place, zero), tf.int64), tf.where(is_inside, weight, zero)


def _sample(image: tf.Tensor, taps: Sequence[list[Tap]]) -> tf.Tensor:
    """Sums weighted pixels of [batch, *sizes, channels] into [batch, *places, channels]. Outside, pixels are 0."""
    batch, *sizes, channels = sizes_of(image)
    pixels = tf.reshape(image, vector([batch, product(sizes), channels]))
    within = [[_inside(tap, size) for tap in axis_taps] for size, axis_taps in zip(sizes, taps, strict=True)]
    terms = []
    for corner in itertools.product(*within):
        index = corner[0][0]
        for size, (place, _) in zip(sizes[1:], corner[1:], strict=True):
            index = index * size + place
        terms.append(tf.gather(pixels, index, batch_dims=1) * product([weight for _, weight in corner])[..., None])
    return tf.add_n(terms)


@handles("GridSample", widen=True)
def grid_sample(node: HandlerNode) -> ImportedValue:
    x = node.value(0)
    order, grid = channels_last(x.rank), node.value(1).cast(x.dtype).tensor()
    modes = {
        "linear": linear_taps,
        "bilinear": linear_taps,
        "cubic": _cubic_taps,
        "bicubic": _cubic_taps,
        "nearest": _nearest_taps,
    }
    taps_of, margin = node.choice("mode", modes), 0.0 if node.attrs["align_corners"] else 0.5
    padding = node.choice("padding_mode", {"zeros": None, "border": _clamped, "reflection": _reflected})
    taps = []
    for axis, size in enumerate(x.sizes()[2:]):
        last = tf.cast(size - 1, x.dtype)
        places = (grid[..., x.rank - 3 - axis] + 1) / 2 * (last + 2 * margin) - margin
        if padding and taps_of is not _cubic_taps:
            places = padding(places, last, margin)
        taps.append([(padding(place, last, margin) if padding else place, weight) for place, weight in taps_of(places)])
    return ImportedValue(_sample(x.tensor(order), taps), order)


def _clamped(places: tf.Tensor, last: tf.Tensor, margin: float) -> tf.Tensor:
    return tf.clip_by_value(places, 0, last)


def _reflected(places: tf.Tensor, last: tf.Tensor, margin: float) -> tf.Tensor:
    span = last + 2 * margin
    return _clamped(span - tf.abs((places + margin) % tf.maximum(2 * span, 1) - span) - margin, last, margin)


@handles("DeformConv", widen=True)
def deformable_conv(node: HandlerNode) -> ImportedValue:
    x, weights, offsets = (node.value(index) for index in range(3))
    window = Window.of(node, node.attrs.get("kernel_shape") or weights.shape.as_list()[2:])
    count, elements, offset_groups = len(window.kernel), product(window.kernel), node.attrs["offset_group"]
    batch, channels, *sizes = x.sizes()
    out = offsets.sizes()[2:]
    # Each group of offsets moves its own channels, so it counts as an image of its own.
    images = tf.reshape(x.tensor(), vector([batch * offset_groups, channels // offset_groups, *sizes]))
    moves = tf.reshape(offsets.tensor(), vector([batch * offset_groups, *window.kernel, count, *out]))
    taps = []
    grown = [size + sum(pads) for size, pads in zip(sizes, window.explicit, strict=True)]
    for axis, positions in enumerate(window.positions(grown)):
        shape: list[Any] = [1] * 2 * count
        shape[axis], shape[count + axis] = window.kernel[axis], out[axis]
        regular = tf.reshape(tf.transpose(positions - window.explicit[axis][0]), vector(shape))
        taps.append(linear_taps(tf.cast(regular, x.dtype) + tf.gather(moves, axis, axis=count + 1)))
    samples = _sample(tf.transpose(images, channels_last(x.rank)), taps)
    samples = tf.reshape(samples, vector([batch, offset_groups, elements, product(out), channels // offset_groups]))
    if mask := node.get(4):
        samples *= tf.reshape(mask.tensor(), vector([batch, offset_groups, elements, product(out), 1]))
    groups, filters = node.attrs["group"], weights.size(0)
    samples = tf.transpose(samples, [0, 1, 4, 2, 3])
    columns = tf.reshape(samples, vector([batch, groups, channels // groups * elements, product(out)]))
    kernels = tf.reshape(weights.tensor(), vector([groups, filters // groups, -1]))
    y = tf.reshape(kernels @ columns, vector([batch, filters, *out]))
    return ImportedValue(y + with_trailing_axes(node.tensor(3), count) if node.get(3) else y)
