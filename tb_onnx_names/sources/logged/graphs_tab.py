"""Shows a logged model in TensorBoard's Graphs tab, which groups ops by their names."""

import json
import time
import uuid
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

_LARGEST_ATTRIBUTE = 1024


def write(program: Program, logdir: str) -> None:
    """Once for each model, and again when its ops change."""
    version = zlib.crc32(json.dumps([program.name, *(op.name for op in program.ops)]).encode())
    # TensorBoard's Python loader reads on only in the file that sorts last, which must stay that of the training.
    path = files.join(logdir, f"events.out.tfevents.0.onnx_names.{version:08x}")
    if tf.io.gfile.exists(path):
        return
    events = [Event(file_version="brain.Event:2"), Event(graph_def=graph_def_of(program).SerializeToString())]
    scratch = files.join(logdir, f".onnx_names.{uuid.uuid4().hex}")
    try:
        with tf.io.TFRecordWriter(scratch) as writer:
            for event in events:
                event.wall_time = time.time()
                writer.write(event.SerializeToString())
        tf.io.gfile.rename(scratch, path, overwrite=True)
    finally:
        if tf.io.gfile.exists(scratch):
            tf.io.gfile.remove(scratch)


def graph_def_of(program: Program) -> GraphDef:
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
