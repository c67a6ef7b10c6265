"""The names of nodes, tensors and initializers."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tb_onnx_names.mapping.schema import is_within
from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import join
from tb_onnx_names.program.program import Program, Tensor
from tb_onnx_names.to_onnx.ir import schemas
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value, nodes_of

_TENSORFLOWS_OWN = re.compile(r"__\d+|PartitionedCall|ReadVariableOp")
_LOOP_INPUTS = ("iteration", "condition")
"""The first inputs of a loop's body. The others are its state."""


def give_names(draft: Draft, program: Program, scopes: Mapping[str, tuple[Tensor, ...]]) -> list[Value]:
    """Names everything, and returns one value for each constant that is still read."""
    graph: Any = draft.graph
    nodes = list(nodes_of(graph))
    node_names = Names()
    for node in nodes:
        node.name = node_names.take(join(node.origin.scope, node.op_type))
        node.metadata_props["namespace"] = node.origin.scope

    ports = [port.name for port in program.ports]
    names: dict[Value, str] = dict(zip([*graph.inputs, *graph.outputs], ports, strict=True))
    names |= _named_by_scopes(graph, program, scopes, names)
    tensor_names = Names([*ports, *scopes])
    constants = _name_constants(draft, program, nodes, tensor_names)
    for node in nodes:
        for value in node.outputs:
            value.name = names.get(value) or tensor_names.take(f"{node.name}_output")
        for attribute in node.attributes.values() if node.bodies else ():
            attribute.value.name = f"{node.name}/{attribute.name}"
            for index, value in enumerate(attribute.value.inputs):
                role = _LOOP_INPUTS[index] if index < len(_LOOP_INPUTS) else "state"
                value.name = tensor_names.take(f"{node.name}_{role}")
    for value in graph.inputs:
        value.name = names[value]
    return constants


def _named_by_scopes(
    graph: Any, program: Program, scopes: Mapping[str, tuple[Tensor, ...]], ports: dict[Value, str]
) -> dict[Value, str]:
    """Each tensor that holds a scope's single output, with the path of the innermost scope that made it."""
    made_in = {tensor.name: op.scope for op in program.ops for tensor in op.outputs}
    claims = defaultdict(list)  # For each tensor, the scopes whose single output it is, the innermost first.
    for path in sorted(scopes.keys() - ports.values(), key=lambda path: (-len(path), path)):
        if len(scopes[path]) == 1 and (tensor := scopes[path][0].name) in made_in:
            claims[tensor].append(path)
    offers = []
    for value in (value for node in graph for value in node.outputs):
        for index, held in enumerate(value.holds):
            for path in claims.get(held.tensor, ()):
                # A value in TensorFlow's layout goes first, and then a scope that made it before one that passes it on.
                rank = bool(held.perm), not is_within(made_in[held.tensor], path), index
                offers.append((rank, value, path))
    names: dict[Value, str] = {}
    given = set()
    for _, value, path in sorted(offers, key=lambda offer: offer[0]):
        if value not in names and value not in ports and path not in given:
            names[value] = path
            given.add(path)
    return names


def _name_constants(draft: Draft, program: Program, nodes: list[Node], names: Names) -> list[Value]:
    """For its variable; else for its Const op, as in a frozen graph; else for the scope and the role that it has."""
    first: dict[Constant, Value] = {}
    for node in nodes:
        for index, value in enumerate(node.inputs):
            if value is None or value.constant is None:
                continue
            constant, scope = value.constant, node.origin.scope
            if constant in first:
                value.name = first[constant].name
                continue
            if constant.variables:
                wanted = program.variables[constant.variables[0]].name
            elif constant.label and constant.label.startswith(scope) and not _TENSORFLOWS_OWN.search(constant.label):
                wanted = constant.label
            else:
                role = schemas.input_name(node.op_type, draft.opset, index)
                wanted = f"{node.name}_{role}"
            value.name = names.take(wanted)
            first[constant] = value
    return list(first.values())
