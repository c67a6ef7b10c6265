"""Traces the part of a Keras model that the option `signature` names: `call`, `predict`, or another method."""

from dataclasses import replace
from functools import partial

from tb_onnx_names.errors import ChoiceError, ExportError
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.likeness import is_alike
from tb_onnx_names.sources.keras.input_types import trace_typed
from tb_onnx_names.sources.keras.model_ports import method_arguments, model_arguments, output_names
from tb_onnx_names.sources.keras.parts import Part
from tb_onnx_names.sources.keras.patches import prediction
from tb_onnx_names.sources.keras.trace import Traced, trace

Methods = dict[str, Traced | None]
"""What can be exported of a part: one method, or else `predict` and `call`. None for what cannot be traced."""


def trace_methods(part: Part, options: Options, *, was_compiled: bool, needs_vocabulary: bool = True) -> Methods:
    """`predict` is among them if it is asked for, or if it may take the inputs of `call` and compute something else.

    `was_compiled` is about the whole model.
    """
    model, wanted = part.layer, part.method
    if part.is_own_method:
        arguments = method_arguments(model, str(wanted), options.input_signature)
    else:
        arguments = model_arguments(model, options.input_signature, was_compiled and not part.path)

    def traced(method: str) -> Traced:
        on = partial(trace, name=model.name, needs_vocabulary=needs_vocabulary)
        if method == "call":
            on = partial(on, model, output_names=output_names(model), within=model if part.path else None)
        elif method == "predict":
            names = None if prediction.may_differ_from_call(model) else output_names(model)
            on = partial(on, partial(prediction.predict, model), output_names=names)
        else:
            on = partial(on, getattr(model, method), within=model)
        return replace(trace_typed(on, arguments, model.dtype or "float32"), layer=model, method=method)

    if wanted or not prediction.may_differ_from_call(model):
        return {wanted or "call": traced(wanted or "call")}
    call = traced("call")
    try:
        predict = traced("predict")
    except ExportError:
        # A step that fails on these inputs takes others, such as text. A `predict` of the user's may just use NumPy.
        return {"predict": None, "call": call} if prediction.has_own_predict(model) else {"call": call}
    return {"call": call} if is_alike(call.program, predict.program) else {"predict": predict, "call": call}


def only_method(methods: Methods, part: Part) -> Traced:
    if len(methods) > 1:
        predict = part.signature_of("predict") if methods["predict"] else None
        raise method_choice(part.layer.name, predict, part.signature_of("call"))
    (traced,) = methods.values()
    assert traced is not None
    return traced


def method_choice(name: str, predict: str | None, call: str) -> ChoiceError:
    """`predict` and `call` are the signatures that choose each. `predict` is None where it cannot be traced."""
    if predict:
        return ChoiceError(
            f"'{predict}' and '{call}' of '{name}' take the same input and compute different things, as when only one "
            "of them preprocesses. Choose one with --signature.",
            "signature",
            [predict, call],
        )
    return ChoiceError(
        f"'{name}' has a 'predict' of its own, which cannot be traced and may compute something else than 'call'. "
        f"To export '{call}', choose it with --signature.",
        "signature",
        [call],
    )


def note_signatures(source: Source, wanted: str | None, offered: list[str]) -> None:
    """Says in the mapping which part was taken, and which others there are."""
    if wanted or len(offered) > 1:
        source["signature"] = wanted or "call"
    if len(offered) > 1:
        source["signatures"] = offered
