"""Every source that is a stored TensorFlow graph: the part of it that is exported, and that part's weights."""

from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Program, Weights
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.graphs.binding import bound_weights
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.inference import Exporter
from tb_onnx_names.sources.graphs.matching import matched
from tb_onnx_names.sources.graphs.tables import Tables
from tb_onnx_names.sources.graphs.untrained import initial_weights
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.tf_checkpoint import TensorFile


def load_graph(
    graph: StoredGraph,
    checkpoint: TensorFile | None,
    stored: Stored,
    options: Options,
    source: Source,
    weights: bool,
    memory: Memory,
) -> Loaded:
    """The program is cut already."""
    entries = checkpoint.entries if checkpoint and graph.has_nameless_variables else None

    def make_program() -> tuple[StoredGraph, Program, bool]:
        named = matched(graph, checkpoint) if checkpoint and entries is not None else graph
        tables = Tables(named, checkpoint, stored.roots)
        return named, Exporter(named, tables, options, is_preview=not weights).program(), bool(tables.read)

    arguments = graph, weights, options.inputs, options.outputs, options.trust_code, entries
    graph, program, holds_a_table = memory.step("program", arguments, make_program)
    if holds_a_table:  # Another checkpoint may fill it with something else.
        memory.release()

    values: Weights = {}
    if weights and program.variables:
        values = initial_weights(graph, program) if options.untrained else bound_weights(graph, program, checkpoint)
    if not program.variables:
        source = source | {"untrained": False}
    return Loaded(program, values, source)
