"""Keras 3 is the package `keras` and Keras 2 is `tf_keras`, which is imported only for a model that needs it."""

import importlib
import sys
from collections import defaultdict
from types import ModuleType
from typing import Any

import keras
from keras.src.backend.common import global_state

from tb_onnx_names.errors import ExportError
from tb_onnx_names.sources.keras.patches.hooks import Hooks

PACKAGES = {2: "tf_keras", 3: "keras"}


def package(generation: int) -> ModuleType:
    if generation == 3 and (backend := keras.backend.backend()) != "tensorflow":
        raise ExportError(f"Keras is set to the backend '{backend}'. Export with KERAS_BACKEND=tensorflow.")
    return importlib.import_module(PACKAGES[generation])


def imported() -> list[Any]:
    """The packages that a live layer can be from."""
    return [sys.modules[name] for name in PACKAGES.values() if name in sys.modules]


def generation_of(layer: Any) -> int:
    return 3 if isinstance(layer, keras.layers.Layer) else 2


def is_a(thing: Any, layer_class: str) -> bool:
    """Whether it is an instance of that class of `keras.layers`, in either generation."""
    return any(isinstance(thing, getattr(each.layers, layer_class, ())) for each in imported())


def is_model(thing: Any) -> bool:
    return any(isinstance(thing, each.Model) for each in imported())


def is_builtin(code: Any) -> bool:
    """Whether a class or a function is Keras's own."""
    return (getattr(code, "__module__", None) or "").partition(".")[0] in PACKAGES.values()


def sublayers(layer: Any) -> list[Any]:
    if generation_of(layer) == 3:
        return layer._layers
    return list(layer._flatten_layers(include_self=False, recursive=False))


def own_variables(layer: Any) -> list[Any]:
    if generation_of(layer) == 3:
        return layer._trainable_variables + layer._non_trainable_variables
    # A vocabulary is listed among the weights too.
    return [weight for weight in layer._trainable_weights + layer._non_trainable_weights if hasattr(weight, "dtype")]


def key_of(variable: Any) -> int:
    return id(variable if isinstance(variable, keras.Variable) else unwrapped(variable).handle)


def unwrapped(variable: Any) -> Any:
    """The variable inside Keras 2's wrapper for mixed precision, or the first copy of a distributed one."""
    variable = getattr(variable, "_variable", variable)
    return getattr(variable, "_primary", variable)


def name_of(variable: Any) -> str:
    """`kernel`, for what Keras 2 calls `dense/kernel:0`."""
    return variable.name.removesuffix(":0").rpartition("/")[2]


def hold_global(hooks: Hooks, name: str, value: Any) -> None:
    """Replaces one of Keras 3's settings, which are kept by thread, until the hooks end."""
    hooks.callback(global_state.set_global_attribute, name, global_state.get_global_attribute(name))
    global_state.set_global_attribute(name, value)


def restart_names(hooks: Hooks) -> None:
    """Keras numbers what has no name (`dense_7`) from counters of the process, so no two loads would agree."""
    hold_global(hooks, "object_name_uids", defaultdict(int))
    if backend := sys.modules.get("tf_keras.src.backend"):
        counters: dict[Any, int] = defaultdict(int)
        hooks.add(backend, "get_default_graph_uid_map", lambda original: counters)
        hooks.add(
            backend,
            "unique_object_name",
            lambda original, *args, avoid_observed_names=False, **kwargs: original(*args, **kwargs),
        )
