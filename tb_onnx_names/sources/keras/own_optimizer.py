"""Lets Keras's own optimizer load the moving averages and put them into the model: the reference for `averaged`."""

import json
from collections.abc import Callable
from types import ModuleType
from typing import Any

import h5py

from tb_onnx_names.runs.stored import Checkpoint
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.code import plain_name
from tb_onnx_names.sources.keras.generations import Layer

Serialized = dict[str, Any]
"""An optimizer as Keras stores it: a `class_name` and a `config`."""


def declared_optimizer(training: str, generation: int) -> Serialized | None:
    """The one in the JSON of how a model was compiled. None unless it is one of Keras's own, and keeps averages."""
    try:
        compiled = json.loads(training)
        stored = compiled.get("optimizer") or compiled.get("optimizer_config")
        optimizer = _rebuilt(stored, generations.package(generation))
    except (
        AttributeError,
        KeyError,
        TypeError,
        ValueError,
    ):  # There is none, or it is the user's or another release's.
        return None
    return stored if getattr(optimizer, "inner_optimizer", optimizer).use_ema else None


def take_averages(model: Layer, stored: Serialized, checkpoint: Checkpoint, load_weights: Callable[[], None]) -> None:
    """Does what `load_model` does for a compiled model, and then what `fit` does at its end."""
    package = generations.package(generations.generation_of(model))
    # A `compile` of the user's may take anything.
    package.Model.compile(model, optimizer=_rebuilt(stored, package), jit_compile=False)
    outer = model.optimizer
    outer.build(model.trainable_variables)
    if checkpoint.kind == "hdf5_model":
        with h5py.File(checkpoint.path) as file:
            group = file["optimizer_weights"]
            outer.set_weights([group[name][()] for name in group.attrs["weight_names"]])
    else:
        load_weights()
    inner = getattr(outer, "inner_optimizer", outer)
    if not inner.variables[0].numpy():  # That is its step. Keras only warns where it passes over an optimizer.
        raise ValueError("its optimizer does not take the stored moving averages")
    inner.finalize_variable_values(model.trainable_variables)


def _rebuilt(stored: Serialized, package: ModuleType) -> Any:
    """An optimizer that has the same variables. It gets only plain values, so no code that the file names is run."""
    name, config = plain_name(stored["class_name"]), stored["config"]
    if "inner_optimizer" in config:
        return package.mixed_precision.LossScaleOptimizer(_rebuilt(config["inner_optimizer"], package))
    kind = getattr(package.optimizers, name)
    if not issubclass(kind, package.optimizers.Optimizer):
        raise TypeError(f"'{name}' is no optimizer")
    settings = {key: value for key, value in config.items() if not isinstance(value, dict)}
    settings.pop("is_legacy_optimizer", None)  # Keras 2 saves this, and does not take it.
    if "learning_rate" not in settings:  # A schedule has no variable, where a number has one.
        settings["learning_rate"] = package.optimizers.schedules.CosineDecay(1.0, 1)
    return kind(**settings)
