"""One file or folder for each kind of model, each giving a Program. `load` picks the one, and applies the options."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Options
from tb_onnx_names.program.cudnn_masks import with_any_mask
from tb_onnx_names.program.cut import Places, cut
from tb_onnx_names.program.ports import renamed, shaped, with_ops
from tb_onnx_names.program.program import Loaded, Program
from tb_onnx_names.program.prune import prune
from tb_onnx_names.program.refusals import refuse_marked, refuse_unsafe
from tb_onnx_names.runs.stored import WHOLE_MODELS, Stored

_MODULES = {
    "keras": "keras",
    "function": "function",
    "logged_graph": "graphs.logged_graph",
    "saved_model": "graphs.saved_model",
    "logged_model": "logged.read",
}
_STORED_GRAPHS = ("logged_graph", "saved_model")
"""These hold more than the model, so they are cut and checked as they are read."""

_last: WeakKeyDictionary[Program, tuple[Any, Program | None]] = WeakKeyDictionary()
"""What was last made of a source's program, and for which options. None where that is the program itself."""


def load(model: Any, options: Options, weights: bool = True) -> Loaded:
    """Loads a `Stored`, a live Keras model or a `tf.function`. Without `weights`, it reads no values.

    The same model with the same options gives the very same `program`, if its source does.
    """
    kind = _source_of(model)
    # A model that is traced here is traced for the shapes given, unless they are for the inputs of a cut.
    is_traced = kind in ("keras", "function") and not isinstance(model, tf.types.experimental.ConcreteFunction)
    later = {*options.inputs, *options.rename.values()}
    first = tuple(spec for spec in options.input_signature if is_traced and getattr(spec, "name", None) not in later)
    signature = tuple(spec for spec in options.input_signature if spec not in first)
    loaded: Loaded = import_module(f"{__name__}.{_MODULES[kind]}").load(
        model, replace(options, input_signature=first), weights
    )

    key = options.inputs, options.outputs, signature, dict(options.rename)
    known, program = _last.get(loaded.program, (None, None))
    if known != key:
        program = loaded.program if kind in _STORED_GRAPHS else _cut(loaded.program, options.inputs, options.outputs)
        program = with_any_mask(program)
        program = renamed(shaped(program, signature, options.rename), options.rename)
        _last[loaded.program] = key, None if program is loaded.program else program
    program = program or loaded.program
    if weights:
        if kind not in _STORED_GRAPHS:
            refuse_unsafe(program.ops if isinstance(model, Stored) else ())
            refuse_marked(program.ops)
        _refuse_unknown_rank(program)
    return replace(loaded, program=program)


def _source_of(model: Any) -> str:
    if not isinstance(model, Stored):
        functions = tf.types.experimental.PolymorphicFunction, tf.types.experimental.ConcreteFunction
        return "function" if isinstance(model, functions) else "keras"
    kind = model.checkpoint and model.checkpoint.kind
    if kind in ("logged_model", "saved_model"):
        return kind
    if kind not in WHOLE_MODELS and model.graph and model.graph.kind != "keras_json":
        return "logged_graph"
    return "keras"


def _cut(program: Program, inputs: Sequence[str], outputs: Sequence[str]) -> Program:
    if not inputs and not outputs:
        return program
    places = Places([program], program)
    part = cut(program, places.ports(inputs, "input"), places.ports(outputs, "output"))
    return with_ops(part, prune(part.ops, [port.tensor.name for port in part.outputs]))


def _refuse_unknown_rank(program: Program) -> None:
    if unknown := [port.name for port in program.inputs if port.tensor.shape is None]:
        raise ExportError(
            f"The graph does not say how many dimensions {listed(unknown)} {'have' if unknown[1:] else 'has'}. Give "
            f"input_signature, or --shape, such as --shape {unknown[0]}=batch,784."
        )
