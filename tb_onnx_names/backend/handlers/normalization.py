"""Ops that scale a tensor by its own statistics, or by stored ones."""

from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.handlers.common import channels_last, elementwise, from_axis, pad_or_crop
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, positive_axis
from tb_onnx_names.errors import ExportError


def _per_channel(parameter: ImportedValue, x: ImportedValue) -> ImportedValue:
    return from_axis(parameter, 1, x.rank).cast(x.dtype)


def _normalized(node: HandlerNode, x: ImportedValue, axes: list[int]) -> tuple[ImportedValue, tf.Tensor, tf.Tensor]:
    """`x` with a mean of 0 and a variance of 1 over `axes`, then the mean and variance that it had, in its layout."""
    held = [x.axis(axis) for axis in axes]
    mean = tf.reduce_mean(x.held(), held, keepdims=True)
    centered = x.held() - mean
    variance = tf.reduce_mean(tf.square(centered), held, keepdims=True)
    return x.like(centered * tf.math.rsqrt(variance + node.attrs["epsilon"])), mean, variance


def _affine(x: ImportedValue, scale: ImportedValue, bias: ImportedValue | None) -> ImportedValue:
    y = elementwise(tf.multiply, [x, scale])
    return elementwise(tf.add, [y, bias]) if bias else y


@handles("BatchNormalization", widen=True)
def batch_normalization(node: HandlerNode) -> Any:
    x, *parameters = node.values()
    epsilon = node.attrs["epsilon"]
    if node.attrs.get("training_mode"):
        return _batch_normalization_in_training(node)
    if any(node.outputs[1:]):
        raise ExportError("its training outputs are supported from opset 14 on")
    scale, bias, mean, variance = (_per_channel(each, x) for each in parameters)
    if all(each.constant is not None for each in parameters):
        factor = ImportedValue(scale.data / np.sqrt(variance.data + epsilon), name=scale.name)
        return _affine(x, factor, ImportedValue(bias.data - mean.data * factor.data, name=bias.name))
    factor = ImportedValue(scale.tensor() * tf.math.rsqrt(variance.tensor() + epsilon))
    return _affine(elementwise(tf.subtract, [x, mean]), factor, bias)


def _batch_normalization_in_training(node: HandlerNode) -> list[Any]:
    x, scale, bias, *running = node.values()
    normal, mean, variance = _normalized(node, x, [0, *range(2, x.rank)])
    momentum = node.attrs["momentum"]
    updated = [
        old.tensor() * momentum + tf.cast(tf.reshape(new, [-1]), old.dtype) * (1 - momentum)
        for old, new in zip(running, (mean, variance), strict=True)
    ]
    return [_affine(normal, _per_channel(scale, x), _per_channel(bias, x)), *updated]


@handles("InstanceNormalization", widen=True)
def instance_normalization(node: HandlerNode) -> ImportedValue:
    x, scale, bias = node.values()
    normal, _, _ = _normalized(node, x, list(range(2, x.rank)))
    return _affine(normal, _per_channel(scale, x), _per_channel(bias, x))


@handles("LayerNormalization")
def layer_normalization(node: HandlerNode) -> list[ImportedValue]:
    """ONNX's body takes the variance as E[x²] - E[x]², which cancels where the mean is large."""
    x, axis = node.value(0), node.attrs["axis"]
    wide = x if x.dtype == tf.float64 else x.cast(tf.float32)
    axes = list(range(axis, 0) if axis < 0 else range(positive_axis(axis, x.rank), x.rank))
    normal, mean, variance = _normalized(node, wide, axes)
    inverse = tf.math.rsqrt(variance + node.attrs["epsilon"])
    y = _affine(normal.cast(x.dtype), node.value(1), node.get(2))
    stash = node.choice("stash_type", {1: tf.float32, 11: tf.float64, 16: tf.bfloat16})
    return [y, *(x.like(each).cast(stash) for each in (mean, inverse)[: len(node.outputs) - 1])]


@handles("LpNormalization", widen=True)
def lp_normalization(node: HandlerNode) -> ImportedValue:
    x, axis = node.value(0).held(), node.value(0).axis(node.attrs["axis"])
    # Scaled first, so that the squares neither overflow nor vanish.
    x = tf.math.divide_no_nan(x, tf.reduce_max(tf.abs(x), axis, keepdims=True))
    return node.value(0).like(tf.math.divide_no_nan(x, tf.norm(x, node.attrs["p"], axis, keepdims=True)))


@handles("LRN", widen=True)
def local_response_normalization(node: HandlerNode) -> ImportedValue:
    x, size = node.value(0), node.attrs["size"]
    order = channels_last(x.rank)
    held, alpha, beta, bias = x.tensor(order), node.attrs["alpha"] / size, node.attrs["beta"], node.attrs["bias"]
    if x.rank == 4 and size % 2 and x.dtype == tf.float32:
        return ImportedValue(tf.nn.local_response_normalization(held, size // 2, bias, alpha, beta), order)
    squares = pad_or_crop(tf.square(held), [(0, 0)] * (x.rank - 1) + [((size - 1) // 2, size // 2)])
    sums = tf.reduce_sum(tf.signal.frame(squares, size, 1), -1)
    return ImportedValue(held / (bias + alpha * sums) ** beta, order)
