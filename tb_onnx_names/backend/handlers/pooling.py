"""Pools, and the ops that put windows back."""

from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.handlers.common import along, channels_last, count_to, is_zero, lowest, move_axis, vector
from tb_onnx_names.backend.handlers.windows import Pads, Window, as_explicit, padded
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, product, sizes_of
from tb_onnx_names.errors import ExportError


def _setting(node: HandlerNode) -> tuple[tf.Tensor, Window, Pads | None]:
    """The input with its channels last, the window, and what `ceil_mode` adds, if anything."""
    window = Window.of(node, node.attrs["kernel_shape"])
    x = node.value(0).tensor(channels_last(len(window.kernel) + 2))
    x.set_shape([None] * (len(window.kernel) + 2))
    extra = window.overhang(x) if node.attrs.get("ceil_mode") and not window.auto_pad.startswith("SAME") else []
    return x, window, None if all(is_zero(after) for _, after in extra) else extra


def _all_pads(x: tf.Tensor, window: Window, extra: Pads | None) -> Pads:
    pads = window.pads(x)
    return [(before, after + more) for (before, after), (_, more) in zip(pads, extra, strict=True)] if extra else pads


def _is_native(x: tf.Tensor, window: Window) -> bool:
    return x.dtype == tf.float32 and len(window.kernel) <= 3 and not window.is_dilated


def _windows(x: tf.Tensor, window: Window) -> tf.Tensor:
    """[batch, *windows, channels, elements of a window]."""
    count = len(window.kernel)
    for axis, positions in reversed(list(enumerate(window.positions(sizes_of(x)[1:-1]), 1))):
        x = tf.gather(x, positions, axis=axis)
    x = tf.transpose(x, [0, *range(1, 2 * count + 2, 2), *range(2, 2 * count + 1, 2)])
    return tf.reshape(x, vector([*sizes_of(x)[: count + 2], product(window.kernel)]))


def _channels_last(y: tf.Tensor) -> ImportedValue:
    return ImportedValue(y, channels_last(y.shape.rank))


@handles("MaxPool", widen=True)
def max_pool(node: HandlerNode) -> Any:
    x, window, extra = _setting(node)
    if _is_native(x, window) and not node.wants(1):
        padding: Any = None if extra else window.padding_name(x)
        pads = [] if padding else _all_pads(x, window, extra)
        if as_explicit(pads) and all(max(pair) < size for pair, size in zip(pads, window.kernel, strict=True)):
            padding = as_explicit(pads)
        x = x if padding else padded(x, pads, lowest(x.dtype))
        return _channels_last(tf.nn.max_pool(x, window.kernel, window.strides, padding or "VALID"))
    pads = _all_pads(x, window, extra)
    windows = _windows(padded(x, pads, lowest(x.dtype)), window)
    y = tf.reduce_max(windows, -1)
    if not node.wants(1):
        return _channels_last(y)
    places = _windows(padded(_flat_indices(x, node.attrs["storage_order"]), pads, np.int64(-1)), window)
    first = tf.argmax(tf.cast(tf.equal(windows, y[..., None]) & (places >= 0), tf.int32), -1)
    return [_channels_last(y), _channels_last(tf.gather(places, first, axis=-1, batch_dims=x.shape.rank))]


def _flat_indices(x: tf.Tensor, column_major: bool) -> tf.Tensor:
    """Where each element of a channels-last tensor lies in ONNX's, flattened."""
    batch, *sizes, channels = sizes_of(x)
    axes = list(range(2, len(sizes) + 2))
    shape = vector([batch, channels, *(sizes[::-1] if column_major else sizes)])
    numbers = tf.reshape(tf.range(tf.size(x, tf.int64)), shape)
    return tf.transpose(numbers, [0, *(axes[::-1] if column_major else axes), 1])


def _window_means(x: tf.Tensor, window: Window) -> tf.Tensor:
    if _is_native(x, window):
        return tf.nn.avg_pool(x, window.kernel, window.strides, "VALID")
    return tf.reduce_mean(_windows(x, window), -1)


@handles("AveragePool", widen=True)
def average_pool(node: HandlerNode) -> ImportedValue:
    x, window, extra = _setting(node)
    pads_count = node.attrs.get("count_include_pad")
    if extra and pads_count and window.is_dilated:
        raise ExportError("ONNX and ONNX Runtime disagree on the divisor of a dilated window that ceil_mode cuts short")
    padding = None if extra else window.padding_name(x)
    if padding == "SAME" and not pads_count and _is_native(x, window):
        return _channels_last(tf.nn.avg_pool(x, window.kernel, window.strides, padding))
    pads = _all_pads(x, window, extra)
    means = _window_means(padded(x, pads), window)
    if padding == "VALID" or (pads_count and not extra):
        return _channels_last(means)
    counted = tf.ones(vector([1, *sizes_of(x)[1:-1], 1]), x.dtype)
    counted = padded(padded(counted, window.pads(x), 1), extra) if pads_count and extra else padded(counted, pads)
    return _channels_last(means / _window_means(counted, window))


@handles("LpPool", widen=True)
def lp_pool(node: HandlerNode) -> ImportedValue:
    x, window, extra = _setting(node)
    p = node.attrs["p"]
    means = _window_means(padded(tf.abs(x) ** p, _all_pads(x, window, extra)), window)
    return _channels_last((means * product(window.kernel)) ** (1 / p))


@handles("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", widen=True)
def global_pool(node: HandlerNode) -> ImportedValue:
    x = node.value(0)
    axes = [x.axis(axis) for axis in range(2, x.rank)]
    if p := node.attrs.get("p"):
        return x.like(tf.reduce_sum(tf.abs(x.held()) ** p, axes, keepdims=True) ** (1 / p))
    return x.like((tf.reduce_max if node.op_type == "GlobalMaxPool" else tf.reduce_mean)(x.held(), axes, keepdims=True))


@handles("MaxUnpool")
def max_unpool(node: HandlerNode) -> tf.Tensor:
    x, given, window = node.value(0), node.get(2), Window.of(node, node.attrs["kernel_shape"])
    batch, channels, *sizes = x.sizes()
    settings = zip(sizes, window.strides, window.kernel, window.explicit, strict=True)
    unpooled = ((size - 1) * stride + kernel - sum(pads) for size, stride, kernel, pads in settings)
    shape = given.items() if given else [batch, channels, *unpooled]
    flat = tf.zeros(vector([product(shape)]), x.dtype)
    flat = tf.tensor_scatter_nd_update(flat, tf.reshape(node.tensor(1), [-1, 1]), tf.reshape(x.tensor(), [-1]))
    return tf.reshape(flat, vector(shape))


@handles("Col2Im", widen=True)
def columns_to_image(node: HandlerNode) -> ImportedValue:
    x, sizes, block = node.value(0), node.value(1).items(), node.value(2).items()
    count = len(sizes)
    window = Window.of(node, [1] * count)
    grown = [size + sum(pads) for size, pads in zip(sizes, window.explicit, strict=True)]
    # For each element of the block and each place of the block, the pixel of the padded image that it adds to.
    pixels = tf.zeros([], tf.int64)
    settings = zip(grown, block, window.strides, window.dilations, strict=True)
    for axis, (size, kernel, stride, dilation) in enumerate(settings):
        places = count_to((size - (kernel - 1) * dilation - 1) // stride + 1) * stride
        offsets = along(count_to(kernel) * dilation, axis, 2 * count)
        pixels = pixels * size + offsets + along(places, count + axis, 2 * count)
    batch, channels = x.size(0), x.size(1) // product(block)
    columns = move_axis(tf.reshape(x.tensor(), vector([batch, channels, -1])), 2, 0)
    summed = tf.math.unsorted_segment_sum(columns, tf.reshape(pixels, [-1]), vector([product(grown)])[0])
    image = tf.reshape(move_axis(summed, 1, 0), vector([batch, *grown, channels]))
    return _channels_last(padded(image, [(-before, -after) for before, after in window.explicit]))
