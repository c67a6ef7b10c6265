"""Finds a tree of nodes that ends in a given one.

A pattern is a name, which stands for one value wherever it appears; a number; a function that tests a value; or a tuple
of a node's type and the patterns of its leading inputs. The type may come with a test of the node: `(type, test)`.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value


class Match(NamedTuple):
    values: dict[str, Value]
    nodes: tuple[Node, ...]


def match(draft: Draft, pattern: Any, last: Node) -> Match | None:
    """The named values and the nodes before `last`, if those may all be fused away."""
    for values, nodes in _matches(pattern, last.output, Match({}, ())):
        inner = tuple(dict.fromkeys(node for node in nodes if node is not last))
        private = all(reader in nodes for node in inner for reader in node.output.consumers())
        kept = any(held.tensor in draft.kept for node in inner for held in node.output.holds)
        if private and not kept and all(node.graph is last.graph for node in inner):
            return Match(values, inner)
    return None


def _matches(pattern: Any, value: Value | None, found: Match) -> Iterator[Match]:
    if value is None:
        return
    if isinstance(pattern, str):
        if found.values.get(pattern, value) is value:
            yield Match(found.values | {pattern: value}, found.nodes)
    elif isinstance(pattern, tuple):
        op_type, test = pattern[0] if isinstance(pattern[0], tuple) else (pattern[0], None)
        node = value.made_by(op_type)
        if node is not None and (test(node) if test else len(node.inputs) == len(pattern) - 1):
            found = Match(found.values, (*found.nodes, node))
            yield from _all(pattern[1:], node.inputs, found)
            if op_type in ("Add", "Mul"):
                yield from _all(pattern[1:], node.inputs[::-1], found)
    elif callable(pattern):
        if pattern(value):
            yield found
    elif _is_rounded(value, pattern):
        yield found


def _all(patterns: tuple[Any, ...], values: Any, found: Match) -> Iterator[Match]:
    if not patterns:
        yield found
        return
    for first in _matches(patterns[0], values[0], found):
        yield from _all(patterns[1:], values[1:], first)


def _is_rounded(value: Value, number: float) -> bool:
    return value.scalar is not None and math.isclose(value.scalar, value.elem.numpy().type(number), rel_tol=1e-6)
