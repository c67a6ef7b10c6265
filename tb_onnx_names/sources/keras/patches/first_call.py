"""Records what a live Keras 3 model is called with. Keras keeps only shapes, and not even all of those."""

from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

import tensorflow as tf

from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.structures import leaves, with_leaves

FIRST_CALLS: WeakKeyDictionary[Layer, tuple[list[Any], dict[str, Any]]] = WeakKeyDictionary()
"""The arguments of a model's call, by position and by keyword, with a `TensorSpec` for each tensor."""


def watch(model: Layer) -> None:
    """Puts a stand-in before the model's `call`, which takes itself away when it is first called."""
    if "call" in vars(model):
        return

    @wraps(model.call)
    def call(*args: object, **kwargs: object) -> object:
        stop_watching(model)
        given = list(args), kwargs
        FIRST_CALLS[model] = with_leaves(given, (_spec(model, leaf) for _, leaf in leaves(given)))
        return model.call(*args, **kwargs)

    vars(call)["is_watching"] = True
    vars(model)["call"] = call


def stop_watching(model: Layer) -> None:
    if hasattr(vars(model).get("call"), "is_watching"):
        del vars(model)["call"]


def _spec(model: Layer, value: object) -> tf.TensorSpec | str:
    if not isinstance(value, tf.Tensor):
        return "no tensor"
    # Under mixed precision, floats were cast on the way here.
    is_cast = value.dtype == model.compute_dtype
    return tf.TensorSpec(value.shape, model.dtype if is_cast else value.dtype)
