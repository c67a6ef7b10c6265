"""Runs ops of a TensorFlow 1.x graph in a Session, which alone can run 1.x control flow."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from tb_onnx_names.program.edit import attributes, op_of
from tb_onnx_names.program.program import Op, StoredRun, Tensor, Weights
from tb_onnx_names.program.resources import is_write
from tb_onnx_names.program.tf_private import op_definition


def can_run(op: Op) -> bool:
    """A Session needs a CPU kernel for every op, even in a branch that is not taken, and has no variable to write."""
    is_channels_first = op.attr("data_format", "").startswith("NC")
    return not (op.bodies or is_channels_first or is_write(op)) and op_definition(op.type) is not None


def run(
    ops: Iterable[Op],
    feeds: Mapping[Tensor, np.ndarray],
    tensors: Sequence[str],
    controls: Mapping[str, Sequence[str]] | None = None,
) -> list[np.ndarray]:
    """The ops have no bodies, and have been checked to be safe. `controls` names tensors, by the op that waits."""
    graph_def = GraphDef()
    fed = {tensor.name: f"fed/{index}" for index, tensor in enumerate(feeds)}
    for tensor in feeds:
        graph_def.node.add(name=fed[tensor.name], op="Placeholder", attr=attributes(dtype=tensor.dtype))
    for op in ops:
        waits = [f"^{fed.get(name) or 'op/' + op_of(name)}" for name in (controls or {}).get(op.name, ())]
        inputs = [fed.get(name, "op/" + name) for name in op.inputs]
        attrs = {key: value for key, value in op.attrs.items() if key[0] != "_"}
        graph_def.node.add(name="op/" + op.name, op=op.type, input=inputs + waits, attr=attrs)
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        fetches = [fed[name] + ":0" if name in fed else "op/" + name for name in tensors]
        results = session.run(fetches, {fed[tensor.name] + ":0": value for tensor, value in feeds.items()})
    return [np.asarray(result, object if isinstance(result, bytes) else None) for result in results]


def reference(ops: Sequence[Op], inputs: Sequence[Tensor], controls: Mapping[str, Sequence[str]]) -> StoredRun:
    """Only the variables and inputs that are given values are read, as the others lie in branches not taken."""

    def compute(feeds: Mapping[str, np.ndarray], weights: Weights, tensors: Sequence[str]) -> list[np.ndarray]:
        given = {tensor: feeds.get(tensor.name) for tensor in inputs}
        given |= {op.outputs[0]: weights.get(op.name) for op in ops if op.type == "Variable"}
        values = {tensor: _zeros(tensor) if value is None else value for tensor, value in given.items()}
        return run([op for op in ops if op.type != "Variable"], values, tensors, controls)

    return compute


def _zeros(tensor: Tensor) -> np.ndarray:
    return np.zeros([size or 1 for size in tensor.shape or ()], tensor.dtype.as_numpy_dtype)
