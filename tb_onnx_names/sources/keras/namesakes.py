"""A user's function may have the name of one of Keras's activations, as a `gelu` of their own has.

Keras 2, and Keras 3 before 3.16, save either by that name alone. Such a file does not say which of the two it means.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.sources.keras.patches.table import release_of

_PROBE = np.array([[np.linspace(-4, 4, 16), np.sinh(np.linspace(-8, 8, 16))]], np.float32)
"""Values near 0, where activations bend, and values up to 1,490, where one may be clipped."""


def saves_names_alone(generation: int, version: str) -> bool:
    return generation == 2 or release_of(version) < (3, 16)


def differs(function: Callable[..., Any], activation: Callable[..., Any]) -> bool:
    """Whether the user's function could be a layer's activation, and then gives other values than Keras's."""
    try:
        users = np.asarray(tf.function(function)(tf.constant(_PROBE)), np.float32)
    except Exception:  # It is some other tool, such as a softmax for NumPy's arrays.
        return False
    builtin = np.asarray(activation(tf.constant(_PROBE)))
    return users.shape != builtin.shape or not np.allclose(users, builtin, rtol=1e-5, atol=1e-6)


def refusal(generation: int, name: str, module: str) -> str:
    registering = f", register it in that module with keras.utils.get_custom_objects()['{name}'] = {name}"
    return (
        f"The model uses '{name}'. Keras and the module '{module}' each define one, and they give different values. "
        f"The file does not say which it means. If it is yours, give it in custom_objects in Python"
        f"{registering if generation == 2 else ''}, or log the model with tb_onnx_names.log_model. If it is Keras's, "
        f"give --import a file that only imports your layers from '{module}'."
    )
