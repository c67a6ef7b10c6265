"""Spares Keras 2 some bookkeeping as it builds a stored model."""

import inspect
from functools import partial
from typing import Any

import tensorflow as tf

from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original
from tb_onnx_names.sources.keras.patches.shortcuts import PLAIN


def while_building(hooks: Hooks) -> None:
    hooks.add("tf_keras.layers.Layer.__setattr__", _set_attribute)
    hooks.add("tf_keras.src.engine.functional.connect_ancillary_layers", _connect_other_layers)
    hooks.add("tensorflow.python.ops.gen_resource_variable_ops.var_handle_op", _plain_handle)
    hooks.add("tf_keras.src.utils.version_utils.swap_class", _swap_if_needed)
    hooks.add("tf_keras.src.utils.tf_inspect.getfullargspec", partial(_parameters, {}))


def _set_attribute(track: Original, layer: Layer, name: str, value: Any) -> None:
    """Keras searches the new value and the old one for variables and layers, which a number cannot hold."""
    if type(value) in PLAIN and type(vars(layer).get(name)) in PLAIN:
        object.__setattr__(layer, name, value)
    else:
        track(layer, name, value)


def _connect_other_layers(connect: Original, model: Layer, layers: dict[str, Layer]) -> Layer:
    """Keras lists the model's layers anew for each layer, to find those that only compute a loss or a metric."""
    return model if set(model.layers).issuperset(layers.values()) else connect(model, layers)


def _plain_handle(make: Original, *args: Any, **kwargs: Any) -> tf.Tensor:
    """TensorFlow makes a new kernel for each name and shape. It needs neither, since the variable keeps both."""
    return make(*args, **kwargs | {"debug_name": "", "shape": tf.TensorShape(None)})


def _swap_if_needed(swap: Original, kind: type, base_in_2x: type, base_in_1x: type, wants_2x: bool) -> type:
    """For each new layer, Keras sets the bases of its class again, even if they are right."""
    is_right = wants_2x and issubclass(kind, base_in_2x) and not issubclass(kind, base_in_1x)
    return kind if is_right else swap(kind, base_in_2x, base_in_1x, wants_2x)


def _parameters(known: dict[object, inspect.FullArgSpec], read: Original, code: Any) -> inspect.FullArgSpec:
    """Keras inspects `__init__` and `call` for each layer. All layers of a class give the same answers."""
    function = getattr(code, "__func__", code)
    if not inspect.isfunction(function):
        return read(code)
    key = function, inspect.ismethod(code)
    if key not in known:
        known[key] = read(code)
    return known[key]
