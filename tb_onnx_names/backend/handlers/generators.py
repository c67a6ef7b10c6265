"""Ops that make a tensor from nothing but attributes and sizes."""

from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.folding import MOST_FOLDED, precomputed
from tb_onnx_names.backend.handlers.common import count_to
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, is_static, product


@handles("Constant")
def constant(node: HandlerNode) -> Any:
    ((name, given),) = node.attrs.items()
    if isinstance(given, ImportedValue):
        return given
    if isinstance(given, str):
        given = given.encode(errors="surrogateescape")
    if "string" in name:
        return np.array(given, object)
    return np.array(given, np.float32 if "float" in name else np.int64)


@handles("ConstantOfShape")
def constant_of_shape(node: HandlerNode) -> ImportedValue:
    shape = node.value(0)
    fill = node.attrs.get("value") or ImportedValue(np.zeros(1, np.float32))
    scalar = fill.data.reshape(())
    if shape.constant is not None and product(shape.items()) <= MOST_FOLDED:
        return ImportedValue(np.full(shape.items(), scalar), narrow=fill.narrow)
    result = tf.fill(shape.tensor(), tf.constant(scalar))
    if shape.partial is not None:
        result.set_shape(shape.partial.tolist())
    return ImportedValue(result, narrow=fill.narrow)


@handles("Range", widen=True)
def range_(node: HandlerNode) -> Any:
    dtype = node.value(0).dtype

    def numbers(*bounds: Any) -> list[tf.Tensor]:
        # TensorFlow's own Range refuses bounds that give nothing.
        start, limit, step = (
            tf.cast(bound, dtype) if tf.is_tensor(bound) else tf.constant(bound, dtype) for bound in bounds
        )
        if dtype.is_integer:
            count = -(tf.cast(start - limit, tf.int64) // tf.cast(step, tf.int64))
        else:
            count = tf.cast(tf.math.ceil(tf.cast(limit - start, tf.float64) / tf.cast(step, tf.float64)), tf.int64)
        return [start + tf.cast(count_to(tf.maximum(count, 0)), dtype) * step]

    start, limit, step = bounds = [value.item() for value in node.values()]
    if is_static(*bounds) and step and abs((limit - start) / step) <= MOST_FOLDED:
        return precomputed(numbers, *bounds)
    return numbers(*bounds)


@handles("EyeLike")
def eye_like(node: HandlerNode) -> tf.Tensor:
    x = node.value(0)
    on_diagonal = tf.equal(count_to(x.size(1)) - count_to(x.size(0))[:, None], node.attrs["k"])
    return tf.cast(on_diagonal, _dtype(node, x.dtype))


@handles("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random(node: HandlerNode) -> tf.Tensor:
    like = node.get(0)
    shape = tf.shape(like.tensor()) if like else node.attrs["shape"]
    dtype = _dtype(node, like.dtype if like else tf.float32)
    if "Normal" in node.op_type:
        return tf.random.normal(shape, node.attrs["mean"], node.attrs["scale"], dtype, _seed(node))
    return tf.random.uniform(shape, node.attrs["low"], node.attrs["high"], dtype, _seed(node))


@handles("Bernoulli")
def bernoulli(node: HandlerNode) -> ImportedValue:
    """ONNX's body gives 1 with the probability of 0."""
    p = node.value(0)
    drawn = tf.random.uniform(tf.shape(p.held()), dtype=tf.float64, seed=_seed(node))
    return p.like(tf.cast(drawn < p.cast(tf.float64).held(), _dtype(node, p.dtype)))


@handles("Multinomial")
def multinomial(node: HandlerNode) -> tf.Tensor:
    return tf.random.categorical(node.tensor(0), node.attrs["sample_size"], _dtype(node, tf.int32), _seed(node))


def _dtype(node: HandlerNode, default: tf.DType) -> tf.DType:
    return dtypes.to_tensorflow(node.attrs["dtype"]) if "dtype" in node.attrs else default


def _seed(node: HandlerNode) -> int | None:
    return int(np.float32(node.attrs["seed"]).view(np.int32)) if "seed" in node.attrs else None
