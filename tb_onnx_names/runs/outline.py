"""A first preview of a logged graph, made without TensorFlow: its scopes and ops as they were logged."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from tensorboard.compat.proto import graph_pb2, node_def_pb2, types_pb2

from tb_onnx_names.mapping.schema import FORMAT, ModelMapping, OpEntry, PortEntry, ScopeEntry, Shape, scopes_down_to
from tb_onnx_names.mapping.scope_rules import NamedOp, below, scopes_by_name, top_scope
from tb_onnx_names.runs import graph_facts, keras_json
from tb_onnx_names.runs.stored import LoggedGraph

DEEPEST_SCOPE = 100
_INPUT_OPS = graph_facts.ARGUMENT_OPS | {"Placeholder"}
_PLAIN_TYPES = {"StatelessIf": "If", "StatelessWhile": "While", "RefSwitch": "Switch", "RefEnter": "Enter"}
_DTYPES = {"float": "float32", "double": "float64", "half": "float16"}


def outline(graph: LoggedGraph) -> ModelMapping:
    """Unlike `pipeline.preview`, it keeps training ops, and knows nothing of what lies inside a Keras layer."""
    mapping: ModelMapping = {
        "format": FORMAT,
        "direction": "export",
        "name": graph.name,
        "source": {"kind": "logged graph", "checkpoint": None, "untrained": False},
        "inputs": [],
        "outputs": [],
        "scopes": [],
        "ops": [],
        "nodes": [],
        "variables": [],
        "verification": {"status": "skipped"},
    }
    if graph.kind == "keras_json":
        _add_layers(mapping, keras_json.parse(graph.data))
    else:
        _add_ops(mapping, max(graph_facts.graph_defs_of(graph), key=lambda each: len(each.node)))
    return mapping


def _add_layers(mapping: ModelMapping, model: dict[str, Any]) -> None:
    config = model["config"] if isinstance(model["config"], dict) else {}
    mapping["name"], mapping["source"]["kind"] = str(config.get("name", "model")), "Keras model"
    layers = list(keras_json.layers(model))
    own = [layer for layer in layers if layer.type != "InputLayer" and not layer.is_operation]
    types = {layer.path: layer.type for layer in own}
    mapping["scopes"] = _scopes(types, Counter())
    for scope in mapping["scopes"]:
        if scope["path"] in types:
            scope["type"] = types[scope["path"]]
    configs = {layer.path: layer.config for layer in layers}
    top = [layer.path for layer in layers if layer.path.rpartition("/")[0] not in configs]
    for name, layer in _ports(config.get("input_layers")) or [(path, path) for path in top[:1] if path not in types]:
        declared = configs.get(layer, {})
        shape = declared.get("batch_shape", declared.get("batch_input_shape"))
        dims: Shape = [dim if isinstance(dim, int) else None for dim in shape] if isinstance(shape, list) else None
        mapping["inputs"].append(_port(name, layer, str(declared.get("dtype", "")), dims, ""))
    for name, layer in _ports(config.get("output_layers")) or [(path, path) for path in top[-1:]]:
        mapping["outputs"].append(_port(name, layer, "", None, layer if layer in types else ""))


def _ports(references: object) -> list[tuple[str, str]]:
    """Each input's or output's name, with its layer."""
    if isinstance(references, dict):
        return [(key, layer) for key, value in references.items() for layer in keras_json.named_layers(value)[:1]]
    return [(layer, layer) for layer in keras_json.named_layers(references)]


def _add_ops(mapping: ModelMapping, graph_def: graph_pb2.GraphDef) -> None:
    ops = [op for op in graph_def.node if op.op not in graph_facts.RESULT_OPS]
    named = {op.name: _named(op) for op in ops}
    by_name = scopes_by_name(named.values())
    computed = [op for op in ops if op.op not in _INPUT_OPS]
    top = top_scope({by_name[named[op.name].name] for op in computed if op.op not in ("Identity", "NoOp")})
    scope_of = {name: below(by_name[op.name], top) for name, op in named.items()}

    mapping["name"] = top or mapping["name"]
    for op in ops:
        if named[op.name].type == "Placeholder":
            mapping["inputs"].append(_port(op.name, op.name, _dtype(op), _shape(op), scope_of[op.name]))
    parameters: Counter[str] = Counter()
    for op in computed:
        reads = [tensor if ":" in tensor else tensor + ":0" for tensor in op.input if not tensor.startswith("^")]
        mapping["ops"].append(OpEntry(name=op.name, type=op.op, scope=scope_of[op.name], nodes=[], inputs=reads))
        if op.op in graph_facts.VARIABLE_OPS:
            size = math.prod(dim for dim in _shape(op) or () if isinstance(dim, int))
            parameters.update(dict.fromkeys(scopes_down_to(scope_of[op.name]), size))
    mapping["scopes"] = _scopes(dict.fromkeys(op["scope"] for op in mapping["ops"]), parameters)


def _named(op: node_def_pb2.NodeDef) -> NamedOp:
    """The op as the rules for scopes take it. Of a name with too many parts, the first ones and the last stay."""
    *folders, last = op.name.split("/")
    name = "/".join([*folders[:DEEPEST_SCOPE], last])
    if op.op in _INPUT_OPS:
        return NamedOp(name, "Capture" if _type(op) == types_pb2.DT_RESOURCE else "Placeholder")
    return NamedOp(name, "Variable" if op.op in graph_facts.VARIABLE_OPS else _PLAIN_TYPES.get(op.op, op.op))


def _scopes(paths: Iterable[str], parameters: Counter[str]) -> list[ScopeEntry]:
    shallow = (path for path in paths if path.count("/") < DEEPEST_SCOPE)
    ordered = dict.fromkeys(ancestor for path in shallow for ancestor in scopes_down_to(path))
    return [ScopeEntry(path=path, outputs=[], parameters=parameters[path]) for path in ordered]


def _port(name: str, op: str, dtype: str, shape: Shape, scope: str) -> PortEntry:
    return PortEntry(name=name, dtype=dtype, shape=shape, tensor=f"{op}:0", scope=scope)


def _type(op: node_def_pb2.NodeDef) -> int:
    return next((int(op.attr[key].type) for key in ("dtype", "T") if key in op.attr), 0)


def _dtype(op: node_def_pb2.NodeDef) -> str:
    known = types_pb2.DataType.DESCRIPTOR.values_by_number.get(_type(op))
    name = known.name.removeprefix("DT_").lower() if known and known.number else ""
    return _DTYPES.get(name, name)


def _shape(op: node_def_pb2.NodeDef) -> Shape:
    shapes = [op.attr["shape"].shape] if "shape" in op.attr else op.attr["_output_shapes"].list.shape
    if not shapes or shapes[0].unknown_rank:
        return None
    return [dim.size if dim.size >= 0 else None for dim in shapes[0].dim]
