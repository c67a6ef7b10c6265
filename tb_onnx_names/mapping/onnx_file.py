"""What an ONNX file itself says of its scopes and shapes, read without TensorFlow."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.files import DEEPEST_SCOPE
from tb_onnx_names.mapping.schema import FORMAT, ModelMapping, NodeEntry, PortEntry, Shape, VariableEntry
from tb_onnx_names.mapping.scopes import build_scopes
from tb_onnx_names.onnx_walk import inputs_of, subgraphs_of

_DEFAULT_DOMAIN = ("", "ai.onnx")
"""It has two spellings."""


def scope_of(node: onnx.NodeProto) -> str:
    """A node's scope, from its `namespace` metadata or else its name."""
    metadata = {entry.key: _text(entry.value) for entry in node.metadata_props}
    parts = [part for part in metadata.get("namespace", _text(node.name)).split("/") if part]
    if "namespace" not in metadata:
        parts = parts[:-1]
    elif "pkg.torch.onnx.name_scopes" in metadata:
        # PyTorch writes `: Model/layer1: Sequential/layer1.0: Block/relu: aten.relu.default`.
        parts = [name for part in parts[:-1] if (name := part.partition(": ")[0])]
    if len(parts) > DEEPEST_SCOPE:
        raise ExportError(
            f"Node '{_text(node.name)[:100]}' lies {len(parts)} scopes deep. The limit is {DEEPEST_SCOPE}."
        )
    return "/".join(parts)


def declared_shape(declared: onnx.TypeProto) -> Shape:
    """Some writers store a free dimension as -1."""
    if not declared.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _text(dim.dim_param) or None
        for dim in declared.tensor_type.shape.dim
    ]


def read(path: Path) -> onnx.ModelProto:
    """Without its external data."""
    try:
        if not path.is_file():
            raise ExportError(f"'{path}' is not a file. Give the path of an ONNX model.")
        if (size := path.stat().st_size) > onnx.checker.MAXIMUM_PROTOBUF:
            raise ExportError(f"'{path}' has {size:,} bytes, and an ONNX file holds at most 2 GiB.")
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise ExportError(f"Cannot read '{path}': {error.strerror}.") from error
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise ExportError(
            f"'{path}' is not an ONNX model, or is empty, damaged or cut short. If it comes from Git LFS, pull it "
            "first. Otherwise export or copy it again."
        )
    return model


def describe(path: Path) -> ModelMapping:
    """A mapping with nodes and scopes, and no ops."""
    return describe_model(read(path))


def describe_model(model: onnx.ModelProto) -> ModelMapping:
    nodes = list(_nodes(model.graph, None))
    read_in = {tensor: node["scope"] for node in reversed(nodes) for tensor in node["inputs"]}
    weights = {tensor.name: _variable(tensor, read_in) for tensor in model.graph.initializer}
    inputs = [_port(value, "") for value in inputs_of(model.graph)]
    made_in = {tensor: node["scope"] for node in nodes for tensor in node["outputs"]}
    return ModelMapping(
        format=FORMAT,
        direction="export",
        name=_text(model.graph.name),
        source={"kind": "ONNX model", "checkpoint": None, "untrained": False},
        opset=next((entry.version for entry in model.opset_import if entry.domain in _DEFAULT_DOMAIN), 1),
        inputs=inputs,
        outputs=[_port(value, made_in.get(value.name, "")) for value in model.graph.output],
        scopes=build_scopes({}, [], nodes, list(weights.values())),
        ops=[],
        nodes=nodes,
        variables=list(weights.values()),
        verification={"status": "skipped"},
    )


def same_graph(first: ModelMapping, second: ModelMapping) -> bool:
    """Another tool may have overwritten the model, and left our mapping beside it."""

    def names(mapping: ModelMapping) -> list[list[str]]:
        return [sorted(item["name"] for item in mapping[key]) for key in ("inputs", "outputs", "nodes")]

    return names(first) == names(second)


def _nodes(graph: onnx.GraphProto, parent: NodeEntry | None) -> Iterator[NodeEntry]:
    """Protobuf's parser limits how deeply subgraphs nest, and with that this recursion."""
    for proto in graph.node:
        name, scope = _text(proto.name), scope_of(proto)
        inputs, outputs = list(map(_text, proto.input)), list(map(_text, proto.output))
        node = NodeEntry(name=name, type=_text(proto.op_type), scope=scope, ops=[], inputs=inputs, outputs=outputs)
        if proto.domain not in _DEFAULT_DOMAIN:
            node["domain"] = _text(proto.domain)
        if parent:
            node["parent"] = parent["name"]
        yield node
        for _, body in subgraphs_of(proto):
            yield from _nodes(body, node)


def _port(value: onnx.ValueInfoProto, scope: str) -> PortEntry:
    dtype = _dtype(value.type.tensor_type.elem_type)
    return PortEntry(name=_text(value.name), dtype=dtype, shape=declared_shape(value.type), tensor="", scope=scope)


def _variable(tensor: onnx.TensorProto, read_in: dict[str, str]) -> VariableEntry:
    name, dtype = _text(tensor.name), _dtype(tensor.data_type)
    return VariableEntry(
        name=name, scope=read_in.get(name, ""), dtype=dtype, shape=list(tensor.dims), initializers=[name]
    )


def _dtype(number: int) -> str:
    if number not in onnx.helper.get_all_tensor_dtypes():
        return "?"
    return onnx.helper.tensor_dtype_to_np_dtype(number).name.replace("object", "string")


def _text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")
