"""How values flow from the inputs through a graph. The model's graph and the file's are both seen this way."""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import onnx

from tb_onnx_names.onnx_walk import reads_of
from tb_onnx_names.program.program import Program
from tb_onnx_names.program.scopes import SHAPE_OPS

_COPYING_OPS = frozenset({
    "Identity", "IdentityN", "Reshape", "Transpose", "Squeeze", "ExpandDims", "Cast", "StopGradient", "EnsureShape",
    "Snapshot", "PreventGradient", "CheckNumerics", "InputForm", "OutputForm",
})  # fmt: skip
_COPYING_NODES = frozenset({
    "Identity", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Cast", "CastLike", "DequantizeLinear",
    "ReorderInput", "ReorderOutput",
})  # fmt: skip
RANDOM_NODES = frozenset({
    "RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike", "Bernoulli", "Multinomial",
})  # fmt: skip


class Region(NamedTuple):
    """What a walk through a graph found."""

    inside: dict[str, int]
    """The tensors on the way, nearest first, each with the number of computations that it is away."""
    border: list[str]
    """The tensors at which the walk had to stop."""


class Flow:
    """The tensors that depend on the values of the inputs, in the order of computation.

    A *copy* only has another layout, shape or type than what it is made from. A tensor and its copies are a *family*.
    """

    def __init__(self) -> None:
        self.sources: dict[str, tuple[str, ...]] = {}
        self.readers: defaultdict[str, list[str]] = defaultdict(list)
        self.types: dict[str, str] = {}
        """That of the op or node that makes each tensor. An input has an empty one."""
        self.position: dict[str, int] = {}
        self.root: dict[str, str] = {}
        """The first tensor of each tensor's family."""
        self.members: defaultdict[str, list[str]] = defaultdict(list)
        """Each family, by its root."""

    def __contains__(self, name: object) -> bool:
        return name in self.sources

    def add(self, name: str, maker_type: str, reads: Iterable[str], is_copy: bool = False) -> None:
        sources = tuple(dict.fromkeys(each for each in reads if each in self.sources))
        self.position[name] = len(self.sources)
        self.sources[name], self.types[name] = sources, maker_type
        for source in sources:
            self.readers[source].append(name)
        self.root[name] = self.root[sources[0]] if is_copy and len(sources) == 1 else name
        self.members[self.root[name]].append(name)

    def is_copy(self, name: str) -> bool:
        return self.root[name] != name

    def family(self, name: str) -> list[str]:
        return self.members[self.root[name]]

    def upstream(self, starts: Iterable[str], stop: Container[str], farthest: int | None = None) -> Region:
        """What `starts` are computed from, short of the tensors in `stop`."""
        return self._walk(starts, self.sources.__getitem__, stop, farthest)

    def downstream(self, starts: Iterable[str], stop: Container[str], farthest: int | None = None) -> Region:
        """What is computed from `starts`, short of the tensors in `stop`."""
        return self._walk(starts, self.readers.__getitem__, stop, farthest)

    def depths(self, known: Container[str]) -> dict[str, int]:
        """For each tensor, the most computations that lie between it and the `known` ones before it."""
        depths: dict[str, int] = {}
        for name, sources in self.sources.items():
            deepest = max((depths[source] for source in sources), default=0)
            depths[name] = 0 if name in known else deepest + (not self.is_copy(name))
        return depths

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self.position.__getitem__)

    def _walk(
        self,
        starts: Iterable[str],
        neighbours: Callable[[str], Sequence[str]],
        stop: Container[str],
        farthest: int | None,
    ) -> Region:
        inside: dict[str, int] = {}
        border: dict[str, None] = {}
        pending = deque((name, 0) for name in starts if name in self)
        while pending:
            name, distance = pending.popleft()
            for neighbour in neighbours(name):
                if neighbour in stop:
                    border[neighbour] = None
                    continue
                further = distance + (not self.is_copy(neighbour))
                if neighbour not in inside and (farthest is None or further <= farthest):
                    inside[neighbour] = further
                    pending.append((neighbour, further))
        return Region(inside, list(border))


def flow_of_program(program: Program) -> Flow:
    flow = Flow()
    for port in program.inputs:
        flow.add(port.tensor.name, "", ())
    for op in program.ops:
        for index, tensor in enumerate(op.outputs):
            reads = op.inputs[index : index + 1] if op.type == "IdentityN" else op.inputs
            if op.type not in SHAPE_OPS and any(name in flow for name in reads):
                flow.add(tensor.name, op.type, reads, op.type in _COPYING_OPS)
    return flow


def flow_of_nodes(nodes: Iterable[onnx.NodeProto], inputs: Iterable[str], types: Mapping[str, str]) -> Flow:
    """`types` has ONNX Runtime's name for each tensor's type, such as `tensor(float)`."""
    flow = Flow()
    for name in inputs:
        flow.add(name, "", ())
    for node in nodes:
        is_copy = _is_copy(node, types)
        reads = node.input[:1] if is_copy else reads_of(node)
        is_data = node.op_type not in ("Shape", "Size") and any(name in flow for name in reads)
        if is_data or node.op_type in RANDOM_NODES:
            for index, name in enumerate(node.output):
                if name:
                    flow.add(name, node.op_type, reads, is_copy and index == 0)
    return flow


def _is_copy(node: onnx.NodeProto, types: Mapping[str, str]) -> bool:
    if node.op_type == "Dropout":
        return not any(node.input[2:])  # Its third input can turn training on.
    if node.op_type in ("Cast", "CastLike"):
        before, after = types.get(node.input[0], ""), types.get(node.output[0], "")
        return "bool" not in after and not (_is_float(before) and "int" in after)
    return node.op_type in _COPYING_NODES


def _is_float(runtime_type: str) -> bool:
    return "float" in runtime_type or "double" in runtime_type
