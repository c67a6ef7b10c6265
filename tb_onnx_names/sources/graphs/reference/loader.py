"""Runs a SavedModel of TensorFlow 2 as its users do, with `tf.saved_model.load`."""

import glob
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef

from tb_onnx_names.program.program import NoReference, Tensors
from tb_onnx_names.program.refusals import danger_of_type
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.reference.nodes import REPORTING, function_attributes, may_wait

DESCRIPTION = "the SavedModel, as tf.saved_model.load loads and runs it"
MOST_OPS = 2000
"""In all functions together. The loader imports every one of them, where a Session needs only a few."""

Run = Callable[[Tensors], list[np.ndarray]]


def loader_of(meta: MetaGraphDef, folder: str, graph: StoredGraph, name: str, *, is_signature: bool) -> Run | None:
    """What gives the graph's outputs for its inputs, or None if the file is not one to load whole."""
    # The loader takes its path for a pattern.
    if not meta.object_graph_def.nodes or glob.has_magic(folder) or not _only_computes(meta):
        return None
    size = sum(len(function.node_def) for function in meta.graph_def.library.function)
    if is_signature and size > MOST_OPS:
        return None
    return partial(_run, _call_signature if is_signature else _call_function, folder, graph, name)


def _only_computes(meta: MetaGraphDef) -> bool:
    """Looks at every function that the loader can reach, since it runs some as it makes the objects."""
    library = {function.signature.name: function for function in meta.graph_def.library.function}
    reached = list(meta.object_graph_def.concrete_functions)
    for node in meta.object_graph_def.nodes:
        reached += [*node.function.concrete_functions, node.bare_concrete_function.concrete_function_name]
    for name in reached:
        for node in library.pop(name).node_def if name in library else ():
            if danger_of_type(node.op) or node.op in REPORTING or may_wait(node.op):
                return False
            reached += [node.op, *function_attributes(node)]
    return True


def _run(
    call: Callable[..., Sequence[tf.Tensor]], folder: str, graph: StoredGraph, name: str, feeds: Tensors
) -> list[np.ndarray]:
    try:
        with tf.device("/CPU:0"):
            inputs = {port.name: tf.constant(feeds[port.tensor.name], port.tensor.dtype) for port in graph.inputs or ()}
            results = call(tf.saved_model.load(folder), graph, name, inputs)
    except Exception as error:  # The loader raises whatever the file's objects make it raise, with paths in the text.
        raise NoReference(f"tf.saved_model.load cannot load and run '{name}' ({type(error).__name__}).") from error
    return [np.asarray(result, object if result.dtype == tf.string else None) for result in results]


def _call_signature(root: tf.Module, graph: StoredGraph, name: str, inputs: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    results = root.signatures[name](**inputs)
    return [results[port.name] for port in graph.outputs or ()]


def _call_function(root: tf.Module, graph: StoredGraph, name: str, inputs: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    """`name` is `method` or `method:1`. The inputs are in the order of `tf.nest.flatten`."""
    method, _, number = name.partition(":")
    function = getattr(root, method)
    if not isinstance(function, tf.types.experimental.ConcreteFunction):
        function = function.concrete_functions[int(number or 0)]
    remaining = iter(inputs.values())
    arguments, keywords = tf.nest.map_structure(
        lambda spec: next(remaining) if isinstance(spec, tf.TensorSpec) else spec, function.structured_input_signature
    )
    results = [result for result in tf.nest.flatten(function(*arguments, **keywords)) if tf.is_tensor(result)]
    # Each output is a result of the call that stands for the signature.
    return [results[int(tensor.rpartition(":")[2])] for tensor in graph.original.outputs]
