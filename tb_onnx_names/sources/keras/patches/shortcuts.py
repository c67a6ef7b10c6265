"""Spares Keras and TensorFlow work whose result an export never uses. It is a third of building and tracing."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks
from tb_onnx_names.sources.keras.patches.table import private

_PLAIN = frozenset({str, int, float, bool, type(None)})
_KNOW_THEIR_SHAPE = frozenset({"Conv2D", "DepthwiseConv2D", "BatchNormalization"})


def while_tracing(hooks: Hooks) -> None:
    _make_ops_cheaply(hooks)
    hooks.hold_setting("traceback_filtering", False)


def while_building(hooks: Hooks) -> None:
    _make_ops_cheaply(hooks)
    hooks.add("keras.layers.Layer.__setattr__", _set_attribute)
    hooks.add("tf_keras.layers.Layer._infer_output_signature", _result_without_a_trace)


def _make_ops_cheaply(hooks: Hooks) -> None:
    hooks.add("tensorflow.python.framework.ops._create_c_op", _without_stack_trace)
    hooks.add("tensorflow.python.framework.op_def_library._SatisfiesTypeConstraint", _check_type)
    hooks.add("tensorflow.is_tensor", _is_tensor)


def _without_stack_trace(create: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return create(*args, **kwargs | {"extract_traceback": False})


def _check_type(check: Callable[..., None], dtype: Any, attr: Any, param_name: str) -> None:
    """TensorFlow formats its error message before it checks the type, so it is asked only about a wrong one."""
    if dtype not in attr.allowed_values.list.type:
        check(dtype, attr, param_name)


def _is_tensor(is_tensor: Callable[[Any], bool], thing: Any) -> bool:
    """TensorFlow is slow to tell that something is no tensor, so the commonest such things are ruled out first."""
    return type(thing) not in _PLAIN and not isinstance(thing, keras.KerasTensor) and is_tensor(thing)


def _set_attribute(track: Callable[..., None], layer: Layer, name: str, value: Any) -> None:
    """Keras searches each new attribute for variables and layers, which a number or a string cannot hold."""
    is_plain = type(value) in _PLAIN and "_tracker" in vars(layer) and name not in vars(layer).get("_tracked", ())
    if is_plain:
        object.__setattr__(layer, name, value)
    else:
        track(layer, name, value)


def _result_without_a_trace(
    by_tracing: Callable[..., Any], layer: Layer, inputs: Any, args: object, kwargs: object, masks: object
) -> Any:
    """Keras 2 traces each layer to learn the shape of its result. Its commonest layers can simply be asked."""
    symbolic = private("tf_keras.src.engine.keras_tensor.KerasTensor")
    code = type(layer), getattr(layer, "activation", type(layer))
    is_common = type(layer).__name__ in _KNOW_THEIR_SHAPE and all(map(generations.is_builtin, code))
    is_plain_input = type(inputs) is symbolic and inputs.shape.rank and inputs.dtype == layer.compute_dtype
    if not is_common or not is_plain_input or masks is not None:
        return by_tracing(layer, inputs, args, kwargs, masks)
    with tf.name_scope(layer._name_scope()):
        layer._maybe_build(inputs)
    return symbolic(tf.TensorSpec(layer.compute_output_shape(inputs.shape), inputs.dtype))
