"""`Normalization` computes with copies of its variables, made as it loads. Our graph must read the variables.

Other layers read those copies too, as `mean` and `variance`, to undo the normalization.
"""

import numpy as np
import tensorflow as tf

from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original
from tb_onnx_names.sources.keras.patches.table import private

_VARIABLES = {"mean": "adapt_mean", "variance": "adapt_variance"}


def read_variables(hooks: Hooks) -> None:
    hooks.add("*.layers.Normalization.__getattribute__", _attribute)
    hooks.skip("*.layers.Normalization.finalize_state")


def _attribute(read: Original, layer: Layer, name: str) -> object:
    if name not in _VARIABLES or tf.executing_eagerly():
        return read(layer, name)
    variable = vars(layer).get(_VARIABLES[name])
    if variable is None or _is_stale(vars(layer).get(name), variable):
        return read(layer, name)
    return tf.cast(tf.reshape(variable, layer._broadcast_shape), layer.compute_dtype)


def _is_stale(copy: object, variable: AnyVariable) -> bool:
    """`set_weights` on a live model leaves the copy as it was, and that is what the model then computes with."""
    if not isinstance(copy, private("tensorflow.__internal__.EagerTensor")):
        return False
    with tf.init_scope():
        value = tf.cast(getattr(variable, "_value", variable), copy.dtype)
        return not np.array_equal(np.ravel(copy), np.ravel(value))
