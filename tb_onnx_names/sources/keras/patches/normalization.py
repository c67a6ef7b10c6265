"""`Normalization` computes with copies of its variables, made as it loads. Our graph must read the variables."""

from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original, overridden
from tb_onnx_names.sources.keras.patches.table import private


def read_variables(hooks: Hooks) -> None:
    hooks.add("*.layers.Normalization.call", _call)
    hooks.skip("*.layers.Normalization.finalize_state")


def _call(call: Original, layer: Layer, inputs: tf.Tensor) -> Any:
    if layer.input_mean is not None:
        return call(layer, inputs)
    variables = {"mean": layer.adapt_mean, "variance": layer.adapt_variance}
    copies = {
        name: tf.cast(tf.reshape(variable, layer._broadcast_shape), layer.compute_dtype)
        for name, variable in variables.items()
        if not _is_stale(getattr(layer, name, None), variable)
    }
    with overridden(layer, **copies):
        return call(layer, inputs)


def _is_stale(copy: Any, variable: AnyVariable) -> bool:
    """`set_weights` on a live model leaves the copy as it was, and that is what the model then computes with."""
    if not isinstance(copy, private("tensorflow.__internal__.EagerTensor")):
        return False
    with tf.init_scope():
        value = tf.cast(getattr(variable, "_value", variable), copy.dtype)
        return not np.array_equal(np.ravel(copy), np.ravel(value))
