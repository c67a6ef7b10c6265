"""Gives a compared file the names that an export would have. The graph, the weights and the ports stay as they are."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping

import onnx

from tb_onnx_names.mapping.schema import ModelMapping, is_within
from tb_onnx_names.names import Names
from tb_onnx_names.onnx_walk import all_graphs, all_nodes, initializers_of, subgraphs_of
from tb_onnx_names.program.edit import join, op_of


def rename(model: onnx.ModelProto, mapping: ModelMapping, original_names: Mapping[str, str]) -> None:
    """Changes the model and its mapping alike. Both must list the nodes in one order, under the same unique names."""
    nodes = _rename_nodes(model, mapping)
    ports = {value.name for value in (*model.graph.input, *model.graph.output)}
    # What a subgraph takes and stores keeps its name too, so no new name may hide it.
    kept = {name for graph in all_graphs(model.graph)[1:] for name in _given_names(graph)}
    names = Names(ports | kept, reserved=[scope["path"] for scope in mapping["scopes"]])
    tensors = {name: name for name in ports}
    for tensor, path in _scope_tensors(mapping).items():
        if tensor not in tensors and path not in ports and path not in kept:
            tensors[tensor] = names.take(path, owner=True)
    for variable in mapping["variables"]:
        for initializer in variable["initializers"]:
            if initializer not in tensors:
                tensors[initializer] = names.take(variable["name"])
    _name_other_constants(model.graph, tensors, names)
    _rename_tensors(model.graph, tensors, names)

    for entry, node in zip(mapping["nodes"], all_nodes(model.graph.node), strict=True):
        entry.pop("original_name", None)
        if original_names[entry["name"]] not in ("", node.name):
            entry["original_name"] = original_names[entry["name"]]
        entry["name"], entry["inputs"], entry["outputs"] = node.name, list(node.input), list(node.output)
        if "parent" in entry:
            entry["parent"] = nodes[entry["parent"]]
        if "perms" in entry:
            entry["perms"] = {tensors[name]: perm for name, perm in entry["perms"].items()}
    for op in mapping["ops"]:
        op["nodes"] = [nodes[name] for name in op["nodes"]]
    for variable in mapping["variables"]:
        variable["initializers"] = [tensors[name] for name in variable["initializers"]]
    for scope in mapping["scopes"]:
        for output in scope["outputs"]:
            output["onnx"] = output["onnx"] and tensors[output["onnx"]]
            if "counterpart" in output:
                output["counterpart"] = tensors[output["counterpart"]]


def _rename_nodes(model: onnx.ModelProto, mapping: ModelMapping) -> dict[str, str]:
    """Returns each node's new name, by its old one."""
    names, renamed = Names(), {}
    for entry, node in zip(mapping["nodes"], all_nodes(model.graph.node), strict=True):
        node.name = renamed[entry["name"]] = names.take(join(entry["scope"], node.op_type))
        _set_namespace(node, entry["scope"])
    return renamed


def _set_namespace(node: onnx.NodeProto, scope: str) -> None:
    """The node's other metadata is not written again, since protobuf refuses text that is not UTF-8."""
    entries = [entry for entry in node.metadata_props if entry.key == "namespace"]
    for entry in entries or [node.metadata_props.add(key="namespace")]:
        entry.value = scope


def _scope_tensors(mapping: ModelMapping) -> dict[str, str]:
    """The scope that names each tensor: of those that have it as their single output, the innermost that made it."""
    ops = {op["name"]: (place, op["scope"]) for place, op in enumerate(mapping["ops"])}
    ranked = []
    for scope in mapping["scopes"]:
        if len(scope["outputs"]) == 1 and (tensor := scope["outputs"][0]["onnx"]):
            place, made_in = ops.get(op_of(scope["outputs"][0]["tensor"]), (-1, ""))
            ranked.append((not is_within(made_in, scope["path"]), place, -len(scope["path"]), tensor, scope["path"]))
    paths: dict[str, str] = {}
    for *_, tensor, path in sorted(ranked):
        paths.setdefault(tensor, path)
    return paths


def _given_names(graph: onnx.GraphProto) -> list[str]:
    return [*(value.name for value in graph.input), *initializers_of(graph)]


def _name_other_constants(graph: onnx.GraphProto, tensors: dict[str, str], names: Names) -> None:
    """After the first node that reads them."""
    stored = initializers_of(graph)
    hidden = {name for inner in all_graphs(graph)[1:] for name in _given_names(inner)}
    for node in all_nodes(graph.node):
        for index, name in enumerate(node.input):
            if name in stored and name not in tensors and name not in hidden:
                tensors[name] = names.take(f"{node.name}_input_{index}")
    for name in stored:
        if name not in tensors:
            tensors[name] = names.take(name)


def _rename_tensors(graph: onnx.GraphProto, tensors: MutableMapping[str, str], names: Names) -> None:
    """`tensors` has the new names that are settled, by the old. Two branches may use one name for two tensors."""
    for node in graph.node:
        for name in filter(None, node.output):
            if name not in tensors:
                tensors[name] = names.take(f"{node.name}_output")
    for node in graph.node:
        for _, inner in subgraphs_of(node):
            own = {name: name for name in _given_names(inner)}
            own |= {name: names.take(f"{each.name}_output") for each in inner.node for name in each.output if name}
            _rename_tensors(inner, ChainMap(own, tensors), names)
        node.input[:] = [tensors.get(name, name) for name in node.input]
        node.output[:] = [tensors.get(name, name) for name in node.output]
    stale = [value for value in graph.value_info if value.name not in tensors]
    for value in stale:
        graph.value_info.remove(value)
    for named in (
        *graph.output,
        *graph.value_info,
        *graph.initializer,
        *(each.values for each in graph.sparse_initializer),
    ):
        named.name = tensors.get(named.name, named.name)
    for annotation in graph.quantization_annotation:
        annotation.tensor_name = tensors.get(annotation.tensor_name, annotation.tensor_name)
        for entry in annotation.quant_parameter_tensor_names:
            entry.value = tensors.get(entry.value, entry.value)
