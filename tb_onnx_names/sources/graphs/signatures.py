"""The inputs and outputs of a SavedModel's signature, in the user's order. A signature is a map, and has none."""

import json
import os
import re
from collections.abc import Mapping, Sequence

from google.protobuf import empty_pb2
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef, TensorInfo

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.functions import Function
from tb_onnx_names.program.inline import CALLS
from tb_onnx_names.runs import files
from tb_onnx_names.runs.graph_candidates import LARGEST_TEXT_GRAPH
from tb_onnx_names.sources.graphs.graph_defs import tensor_name

Ends = dict[str, str]
"""The stored tensor for each key of a signature's inputs, or of its outputs."""

_JSON_FIELD = 5
"""Of a node in `keras_metadata.pb`."""


def ends_of(signature: SignatureDef, label: str) -> tuple[Ends, Ends]:
    """Its inputs and its outputs."""
    return _ends(signature.inputs, label), _ends(signature.outputs, label)


def in_order(inputs: Ends, outputs: Ends, main: Function, folder: str) -> tuple[Ends, Ends]:
    """In the order of a Keras 2 model's own, or else in that of their tensors. `main` is the graph that has those."""
    input_layers, output_layers = _keras_order(folder)
    return _sorted(inputs, input_layers, _argument_order(main)), _sorted(outputs, output_layers, _tensor_order(main))


def _ends(infos: Mapping[str, TensorInfo], label: str) -> Ends:
    for key in sorted(infos):
        if not infos[key].name:
            raise ExportError(
                f"'{key}' in the signature of '{label}' is sparse or ragged. ONNX inputs and outputs must be dense. "
                "Save a signature of dense tensors."
            )
    return {key: tensor_name(info.name) for key, info in infos.items()}


def _sorted(ends: Ends, keys: Sequence[str], tensors: Sequence[str]) -> Ends:
    """Keys like `output_1` go by their number, others by their place in `keys`, and the rest by their tensor's."""
    positions: dict[str, int] = {}
    for name in (*keys, *tensors):
        positions.setdefault(name, len(positions))

    def rank(key: str) -> tuple[int, int, str]:
        numbered = re.fullmatch(r"output_(\d+)", key)
        position = positions.get(key, positions.get(ends[key], len(positions)))
        return int(numbered[1]) if numbered else -1, position, key

    return {key: ends[key] for key in sorted(ends, key=rank)}


def _tensor_order(main: Function) -> list[str]:
    return [tensor.name for node in main.nodes for tensor in node.outputs]


def _argument_order(main: Function) -> list[str]:
    """A signature takes its arguments by name, sorted, and hands them to the user's function in that one's order."""
    calls = [node for node in main.nodes if node.type in CALLS]
    if len(calls) != 1 or "signature_wrapper" not in calls[0].attrs["f"].func.name:
        return _tensor_order(main)
    wrapper = main.callee(calls[0].attrs["f"].func.name)
    outer = dict(zip((tensor.name for tensor in wrapper.inputs), calls[0].inputs, strict=True))
    return [outer[name] for node in wrapper.nodes for name in node.inputs if name in outer]


def _keras_order(folder: str) -> tuple[list[str], list[str]]:
    """The names of a Keras 2 model's input and output layers. Its protocol buffer is not known without tf_keras."""
    file = files.stamp(os.path.join(folder, "keras_metadata.pb"))
    if file is None:
        return [], []
    try:
        model_node = _fields(files.read(file, LARGEST_TEXT_GRAPH))[0].data
        fields = {field.field_number: field.data for field in _fields(model_node)}
        config = json.loads(fields[_JSON_FIELD])["config"]
        return _layer_names(config["input_layers"]), _layer_names(config["output_layers"])
    except (OSError, ValueError, LookupError, TypeError, RecursionError, DecodeError):
        return [], []


def _layer_names(layers: object) -> list[str]:
    """Keras lists each as `[name, node, tensor]`. It sorts a dictionary of them, which so tells nothing."""
    return [str(layer[0]) for layer in layers] if isinstance(layers, list) else []


def _fields(message: bytes) -> UnknownFieldSet:
    return UnknownFieldSet(empty_pb2.Empty.FromString(message))
