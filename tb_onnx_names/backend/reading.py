"""Reads an ONNX model with its external data, and refuses one that is damaged, too large or reaches outside."""

import math
import os
from pathlib import Path

import onnx
from onnx import external_data_helper, helper

from tb_onnx_names.backend.limits import MOST_BYTES
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping import onnx_file
from tb_onnx_names.onnx_walk import all_nodes, initializers_of, stored_tensors

ModelSource = onnx.ModelProto | str | os.PathLike[str]


def read_model(source: ModelSource) -> onnx.ModelProto:
    """A model that holds all of its data. One that the caller passes in is not changed."""
    if not isinstance(source, onnx.ModelProto | str | os.PathLike):
        raise ExportError(f"Give an onnx.ModelProto or the path of an ONNX file, not a {type(source).__name__}.")
    path = None if isinstance(source, onnx.ModelProto) else Path(source).expanduser()
    model = source if isinstance(source, onnx.ModelProto) else onnx_file.read(Path(source).expanduser())
    if not model.graph.output:
        raise ExportError("The model holds no ONNX graph with outputs. It may be empty or cut short.")
    check_and_complete(model, path)
    return model


def check_and_complete(model: onnx.ModelProto, path: Path | None) -> set[Path]:
    """Loads the external data of the model at `path` into it. Returns the files that held that data."""
    _check_names(model)
    tensors = list(stored_tensors(model))
    if (size := sum(map(_dense_bytes, tensors))) > MOST_BYTES:
        raise ExportError(f"The model takes {size:,} bytes, and a graph in memory holds at most {MOST_BYTES:,}.")
    files = set()
    for tensor in tensors:
        for part in [tensor] if isinstance(tensor, onnx.TensorProto) else [tensor.values, tensor.indices]:
            if external_data_helper.uses_external_data(part):
                files.add(_load_external(part, path))
    return files


def _check_names(model: onnx.ModelProto) -> None:
    """Protobuf gives bytes for a string that is not UTF-8."""
    graph = model.graph
    nodes = all_nodes([*graph.node, *(node for function in model.functions for node in function.node)])
    names: list[object] = [name for node in nodes for name in (node.name, node.op_type, *node.input, *node.output)]
    names += [graph.name, *initializers_of(graph)]
    for info in [*graph.input, *graph.output]:
        names += [info.name, *(dim.dim_param for dim in info.type.tensor_type.shape.dim)]
    for name in names:
        if isinstance(name, bytes):
            raise ExportError(f"The model is damaged: the name {name[:100]!r} is not UTF-8 text.")


def _dense_bytes(tensor: onnx.TensorProto | onnx.SparseTensorProto) -> int:
    values = tensor if isinstance(tensor, onnx.TensorProto) else tensor.values
    if values.data_type not in helper.get_all_tensor_dtypes() or min(tensor.dims, default=0) < 0:
        raise ExportError(f"The model is damaged: the tensor '{values.name}' has no valid type and shape.")
    return math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(values.data_type).itemsize


def _load_external(tensor: onnx.TensorProto, model_path: Path | None) -> Path:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    what = f"The tensor '{tensor.name}' is stored in '{location}'"
    if model_path is None:
        raise ExportError(f"{what}, which was not loaded. Give the model's path, or load it with onnx.load.")
    try:
        file = (model_path.parent / location).resolve()
        # A model hub's cache links the model and its data into one folder of blobs.
        folders = (model_path.parent.resolve(), model_path.resolve().parent)
        if Path(location).is_absolute() or not any(file.is_relative_to(folder) for folder in folders):
            raise ExportError(f"{what}, outside the model's folder. Keep the data in that folder, by a relative path.")
        if not file.is_file():
            raise ExportError(f"{what}, which is missing. Copy it beside the model.")
        offset = int(entries.get("offset", 0))
        # Never more than the tensor needs, so that the limit on size holds for what is read.
        length = min(int(entries.get("length", file.stat().st_size - offset)), _dense_bytes(tensor))
        if min(offset, length) < 0 or offset + length > file.stat().st_size:
            raise ExportError(f"{what}, which is cut short. Copy it again.")
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
    except (OSError, ValueError, RuntimeError) as error:
        raise ExportError(f"{what}, which cannot be read: {error}.") from error
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")
    return file
