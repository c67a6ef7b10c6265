"""Ops that gather and scatter elements by index."""

from typing import Any

import tensorflow as tf

from tb_onnx_names.backend.handlers.common import RARE_INTEGERS, along, count_to, from_start, move_axis, vector, via
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, positive_axis, size_of, sizes_of
from tb_onnx_names.errors import ExportError


@handles("Gather", kind="moves")
def gather(node: HandlerNode) -> Any:
    x, indices, axis = node.value(0), node.value(1), node.attrs["axis"]
    positions = from_start(indices, lambda: x.size(axis), node.strict)
    if indices.shape.rank == 1:
        return x.like(tf.raw_ops.GatherV2(params=x.held(), indices=positions, axis=x.axis(axis)))
    return tf.raw_ops.GatherV2(params=x.tensor(), indices=positions, axis=axis)


@handles("GatherElements", kind="moves")
def gather_elements(node: HandlerNode) -> tf.Tensor:
    return tf.gather_nd(node.tensor(0), _coordinates(node))


@handles("GatherND", kind="moves")
def gather_nd(node: HandlerNode) -> tf.Tensor:
    batch = node.attrs.get("batch_dims", 0)
    return tf.gather_nd(node.tensor(0), _tuples(node, batch), batch_dims=batch)


@handles("Scatter", "ScatterElements")
def scatter_elements(node: HandlerNode) -> tf.Tensor:
    return _scatter(node, _coordinates(node))


@handles("ScatterND")
def scatter_nd(node: HandlerNode) -> tf.Tensor:
    return _scatter(node, _tuples(node, 0))


def _coordinates(node: HandlerNode) -> tf.Tensor:
    """For each index, its own coordinates with the one along `axis` replaced by it."""
    x, indices = node.value(0), node.value(1)
    axis = positive_axis(node.attrs["axis"], indices.rank)
    chosen = from_start(indices, lambda: x.size(axis), node.strict)
    zeros = tf.zeros_like(chosen)
    parts = [
        chosen if at == axis else zeros + along(count_to(size), at, indices.rank)
        for at, size in enumerate(indices.sizes())
    ]
    return tf.stack(parts, -1)


def _tuples(node: HandlerNode, batch: int) -> tf.Tensor:
    x, indices = node.value(0), node.value(1)
    depth = indices.shape[-1]
    if depth is None:
        raise ExportError("the last dimension of its indices is not known before the model runs")
    return from_start(indices, lambda: [x.size(batch + axis) for axis in range(depth)], node.strict)


def _scatter(node: HandlerNode, indices: tf.Tensor) -> tf.Tensor:
    reductions = {
        "none": tf.tensor_scatter_nd_update,
        "add": tf.tensor_scatter_nd_add,
        "max": tf.tensor_scatter_nd_max,
        "min": tf.tensor_scatter_nd_min,
        "mul": _scatter_product,
        "mean": _scatter_mean,
    }
    reduce = node.choice("reduction", reductions, "none")
    x, updates = node.tensor(0), node.tensor(2)
    # A leading axis lets a tuple of no indices address the whole tensor, and a lone tuple be a list of one.
    whole = indices.shape[-1] == 0
    if whole:
        x, indices = x[None], tf.zeros(tf.concat([tf.shape(indices)[:-1], [1]], 0), tf.int64)
    if indices.shape.rank == 1:
        indices, updates = indices[None], updates[None]
    if x.dtype in RARE_INTEGERS or (x.dtype == tf.bool and reduce is not tf.tensor_scatter_nd_update):
        result = via(tf.int64, lambda x, updates: reduce(x, indices, updates), x, updates)
    else:
        result = reduce(x, indices, updates)
    return result[0] if whole else result


def _scatter_product(x: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    leading = tf.shape(x, tf.int64)[: indices.shape[-1]]
    segments = tf.reduce_sum(indices * tf.math.cumprod(leading, exclusive=True, reverse=True), -1)
    return x * tf.reshape(tf.math.unsorted_segment_prod(updates, segments, tf.reduce_prod(leading)), tf.shape(x))


def _scatter_mean(x: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    if not x.dtype.is_floating and not x.dtype.is_integer:
        raise ExportError(f"it takes no mean of {x.dtype.name} values")

    def mean(x: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
        total = tf.tensor_scatter_nd_add(x, indices, updates)
        count = tf.tensor_scatter_nd_add(tf.ones_like(x), indices, tf.ones_like(updates))
        return total // count if x.dtype.is_integer else total / count

    if x.dtype.is_floating:
        return via(tf.float64, mean, x, updates)
    return via(tf.uint64 if x.dtype == tf.uint64 else tf.int64, mean, x, updates)


@handles("TensorScatter")
def tensor_scatter(node: HandlerNode) -> tf.Tensor:
    cache, update = (move_axis(node.tensor(index), node.attrs["axis"], 1) for index in (0, 1))
    batch, length = sizes_of(update)[:2]
    starts = node.tensor(2) if node.get(2) else tf.zeros(vector([batch]), tf.int64)
    positions = starts[:, None] + count_to(length)
    if node.choice("mode", {"linear": False, "circular": True}):
        positions %= size_of(cache, 1)
    indices = tf.stack([tf.zeros_like(positions) + count_to(batch)[:, None], positions], -1)
    return move_axis(tf.tensor_scatter_nd_update(cache, indices, update), 1, node.attrs["axis"])


@handles("OneHot")
def one_hot(node: HandlerNode) -> tf.Tensor:
    indices, depth = node.value(0).cast(tf.int64), node.value(1).cast(tf.int64).item()
    positions, values, axis = from_start(indices, lambda: depth, True), node.tensor(2), node.attrs["axis"]
    axis = axis if axis >= -1 else positive_axis(axis, indices.rank + 1)
    return tf.raw_ops.OneHot(
        indices=positions, depth=tf.cast(depth, tf.int32), on_value=values[1], off_value=values[0], axis=axis
    )


@handles("NonZero", kind="pure")
def non_zero(node: HandlerNode) -> ImportedValue:
    x = node.tensor(0)
    return ImportedValue(tf.where(tf.not_equal(x, "") if x.dtype == tf.string else tf.cast(x, tf.bool)), (1, 0))
