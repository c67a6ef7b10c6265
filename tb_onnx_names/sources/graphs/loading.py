"""Every source that is a stored TensorFlow graph: the part of it that is exported, and that part's weights."""

from tb_onnx_names.errors import ChoiceError, ExportError
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Program, Weights
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.graphs.averages import chosen_slots
from tb_onnx_names.sources.graphs.binding import Slot, bound_slots, refuse_borrowed, stored_weights, with_stored_shapes
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.inference import Exporter, Part
from tb_onnx_names.sources.graphs.matching import matched
from tb_onnx_names.sources.graphs.reference.restoring import State
from tb_onnx_names.sources.graphs.reference.session import in_a_session
from tb_onnx_names.sources.graphs.tables import Tables
from tb_onnx_names.sources.graphs.untrained import initial_weights
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.tf_checkpoint import CheckpointFile, TensorFile


def load_graph(
    graph: StoredGraph,
    checkpoint: TensorFile | None,
    stored: Stored,
    options: Options,
    source: Source,
    weights: bool,
    memory: Memory,
) -> Loaded:
    """The program is cut already. Without `weights`, it is a preview."""
    graph, part, vocabularies = _exported_part(graph, checkpoint, stored.roots, options, weights, memory)
    program = part.program
    source = source | {"untrained": options.untrained and bool(program.variables)}
    if part.refusal:
        return Loaded(program, {}, source | {"refusal": part.refusal})
    if weights and program.variables and not checkpoint and not options.untrained:
        raise ExportError(
            f"'{graph.label}' has no checkpoint for its variables. Name one with --weights, or export with --untrained."
        )

    checkpoint = None if options.untrained else checkpoint
    try:
        slots, with_averages = _slots(graph, program, checkpoint, options.averaged)
    except ExportError as error:
        if weights or isinstance(error, ChoiceError):
            raise
        return Loaded(program, {}, source | {"refusal": str(error)})
    if with_averages:
        source["averaged"] = bool(options.averaged)
    if not weights:
        return Loaded(program, {}, source)

    values: Weights = stored_weights(checkpoint, slots) if checkpoint else initial_weights(graph, program)
    if isinstance(checkpoint, CheckpointFile):
        unknown_to_savers = slots if graph.has_nameless_variables else with_averages
        state = State(checkpoint, unknown_to_savers, {}, vocabularies)
    else:
        state = State(None, {}, values, vocabularies)
    return Loaded(program, values, source, in_a_session(graph, part, state))


def _exported_part(
    graph: StoredGraph,
    checkpoint: TensorFile | None,
    roots: tuple[str, ...],
    options: Options,
    weights: bool,
    memory: Memory,
) -> tuple[StoredGraph, Part, dict[str, str]]:
    """The graph with what the checkpoint tells of its variables, the part to export, and its tables' files."""
    is_incomplete = graph.has_nameless_variables or bool(graph.vague_variables)

    def make() -> tuple[StoredGraph, Part, dict[str, str], bool]:
        complete = graph
        if checkpoint and is_incomplete:
            complete_with = matched if graph.has_nameless_variables else with_stored_shapes
            complete = complete_with(graph, checkpoint)
        tables = Tables(complete, checkpoint, roots)
        part = Exporter(complete, tables, options, is_preview=not weights).part()
        return complete, part, tables.files, bool(tables.read)

    entries = checkpoint.entries if checkpoint and is_incomplete else None
    arguments = graph, weights, options.inputs, options.outputs, options.trust_code, entries
    complete, part, vocabularies, holds_a_table = memory.step("program", arguments, make)
    if holds_a_table:  # Another checkpoint may fill it with something else.
        memory.release()
    return complete, part, vocabularies


def _slots(
    graph: StoredGraph, program: Program, checkpoint: TensorFile | None, averaged: bool | None
) -> tuple[dict[str, Slot], dict[str, Slot]]:
    """Where each variable is read from, and the same for just those that have a moving average."""
    slots: dict[str, Slot] = {}
    with_averages: dict[str, Slot] = {}
    if checkpoint:
        slots = bound_slots(graph, program, checkpoint)
        with_averages = chosen_slots(graph, slots, checkpoint, averaged)
        refuse_borrowed(graph, {name: slot for name, slot in slots.items() if name not in with_averages}, checkpoint)
    if averaged and not with_averages:
        holder = checkpoint.label if checkpoint else graph.label
        raise ExportError(f"'{holder}' has no moving averages of these weights to export. Leave --averaged out.")
    return slots | with_averages, with_averages
