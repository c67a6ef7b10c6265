"""Tells how sizes that are only known at run time relate, by trying their arithmetic on made-up numbers.

Only sums, products and picks are followed. Two such polynomials that agree on large random numbers are the same.
"""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from tb_onnx_names.to_onnx.ir.draft import PICKING, Value
from tb_onnx_names.to_onnx.ir.folding import FOLDERS

_ARITHMETIC = ("Add", "Sub", "Mul", "Neg", "Concat")
_DEEPEST = 32
_MOST_SIZES = 32


class Probe:
    """One choice of numbers for all that is unknown."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._values: dict[Value, np.ndarray] = {}
        self._shapes: dict[Value, np.ndarray] = {}

    def shape(self, x: Value) -> np.ndarray:
        if (node := x.made_by("Transpose")) and node.inputs[0].dims is not None and node.attr("perm"):
            return self.shape(node.inputs[0])[list(node.attr("perm"))]
        if (node := x.made_by("Unsqueeze")) and node.inputs[0].dims is not None and node.inputs[1].array is not None:
            shape = np.ones(x.rank, np.int64)
            shape[np.delete(np.arange(x.rank), node.inputs[1].array)] = self.shape(node.inputs[0])
            return shape
        if x not in self._shapes:
            self._shapes[x] = np.array([self._draw() if size is None else size for size in x.known_dims], np.int64)
        return self._shapes[x]

    def value(self, sizes: Value, depth: int = 0) -> np.ndarray:
        """`sizes` must be integers of a known shape."""
        if sizes not in self._values:
            self._values[sizes] = np.asarray(self._compute(sizes, depth), np.int64)
        return self._values[sizes]

    def _compute(self, sizes: Value, depth: int) -> Any:
        if sizes.array is not None:
            return sizes.array
        node = sizes.producer()
        if node is not None and node.op_type == "Shape" and node.inputs[0].dims is not None:
            return self.shape(node.inputs[0])[node.attr("start") : node.attr("end")]
        if node is not None and depth < _DEEPEST and len(node.outputs) == 1 and all(map(is_sizes, node.inputs)):
            if node.op_type == "Cast":
                return self.value(node.inputs[0], depth + 1)
            picks = node.op_type in PICKING and all(each.array is not None for each in node.inputs[1:])
            if picks or node.op_type in _ARITHMETIC:
                return FOLDERS[node.op_type](*(self.value(each, depth + 1) for each in node.inputs), **node.attrs())
        return np.vectorize(lambda _: self._draw(), [np.int64])(np.empty(sizes.dims))

    def _draw(self) -> int:
        return self._random.randrange(1 << 20, 1 << 24)


def is_sizes(value: Value | None) -> bool:
    """Whether a value is a few integers, of a known shape."""
    if value is None or value.dims is None or None in value.dims:
        return False
    return value.elem.name in ("INT32", "INT64") and math.prod(filter(None, value.dims)) <= _MOST_SIZES


def invariant(function: Callable[[Probe], np.ndarray]) -> np.ndarray | None:
    """What `function` gives, if that is the same for all sizes."""
    first, second = function(Probe(0)), function(Probe(1))
    return first if np.array_equal(first, second) else None
