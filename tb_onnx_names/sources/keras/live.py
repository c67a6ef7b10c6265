"""Loads a model that lives in the caller's process, and leaves it as it was."""

from typing import Any

import keras
import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.model import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.model import Loaded
from tb_onnx_names.sources.keras import generations, ports
from tb_onnx_names.sources.keras.trace import Traced, trace_model


def load(model: Any, options: Options, weights: bool, first_call: ports.Arguments = ()) -> Loaded:
    """`first_call` is what a subclassed model was seen to be called with."""
    if not generations.is_a(model, "Layer"):
        raise ExportError(
            f"A {type(model).__name__} cannot be exported. Give a run's folder, a model's file or folder, a Keras "
            "model, or a tf.function."
        )
    generation = generations.generation_of(model)
    generations.package(generation)
    if not model.built and not options.untrained and weights:
        raise ExportError(
            f"'{model.name}' was never called, so it has no weights. Train or call it first, or pass untrained=True."
        )
    traced = trace_model(model, ports.model_arguments(model, options.input_signature, first_call))
    return loaded(traced, f"Keras {generation} model", options, weights)


def loaded(traced: Traced, kind: str, options: Options, weights: bool) -> Loaded:
    program = traced.program
    for option in "weights", "signature":
        if getattr(options, option):
            raise ExportError(f"The option '{option}' is for stored models. '{program.name}' is exported as it is.")
    source = Source(kind=kind, checkpoint=None, untrained=options.untrained)
    if not weights:
        return Loaded(program, {}, source)
    return Loaded(program, {op: _value(variable) for op, variable in traced.variables.items()}, source)


def _value(variable: Any) -> np.ndarray:
    """Shares the variable's memory. TensorFlow gives a variable new memory when it is written while shared."""
    return np.asarray((variable.value if isinstance(variable, keras.Variable) else variable).read_value()._numpy())
