"""Spares Keras and TensorFlow work whose result an export never uses. It is a third of building and tracing."""

from collections.abc import Callable
from typing import Any

import keras

from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks

PLAIN = frozenset({str, int, float, bool, type(None)})


def while_tracing(hooks: Hooks) -> None:
    _make_ops_cheaply(hooks)
    hooks.hold_setting("traceback_filtering", False)


def while_building(hooks: Hooks) -> None:
    _make_ops_cheaply(hooks)
    hooks.add("keras.layers.Layer.__setattr__", _set_attribute)


def _make_ops_cheaply(hooks: Hooks) -> None:
    hooks.add("tensorflow.python.framework.ops._create_c_op", _without_stack_trace)
    hooks.add("tensorflow.python.framework.op_def_library._SatisfiesTypeConstraint", _check_type)
    hooks.add("tensorflow.is_tensor", _is_tensor)
    hooks.add("tf_keras.src.utils.traceback_utils.inject_argument_info_in_traceback", _unwrapped)


def _without_stack_trace(create: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return create(*args, **kwargs | {"extract_traceback": False})


def _check_type(check: Callable[..., None], dtype: Any, attr: Any, param_name: str) -> None:
    """TensorFlow formats its error message before it checks the type, so it is asked only about a wrong one."""
    if dtype not in attr.allowed_values.list.type:
        check(dtype, attr, param_name)


def _is_tensor(is_tensor: Callable[[Any], bool], thing: Any) -> bool:
    """TensorFlow is slow to tell that something is no tensor, so the commonest such things are ruled out first."""
    return type(thing) not in PLAIN and not isinstance(thing, keras.KerasTensor) and is_tensor(thing)


def _unwrapped(wrap: Callable[..., Any], call: Callable[..., Any], object_name: str | None = None) -> Any:
    """Keras 2 wraps each call, to add its arguments to an error. `cause_of` would take them out again."""
    return call


def _set_attribute(track: Callable[..., None], layer: Layer, name: str, value: Any) -> None:
    """Keras searches each new attribute for variables and layers, which a number or a string cannot hold."""
    is_plain = type(value) in PLAIN and "_tracker" in vars(layer) and name not in vars(layer).get("_tracked", ())
    if is_plain:
        object.__setattr__(layer, name, value)
    else:
        track(layer, name, value)
