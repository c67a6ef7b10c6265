"""Tells the Keras layers that a plain function calls that this is inference, by Keras's public means alone.

An augmentation layer takes a missing `training` for True, unless a layer around it was given `training=False`.
"""

import functools
from collections.abc import Callable
from types import ModuleType

import tensorflow as tf

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.structures import Nest


def at_inference(function: Callable[..., Nest]) -> Callable[..., Nest]:
    @functools.wraps(function)
    def wrapped(*args: object, **kwargs: object) -> Nest:
        call = functools.partial(function, *args, **kwargs)
        for package in generations.imported():
            call = functools.partial(_inside_a_layer, package, call)
        return call()

    return wrapped


def _inside_a_layer(package: ModuleType, run: Callable[[], Nest]) -> Nest:
    """The arguments and the result go around the layer, which would cast them and look for masks."""
    results = []

    class Inference(package.layers.Layer):  # type: ignore[name-defined]
        def call(self, unused: tf.Tensor, training: bool | None = None) -> tf.Tensor:
            results.append(run())
            return unused

    Inference(name="inference")(tf.zeros([]), training=False)
    return results[0]
