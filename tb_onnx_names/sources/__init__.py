"""One file or folder for each kind of model, each giving a Program. `load` picks the one, and applies the options."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import InputSpec, Options
from tb_onnx_names.program.cudnn_masks import with_any_mask
from tb_onnx_names.program.cut import Places, cut, needed_inputs
from tb_onnx_names.program.drawn_seeds import without_drawn_seeds
from tb_onnx_names.program.draws import has_draws
from tb_onnx_names.program.edit import is_state_name, port_name, with_ops
from tb_onnx_names.program.input_signature import by_own_names, flat, input_types, shaped
from tb_onnx_names.program.port_forms import with_forms
from tb_onnx_names.program.port_names import channels_first_names, renamed
from tb_onnx_names.program.program import Loaded, Program
from tb_onnx_names.program.prune import prune
from tb_onnx_names.program.ranks import sample_ranks, with_input_ranks, with_output_ranks
from tb_onnx_names.program.refusals import refuse_marked, refuse_unsafe
from tb_onnx_names.runs.stored import WHOLE_MODELS, Stored
from tb_onnx_names.sources.memory import Memory

_TRACED_HERE = ("keras.stored", "keras.live", "function")
_STORED_GRAPHS = ("graphs.logged_graph", "graphs.saved_model")
"""These hold more than the model, so they are cut and checked as they are read."""


def load(model: object, options: Options, weights: bool = True, memory: Memory | None = None) -> Loaded:
    """Loads a `Stored`, a live Keras model or a `tf.function`. Without `weights`, it reads no values."""
    memory = memory or Memory()
    source = _source_of(model)
    if isinstance(model, Stored) and options.signature == model.used_signature:
        options = replace(options, signature=None)
    for_source, for_program = _split_signature(model, source, options)
    # A source is imported only when it is needed, since importing Keras takes time.
    read = import_module(f"{__name__}.{source}").load
    loaded: Loaded = read(model, replace(options, input_signature=for_source), weights, memory)

    def cut_and_shaped() -> Program:
        program = loaded.program
        if source not in _STORED_GRAPHS:
            program = _cut(program, options.inputs, options.outputs)
        return shaped(with_any_mask(_with_plain_draws(program)), for_program)

    def in_final_form() -> Program:
        # An entry without a name goes by its position among the inputs that it was given for.
        types = input_types(loaded.program, for_source) | input_types(part, for_program)
        before = with_input_ranks(part, ranks)
        after = renamed(before, options.rename)
        return with_forms(after, types, channels_first_names(options.channels_first, before, after))

    arguments = loaded.program, options.inputs, options.outputs, for_source, for_program, dict(options.rename)
    part = memory.step("cut", arguments, cut_and_shaped)
    ranks = sample_ranks(part, options.sample, options.rename)
    program = memory.step("options", (part, arguments, ranks, options.channels_first), in_final_form)
    if weights:
        _refuse_missing_averages(loaded, options)
        _check(program, model, source)
        program = with_output_ranks(program, loaded.weights, options.sample)
    else:
        try:
            _check(program, model, source)
        except ExportError as error:  # A preview still shows the model, beside what an export would say.
            loaded.source.setdefault("refusal", str(error))
    return replace(loaded, program=program)


def _source_of(model: object) -> str:
    """The name of the module that loads it."""
    if isinstance(model, tf.types.experimental.PolymorphicFunction | tf.types.experimental.ConcreteFunction):
        return "function"
    if not isinstance(model, Stored):
        return "keras.live"
    kind = model.checkpoint and model.checkpoint.kind
    if kind == "logged_model":
        return "logged.read"
    if kind == "saved_model":
        return "graphs.saved_model"
    if kind not in WHOLE_MODELS and model.graph and model.graph.kind != "keras_json":
        return "graphs.logged_graph"
    return "keras.stored"


def _split_signature(model: object, source: str, options: Options) -> tuple[tuple[object, ...], tuple[object, ...]]:
    """The entries of `input_signature` that the model is traced with, and those that are applied to its Program.

    An entry for the input of a cut, or for the state of a layer, can only be applied afterwards.
    """
    if source not in _TRACED_HERE or isinstance(model, tf.types.experimental.ConcreteFunction):
        return (), by_own_names(list(flat(options.input_signature)), options.rename)
    signature = by_own_names(options.input_signature, options.rename)
    cut_at = {*options.inputs, *(port_name(name.strip().strip("/")) for name in options.inputs)}
    for_source, for_program = [], []
    for entry in signature:
        if isinstance(entry, InputSpec) and entry.name and (entry.name in cut_at or is_state_name(entry.name)):
            for_program.append(entry)
        else:
            for_source.append(entry)
    return tuple(for_source), tuple(for_program)


def _cut(program: Program, inputs: Sequence[str], outputs: Sequence[str]) -> Program:
    if not inputs and not outputs:
        return program
    places = Places([program], program)
    given, wanted = places.ports(inputs, "input"), places.ports(outputs, "output")
    part = cut(program, needed_inputs(program, given, wanted), wanted)
    return with_ops(part, prune(part.ops, [port.tensor.name for port in part.outputs]))


def _with_plain_draws(program: Program) -> Program:
    if not has_draws(program.ops):
        return program
    outputs = [port.tensor.name for port in program.outputs]
    return with_ops(program, prune(without_drawn_seeds(program.ops, outputs), outputs))


def _refuse_missing_averages(loaded: Loaded, options: Options) -> None:
    if options.averaged and "averaged" not in loaded.source:
        checkpoint = loaded.source["checkpoint"]
        holder = f"'{checkpoint}'" if checkpoint else f"The model '{loaded.program.name}'"
        raise ExportError(f"{holder} holds no moving averages beside its weights. Leave --averaged out.")


def _check(program: Program, model: object, source: str) -> None:
    """Refuses a finished Program that cannot be exported."""
    if source not in _STORED_GRAPHS:
        if isinstance(model, Stored):
            refuse_unsafe(program.ops)
        refuse_marked(program.ops)
    if unknown := [port.name for port in program.inputs if port.tensor.shape is None]:
        raise ExportError(
            f"The graph does not say how many dimensions {listed(unknown)} {'have' if unknown[1:] else 'has'}. Give "
            f"input_signature, or --shape, such as --shape {unknown[0]}=batch,784, or inputs with --sample."
        )
