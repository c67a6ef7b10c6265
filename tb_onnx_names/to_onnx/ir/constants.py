"""Constants as recipes, so that a graph can be converted, and kept, without the weights that it will hold."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import onnx_ir as ir

    from tb_onnx_names.to_onnx.ir.draft import Dims, Origin

_WORTH_KEEPING = 1 << 16
"""Bytes. Larger results are computed again if they are needed again, which keeps one of them in memory at a time."""


class View(NamedTuple):
    """Says that a constant is another one, only transposed, reshaped or cast."""

    source: "Constant"
    elem: "ir.DataType"
    """The source's type."""
    dims: "Dims"
    """The source's shape."""
    perm: Sequence[int] | None
    """None for a change of shape or type."""
    origin: "Origin"
    """The op that made the change."""
    rounding: "ir.DataType | None" = None
    """The narrower type that it was cast to, where the file still holds it in the source's type."""


class Constant:
    """A variable's value, a known array, or a function of other constants."""

    __slots__ = ("array", "variables", "label", "view", "_function", "_arguments", "_depth")

    def __init__(self, array: np.ndarray | None = None, *, variable: str | None = None, label: str | None = None):
        self.array = array
        """The value, unless it depends on a variable."""
        self.variables: tuple[str, ...] = (variable,) if variable else ()
        """The `Variable` ops that it depends on. The first is the one that it is named for."""
        self.label = label
        """The name of the `Const` op that holds it, where that may be a frozen weight."""
        self.view: View | None = None
        self._function: Callable[..., Any] | None = None
        self._arguments: Sequence[Constant] = ()
        self._depth = 0

    @property
    def original(self) -> "Constant":
        """The constant that it is a view of, or else itself."""
        return self.view.source.original if self.view else self

    @classmethod
    def derive(
        cls, function: Callable[..., Any], arguments: Sequence["Constant"], lead: int | None = None
    ) -> "Constant":
        """`function` of the arguments' values. It is named for argument `lead`, else for the least changed one."""
        ranked = [arguments[lead]] if lead is not None else []
        ranked += sorted(arguments, key=lambda argument: argument._depth)
        derived = cls(label=next((argument.label for argument in ranked if argument.label), None))
        derived.variables = tuple(dict.fromkeys(name for argument in ranked for name in argument.variables))
        derived._depth = 1 + max((argument._depth for argument in arguments), default=0)
        if derived.variables:
            derived._function, derived._arguments = function, arguments
        else:
            derived.array = _call(function, [argument.array for argument in arguments])
        return derived

    def evaluate(self, weights: Mapping[str, np.ndarray], kept: dict["Constant", np.ndarray]) -> np.ndarray:
        """The value under these weights. `kept` remembers small results between calls with the same weights."""
        if self.array is not None:
            return self.array
        if self._function is None:
            return np.asarray(weights[self.variables[0]])
        if self in kept:
            return kept[self]
        value = _call(self._function, [argument.evaluate(weights, kept) for argument in self._arguments])
        if value.nbytes <= _WORTH_KEEPING:
            kept[self] = value
        return value


def _call(function: Callable[..., Any], arrays: Sequence[Any]) -> np.ndarray:
    with np.errstate(all="ignore"):  # An infinity or NaN in a weight is the model's own.
        return np.asarray(function(*arrays))
