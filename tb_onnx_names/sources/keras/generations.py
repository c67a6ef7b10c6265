"""Keras 3 is the package `keras` and Keras 2 is `tf_keras`, which is imported only for a model that needs it.

This module hides their differences, and is where the private attributes of their layers are read.
"""

import importlib
import inspect
import sys
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import keras
import tensorflow as tf

from tb_onnx_names.errors import ExportError

PACKAGES = {2: "tf_keras", 3: "keras"}

Layer: TypeAlias = keras.layers.Layer
"""Also stands for a layer or model of Keras 2, whose class cannot be named without importing it."""
AnyVariable: TypeAlias = keras.Variable | tf.Variable


def package(generation: int) -> ModuleType:
    if generation == 3 and (backend := keras.backend.backend()) != "tensorflow":
        raise ExportError(f"Keras is set to the backend '{backend}'. Export with KERAS_BACKEND=tensorflow.")
    try:
        return importlib.import_module(PACKAGES[generation])
    except ModuleNotFoundError as error:
        if error.name != "tf_keras":
            raise
        # Without --no-deps, pip would put `tensorflow` on top of an installed `tensorflow-cpu`.
        release = ".".join(tf.__version__.split(".")[:2])
        raise ExportError(
            "This is a Keras 2 model, which needs the package tf-keras. Install the release that fits TensorFlow "
            f'{tf.__version__}: pip install --no-deps "tf-keras=={release}.*"'
        ) from error


def imported() -> list[Any]:
    """The packages that a live layer can be from."""
    return [sys.modules[name] for name in PACKAGES.values() if name in sys.modules]


def generation_of(layer: Layer) -> int:
    return 3 if isinstance(layer, keras.layers.Layer) else 2


def is_a(thing: object, layer_class: str) -> bool:
    """Whether it is an instance of that class of `keras.layers`, in either generation."""
    return any(isinstance(thing, getattr(each.layers, layer_class, ())) for each in imported())


def is_model(thing: object) -> bool:
    return any(isinstance(thing, each.Model) for each in imported())


def has_call(layer: Layer) -> bool:
    """False for a model that only trains its parts, as a GAN does."""
    keras_package = package(generation_of(layer))
    return type(layer).call not in (keras_package.Model.call, keras_package.layers.Layer.call)


def is_builtin(code: object) -> bool:
    """Whether a class or a function is Keras's own."""
    return (getattr(code, "__module__", None) or "").partition(".")[0] in PACKAGES.values()


def sublayers(layer: Layer) -> list[Layer]:
    if generation_of(layer) == 3:
        return layer._layers
    return list(layer._flatten_layers(include_self=False, recursive=False))


def all_layers(layer: Layer) -> list[Layer]:
    """Itself, and all below it."""
    return list(layer._flatten_layers())


def own_variables(layer: Layer) -> list[AnyVariable]:
    if generation_of(layer) == 3:
        return layer._trainable_variables + layer._non_trainable_variables
    # A vocabulary is listed among the weights too.
    return [weight for weight in layer._trainable_weights + layer._non_trainable_weights if hasattr(weight, "dtype")]


def key_of(variable: AnyVariable) -> int:
    return id(variable if isinstance(variable, keras.Variable) else unwrapped(variable).handle)


def unwrapped(variable: AnyVariable) -> AnyVariable:
    """The variable inside Keras 2's wrapper for mixed precision, or the first copy of a distributed one."""
    variable = getattr(variable, "_variable", variable)
    return getattr(variable, "_primary", variable)


def name_of(variable: AnyVariable) -> str:
    """`kernel`, for what Keras 2 calls `dense/kernel:0`."""
    return variable.name.removesuffix(":0").rpartition("/")[2]


class SymbolicPorts(NamedTuple):
    """Nests of Keras's symbolic tensors."""

    inputs: Any
    outputs: Any


def symbolic_ports(model: Layer) -> SymbolicPorts | None:
    """None unless it is a functional model, or a Sequential one that was built."""
    if generation_of(model) == 3:
        graph = getattr(model, "_functional", None) or model
        return SymbolicPorts(graph._inputs_struct, graph._outputs_struct) if hasattr(graph, "_inputs_struct") else None
    if getattr(model, "_is_graph_network", False):
        return SymbolicPorts(model._nested_inputs, model._nested_outputs)
    return None


def maker_of(symbolic_tensor: Any) -> Layer:
    return symbolic_tensor._keras_history[0]


def recorded_call(model: Layer) -> tuple[list[Any], dict[str, Any]] | None:
    """The `TensorSpec`s of the first call of a live Keras 2 model, by position and by keyword."""
    return getattr(model, "_saved_model_arg_spec", None)


def built_shapes(model: Layer) -> dict[str, Any]:
    """The shapes that it was built for, under keys such as `input_shape`."""
    if generation_of(model) == 3:
        return model._build_shapes_dict or {}
    return {"input_shape": model._build_input_shape} if model._build_input_shape else {}


def takes_training_by_position(layer: Layer, count: int) -> bool:
    """Whether `training` is among the first `count` arguments of the layer."""
    return "training" in list(inspect.signature(layer.call).parameters)[:count]


def takes_keyword(function: Any, name: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == name or each.kind == each.VAR_KEYWORD for each in parameters)
