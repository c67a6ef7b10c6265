"""Reads the functions that `tf.summary.trace_export` and `tf.summary.graph` log.

A function's graph has no variables. It takes their handles as further arguments, and does not name them.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.config_pb2 import RunMetadata

from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import REFUSAL, refused, tensors_of
from tb_onnx_names.program.program import Body, Op, Port, Shape, Tensor, shape_of, walk
from tb_onnx_names.program.scope_names import with_named_scopes
from tb_onnx_names.runs.graph_facts import RESULT_OPS, traced_functions
from tb_onnx_names.sources.graphs.graph import StoredGraph, handle_origins, unscoped_graph, uses_of
from tb_onnx_names.sources.graphs.graph_defs import GIVEN_NAME
from tb_onnx_names.sources.graphs.outputs import returned_by
from tb_onnx_names.sources.graphs.training import is_training


def functions_in_trace(data: bytes, label: str) -> list[StoredGraph]:
    """Each function that ran and returns something, once, in the order in which they first ran."""
    own = {tuple(op.name for op in function.node) for function in traced_functions(data)}
    calls = {each.SerializeToString(deterministic=True): each for each in RunMetadata.FromString(data).function_graphs}
    distinct = {}
    for call in calls.values():
        function = call.pre_optimization_graph
        if tuple(op.name for op in function.node) in own and any(op.op in RESULT_OPS for op in function.node):
            graph = as_function(unscoped_graph(function, label), _variable_shapes(call.post_optimization_graph))
            distinct[_computation(graph)] = graph
    return list(distinct.values())


def is_function(graph: StoredGraph) -> bool:
    """Tells what `tf.summary.graph` logged from a 1.x graph."""
    has_arguments = any(op.type == "Placeholder" and GIVEN_NAME in op.attrs for op in graph.ops)
    return has_arguments and not graph.variables


def as_function(unscoped: StoredGraph, variable_shapes: Mapping[str, Shape]) -> StoredGraph:
    """With scopes, with variables for its captures, and with its arguments and results as inputs and outputs."""
    graph = unscoped.with_ops(with_named_scopes(_with_captures(unscoped.ops, variable_shapes)))
    names, inputs = Names(), []
    for op in graph.ops:
        if op.type == "Placeholder" and GIVEN_NAME in op.attrs and REFUSAL not in op.attrs:
            inputs.append(Port(names.take(op.attr(GIVEN_NAME)), op.outputs[0]))
    outputs = [] if is_training(graph.ops) else _results(graph)
    return replace(graph, inputs=inputs or None, outputs=outputs or None, is_function=True, keys={})


def _variable_shapes(optimized: GraphDef) -> dict[str, Shape]:
    """Only the optimized copy of a function has them."""
    return {op.name: shape_of(shape) for op in optimized.node for shape in op.attr["_handle_shapes"].list.shape}


def _computation(graph: StoredGraph) -> Hashable:
    """Equal for two traces that compute the same, though for another size of the batch."""
    ops = []
    for op in walk(graph.ops):
        attrs = sorted((key, value.SerializeToString()) for key, value in op.attrs.items() if key[0] != "_")
        ops.append((op.name, op.type, op.inputs, *attrs))
    variables = [op.outputs[0].shape for op in graph.variables.values()]
    rows = [(port.tensor.shape or ())[1:] for port in graph.inputs or ()]
    return tuple(ops), tuple(variables), tuple(rows)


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
            f"The traced function captured the tensor or table '{op.name}', and the log does not hold its value. Keep "
            "it in a tf.Variable, or save the model with tf.saved_model.save or tb_onnx_names.log_model.",
        )

    return [captured(op) if op.type == "Placeholder" else op for op in ops]


def _shape_read(reads: Sequence[Op], tensors: Mapping[str, Tensor]) -> Shape:
    """A variable that is only gathered from does not show how many rows it has."""
    for op in reads:
        if op.type == "ReadVariableOp" and op.outputs[0].shape is not None:
            return op.outputs[0].shape
    for op in reads:
        if op.type == "ResourceGather" and not op.attr("batch_dims"):
            indices, rows = tensors[op.inputs[1]].shape, op.outputs[0].shape
            if indices is not None and rows is not None:
                return None, *rows[len(indices) :]
    return None


def _is_argument(op: Op) -> bool:
    """A capture is named after a number or the op that reads it. A trace spells names in lower case, without `/`."""
    given = op.attr(GIVEN_NAME, op.name)
    plain = [re.sub(r"\W", "_", name).lower() for name in (op.name, given)]
    return not given.isdecimal() and stem(plain[0]) == stem(plain[1])


def _results(graph: StoredGraph) -> list[Port]:
    """A trace marks them, and `tf.summary.graph` does not."""
    marks = sorted((op for op in graph.ops if op.type in RESULT_OPS), key=lambda op: op.attr("index"))
    names = [op.inputs[0] for op in marks] or returned_by(graph.ops)
    return [Port(f"output_{index}", graph.tensor(name)) for index, name in enumerate(names)]
