"""Which function lowers which op. An op with none, or whose function declines, goes to tf2onnx."""

from collections.abc import Callable
from typing import Any, TypeVar

Handler = Callable[..., Any]
"""`handler(b: OpBuilder, op: Op, *inputs: Value)` returns the op's output, or a list of them with None for any that
ONNX cannot give. It raises `Unsupported` to refuse, and returns `NotImplemented` to leave the op to its definition or
to tf2onnx. Nodes that end up unread are dropped."""

HANDLERS: dict[str, Handler] = {}
TAKE_COMPLEX: set[str] = set()
"""The ops whose handlers know how complex tensors are held."""
BY_KIND: dict[tuple[str, str], Handler] = {}
"""Handlers that take the place of the usual one for some kinds of tensor, by `dtypes.kind_of` and op."""
_H = TypeVar("_H", bound=Handler)


def lowers(*op_types: str, complex_too: bool = False) -> Callable[[_H], _H]:
    def register(handler: _H) -> _H:
        for op_type in op_types:
            assert op_type not in HANDLERS, op_type
            HANDLERS[op_type] = handler
        TAKE_COMPLEX.update(op_types if complex_too else ())
        return handler

    return register


def lowers_for(kind: str, *op_types: str) -> Callable[[_H], _H]:
    def register(handler: _H) -> _H:
        BY_KIND.update({(kind, op_type): handler for op_type in op_types})
        return handler

    return register
