"""Ops that read a tensor's shape, or give its elements another."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.folding import MOST_FOLDED
from tb_onnx_names.backend.handlers.common import channels_last, count_to, shared_order, vector
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, is_static, positive_axis, product
from tb_onnx_names.errors import ExportError


@handles("Shape", narrow=True)
def shape(node: HandlerNode) -> Any:
    x = node.value(0)
    part = slice(node.attrs.get("start", 0), node.attrs.get("end"))
    if x.shape.rank is None:
        return tf.shape(x.held(), tf.int64)[part]
    sizes = x.shape.as_list()[part]
    if None not in sizes:
        return np.array(sizes, np.int64)
    held, axes = tf.shape(x.held(), tf.int64), [x.axis(axis) for axis in range(x.rank)][part]
    known = np.ma.masked_array([size or 0 for size in sizes], [size is None for size in sizes], np.int64)
    return ImportedValue(held if axes == list(range(x.rank)) else tf.gather(held, axes), partial=known)


@handles("Size", narrow=True)
def size(node: HandlerNode) -> Any:
    x = node.value(0)
    count = x.shape.num_elements()
    return tf.size(x.held(), tf.int64) if count is None else np.array(count, np.int64)


@handles("Transpose", kind="moves")
def transpose(node: HandlerNode) -> Any:
    x = node.value(0)
    perm = node.attrs.get("perm")
    if perm is None:
        return tf.transpose(x.tensor()) if x.shape.rank is None else x.transposed(range(x.rank)[::-1])
    if sorted(perm) != list(range(len(perm))) or x.shape.rank not in (None, len(perm)):
        raise ExportError(f"{perm} is no permutation of its input's axes")
    return x.transposed(perm)


@handles("Reshape", kind="moves")
def reshape(node: HandlerNode) -> tf.Tensor:
    x, target = node.value(0), node.value(1, "shape")
    copies = not node.attrs.get("allowzero")
    if target.constant is not None:
        sizes = [x.size(axis) if copies and size == 0 else size for axis, size in enumerate(target.items())]
        return tf.reshape(x.elements(), vector(sizes))
    wanted = target.tensor()
    known = [] if target.partial is None else target.partial.tolist()
    if copies and (node.strict or 0 in known):
        own = tf.shape(x.held(), tf.int64) if x.order is None else vector(x.sizes())
        if x.shape.rank is None or target.shape != [x.rank]:
            own = tf.concat([own, tf.zeros_like(wanted)], 0)[: tf.size(wanted)]
        wanted = tf.where(tf.equal(wanted, 0), own, wanted)
    result = tf.reshape(x.elements(), wanted)
    if known:
        result.set_shape([size if size and size > 0 else None for size in known])
    return result


@handles("Flatten", kind="moves")
def flatten(node: HandlerNode) -> tf.Tensor:
    x, axis = node.value(0), node.attrs["axis"]
    rows, columns = x.shape[:axis].num_elements(), x.shape[axis:].num_elements()
    if rows or columns:
        return tf.reshape(x.elements(), [-1 if count is None else count for count in (rows, columns)])
    dims = tf.shape(x.held(), tf.int64) if x.order is None else vector(x.sizes())
    return tf.reshape(x.elements(), [tf.reduce_prod(dims[:axis]), tf.reduce_prod(dims[axis:])])


@handles("Squeeze", kind="moves")
def squeeze(node: HandlerNode) -> Any:
    x, given = node.value(0), node.get(1, "axes")
    axes = given.items() if given else []
    if not axes:
        return tf.squeeze(x.tensor())
    if not is_static(*axes):
        kept = ~tf.reduce_any(tf.equal(count_to(x.rank)[:, None], vector(axes) % x.rank), 1)
        squeezed = tf.reshape(x.elements(), tf.boolean_mask(vector(x.sizes()), kept))
        return tf.ensure_shape(squeezed, [None] * (x.rank - len(axes)))
    result = tf.squeeze(x.held(), [x.axis(axis) for axis in axes])
    return ImportedValue(result, x.order and order_without(x.order, axes))


def order_without(order: tuple[int, ...], axes: list[int]) -> tuple[int, ...]:
    """The layout that is left when some ONNX axes go."""
    gone = {positive_axis(axis, len(order)) for axis in axes}
    kept = [axis for axis in order if axis not in gone]
    return tuple(sorted(kept).index(axis) for axis in kept)


@handles("Unsqueeze", kind="moves")
def unsqueeze(node: HandlerNode) -> Any:
    x, axes = node.value(0), node.value(1, "axes").items()
    if x.shape.rank is None and len(axes) == 1:
        return tf.expand_dims(x.tensor(), axes[0])
    rank = x.rank + len(axes)
    if not is_static(*axes):
        old = ~tf.reduce_any(tf.equal(count_to(rank)[:, None], vector(axes) % rank), 1)
        old = tf.cast(old, tf.int32)
        return tf.reshape(x.elements(), tf.gather(vector([1, *x.sizes()]), tf.cumsum(old) * old))
    new = sorted(positive_axis(axis, rank) for axis in axes)
    kept = [axis for axis in range(rank) if axis not in new]
    result, order = x.held(), [kept[axis] for axis in x.axes]
    # Beside spatial axes, a new one goes in before the channels.
    last = x.order is not None and x.order == channels_last(x.rank)
    for axis in new:
        position = axis - 1 if last and axis > 1 else axis
        result = tf.expand_dims(result, position)
        order.insert(position, axis)
    return ImportedValue(result, tuple(order))


@handles("Concat", kind="moves")
def concat(node: HandlerNode) -> ImportedValue:
    values, axis = node.values(), node.attrs.get("axis", 1)
    # Exporters join empty placeholders of any rank, which ONNX Runtime passes over.
    values = [value for value in values if value.shape != [0]] or values[:1]
    order = shared_order(values)
    held_axis = order.index(positive_axis(axis, len(order))) if order else axis
    return ImportedValue(tf.concat([value.tensor(order) for value in values], held_axis), order)


@handles("Expand")
def expand(node: HandlerNode) -> Any:
    x, target = node.values()
    if x.constant is not None and target.constant is not None:
        dims = np.broadcast_shapes(x.constant.shape, tuple(target.constant))
        if product(dims) <= MOST_FOLDED:
            return np.broadcast_to(x.constant, dims)
    result = tf.broadcast_to(x.tensor(), tf.broadcast_dynamic_shape(tf.shape(x.tensor(), tf.int64), target.tensor()))
    count = target.shape.num_elements()
    if x.shape.rank is not None and count is not None:
        known = [None] * count if target.known is None else target.known.tolist()
        result.set_shape(tf.broadcast_static_shape(x.shape, tf.TensorShape(known)))
    return result


@handles("Tile", since=6)
def tile(node: HandlerNode) -> ImportedValue:
    x, repeats = node.values()
    if x.dtype == tf.uint16:
        return tile(replace(node, inputs=[x.cast(tf.int32), repeats])).cast(tf.uint16)
    if x.order is None and repeats.partial is None:
        return ImportedValue(tf.tile(x.tensor(), repeats.tensor()))
    counts = repeats.items()
    result = tf.tile(x.held(), vector([counts[axis] for axis in x.axes]))
    sizes = zip(x.data.shape, x.axes, strict=True)
    result.set_shape([size * counts[axis] if size and is_static(counts[axis]) else None for size, axis in sizes])
    return x.like(result)


@handles("DepthToSpace")
def depth_to_space(node: HandlerNode) -> ImportedValue:
    x, block, order = node.value(0), node.attrs["blocksize"], channels_last(4)
    held = x.tensor(order)
    if node.attrs.get("mode") == "CRD":
        held = tf.gather(held, _interleaved(x.size(1), block * block), axis=3)
    return ImportedValue(tf.nn.depth_to_space(held, block) if block > 1 else held, order)


@handles("SpaceToDepth")
def space_to_depth(node: HandlerNode) -> ImportedValue:
    x, block, order = node.value(0), node.attrs["blocksize"], channels_last(4)
    held = tf.nn.space_to_depth(x.tensor(order), block) if block > 1 else x.tensor(order)
    if node.attrs.get("mode") == "CRD":
        held = tf.gather(held, _interleaved(x.size(1) * block * block, x.size(1)), axis=3)
    return ImportedValue(held, order)


def _interleaved(count: Any, columns: Any) -> tf.Tensor:
    """The numbers up to `count`, written in rows of `columns` and read by column."""
    return tf.reshape(tf.transpose(tf.reshape(count_to(count), vector([-1, columns]))), vector([count]))
