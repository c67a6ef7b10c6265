"""Takes off the numbers that Keras adds to the scope of a layer for each call of it."""

import re
from dataclasses import replace

from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.program.edit import folder_of, join, rewritten
from tb_onnx_names.program.program import walk
from tb_onnx_names.sources.graphs.graph import StoredGraph

_NUMBERED = re.compile(r"(.+)_\d+")


def without_call_numbers(graph: StoredGraph) -> StoredGraph:
    """Keras scopes a layer's second call as `dense_1`, and early releases of Keras 3 its first call too.

    The names of the variables that a scope reads, or another scope reading the same ones, tell those from a layer that
    is really called `dense_1`.
    """
    numbered: set[str] = set()
    real: set[str] = set()
    for name, uses in graph.uses.items():
        layers = graph.variable_names.get(name, name).split("/")[:-1]
        paths = {path for op in uses for path in scopes_down_to(op.scope)}
        for path in paths:
            if path.rpartition("/")[2] in layers:
                real.add(path)
            elif (match := _NUMBERED.fullmatch(path)) and (match[1] in paths or match[1].rpartition("/")[2] in layers):
                numbered.add(path)
    numbered -= real
    if not numbered:
        return graph
    if not real and is_all_numbered(graph):
        return without_any_number(graph)
    return _without_numbers(graph, numbered)


def is_all_numbered(graph: StoredGraph) -> bool:
    """Whether every scope ends in a number, as under the early releases of Keras 3."""
    return all(map(_NUMBERED.fullmatch, _paths(graph)))


def without_any_number(graph: StoredGraph) -> StoredGraph:
    """Takes the last number off every scope."""
    return _without_numbers(graph, _paths(graph))


def _paths(graph: StoredGraph) -> set[str]:
    return {path for op in walk(graph.ops) if op.type != "Variable" for path in scopes_down_to(op.scope)}


def _without_numbers(graph: StoredGraph, numbered: set[str]) -> StoredGraph:
    paths_now = {"": ""}
    for path in sorted(_paths(graph)):
        last = path.rpartition("/")[2]
        paths_now[path] = join(paths_now[folder_of(path)], last.rpartition("_")[0] if path in numbered else last)
    return graph.with_ops(rewritten(graph.ops, lambda op: [replace(op, scope=paths_now.get(op.scope, op.scope))]))
