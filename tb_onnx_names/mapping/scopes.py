"""What a mapping says of each scope, given what it says of ops, nodes and variables."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from tb_onnx_names.errors import listed
from tb_onnx_names.mapping.schema import (
    NodeEntry,
    OpEntry,
    ScopeEntry,
    ScopeOutput,
    VariableEntry,
    scopes_down_to,
)


def build_scopes(
    outputs: Mapping[str, list[ScopeOutput]],
    ops: Sequence[OpEntry],
    nodes: Sequence[NodeEntry],
    variables: Sequence[VariableEntry],
    types: Mapping[str, str] | None = None,
) -> list[ScopeEntry]:
    """The scopes of `outputs`, in its order, then any other that an op, node or variable lies in.

    They get a fate unless there are no nodes, as in a preview.
    """
    parameters: Counter[str] = Counter()
    for variable in variables:
        for path in scopes_down_to(variable["scope"]):
            parameters[path] += math.prod(size for size in variable["shape"] or () if isinstance(size, int))
    used = dict.fromkeys(outputs)
    for entries in (ops, nodes, variables):
        used |= dict.fromkeys(entry["scope"] for entry in entries)
    scopes = {
        path: ScopeEntry(path=path, outputs=outputs.get(path, []), parameters=parameters[path])
        for scope in used
        for path in scopes_down_to(scope)
    }
    for path, layer in (types or {}).items():
        if path in scopes:
            scopes[path]["type"] = layer
    if nodes:
        _give_fates(scopes, ops, nodes)
    return list(scopes.values())


def error_of(scope: ScopeEntry) -> float | None:
    """The largest error of its outputs. None if none was checked, or one has no number."""
    errors = [output["check"]["error"] for output in scope["outputs"] if "check" in output]
    numbers = [error for error in errors if error is not None]
    if not numbers or None in errors:
        return None
    return abs(max(numbers))  # An error of -0.0 would be shown with its sign.


def _give_fates(scopes: Mapping[str, ScopeEntry], ops: Sequence[OpEntry], nodes: Sequence[NodeEntry]) -> None:
    """A scope that holds a node is converted. The fate of any other follows from those of the ops in and below it."""
    scope_of_node = {node["name"]: node["scope"] for node in nodes}
    with_nodes = {path for scope in set(scope_of_node.values()) for path in scopes_down_to(scope)}
    ops_within = defaultdict(list)
    for op in ops:
        if op["scope"] not in with_nodes:
            for path in scopes_down_to(op["scope"]):
                ops_within[path].append(op)
    for path, scope in scopes.items():
        if path in with_nodes:
            scope["fate"] = "converted"
            continue
        own = ops_within[path]
        into = dict.fromkeys(scope_of_node[name] for op in own for name in op["nodes"])
        if into:
            scope["fate"], scope["into"] = "fused", list(into)
            where = listed(filter(None, into)) or "a node outside any scope"
            scope["reason"] = f"Its work is done by {where}, which saves a pass over the data."
        elif any("fate" not in op for op in own):  # Only a comparison leaves an op without one.
            scope["reason"] = "No part of the file was found to stand for it."
        elif own and all(op.get("fate") == "folded" for op in own):
            scope["fate"], scope["reason"] = "folded", "It does not depend on the inputs, so its result is stored."
        else:
            scope["fate"], scope["reason"] = "removed", "It needs no computation at inference."
