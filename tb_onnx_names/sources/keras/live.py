"""Loads a model that lives in the caller's process, and leaves it as it was."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Weights
from tb_onnx_names.sources.keras import eager, generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.methods import Methods, only_method, trace_methods
from tb_onnx_names.sources.keras.patches.live_state import put_back, value_of
from tb_onnx_names.sources.keras.structures import Nest
from tb_onnx_names.sources.keras.trace import Traced
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.seeded import seeded_weights


def load(model: Layer, options: Options, weights: bool, memory: Memory) -> Loaded:
    traced = only_method(methods_of(model, options if weights else replace(options, untrained=True)), model.name)
    return loaded(model, traced, kind_of(model), options, weights)


def methods_of(model: Layer, options: Options) -> Methods:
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
    return trace_methods(model, options, was_compiled=getattr(model, "optimizer", None) is not None)


def kind_of(model: Layer) -> str:
    return f"Keras {generations.generation_of(model)} model"


def loaded(code: Callable[..., Nest], traced: Traced, kind: str, options: Options, weights: bool) -> Loaded:
    """`code` is the model or function that was traced."""
    program = traced.program
    if options.weights:
        raise ExportError(f"The option 'weights' is for stored models. '{program.name}' is exported as it is.")
    source = Source(kind=kind, checkpoint=None, untrained=options.untrained)
    if options.signature:
        source["signature"] = options.signature
    if not weights or options.untrained:
        return Loaded(program, seeded_weights(program) if weights else {}, source)
    how = "the model's own predict" if traced.method == "predict" else f"an eager call of the {kind}"
    return Loaded(program, weights_of(traced), source, reference_to(code, traced).reference(how))


def weights_of(traced: Traced) -> Weights:
    return {op: value_of(variable) for op, variable in traced.variables.items()}


def reference_to(code: Callable[..., Nest], traced: Traced) -> eager.EagerReference:
    """The call is made only when its answer is needed, and in the caller's thread."""
    called = [layer for layer, _ in traced.calls]
    outermost = [code] if generations.is_a(code, "Layer") else called
    every = [*called, *(layer for each in outermost for layer in generations.all_layers(each))]
    layers = list({id(layer): layer for layer in every}.values())

    def answer(request: eager.Request) -> eager.Answer:
        with put_back(layers, traced.variables.values()):
            return eager.answer(code, layers, request)

    return eager.EagerReference(traced, layers, lambda request: partial(answer, request))
