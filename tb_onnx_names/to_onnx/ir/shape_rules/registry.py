"""What a rule takes and gives, and which rule serves which type of node."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tb_onnx_names.to_onnx.ir.symbols import Size, Symbols, is_free

Shape = list[Size]
Shapes = Sequence[Sequence[Size | None] | None]


class Operand(NamedTuple):
    shape: Shape
    contents: np.ndarray | None
    """Its elements, where it is a constant or holds sizes."""

    def items(self) -> list[Size | None]:
        """Empty where not even their number is known."""
        return [] if self.contents is None else self.contents.ravel().tolist()

    def axes(self, rank: int) -> list[int] | None:
        """Its elements as axes, counted from the front, if they are all fixed."""
        items = self.items()
        fixed = [int(item) % rank for item in items if item is not None and not is_free(item)]
        return fixed if self.contents is not None and len(fixed) == len(items) else None


RULES: dict[str, Callable[..., Shapes]] = {}
_Rule = TypeVar("_Rule", bound=Callable[..., Shapes])


def rule(*op_types: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def broadcast(symbols: Symbols, shapes: Sequence[Shape]) -> Shape:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return [functools.reduce(symbols.broadcast, column) for column in columns][::-1]


def with_axis(shape: Sequence[Size | None], axis: int, *sizes: Size | None) -> list[Size | None]:
    """With `sizes` in the place of one axis."""
    axis %= len(shape)
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]
