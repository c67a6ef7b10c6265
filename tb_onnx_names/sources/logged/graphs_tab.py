"""Shows a logged model in TensorBoard's Graphs tab, which groups ops by their names."""

import json
import time
import zlib
from collections.abc import Iterable

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.util.event_pb2 import Event

from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import join
from tb_onnx_names.program.program import Program, Tensor
from tb_onnx_names.runs import files
from tb_onnx_names.sources.logged import storage

_LARGEST_ATTRIBUTE = 1024


def write(program: Program, logdir: str) -> None:
    """Once for each model, and again when its ops or their shapes change."""
    ops = [(op.name, op.type, [tensor.shape for tensor in op.outputs]) for op in program.ops]
    version = zlib.crc32(json.dumps([program.name, ops]).encode())
    # TensorBoard's Python loader reads on only in the file that sorts last, which must stay that of the training.
    name = f"events.out.tfevents.0.onnx_names.{version:08x}"
    if tf.io.gfile.exists(files.join(logdir, name)):
        return
    events = [Event(file_version="brain.Event:2"), Event(graph_def=_graph_def(program).SerializeToString())]
    with storage.new_file(logdir, name) as path, tf.io.TFRecordWriter(path) as writer:
        for event in events:
            event.wall_time = time.time()
            writer.write(event.SerializeToString())


def _graph_def(program: Program) -> GraphDef:
    """For looking at: loops, branches and composites are one op each, and large constants have no value."""
    graph = GraphDef()
    names = Names(path for op in program.ops for path in scopes_down_to(op.scope))
    known: dict[str, str] = {}

    def add(name: str, op_type: str, inputs: Iterable[str], outputs: Iterable[Tensor]) -> NodeDef:
        node = graph.node.add(name=names.take(name), op=op_type, input=[known[each] for each in inputs])
        for index, tensor in enumerate(outputs):
            known[tensor.name] = f"{node.name}:{index}" if index else node.name
            node.attr["_output_shapes"].list.shape.append(tf.TensorShape(tensor.shape).as_proto())
        return node

    for port in program.inputs:
        add(port.name, "Placeholder", (), [port.tensor]).attr["dtype"].type = port.tensor.dtype.as_datatype_enum
    for op in program.ops:
        variable = program.variables.get(op.name)
        name = variable.name if variable else join(op.scope, op.name.rpartition("/")[2])
        node = add(name, op.type, op.inputs, op.outputs)
        for key, attr in op.attrs.items():
            if attr.ByteSize() <= _LARGEST_ATTRIBUTE:
                node.attr[key].CopyFrom(attr)
    return graph
