"""The verified float file, which a lower precision starts from and is measured against."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnxruntime import InferenceSession

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.draws import with_given_draws
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.program.program import Weights
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value, nodes_of

FLOAT = ir.DataType.FLOAT
FLOATS = (ir.DataType.FLOAT16, FLOAT, ir.DataType.DOUBLE)

Shapes = dict[Value, tuple[int, ...]]


class FloatModel:
    """Its draft may serve other exports too, so nothing changes it."""

    def __init__(self, draft: Draft, weights: Weights, model: onnx.ModelProto, path: Path) -> None:
        """`model` is the file at `path`, with its weights by reference."""
        self.draft, self.weights, self.model, self.path = draft, weights, model, path
        graph: Any = draft.graph
        self.nodes: list[Node] = list(graph)
        """Those of the main graph."""
        self.inputs: list[Value] = list(graph.inputs)
        self.outputs: list[Value] = list(graph.outputs)
        made = [value for node in self.nodes for value in node.outputs]
        self.tensors: list[Value] = [value for value in (*self.inputs, *made) if value.elem == FLOAT]
        """The float32 tensors of the main graph."""
        self.constants: dict[Constant, Value] = {}
        """The constants of any float type, each with a value that has its name, type and shape."""
        self.readers: defaultdict[Constant, list[tuple[Node, int]]] = defaultdict(list)
        """The nodes that read each of those, in subgraphs too, and as which input."""
        for node in nodes_of(draft.graph):
            for index, value in enumerate(node.inputs):
                if value is not None and value.constant and value.elem in FLOATS:
                    self.constants.setdefault(value.constant, value)
                    self.readers[value.constant].append((node, index))
        self._arrays: dict[Constant, np.ndarray] = {}

    def array(self, constant: Constant) -> np.ndarray:
        if constant not in self._arrays:
            self._arrays[constant] = np.asarray(
                constant.evaluate(self.weights, {}), self.constants[constant].elem.numpy(), "C"
            )
        return self._arrays[constant]

    def share_saved(self, constants: Iterable[Constant], new_itemsize: int) -> dict[Constant, float]:
        """The share of all float constants' bytes that each of these saves in a type of that size."""
        sizes = {constant: size_of(value) for constant, value in self.constants.items()}
        total = sum(sizes[constant] * value.elem.itemsize for constant, value in self.constants.items())
        return {each: sizes[each] * (self.constants[each].elem.itemsize - new_itemsize) / total for each in constants}

    def nodes_after(self, starts: Iterable[Value | Constant]) -> list[Node]:
        """The nodes of the main graph that read one of these, or what follows from its values."""
        following = set(starts)
        nodes = []
        for node in self.nodes:
            if any((value.constant or value) in following for value in reads_of(node)):
                nodes.append(node)
                if node.op_type not in ("Shape", "Size"):
                    following.update(node.outputs)
        return nodes

    def tapped(
        self, batches: Iterable[Feeds], tensors: Iterable[Value], optimize: bool = True
    ) -> Iterator[dict[Value, np.ndarray]]:
        """Yields the values of these tensors for each batch."""
        names = {tensor: name_of(tensor) for tensor in (*tensors, *self.outputs)}
        with opened(self.model, self.path, names.values(), optimize) as session:
            for feeds in batches:
                arrays = runtime.run(session, feeds)
                yield {tensor: arrays[name] for tensor, name in names.items()}

    def shapes(self, feeds: Feeds) -> Shapes:
        (arrays,) = self.tapped([feeds], self.tensors, optimize=False)
        return {tensor: array.shape for tensor, array in arrays.items()}


@contextlib.contextmanager
def opened(
    model: onnx.ModelProto, path: Path, taps: Iterable[str] | None = None, optimize: bool = False
) -> Iterator[InferenceSession]:
    """A session with `taps` as further outputs. Without any, it runs the model's file as users do.

    Random nodes get fixed numbers, so that two runs can be compared.
    """
    repeatable = with_given_draws(model)
    with contextlib.ExitStack() as stack:
        if taps is None and repeatable is model:
            session = runtime.session(path, arena=True)
        elif optimize:
            # Older releases optimize a model with external weights only if it comes from a file.
            tapped = path.with_name(f"{path.name}.tapped")
            stack.callback(tapped.unlink, missing_ok=True)
            tapped.write_bytes(runtime.with_taps(repeatable, taps or ()))
            session = runtime.session(tapped, arena=True)
        else:
            session = runtime.session(repeatable, taps or (), path.parent, arena=True)
        stack.callback(runtime.close, session)
        yield session


def name_of(value: Value) -> str:
    assert value.name is not None
    return value.name


def size_of(value: Value) -> int:
    """The number of values of a constant."""
    return math.prod(size or 0 for size in value.known_dims)


def reads_of(node: Node) -> list[Value]:
    """The constants and the main graph's tensors that a node of the main graph reads, in its subgraphs too."""
    readers = [node, *(inner for body in node.bodies for inner in nodes_of(body))]
    values = dict.fromkeys(value for reader in readers for value in reader.inputs if value is not None)
    return [value for value in values if value.constant or value.graph is node.graph]
