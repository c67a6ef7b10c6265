"""A first preview of a logged graph, made without TensorFlow: its scopes and ops as they were logged."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any

from tensorboard.compat.proto import graph_pb2, node_def_pb2, types_pb2

from tb_onnx_names.mapping.schema import (
    FORMAT,
    ModelMapping,
    OpEntry,
    PortEntry,
    ScopeEntry,
    Shape,
    is_within,
    scopes_down_to,
)
from tb_onnx_names.runs import graph_facts, keras_json
from tb_onnx_names.runs.stored import LoggedGraph

DEEPEST_SCOPE = 100
_INPUT_OPS = graph_facts.ARGUMENT_OPS | {"Placeholder"}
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


def _ports(references: Any) -> list[tuple[str, str]]:
    """Each input's or output's name, with its layer."""
    if isinstance(references, dict):
        return [(key, layer) for key, value in references.items() for layer in keras_json.named_layers(value)[:1]]
    return [(layer, layer) for layer in keras_json.named_layers(references)]


def _add_ops(mapping: ModelMapping, graph_def: graph_pb2.GraphDef) -> None:
    inputs, computed, variables = [], [], []
    for op in graph_def.node:
        if op.op in _INPUT_OPS:
            if _type(op) != types_pb2.DT_RESOURCE:
                inputs.append(op)
        elif op.op not in graph_facts.RESULT_OPS:
            computed.append((op.name, op.op, op.input))
            if op.op in graph_facts.VARIABLE_OPS:
                variables.append(op)
    names = {name for name, _, _ in computed}

    @cache
    def users_scope(path: str) -> str:
        """TensorFlow names an op's helpers after the op (`add/y`, `kernel/Assign`), which makes no scope."""
        op = next((ancestor for ancestor in islice(scopes_down_to(path), DEEPEST_SCOPE) if ancestor in names), None)
        return "/".join(path.split("/", DEEPEST_SCOPE)[:DEEPEST_SCOPE]) if op is None else op.rpartition("/")[0]

    working = (name for name, kind, _ in computed if kind not in ("Identity", "NoOp"))
    top = _top_scope({users_scope(name.rpartition("/")[0]) for name in working})
    mapping["name"] = top or mapping["name"]

    def scope_of(name: str) -> str:
        scope = users_scope(name.rpartition("/")[0])
        return scope[len(top) + 1 :] if top and is_within(scope, top) else scope

    mapping["inputs"] = [_port(op.name, op.name, _dtype(op), _shape(op), scope_of(op.name)) for op in inputs]
    mapping["ops"] = [
        OpEntry(
            name=name,
            type=kind,
            scope=scope_of(name),
            nodes=[],
            inputs=[tensor if ":" in tensor else tensor + ":0" for tensor in reads if tensor[:1] != "^"],
        )
        for name, kind, reads in computed
    ]
    parameters: Counter[str] = Counter()
    for op in variables:
        size = math.prod(dim for dim in _shape(op) or () if isinstance(dim, int))
        parameters.update(dict.fromkeys(scopes_down_to(scope_of(op.name)), size))
    mapping["scopes"] = _scopes(dict.fromkeys(op["scope"] for op in mapping["ops"]), parameters)


def _top_scope(scopes: set[str]) -> str:
    """The scope that holds all computation and has child scopes. It becomes the graph's name."""
    tops = {scope.partition("/")[0] for scope in scopes}
    return tops.pop() if len(tops) == 1 and scopes != tops else ""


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
