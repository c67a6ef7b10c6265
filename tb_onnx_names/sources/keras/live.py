"""Loads a model that lives in the caller's process, and leaves it as it was."""

from dataclasses import replace

import keras
import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program import tf_private
from tb_onnx_names.program.program import Loaded
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.trace import Traced, trace_model
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.seeded import seeded_weights


def load(model: Layer, options: Options, weights: bool, memory: Memory) -> Loaded:
    found = traced(model, options if weights else replace(options, untrained=True))
    return loaded(found, kind_of(model), options, weights)


def traced(model: Layer, options: Options) -> Traced:
    if not generations.is_a(model, "Layer"):
        raise ExportError(
            f"A {type(model).__name__} is no model. Give a Keras model, a tf.function or, to export, a run's folder "
            "or a model's file."
        )
    generations.package(generations.generation_of(model))
    if not model.built and not options.untrained:
        raise ExportError(
            f"'{model.name}' was never called, so it has no weights. Train or call it first, or export it with "
            "untrained=True."
        )
    return trace_model(model, options.input_signature)


def kind_of(model: Layer) -> str:
    return f"Keras {generations.generation_of(model)} model"


def loaded(found: Traced, kind: str, options: Options, weights: bool) -> Loaded:
    program = found.program
    for option in "weights", "signature":
        if getattr(options, option):
            raise ExportError(f"The option '{option}' is for stored models. '{program.name}' is exported as it is.")
    source = Source(kind=kind, checkpoint=None, untrained=options.untrained)
    if not weights or options.untrained:
        return Loaded(program, seeded_weights(program) if weights else {}, source)
    return Loaded(program, {op: value_of(variable) for op, variable in found.variables.items()}, source)


def value_of(variable: AnyVariable) -> np.ndarray:
    """Shares the variable's memory. TensorFlow gives a variable new memory when it is written while shared."""
    if isinstance(variable, keras.Variable):
        variable = variable.value
    return np.asarray(tf_private.array_view(variable.read_value()))
