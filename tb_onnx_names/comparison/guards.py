"""Refuses a compared file that would reach beyond its folder, run code of its own, or take too much memory."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import onnx

from tb_onnx_names.backend.limits import MOST_VERIFIED_BYTES
from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import TooLarge
from tb_onnx_names.errors import ExportError
from tb_onnx_names.onnx_walk import all_nodes, inputs_of

_TEXT_NODES = re.compile("^String|^Regex|^Ragged")
_MOST_VALUES_OF_A_SHAPE = 64


def check_place(path: Path, within: Sequence[str | os.PathLike[str]]) -> None:
    """External data may lie in the folder of the path, or of the file that it links to. So both must be allowed."""
    folders = [Path(os.path.realpath(folder)) for folder in within]
    for place in (os.path.realpath(path), os.path.realpath(path.parent)):
        if not any(Path(place).is_relative_to(folder) for folder in folders):
            raise ExportError(
                f"'{path.name}' lies outside the folders that may be read. Copy it into the run's folder."
            )


def check_extensions(model: onnx.ModelProto, path: Path) -> None:
    """onnxruntime-extensions also has nodes that read files and call Python."""
    for node in all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)]):
        if node.domain == runtime.EXTENSIONS_DOMAIN and not _TEXT_NODES.search(node.op_type):
            raise ExportError(
                f"'{path.name}' has a node of the type '{node.op_type}'. Of onnxruntime-extensions, only the nodes "
                "for text are run. Compare the file as it was before that node was added."
            )


def check_sizes(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], stored: Mapping[str, onnx.TensorProto], feeds: Feeds
) -> None:
    """Refuses, before any memory is taken, what ONNX's own inference can tell of the tensors' sizes."""
    sketch = _without_weights(model, nodes, stored, feeds)
    total = 0
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        for value in onnx.shape_inference.infer_shapes(sketch).graph.value_info:
            total += 4 * math.prod(max(dim.dim_value, 1) for dim in value.type.tensor_type.shape.dim)
    if total > MOST_VERIFIED_BYTES:
        raise TooLarge(f"The file's tensors would take {total:,} bytes, and the limit is {MOST_VERIFIED_BYTES:,}.")


def _without_weights(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], stored: Mapping[str, onnx.TensorProto], feeds: Feeds
) -> onnx.ModelProto:
    """The model for inputs of these shapes. Only constants that may set a shape keep their values."""
    graph = onnx.GraphProto(name="sizes")
    graph.node.extend(node for node in nodes if node.op_type != "Constant")
    for name, tensor in stored.items():
        if math.prod(tensor.dims) <= _MOST_VALUES_OF_A_SHAPE:
            graph.initializer.add().CopyFrom(tensor)
            graph.initializer[-1].name = name
        else:
            graph.input.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    for value in inputs_of(model.graph):
        elem_type = value.type.tensor_type.elem_type
        graph.input.append(onnx.helper.make_tensor_value_info(value.name, elem_type, feeds[value.name].shape))
    return onnx.ModelProto(ir_version=onnx.IR_VERSION, graph=graph, opset_import=model.opset_import)
