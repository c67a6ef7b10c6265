"""Ops that reduce or accumulate along axes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.handlers.common import RARE_INTEGERS, vector, via
from tb_onnx_names.backend.handlers.shapes import order_without
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, is_static

Reduce = Callable[[tf.Tensor, Any, bool], tf.Tensor]


def _of_floats(reduce: Reduce) -> Reduce:
    return lambda x, axes, keep: via(x.dtype if x.dtype.is_floating else tf.float64, lambda x: reduce(x, axes, keep), x)


_REDUCTIONS: dict[str, Reduce] = {
    "ReduceL1": lambda x, axes, keep: tf.reduce_sum(x if x.dtype.is_unsigned else tf.abs(x), axes, keep),
    "ReduceL2": _of_floats(lambda x, axes, keep: tf.sqrt(tf.reduce_sum(tf.square(x), axes, keep))),
    "ReduceLogSum": _of_floats(lambda x, axes, keep: tf.math.log(tf.reduce_sum(x, axes, keep))),
    "ReduceLogSumExp": _of_floats(tf.reduce_logsumexp),
    "ReduceMax": lambda x, axes, keep: (tf.reduce_any if x.dtype == tf.bool else tf.reduce_max)(x, axes, keep),
    "ReduceMean": tf.reduce_mean,
    "ReduceMin": lambda x, axes, keep: (tf.reduce_all if x.dtype == tf.bool else tf.reduce_min)(x, axes, keep),
    "ReduceProd": tf.reduce_prod,
    "ReduceSum": tf.reduce_sum,
    "ReduceSumSquare": lambda x, axes, keep: tf.reduce_sum(x * x, axes, keep),
}


@handles(*_REDUCTIONS, kind="pure", widen=True)
def reduce(node: HandlerNode) -> ImportedValue:
    x, given, keep = node.value(0), node.get(1, "axes"), bool(node.attrs["keepdims"])
    function = _REDUCTIONS[node.op_type]
    nothing_means_all = not node.attrs.get("noop_with_empty_axes")
    if given and not given.shape.is_fully_defined():
        axes = given.tensor()
        if nothing_means_all:
            every = tf.range(tf.cast(tf.rank(x.tensor()), tf.int64) * tf.cast(tf.equal(tf.size(axes), 0), tf.int64))
            axes = tf.concat([axes, every], 0)
        result = function(x.tensor(), axes, keep)
        result.set_shape([None] * x.shape.rank if keep and x.shape.rank is not None else None)
        return ImportedValue(result)
    axes = given.items() if given else []
    if not axes and nothing_means_all:
        return ImportedValue(function(x.held(), None, keep))
    if not is_static(*axes):
        result = function(x.tensor(), vector(axes), keep)
        result.set_shape([None] * (x.rank if keep else x.rank - len(axes)))
        return ImportedValue(result)
    result = function(x.held(), np.array(sorted({x.axis(axis) for axis in axes}), np.int32), keep)
    return ImportedValue(result, x.order if keep else x.order and order_without(x.order, axes))


@handles("ArgMax", "ArgMin", kind="pure", widen=True)
def position_of_extreme(node: HandlerNode) -> ImportedValue:
    x, axis = node.value(0), node.attrs["axis"]
    held, at = x.held(), x.axis(axis)
    find = tf.argmax if node.op_type == "ArgMax" else tf.argmin
    if node.attrs.get("select_last_index"):
        result = x.size(axis) - 1 - find(tf.reverse(held, [at]), at)
    else:
        result = find(held, at)
    if node.attrs["keepdims"]:
        return x.like(tf.expand_dims(result, at))
    return ImportedValue(result, x.order and order_without(x.order, [axis]))


@handles("CumSum", "CumProd", kind="pure", widen=True)
def accumulate(node: HandlerNode) -> tf.Tensor:
    def running(x: tf.Tensor) -> tf.Tensor:
        function = tf.cumsum if node.op_type == "CumSum" else tf.math.cumprod
        return function(x, node.value(1).item(), bool(node.attrs["exclusive"]), bool(node.attrs["reverse"]))

    x = node.tensor(0)
    return via(tf.int64, running, x) if x.dtype in RARE_INTEGERS else running(x)
