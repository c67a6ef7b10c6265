"""One form for a live `tf.Graph`, a stored `GraphDef` and a stored `FunctionDef`, so that inlining is written once."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.program import tf_private
from tb_onnx_names.program.program import Tensor


class FunctionOp(NamedTuple):
    """An op under the names of its own function."""

    name: str
    type: str
    inputs: Sequence[str]
    outputs: tuple[Tensor, ...]
    attrs: Mapping[str, AttrValue]
    controls: Sequence[str] = ()
    live: tf.Operation | None = None


class Function(NamedTuple):
    name: str
    inputs: tuple[Tensor, ...]
    nodes: Sequence[FunctionOp]
    """In an order of computation, without the inputs. Only a `NextIteration` comes after an op that reads it."""
    outputs: Sequence[str]
    callee: Callable[[str], "Function"]


def live_tensor(tensor: tf.Tensor) -> Tensor:
    return Tensor(tensor.name, tensor.dtype.base_dtype, tf_private.static_shape(tensor))


def live_function(graph: tf.Graph, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]) -> Function:
    """Reads a graph that TensorFlow holds in memory, whose ops it keeps in the order they were made."""
    given = {tensor.op.name for tensor in inputs}
    nodes = []
    for op in graph.get_operations():
        if op.name in given:
            continue
        node = op.node_def
        reads = [name if ":" in name else name + ":0" for name in node.input if name[0] != "^"]
        attrs = {key: node.attr[key] for key in node.attr if key[0] != "_"}
        op_type = op.type
        if tf_private.is_function(graph, op_type):  # A Defun is called by an op that bears its name.
            op_type, attrs = "PartitionedCall", {"f": AttrValue(func={"name": op_type})}
        nodes.append(FunctionOp(op.name, op_type, reads, tuple(map(live_tensor, op.outputs)), attrs, (), op))

    def callee(name: str) -> Function:
        inner = tf_private.function_graph(graph, name)
        return live_function(inner, inner.inputs, inner.outputs)

    return Function("", tuple(map(live_tensor, inputs)), nodes, [tensor.name for tensor in outputs], callee)
