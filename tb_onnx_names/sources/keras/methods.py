"""Traces a Keras model's `call` or its `predict`, as the option `signature` says."""

from dataclasses import replace
from functools import partial

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.program.likeness import is_alike
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.input_types import trace_typed
from tb_onnx_names.sources.keras.model_ports import model_arguments, output_names
from tb_onnx_names.sources.keras.patches import prediction
from tb_onnx_names.sources.keras.trace import Traced, trace

Methods = dict[str, Traced | None]
"""What can be exported of a model: `call` alone, or else `predict` and `call`. None for what cannot be traced."""


def trace_methods(model: Layer, options: Options, *, was_compiled: bool, needs_vocabulary: bool = True) -> Methods:
    """`predict` is among them if it is asked for, or if it may take the inputs of `call` and compute something else."""
    wanted = options.signature
    check_signature(wanted, model.name, ["call", "predict"] if generations.is_model(model) else ["call"])
    arguments = model_arguments(model, options.input_signature, was_compiled)

    def traced(method: str) -> Traced:
        code = partial(prediction.predict, model) if method == "predict" else model
        names = output_names(model) if code is model or not prediction.may_differ_from_call(model) else None
        on = partial(trace, code, name=model.name, output_names=names, needs_vocabulary=needs_vocabulary)
        return replace(trace_typed(on, arguments, model.dtype or "float32"), method=method)

    if wanted or not prediction.may_differ_from_call(model):
        return {wanted or "call": traced(wanted or "call")}
    call = traced("call")
    try:
        predict = traced("predict")
    except ExportError:
        # A step that fails on these inputs takes others, such as text. A `predict` of the user's may just use NumPy.
        return {"predict": None, "call": call} if prediction.has_own_predict(model) else {"call": call}
    return {"call": call} if is_alike(call.program, predict.program) else {"predict": predict, "call": call}


def only_method(methods: Methods, name: str) -> Traced:
    if len(methods) > 1:
        raise method_choice(name, has_predict=methods["predict"] is not None)
    (traced,) = methods.values()
    assert traced is not None
    return traced


def method_choice(name: str, has_predict: bool) -> ChoiceError:
    if has_predict:
        return ChoiceError(
            f"'predict' and 'call' of '{name}' take the same input and compute different things, as when only one "
            "of them preprocesses. Choose one with --signature.",
            "signature",
            ["predict", "call"],
        )
    return ChoiceError(
        f"'{name}' has a 'predict' of its own, which cannot be traced and may compute something else than 'call'. "
        "To export 'call', choose it with --signature.",
        "signature",
        ["call"],
    )


def check_signature(wanted: str | None, name: str, known: list[str]) -> None:
    if wanted is not None and wanted not in known:
        raise ExportError(f"'{name}' has no signature '{wanted}'. Choose from {listed(known)} with --signature.")
