"""The mapping of an import, in the data model of an export's."""

from collections import defaultdict
from collections.abc import Iterator

import onnx
import tensorflow as tf

from tb_onnx_names.backend.conversion import Converted
from tb_onnx_names.backend.definitions import opsets_of
from tb_onnx_names.backend.names import PlacedNode
from tb_onnx_names.backend.values import ImportedValue
from tb_onnx_names.mapping.onnx_file import declared_shape
from tb_onnx_names.mapping.schema import (
    FORMAT,
    ModelMapping,
    NodeEntry,
    OpEntry,
    PortEntry,
    ScopeEntry,
    ScopeOutput,
    Shape,
    VariableEntry,
    is_within,
    scopes_down_to,
)
from tb_onnx_names.mapping.scopes import build_scopes
from tb_onnx_names.onnx_walk import initializers_of, inputs_of, reads_of


def build_mapping(converted: Converted) -> ModelMapping:
    graph = converted.model.graph
    sites = [site for root in converted.sites for site in root.walk()]
    makers = {name: site for site in converted.sites for name in site.proto.output}
    needed = converted.needed_ops()
    ops = list(_ops(converted, sites, needed))
    ops_of = defaultdict(list)
    for op in ops:
        ops_of[op["nodes"][0]].append(op["name"])
    nodes = [_node(site, ops_of[site.name], converted) for site in sites]
    variables = list(_variables(converted))
    outputs: dict[str, list[ScopeOutput]] = {site.scope: [] for site in sites}
    scopes = build_scopes(outputs | _scope_outputs(converted, makers, needed), ops, nodes, variables)
    _describe(scopes, ops, converted.paths)

    def port(info: onnx.ValueInfoProto) -> PortEntry:
        value, site = converted.values[info.name], makers.get(info.name)
        shape, declared = _shape(value), declared_shape(info.type)
        if shape and declared and len(shape) == len(declared):
            # TensorFlow has no names for free dimensions.
            shape = [
                name if size is None and isinstance(name, str) else size
                for size, name in zip(shape, declared, strict=True)
            ]
        tensor = converted.tensor(info.name).name
        return PortEntry(
            name=info.name, dtype=_dtype(value), shape=shape, tensor=tensor, scope=site.scope if site else ""
        )

    return ModelMapping(
        format=FORMAT,
        direction="import",
        name=graph.name,
        source={"kind": "ONNX model", "checkpoint": None, "untrained": False},
        opset=opsets_of(converted.model).get("", 1),
        inputs=[port(info) for info in inputs_of(graph)],
        outputs=[port(info) for info in graph.output],
        scopes=scopes,
        ops=ops,
        nodes=nodes,
        variables=variables,
        verification={"status": "skipped"},
    )


def _ops(converted: Converted, sites: list[PlacedNode], needed: set[tf.Operation]) -> Iterator[OpEntry]:
    rank = {site: index for index, site in enumerate(sites)}
    makers = converted.lineage.ops()
    live = {makers[op] for op in needed if op in makers}
    for site in sites:
        if site.parent in live:
            live.add(site)
    # The placeholders through which a subgraph reads outer tensors are TensorFlow's own plumbing.
    listed = {
        op: site
        for op, site in makers.items()
        if op in needed or (site.parent and site in live and op.type != "Placeholder")
    }
    inputs = {converted.values[info.name].data.op for info in inputs_of(converted.model.graph)}
    for op in sorted(listed, key=lambda op: rank[listed[op]]):
        site = listed[op]
        reads = [tensor.name for tensor in op.inputs if tensor.op in listed or tensor.op in inputs]
        entry = OpEntry(
            name=op.name,
            type=op.type,
            scope=site.scope,
            fate="folded" if op.type == "Const" else "converted",
            nodes=[site.name],
            inputs=reads,
        )
        if op.outputs:
            entry["dtype"], entry["shape"] = op.outputs[0].dtype.name, _listed(op.outputs[0].shape)
        yield entry


def _node(site: PlacedNode, ops: list[str], converted: Converted) -> NodeEntry:
    proto = site.proto
    node = NodeEntry(
        name=site.name,
        type=proto.op_type,
        scope=site.scope,
        ops=ops,
        inputs=list(proto.input),
        outputs=list(proto.output),
        name_scope=site.prefix,
    )
    if site.parent:
        node["parent"] = site.parent.name
    elif value := converted.values.get(next(iter(proto.output), "")):
        node["dtype"], node["shape"] = _dtype(value), _shape(value)
    return node


def _variables(converted: Converted) -> Iterator[VariableEntry]:
    """The initializers that a node reads, each in the scope of the first that does, short of sizes and axes."""
    unread = set(initializers_of(converted.model.graph))
    for site in converted.sites:
        for name in reads_of(site.proto):
            if name in unread and (value := converted.values[name]).dtype != tf.int64:
                unread.remove(name)
                yield VariableEntry(
                    name=name, scope=site.scope, dtype=_dtype(value), shape=_shape(value), initializers=[name]
                )


def _scope_outputs(
    converted: Converted, makers: dict[str, PlacedNode], needed: set[tf.Operation]
) -> dict[str, list[ScopeOutput]]:
    readers = defaultdict(set, {info.name: {""} for info in converted.model.graph.output})
    for site in converted.sites:
        for name in reads_of(site.proto):
            readers[name].add(site.scope)
    outputs = defaultdict(list)
    for name, site in makers.items():
        value = converted.values.get(name)
        if value is None or value.constant is not None or value.contents or value.data.op not in needed:
            continue
        for path in scopes_down_to(site.scope):
            if not all(is_within(scope, path) for scope in readers[name]):
                output = ScopeOutput(
                    onnx=name, tensor=value.data.name, dtype=_dtype(value), shape=_listed(value.data.shape)
                )
                if value.order:
                    output["perm"] = list(value.order)
                outputs[path].append(output)
    return outputs


def _describe(scopes: list[ScopeEntry], ops: list[OpEntry], paths: dict[str, str]) -> None:
    with_ops = {path for scope in {op["scope"] for op in ops} for path in scopes_down_to(scope)}
    for scope in scopes:
        if paths[scope["path"]] != scope["path"]:
            scope["name_scope"] = paths[scope["path"]]
        if scope["path"] not in with_ops:
            scope["fate"], scope["reason"] = "removed", "Its nodes need no computation in TensorFlow."


def _dtype(value: ImportedValue) -> str:
    if value.contents:
        return f"{'sequence' if value.contents.sequence else 'optional'} of {value.contents.dtype.name}"
    return onnx.helper.tensor_dtype_to_np_dtype(value.narrow).name if value.narrow else value.dtype.name


def _shape(value: ImportedValue) -> Shape:
    return None if value.contents else _listed(value.shape)


def _listed(shape: tf.TensorShape) -> Shape:
    return None if shape.rank is None else shape.as_list()
