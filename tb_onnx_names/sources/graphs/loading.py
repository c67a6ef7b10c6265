"""Every source that is a stored TensorFlow graph: the part of it that is exported, and that part's weights."""

from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded, Weights
from tb_onnx_names.runs.stored import Stored
from tb_onnx_names.sources.graphs.binding import bound_weights
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.inference import Exporter
from tb_onnx_names.sources.graphs.matching import matched
from tb_onnx_names.sources.graphs.tables import Tables
from tb_onnx_names.sources.graphs.untrained import initial_weights
from tb_onnx_names.sources.tf_checkpoint import TensorFile


def load_graph(
    graph: StoredGraph, checkpoint: TensorFile | None, stored: Stored, options: Options, source: Source, weights: bool
) -> Loaded:
    """The program is cut already. It is the same object as last time, unless a table went into it."""
    entries = checkpoint.entries if checkpoint and graph.has_nameless_variables else None
    key = options.inputs, options.outputs, options.trust_code, entries and tuple(entries.values())
    last = graph.exported
    if weights and key in last:
        graph, program = last[key]
    else:
        if checkpoint and entries is not None:
            graph = matched(graph, checkpoint)
        tables = Tables(graph, checkpoint, stored.roots)
        program = Exporter(graph, tables, options, is_preview=not weights).program()
        if weights and not tables.read:
            last.clear()
            last[key] = graph, program

    values: Weights = {}
    if weights and program.variables:
        values = initial_weights(graph, program) if options.untrained else bound_weights(graph, program, checkpoint)
    if not program.variables:
        source = source | {"untrained": False}
    return Loaded(program, values, source)
