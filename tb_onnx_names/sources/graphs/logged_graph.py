"""A graph from an event file or a file of its own: a TensorFlow 1.x graph, or a traced function."""

from collections.abc import Mapping

from tensorflow.core.framework.graph_pb2 import GraphDef

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.names import Names
from tb_onnx_names.options import Options
from tb_onnx_names.program.program import Loaded
from tb_onnx_names.program.scope_names import with_named_scopes
from tb_onnx_names.runs.stored import Checkpoint, LoggedGraph, Stored
from tb_onnx_names.sources.graphs import traces
from tb_onnx_names.sources.graphs.endpoints import Endpoints
from tb_onnx_names.sources.graphs.graph import StoredGraph, unscoped_graph
from tb_onnx_names.sources.graphs.loading import load_graph
from tb_onnx_names.sources.graphs.matching import matched
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.tf_checkpoint import CheckpointFile, TensorFile


def load(stored: Stored, options: Options, weights: bool, memory: Memory) -> Loaded:
    logged = stored.graph
    assert logged
    graphs = memory.model((logged, stored.label), lambda: _read(logged, stored.label))
    checkpoint, unusable = None, None
    try:
        checkpoint = _opened(stored.checkpoint, stored.roots) if stored.checkpoint else None
    except ExportError as error:
        if weights:
            raise
        unusable = str(error)  # A preview does without.
    name = _chosen(graphs, checkpoint, options, logged.name)
    source = Source(
        kind="traced function" if graphs[name].is_function else "TensorFlow 1.x graph",
        checkpoint=stored.checkpoint.label if stored.checkpoint and not options.untrained else None,
        signature=name,
        untrained=options.untrained,
    )
    if unusable:
        source["refusal"] = unusable
    if len(graphs) > 1:
        source["signatures"] = list(graphs)
    return load_graph(graphs[name], checkpoint, stored, options, source, weights, memory)


def _opened(checkpoint: Checkpoint, roots: tuple[str, ...]) -> TensorFile:
    if checkpoint.kind == "tf_checkpoint":
        return CheckpointFile(checkpoint.path, checkpoint.label)
    # This imports Keras, which no other stored graph needs.
    from tb_onnx_names.sources.graphs.keras_weights import KerasWeights

    return KerasWeights(checkpoint, roots)


def _chosen(graphs: Mapping[str, StoredGraph], checkpoint: TensorFile | None, options: Options, name: str) -> str:
    """A trace holds every function that ran while it was on, and may hold some of an earlier trace."""
    if not graphs:
        raise ExportError(f"The trace '{name}' holds no function that returns something. Trace one that does.")
    if options.signature and options.signature in graphs:
        return options.signature
    if options.signature not in (None, name):
        raise ExportError(
            f"There is no graph or function '{options.signature}'. Choose from {listed(graphs)} with --signature."
        )

    def has_the_cut(graph: StoredGraph) -> bool:
        try:
            Endpoints(graph).chosen(options.inputs, options.outputs)
        except ExportError:
            return False
        return True

    def has_its_weights(graph: StoredGraph) -> bool:
        return checkpoint is not None and len(matched(graph, checkpoint).keys or ()) == len(graph.variables)

    def has_variables(graph: StoredGraph) -> bool:
        return bool(graph.variables)

    def does_not_train(graph: StoredGraph) -> bool:
        return bool(graph.outputs)

    left = list(graphs)
    for test in (has_the_cut, has_variables, has_its_weights, does_not_train):
        if len(left) > 1:
            left = [each for each in left if test(graphs[each])] or left
    if len(left) > 1:
        # The last to run is the likeliest.
        raise ChoiceError(
            f"The trace '{name}' holds {len(left)} functions that return something: {listed(left)}. Choose one with "
            "--signature.",
            "signature",
            reversed(left),
        )
    return left[0]


def _read(logged: LoggedGraph, label: str) -> dict[str, StoredGraph]:
    """By what the option `signature` calls each."""
    if logged.kind != "trace":
        graph = unscoped_graph(GraphDef.FromString(logged.data), label)
        if traces.is_function(graph):
            return {logged.name: traces.as_function(graph, {})}
        return {logged.name: graph.with_ops(with_named_scopes(graph.ops))}
    graphs = traces.functions_in_trace(logged.data, label)
    if len(graphs) == 1:
        return {logged.name: graphs[0]}
    names = Names()
    return {names.take(f"{logged.name}:{_nickname(graph)}"): graph for graph in graphs}


def _nickname(graph: StoredGraph) -> str:
    """A trace does not record a function's name. Its first scope stands for that, or else its first argument."""
    scopes = [op.scope.partition("/")[0] for op in graph.ops if op.scope]
    names = [*scopes, *(port.name for port in graph.inputs or ()), "function"]
    return names[0].replace(":", "_")
