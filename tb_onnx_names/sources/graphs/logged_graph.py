"""A graph from an event file or a file of its own: a TensorFlow 1.x graph, or a traced function."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.config_pb2 import RunMetadata

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.names import Names
from tb_onnx_names.options import Options
from tb_onnx_names.program.edit import REFUSAL, readers, refused, tensors_of
from tb_onnx_names.program.program import Body, Loaded, Op, Port, Shape, Tensor, shape_of
from tb_onnx_names.program.scope_names import with_named_scopes
from tb_onnx_names.runs.graph_facts import RESULT_OPS, traced_functions
from tb_onnx_names.runs.stored import Checkpoint, LoggedGraph, Stored
from tb_onnx_names.sources.graphs.endpoints import Endpoints
from tb_onnx_names.sources.graphs.graph import Original, StoredGraph, handle_origins, inlined, uses_of
from tb_onnx_names.sources.graphs.graph_defs import GraphReader
from tb_onnx_names.sources.graphs.loading import load_graph
from tb_onnx_names.sources.graphs.matching import matched
from tb_onnx_names.sources.graphs.training import is_training
from tb_onnx_names.sources.memory import Memory
from tb_onnx_names.sources.tf_checkpoint import CheckpointFile, TensorFile

_GIVEN_NAME = "_user_specified_name"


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

    left = list(graphs)
    for test in (has_the_cut, lambda graph: graph.variables, has_its_weights, lambda graph: graph.outputs):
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
        return {logged.name: _graph(GraphDef.FromString(logged.data), label, None)}
    functions = [f for f in traced_functions(logged.data) if any(op.op in RESULT_OPS for op in f.node)]
    distinct = {_op_names(function): function.SerializeToString() for function in functions}
    # Only the optimized copy of a function has the shapes of its variables.
    shapes = {
        _op_names(entry.pre_optimization_graph): {
            op.name: shape_of(shape)
            for op in entry.post_optimization_graph.node
            for shape in op.attr["_handle_shapes"].list.shape
        }
        for entry in RunMetadata.FromString(logged.data).function_graphs
    }
    graphs = [_graph(GraphDef.FromString(data), label, shapes[key]) for key, data in distinct.items()]
    if len(graphs) == 1:
        return {logged.name: graphs[0]}
    names = Names()
    return {names.take(f"{logged.name}:{_nickname(graph)}"): graph for graph in graphs}


def _nickname(graph: StoredGraph) -> str:
    """A trace does not record a function's name. Its first scope stands for that, or else its first argument."""
    scopes = [op.scope.partition("/")[0] for op in graph.ops if op.scope]
    names = [*scopes, *(port.name for port in graph.inputs or ()), "function"]
    return names[0].replace(":", "_")


def _op_names(graph_def: GraphDef) -> tuple[str, ...]:
    return tuple(op.name for op in graph_def.node)


def _graph(graph_def: GraphDef, label: str, traced_shapes: Mapping[str, Shape] | None) -> StoredGraph:
    body, controls, stored_names = inlined(GraphReader(graph_def, label).main())
    ops: Sequence[Op] = body.ops
    is_function = traced_shapes is not None or (
        any(_GIVEN_NAME in op.attrs for op in ops if op.type == "Placeholder")
        and not any(op.type == "Variable" for op in ops)
    )
    if is_function:
        ops = _with_captures(ops, traced_shapes or {})
    ops = with_named_scopes(ops)
    graph = StoredGraph(label, ops, controls, ops, Original(graph_def, stored_names))
    if not is_function:
        return graph
    names = Names()
    arguments = [op for op in ops if _GIVEN_NAME in op.attrs and op.type == "Placeholder" and REFUSAL not in op.attrs]
    inputs = [Port(names.take(op.attr(_GIVEN_NAME)), op.outputs[0]) for op in arguments]
    outputs = None if is_training(ops) else _results(graph)
    return replace(graph, inputs=inputs or None, outputs=outputs, is_function=True, keys={})


def _with_captures(ops: Sequence[Op], shapes: Mapping[str, Shape]) -> list[Op]:
    """What a function captured is an argument too. Handles that are read become variables, and the rest is marked."""
    uses, tensors = uses_of(ops, handle_origins(ops)), tensors_of(Body((), tuple(ops), ()))

    def captured(op: Op) -> Op:
        reads = [use for use in uses.get(op.name, ()) if "dtype" in use.attrs]
        if reads:
            shape = shapes.get(op.name, _shape_read(reads, tensors))
            value = Tensor(op.outputs[0].name, reads[0].attr("dtype"), shape)
            return replace(op, type="Variable", outputs=(value,), attrs={})
        if op.outputs[0].dtype != tf.resource and _is_argument(op):
            return op
        return refused(
            op,
            f"The traced function captured a tensor or a table, '{op.name}', whose value the log does not hold. Keep "
            "it in a tf.Variable, or save the model with tf.saved_model.save or tb_onnx_names.log_model.",
        )

    return [captured(op) if op.type == "Placeholder" else op for op in ops]


def _shape_read(reads: Sequence[Op], tensors: Mapping[str, Tensor]) -> Shape:
    """A variable that is only gathered from does not show how many rows it has."""
    whole = [op.outputs[0].shape for op in reads if op.type == "ReadVariableOp"]
    for op in reads:
        if op.type == "ResourceGather" and not op.attr("batch_dims"):
            indices, rows = tensors[op.inputs[1]].shape, op.outputs[0].shape
            whole.append(None if indices is None or rows is None else (None, *rows[len(indices) :]))
    return next((shape for shape in whole if shape is not None), None)


def _is_argument(op: Op) -> bool:
    """A capture is named after a number or the op that reads it. A trace spells names in lower case, without `/`."""
    given = op.attr(_GIVEN_NAME, op.name)
    plain = [re.sub(r"\W", "_", name).lower() for name in (op.name, given)]
    return not given.isdecimal() and stem(plain[0]) == stem(plain[1])


def _results(graph: StoredGraph) -> list[Port] | None:
    """A trace marks them. In `tf.summary.graph`, they are the function's last ops, `Identity` to `Identity_<n>`."""
    marks = sorted((op for op in graph.ops if op.type in RESULT_OPS), key=lambda op: op.attr("index"))
    read_by = readers(graph.ops)
    last = [op for op in graph.ops if re.fullmatch(r"Identity(_\d+)?", op.name) and op.outputs[0].name not in read_by]
    names = [op.inputs[0] for op in marks] or [op.outputs[0].name for op in last]
    return [Port(f"output_{index}", graph.tensor(name)) for index, name in enumerate(names)] or None
