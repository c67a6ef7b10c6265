"""Stores a weight once where the model reads it in several arrangements, as an embedding that is also a kernel.

Elsewhere a transposed, reshaped or cast weight is stored as it is read. Here the file keeps the nodes that change it. A
runtime computes those once, when it loads the file, and then runs the same nodes as it would have.
"""

import math
from collections import defaultdict
from typing import Any

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value, nodes_of
from tb_onnx_names.to_onnx.ir.edit import replace

_LEAST_VALUES = 1 << 12
"""A smaller weight is not worth a node."""


def find_tied(draft: Draft) -> set[Constant]:
    """The weights that are read in several arrangements, or both as a table and otherwise."""
    uses = defaultdict(set)
    for node in nodes_of(draft.graph):
        for value in node.inputs:
            if value is not None and value.constant and math.prod(filter(None, value.known_dims)) >= _LEAST_VALUES:
                uses[value.constant.original].add((value.constant, node.op_type == "Gather"))
    return {original for original, ways in uses.items() if len(ways) > 1}


def store_tied_once(draft: Draft) -> None:
    """Puts nodes in the place of each view of a tied weight. They lie in the main graph, before its first reader."""
    if not draft.tied:
        return
    made: dict[Constant, Value] = {}
    top: Any
    for top in draft.graph:
        readers = [top]
        for body in top.bodies:
            readers += nodes_of(body)
        for value in dict.fromkeys(value for node in readers for value in node.inputs):
            if value is not None and value.constant and value.constant.view and value.constant.original in draft.tied:
                replace(value, _as_nodes(draft, value, top, made))


def _as_nodes(draft: Draft, value: Value, before: Node, made: dict[Constant, Value]) -> Value:
    """A constant, computed from its original by nodes of the main graph. `made` has those that already are."""
    assert value.constant
    view = value.constant.view
    if view is None:
        return value
    if value.constant not in made:
        source = _as_nodes(draft, Value(view.elem, view.dims, view.source), before, made)
        b = Builder.beside(draft, before)
        b.origin, b.fused, b.folds = view.origin, (), False
        if view.perm:
            made[value.constant] = b.transpose(source, view.perm)
        elif view.rounding:
            made[value.constant] = b.cast(b.cast(source, view.rounding), value.elem)
        elif view.elem != value.elem:
            made[value.constant] = b.cast(source, value.elem)
        else:
            made[value.constant] = b.reshape(source, value.known_dims)
    return made[value.constant]
