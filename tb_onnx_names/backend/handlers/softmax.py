"""Softmax and its relatives."""

from typing import Any

import tensorflow as tf

from tb_onnx_names.backend.dtypes import HALVES
from tb_onnx_names.backend.handlers.common import log_sum_exp, move_axis, vector, via
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, positive_axis, product, size_of

_OP_TYPES = ("Softmax", "LogSoftmax", "Hardmax")


@handles(*_OP_TYPES)
def of_rows(node: HandlerNode) -> Any:
    """Before opset 13, all axes from `axis` on counted as one."""
    x, axis = node.value(0), node.attrs["axis"]
    if axis == -1 or positive_axis(axis, x.rank) == x.rank - 1:
        return of_axis(node)
    sizes = x.sizes()
    rows = tf.reshape(x.elements(), vector([product(sizes[:axis]), product(sizes[axis:])]))
    return tf.reshape(_of_last_axis(node, rows), vector(sizes))


@handles(*_OP_TYPES, since=13)
def of_axis(node: HandlerNode) -> ImportedValue:
    x = node.value(0)
    axis = x.axis(node.attrs["axis"])
    return x.like(move_axis(_of_last_axis(node, move_axis(x.held(), axis, -1)), -1, axis))


def _of_last_axis(node: HandlerNode, x: tf.Tensor) -> tf.Tensor:
    if node.op_type == "Hardmax":
        return tf.one_hot(tf.argmax(x, -1), tf.cast(size_of(x, -1), tf.int32), dtype=x.dtype)
    if node.op_type == "Softmax" and node.strict and x.dtype == tf.float16:
        return _softmax_in_half(x)
    function = tf.nn.softmax
    if node.op_type == "LogSoftmax":
        function = _log_softmax if node.strict else tf.nn.log_softmax
    return via(tf.float32, function, x) if x.dtype in HALVES else function(x)


def _log_softmax(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow's own gives 0 for the log of a probability within 1e-7 of 1."""
    shifted = x - tf.reduce_max(x, -1, keepdims=True)
    return shifted - log_sum_exp(shifted, -1, True)


def _softmax_in_half(x: tf.Tensor) -> tf.Tensor:
    """Rounds after each step, as ONNX's definition does, short of letting the sum overflow."""
    powers = tf.cast(via(tf.float32, tf.exp, x - tf.reduce_max(x, -1, keepdims=True)), tf.float32)
    total = tf.reduce_sum(powers, -1, keepdims=True)
    total = tf.where(total < tf.float16.max, via(tf.float16, tf.identity, total), total)
    return tf.cast(powers / total, tf.float16)
