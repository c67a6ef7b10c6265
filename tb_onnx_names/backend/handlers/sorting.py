"""Ops that order elements."""

import tensorflow as tf

from tb_onnx_names.backend.handlers.common import move_axis
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import product, sizes_of


@handles("TopK", widen=True)
def top_k(node: HandlerNode) -> list[tf.Tensor]:
    axis, count = node.attrs["axis"], tf.cast(node.item(1, None, "k"), tf.int32)
    x = move_axis(node.tensor(0), axis, -1)
    turn = tf.convert_to_tensor if node.attrs.get("largest", 1) else _turned_round
    values, indices = tf.math.top_k(turn(x), count)
    return [move_axis(turn(values), -1, axis), move_axis(tf.cast(indices, tf.int64), -1, axis)]


def _turned_round(x: tf.Tensor) -> tf.Tensor:
    """Reverses the order of numbers, and undoes itself. Negating would overflow at the lowest integer."""
    return -x if x.dtype.is_floating else tf.bitwise.invert(x)


@handles("Unique", widen=True)
def unique(node: HandlerNode) -> list[tf.Tensor]:
    axis = node.attrs.get("axis")
    x = tf.reshape(node.tensor(0), [-1]) if axis is None else move_axis(node.tensor(0), axis, 0)
    count, *others = sizes_of(x)
    rows = tf.reshape(x, [count, product(others)] if others else [-1, 1])
    distinct, inverse, counts = tf.raw_ops.UniqueWithCountsV2(x=rows, axis=[0], out_idx=tf.int64)
    first = tf.math.unsorted_segment_min(tf.range(tf.size(inverse, tf.int64)), inverse, tf.size(counts))
    if node.attrs["sorted"]:
        order = _row_order(distinct)
        first, counts = tf.gather(first, order), tf.gather(counts, order)
        inverse = tf.gather(tf.cast(tf.math.invert_permutation(order), tf.int64), inverse)
    y = tf.gather(x, first)
    return [y if axis is None else move_axis(y, 0, axis), first, inverse, counts]


def _row_order(rows: tf.Tensor) -> tf.Tensor:
    """Sorts by one column at a time, from the last. TopK keeps equal elements in order."""
    if rows.dtype == tf.string:
        # Their bytes, with -1 past the end, so that a prefix comes first.
        text = tf.reshape(rows, [-1])
        width = tf.reduce_max(tf.concat([tf.strings.length(text), [1]], 0))
        codes = tf.cast(tf.io.decode_raw(text, tf.uint8, fixed_length=width), tf.int32)
        codes = tf.where(tf.sequence_mask(tf.strings.length(text), width), codes, -1)
        rows = tf.reshape(codes, [tf.shape(rows)[0], tf.shape(rows)[1] * width])
    keys = _turned_round(tf.cast(rows, tf.int32) if rows.dtype == tf.bool else rows)
    count = tf.shape(keys)[0]

    def by_column(column: tf.Tensor, order: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return column - 1, tf.gather(order, tf.math.top_k(tf.gather(keys[:, column], order), count).indices)

    start = (tf.shape(keys)[1] - 1, tf.range(count))
    shapes = tf.TensorShape([]), tf.TensorShape([None])
    return tf.while_loop(lambda column, _: column >= 0, by_column, start, shapes)[1]
