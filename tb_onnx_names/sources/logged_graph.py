"""A graph from an event file or a file of its own: a TensorFlow 1.x graph, or a traced function."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.model import Source
from tb_onnx_names.options import Options
from tb_onnx_names.program.edit import REFUSAL, Names, readers, refused, stem
from tb_onnx_names.program.graph_defs import GraphReader
from tb_onnx_names.program.model import Loaded, Op, Port, Tensor
from tb_onnx_names.program.naming import scopes_by_name, with_scopes
from tb_onnx_names.runs.graph_facts import RESULT_OPS, traced_functions
from tb_onnx_names.runs.model import LoggedGraph, Stored
from tb_onnx_names.sources.stored_graph import load_graph
from tb_onnx_names.sources.stored_graph.checkpoint import TensorFile
from tb_onnx_names.sources.stored_graph.graph import StoredGraph, handle_origins, inlined, uses_of
from tb_onnx_names.sources.stored_graph.training import is_training

_GIVEN_NAME = "_user_specified_name"


def load(stored: Stored, options: Options, weights: bool) -> Loaded:
    assert stored.graph
    graph = _read(stored.graph, stored.label)
    has_weights = stored.checkpoint is not None and not options.untrained
    needs_file = stored.checkpoint and (weights or graph.has_nameless_variables)
    checkpoint = (
        TensorFile(stored.checkpoint.path, stored.checkpoint.label) if stored.checkpoint and needs_file else None
    )
    source = Source(
        kind="traced function" if graph.is_function else "TensorFlow 1.x graph",
        checkpoint=stored.checkpoint.label if stored.checkpoint and has_weights else None,
        signature=stored.graph.name,
        untrained=options.untrained,
    )
    return load_graph(graph, checkpoint, stored, options, source, weights)


@lru_cache(maxsize=1)
def _read(logged: LoggedGraph, label: str) -> StoredGraph:
    data = _traced(logged) if logged.kind == "trace" else logged.data
    body, controls = inlined(GraphReader(GraphDef.FromString(data), label).main())
    ops: Sequence[Op] = body.ops
    is_function = logged.kind == "trace" or (
        any(_GIVEN_NAME in op.attrs for op in ops if op.type == "Placeholder")
        and not any(op.type == "Variable" for op in ops)
    )
    if is_function:
        ops = _with_captures(ops)
    ops = with_scopes(ops, scopes_by_name(ops))
    graph = StoredGraph(label, ops, controls, ops)
    if not is_function:
        return graph
    names = Names()
    arguments = [op for op in ops if op.type == "Placeholder" and REFUSAL not in op.attrs]
    inputs = [Port(names.take(op.attr(_GIVEN_NAME, op.name)), op.outputs[0]) for op in arguments]
    outputs = None if is_training(ops) else _results(graph)
    return replace(graph, inputs=inputs, outputs=outputs, is_function=True, keys={})


def _traced(logged: LoggedGraph) -> bytes:
    """A trace holds every function that ran while it was on, those that initialize variables among them."""
    functions = [f for f in traced_functions(logged.data) if any(op.op in RESULT_OPS for op in f.node)]
    distinct = {tuple(op.name for op in function.node): function for function in functions}
    if len(distinct) != 1:
        raise ExportError(
            f"The trace '{logged.name}' holds {len(distinct)} functions that return something. Call exactly one "
            "tf.function, for the first time, between tf.summary.trace_on and trace_export, or use tf.summary.graph."
        )
    return bytes(distinct.popitem()[1].SerializeToString())


def _with_captures(ops: Sequence[Op]) -> list[Op]:
    """What a function captured is an argument too. Handles that are read become variables, and the rest is marked."""
    uses = uses_of(ops, handle_origins(ops))

    def captured(op: Op) -> Op:
        reads = [use for use in uses.get(op.name, ()) if "dtype" in use.attrs]
        if reads:
            shapes = [use.outputs[0].shape for use in reads if use.type == "ReadVariableOp"]
            value = Tensor(op.outputs[0].name, reads[0].attr("dtype"), shapes[0] if shapes else None)
            return replace(op, type="Variable", outputs=(value,), attrs={})
        if op.outputs[0].dtype != tf.resource and _is_argument(op):
            return op
        return refused(
            op,
            f"The traced function captured a tensor or a table, '{op.name}', whose value the log does not hold. Keep "
            "it in a tf.Variable, or save the model with tf.saved_model.save or tb_onnx_names.log_model.",
        )

    return [captured(op) if op.type == "Placeholder" else op for op in ops]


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
    tensors = [tensor for name in names for tensor in graph.made_by[name].outputs if tensor.name == name]
    return [Port(f"output_{index}", tensor) for index, tensor in enumerate(tensors)] or None
