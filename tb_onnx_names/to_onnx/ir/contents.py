"""The elements of the small integer tensors that hold sizes. They tell the shape that a Reshape or a Slice gives."""

import functools
import math
import operator
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from tb_onnx_names.to_onnx.ir.draft import PICKING, Node, Value
from tb_onnx_names.to_onnx.ir.folding import FOLDERS
from tb_onnx_names.to_onnx.ir.probing import is_sizes
from tb_onnx_names.to_onnx.ir.shape_rules.registry import Shape
from tb_onnx_names.to_onnx.ir.symbols import Size, Symbols, is_free

_POLYNOMIAL: dict[str, Callable[[Size, Size], Size]] = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_BINARY = (*_POLYNOMIAL, "Div", "Mod", "Min", "Max")


class Contents:
    """An element is a fixed or a free size, or None where it depends on the data."""

    def __init__(self, symbols: Symbols, shape_of: Callable[[Value], Shape | None]) -> None:
        self._symbols = symbols
        self._shape_of = shape_of
        self._found: dict[Value, np.ndarray] = {}

    def of(self, value: Value) -> np.ndarray | None:
        return self._found.get(value) if value.array is None else value.array

    def follow(self, node: Node) -> None:
        """Works out the node's output, if that is a few integers. Nodes must be given in the graph's order."""
        if is_sizes(node.output) and len(node.outputs) == 1:
            elements = self._measured(node) if node.op_type in ("Shape", "Size") else self._computed(node)
            self._found[node.output] = _unknown(node.output) if elements is None else elements

    def _measured(self, node: Node) -> np.ndarray | None:
        shape = self._shape_of(node.inputs[0])
        if shape is None:
            return None
        if node.op_type == "Size":
            return np.array(math.prod(shape), object)
        return np.array(shape[node.attr("start") : node.attr("end")], object)

    def _computed(self, node: Node) -> np.ndarray | None:
        kind = node.op_type
        data = node.inputs[:1] if kind in PICKING else node.inputs
        if not all(is_sizes(value) for value in data):
            return None
        arrays = [self._elements(value) for value in data]
        if kind in ("Cast", "Identity"):
            return arrays[0]
        if kind == "Concat" or kind in PICKING:
            return _moved(node, arrays)
        if kind == "Neg":
            kind, arrays = "Sub", [np.array(0, object), *arrays]
        if kind in _BINARY and len(arrays) == 2 and not node.attr("fmod"):
            elementwise = np.frompyfunc(functools.partial(self._combined, kind), 2, 1)
            return np.asarray(elementwise(*arrays), object)
        return None

    def _elements(self, value: Value) -> np.ndarray:
        known = self.of(value)
        return _unknown(value) if known is None else known.astype(object)

    def _combined(self, kind: str, one: Size | None, other: Size | None) -> Size | None:
        if one is None or other is None:
            return None
        if kind in _POLYNOMIAL:
            return _POLYNOMIAL[kind](one, other)
        if is_free(one) or is_free(other):
            return self._symbols.of(kind, one, other)
        if kind in ("Min", "Max"):
            return min(one, other) if kind == "Min" else max(one, other)
        if not other:
            return None
        return int(Fraction(one, other)) if kind == "Div" else one % other


def _moved(node: Node, arrays: list[np.ndarray]) -> np.ndarray | None:
    """The output of a node that only picks or joins elements, if its other inputs are constants."""
    settings = node.inputs[len(arrays) :]
    if any(value is None or value.array is None for value in settings):
        return None
    try:
        moved = FOLDERS[node.op_type](*arrays, *(value.array for value in settings), **node.attrs())
    except (IndexError, ValueError):  # It may lie in a branch that this shape never takes.
        return None
    return np.asarray(moved, object)


def _unknown(value: Value) -> np.ndarray:
    return np.full([size or 0 for size in value.known_dims], None)
