"""The shape of every value of a draft, with a symbol for each free size.

A runtime lets tensors whose sizes have the same names share memory, so two sizes get one symbol only where they must be
equal. Where no rule tells, a size gets a symbol of its own. ONNX's own inference loses the batch in a loop, a computed
shape or a -1, and gives other results in each release.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.contents import Contents
from tb_onnx_names.to_onnx.ir.draft import Node, Value, target_of
from tb_onnx_names.to_onnx.ir.shape_rules.registry import RULES, Operand, Shape, Shapes
from tb_onnx_names.to_onnx.ir.symbols import Size, Symbols, is_free


class Inference:
    def __init__(self, graph: ir.Graph, shapes: Sequence[Sequence[int | str]] | None = None) -> None:
        """`shapes` are those of the inputs, with names for free sizes. One name means one size."""
        self.symbols = Symbols()
        self._shapes: dict[Value, Shape | None] = {}
        self._contents = Contents(self.symbols, self._shape)
        inputs: Any = graph.inputs
        for index, value in enumerate(inputs):
            given = [self.symbols.of(dim) if isinstance(dim, str) else dim for dim in shapes[index]] if shapes else None
            self._declare(value, given)
            self.symbols.given += filter(is_free, self._shapes[value] or ())
        self._graph(graph)

    def shape(self, value: Value, settled: bool = True) -> Shape | None:
        """None where even the rank is not known. Once `settled`, sizes that nodes need to be equal are one."""
        shape = self._shape(value)
        return [self.symbols.settled(size) for size in shape] if shape and settled and self.symbols.equal else shape

    def contents(self, value: Value) -> np.ndarray | None:
        """The elements of a constant, or of a few integers that are computed from sizes."""
        return self._contents.of(value)

    def _shape(self, value: Value) -> Shape | None:
        return list(value.dims or ()) if value.constant else self._shapes[value]  # type: ignore[arg-type]

    def _declare(self, value: Value, found: Sequence[Size | None] | None) -> None:
        """Joins what a rule found with the fixed sizes that the draft knows."""
        if value.dims is not None:
            found = found if found is not None and len(found) == len(value.dims) else value.dims
            # TensorFlow declares a size of 0 for some that it does not know, as for a diagonal of a free length.
            found = [fixed or (fixed if size is None else size) for size, fixed in zip(found, value.dims, strict=True)]
        self._shapes[value] = (
            None if found is None else [self.symbols.new() if size is None else size for size in found]
        )
        self.symbols.sizes.update(self._shapes[value] or ())

    def _graph(self, graph: Any) -> None:
        for node in graph:
            if node.bodies:
                symbols, outer = self.symbols, (self.symbols.always_runs, self.symbols.in_branch)
                symbols.always_runs, symbols.in_branch = False, symbols.in_branch or node.op_type == "If"
                found = self._branches(node) if node.op_type == "If" else self._loop(node)
                symbols.always_runs, symbols.in_branch = outer
            else:
                found = self._by_rule(node)
            for index, value in enumerate(node.outputs):
                self._declare(value, found[index] if index < len(found) else None)
            self._contents.follow(node)

    def _by_rule(self, node: Node) -> Shapes:
        operands: list[Operand | None] = []
        inputs = [node.inputs[0], target_of(node)] if node.op_type == "Reshape" else node.inputs
        for value in inputs:
            if value is None:
                operands.append(None)
            elif (shape := self._shape(value)) is None:
                return []
            else:
                operands.append(Operand(shape, self.contents(value)))
        return RULES[node.op_type](self.symbols, node, *operands) if node.op_type in RULES else []

    def _branches(self, node: Node) -> Shapes:
        bodies: Any = node.bodies
        for body in bodies:
            self._graph(body)
        pairs = zip(*(body.outputs for body in bodies), strict=True)
        return [_shared(self.shape(one), self.shape(other)) for one, other in pairs]

    def _loop(self, node: Node) -> Shapes:
        """Assumes that the state keeps its first sizes, and gives up those that the body changes, until none is."""
        body: Any = node.bodies[0]
        assumed: Shapes = [self.shape(value) for value in node.inputs[2:]]
        while True:
            for value, shape in zip(body.inputs, [[], [], *assumed], strict=True):
                self._declare(value, shape)
            self._graph(body)
            after = [self.shape(value) for value in body.outputs[1:]]
            assumed = [shape and [size and self.symbols.settled(size) for size in shape] for shape in assumed]
            kept = [_shared(shape, last) for shape, last in zip(assumed, after, strict=False)]
            if kept == assumed:
                break
            assumed = kept
        # A list enters with sizes of 1, and takes on those of its items when the first is written.
        results = []
        for first, shape, last in zip(node.inputs[2:], assumed, after, strict=False):
            sizes = zip(first.dims or (), shape or (), last or (), strict=False)
            grown = [new if old == 1 and new in self.symbols.given else size for old, size, new in sizes]
            results.append(shape and grown)
        turns = self.symbols.new()
        return [*results, *(None if shape is None else [turns, *shape] for shape in after[len(assumed) :])]


def _shared(one: Sequence[Size | None] | None, other: Shape | None) -> list[Size | None] | None:
    """What holds of both shapes."""
    if one is None or other is None or len(one) != len(other):
        return None
    return [size if size == same else None for size, same in zip(one, other, strict=True)]
