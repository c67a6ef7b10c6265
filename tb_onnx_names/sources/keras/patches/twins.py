"""Finds *twins*: layers that differ only in their names and weights. A deep network repeats a few dozen kinds.

A Keras 3 layer is copied from its first twin as a model is built. `stamps.py` traces twins once.
"""

import copy
import json
from collections.abc import Callable
from typing import Any

import keras

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks

FAMILY = "_onnx_names_family"
"""The attribute that holds the same number in all twins of one model."""


def family_of(layer: Layer) -> int | None:
    return vars(layer).get(FAMILY)


def copy_equal_layers(hooks: Hooks) -> None:
    """While a Keras 3 model is built, a simple layer with the configuration of an earlier one is copied from it."""
    firsts: dict[str, Any] = {}
    members: set[int] = set()

    def deserialize(original: Callable[..., Any], config: Any, *args: Any, **kwargs: Any) -> Any:
        settings = config.get("config") if type(config) is dict else None
        if type(settings) is dict and type(settings.get("layers")) is list:
            members.update(map(id, settings["layers"]))
        elif type(settings) is dict and id(config) in members and _may_be_simple(config):
            parts = [config["registered_name"], settings | {"name": None}, config.get("build_config")]
            if (key := json.dumps(parts, default=id)) in firsts:
                return _copy(firsts[key], settings["name"])
            # Inside a Sequential model, Keras would put off building it.
            with Hooks() as now:
                now.hold_setting("serialization_deferred_build_state", None)
                layer = original(config, *args, **kwargs)
            if _is_simple(layer):
                vars(layer)[FAMILY] = len(firsts)
                firsts[key] = layer
            return layer
        return original(config, *args, **kwargs)

    hooks.add("keras.src.saving.serialization_lib.deserialize_keras_object", deserialize)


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


def _copy(layer: Layer, name: str) -> Any:
    copies = {id(variable): copy.copy(variable) for variable in generations.own_variables(layer)}
    state = {key: copies.get(id(value), value) for key, value in vars(layer).items()}
    for key in "_trainable_variables", "_non_trainable_variables":
        state[key] = [copies[id(variable)] for variable in state[key]]
    twin = object.__new__(type(layer))
    vars(twin).update(state, name=name, _inbound_nodes=[], _outbound_nodes=[])
    return twin
