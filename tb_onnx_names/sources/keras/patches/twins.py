"""Finds *twins*: layers that differ only in their names and weights. A deep network repeats a few dozen kinds.

Here, a Keras 3 layer is copied from its first twin as a model is built. `keras2_twins.py` finds those of Keras 2.
`stamps.py` then traces each family once.
"""

import copy
import json
from typing import Any

import keras

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original

_FAMILY = "_onnx_names_family"
"""The attribute that holds the same number in all twins of one model."""


def family_of(layer: Layer) -> int | None:
    return vars(layer).get(_FAMILY)


def set_family(layer: Layer, number: int) -> None:
    object.__setattr__(layer, _FAMILY, number)


def copy_equal_layers(hooks: Hooks) -> None:
    """While a Keras 3 model is built, a simple layer with the configuration of an earlier one is copied from it."""
    hooks.add("keras.src.saving.serialization_lib.deserialize_keras_object", _Copier().deserialize)


class _Copier:
    def __init__(self) -> None:
        self._firsts: dict[str, Layer] = {}
        """The first layer of each family, by its configuration without the name."""
        self._members: set[int] = set()
        """The ids of the configurations that a model lists. Any other layer may be changed by the one that holds it."""

    def deserialize(self, original: Original, config: Any, *args: Any, **kwargs: Any) -> Any:
        settings = config.get("config") if type(config) is dict else None
        if type(settings) is dict and type(settings.get("layers")) is list:
            self._members.update(map(id, settings["layers"]))
            return original(config, *args, **kwargs)
        if type(settings) is not dict or id(config) not in self._members or not _may_be_simple(config):
            return original(config, *args, **kwargs)
        key = json.dumps([config["registered_name"], settings | {"name": None}, config.get("build_config")], default=id)
        if key in self._firsts:
            return _copy(self._firsts[key], settings["name"])
        # Inside a Sequential model, Keras would put off building it.
        with Hooks() as now:
            now.hold_setting("serialization_deferred_build_state", None)
            layer = original(config, *args, **kwargs)
        if _is_simple(layer):
            set_family(layer, len(self._firsts))
            self._firsts[key] = layer
        return layer


def _may_be_simple(config: dict[str, Any]) -> bool:
    """A map of dtype policies tells layers apart by their paths."""
    policy = config["config"].get("dtype")
    is_mapped = isinstance(policy, dict) and policy.get("class_name") == "DTypePolicyMap"
    is_builtin = str(config.get("registered_name")).startswith("keras.layers>")
    return is_builtin and "name" in config["config"] and "shared_object_id" not in config and not is_mapped


def _is_simple(layer: Layer) -> bool:
    """Whether all that tells it from a twin is its name and the variables that its attributes hold."""
    return (
        generations.is_builtin(type(layer))
        and layer.built
        and not (layer._layers or layer._inbound_nodes or layer.quantization_mode)
        and not getattr(layer, "lora_enabled", False)
        and not (hasattr(layer, "load_assets") or isinstance(layer, keras.layers.Lambda))
    )


def _copy(layer: Layer, name: str) -> Layer:
    copies = {id(variable): copy.copy(variable) for variable in generations.own_variables(layer)}
    state = {key: copies.get(id(value), value) for key, value in vars(layer).items()}
    for key in "_trainable_variables", "_non_trainable_variables":
        state[key] = [copies[id(variable)] for variable in state[key]]
    twin = object.__new__(type(layer))
    vars(twin).update(state, name=name, _inbound_nodes=[], _outbound_nodes=[])
    return twin
