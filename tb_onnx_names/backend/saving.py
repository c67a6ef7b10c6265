"""Writes an import as a SavedModel, or as a run for TensorBoard."""

import time
from pathlib import Path

import tensorflow as tf
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorflow.core.protobuf import saved_model_pb2

from tb_onnx_names.backend.conversion import Converted
from tb_onnx_names.mapping import files
from tb_onnx_names.mapping.schema import ModelMapping

_LARGEST_LOGGED = 1024
"""Bytes of a constant. TensorBoard shows no larger attribute."""


def write_saved_model(converted: Converted, mapping: ModelMapping, folder: Path) -> None:
    """One graph and one signature. `tf.saved_model.save` would rename the inputs, and wrap the graph in calls."""
    saved = saved_model_pb2.SavedModel(saved_model_schema_version=1)
    meta = saved.meta_graphs.add()
    meta.meta_info_def.tags.append(tf.saved_model.SERVING)
    meta.meta_info_def.tensorflow_version = tf.__version__
    meta.graph_def.CopyFrom(converted.graph_def())
    signature = meta.signature_def[tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY]
    signature.method_name = tf.saved_model.PREDICT_METHOD_NAME
    for ports, infos in ((mapping["inputs"], signature.inputs), (mapping["outputs"], signature.outputs)):
        for port in ports:
            tensor, info = converted.tensor(port["name"]), infos[port["name"]]
            info.name, info.dtype = tensor.name, tensor.dtype.as_datatype_enum
            info.tensor_shape.CopyFrom(tensor.shape.as_proto())
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString(deterministic=True))
    (folder / "variables").mkdir()
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra" / files.IMPORT_MAPPING).write_bytes(files.dumps(mapping))


def write_run(converted: Converted, mapping: ModelMapping, folder: Path) -> None:
    """The graph, without its weights, for the Graphs tab, and the mapping for ours."""
    graph = converted.graph_def()
    for op in [*graph.node, *(op for function in graph.library.function for op in function.node_def)]:
        if op.op == "Const" and (tensor := op.attr["value"].tensor).ByteSize() > _LARGEST_LOGGED:
            tensor.CopyFrom(type(tensor)(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape))
    (folder / files.IMPORT_MAPPING).write_bytes(files.dumps(mapping))
    now = time.time()
    with open(folder / f"events.out.tfevents.{int(now)}.onnx_names", "wb") as stream:
        writer = RecordWriter(stream)
        for content in ({"file_version": "brain.Event:2"}, {"graph_def": graph.SerializeToString()}):
            writer.write(tf.compat.v1.Event(wall_time=now, **content).SerializeToString())
