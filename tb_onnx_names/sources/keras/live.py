"""Loads a model that lives in the caller's process, and leaves it as it was."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Weights
from tb_onnx_names.sources.keras import eager, generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.methods import Methods, note_signatures, only_method, trace_methods
from tb_onnx_names.sources.keras.parts import Part, Parts
from tb_onnx_names.sources.keras.patches.live_state import (
    attributes_put_back,
    never_called,
    put_back,
    value_of,
    without_new_weights,
)
from tb_onnx_names.sources.keras.structures import Nest
from tb_onnx_names.sources.keras.trace import Traced
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.seeded import seeded_weights


def load(model: Layer, options: Options, weights: bool, memory: Memory) -> Loaded:
    parts = parts_of(model)
    part = parts.chosen(options.signature)
    methods = methods_of(part, options if weights else replace(options, untrained=True))
    result = loaded(part.layer, only_method(methods, part), kind_of(model), options, weights)
    note_signatures(result.source, options.signature, parts.offered)
    return result


def parts_of(model: Layer) -> Parts:
    if inspect.ismethod(model) and generations.is_a(model.__self__, "Layer"):
        raise ExportError(f"A method is no model. Give its model, with signature='{model.__name__}'.")
    if not generations.is_a(model, "Layer"):
        raise ExportError(
            f"A {type(model).__name__} is no model. Give a Keras model, a tf.function or, to export, a run's folder "
            "or a model's file."
        )
    generations.package(generations.generation_of(model))
    return Parts(model)


def methods_of(part: Part, options: Options) -> Methods:
    """Traces a part. Only `untrained` lets that build it."""
    trace = partial(trace_methods, part, options, was_compiled=getattr(part.layer, "optimizer", None) is not None)
    layers = generations.all_layers(part.layer)
    users_layers = [layer for layer in layers if not generations.is_builtin(type(layer))]
    if part.is_own_method and not options.untrained:
        # The model counts as built only once `call` has run, which its training may not need.
        with attributes_put_back(users_layers), without_new_weights():
            return trace()
    if not part.layer.built and not options.untrained:
        raise never_called(part.layer)
    with attributes_put_back([layer for layer in users_layers if layer.built]):
        return trace()


def kind_of(model: Layer) -> str:
    return f"Keras {generations.generation_of(model)} model"


def loaded(code: Callable[..., Nest], traced: Traced, kind: str, options: Options, weights: bool) -> Loaded:
    """`code` is the model or function that was traced."""
    program = traced.program
    if options.weights:
        raise ExportError(f"The option 'weights' is for stored models. '{program.name}' is exported as it is.")
    source = Source(kind=kind, checkpoint=None, untrained=options.untrained)
    if not weights or options.untrained:
        return Loaded(program, seeded_weights(program) if weights else {}, source)
    hows = {"call": f"an eager call of the {kind}", "predict": "the model's own predict"}
    how = hows.get(traced.method, f"an eager call of the model's method '{traced.method}'")
    return Loaded(program, weights_of(traced), source, reference_to(code, traced).reference(how))


def weights_of(traced: Traced) -> Weights:
    return {op: value_of(variable) for op, variable in traced.variables.items()}


def reference_to(code: Callable[..., Nest], traced: Traced) -> eager.EagerReference:
    """The call is made only when its answer is needed, and in the caller's thread."""
    called = [layer for layer, _ in traced.calls]
    outermost = [code] if generations.is_a(code, "Layer") else called
    every = [*called, *traced.touched, *(layer for each in outermost for layer in generations.all_layers(each))]
    layers = list({id(layer): layer for layer in every}.values())

    def answer(request: eager.Request) -> eager.Answer:
        with put_back(layers, [*traced.variables.values(), *traced.seeds]):
            return eager.answer(code, layers, request)

    return eager.EagerReference(traced, layers, lambda request: partial(answer, request))
