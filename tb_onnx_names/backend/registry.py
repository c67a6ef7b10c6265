"""Handlers, by domain, op type and opset version."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from tb_onnx_names.backend.node import HandlerNode

Convert = Callable[[HandlerNode], Any]
"""Adds a node's ops to the current graph. Gives a tensor, an array or a `Value`, or a list of them."""

Kind = Literal["other", "pure", "elementwise", "moves"]
"""What may be computed while the graph is built.

- other: nothing. The op is random, holds subgraphs, or can make a huge tensor of small ones.
- pure: its outputs, from small constants.
- elementwise: also each element whose own operands are known.
- moves: also each known element of its data, which it only selects and arranges.
"""


@dataclass(frozen=True)
class Handler:
    convert: Convert
    kind: Kind = "other"
    widen: bool = False
    """Compute 16-bit floats in float32, and round once at the end."""
    narrow: bool = False
    """It knows of narrow types."""
    containers: bool = False
    """It knows of sequences and optionals."""
    built_in: bool = True


_HANDLERS: defaultdict[tuple[str, str], dict[int, Handler]] = defaultdict(dict)
_USER_HANDLERS: defaultdict[tuple[str, str], dict[int, Handler]] = defaultdict(dict)


def canonical(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def handles(*op_types: str, since: int = 1, domain: str = "", **traits: Any) -> Callable[[Convert], Convert]:
    """Lists a built-in handler. `traits` are the fields of `Handler`."""

    def add(convert: Convert) -> Convert:
        for op_type in op_types:
            _HANDLERS[domain, op_type][since] = Handler(convert, **traits)
        return convert

    return add


def register_handler(op_type: str, *, domain: str = "", since: int = 1) -> Callable[[Convert], Convert]:
    """Makes the decorated function convert `op_type` from opset `since` on, in place of any built-in handler.

    The function gets a `Node`, and returns the TensorFlow tensor of its output, or a list of them.
    """

    def add(convert: Convert) -> Convert:
        _USER_HANDLERS[canonical(domain), op_type][since] = Handler(convert, built_in=False)
        return convert

    return add


def find_handler(domain: str, op_type: str, opset: int) -> Handler | None:
    for table in (_USER_HANDLERS, _HANDLERS):
        versions = table.get((domain, op_type), {})
        if fitting := [since for since in versions if since <= opset]:
            return versions[max(fitting)]
    return None
