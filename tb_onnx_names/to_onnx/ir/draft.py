"""onnx-ir's node and value, extended by where each came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.constants import Constant

Dims = tuple[int | None, ...]
Perm = tuple[int, ...]

SINGLE_OR_HALF = (ir.DataType.FLOAT, ir.DataType.FLOAT16)
"""The types for which ONNX Runtime runs every node that a pass may fuse others into."""

ELEMENTWISE = frozenset(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu
    GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Min Mish Mod Mul Neg Not Or Pow
    PRelu Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu
    Greater Where Xor""".split()  # noqa: SIM905
)
"""The types of node that work on each element alone, and broadcast their inputs."""

PICKING = ("Gather", "Slice", "Unsqueeze", "Squeeze", "Reshape", "Transpose")
"""The types of node whose output holds only elements of their first input."""

REPEATING = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
"""The attributes of a Resize that repeats each value."""

UNKNOWN_RANK = "the rank of its input is unknown. Declare the model's inputs with --shape"


class Origin(NamedTuple):
    """The op that a node stands for."""

    op: str
    type: str
    scope: str


class Held(NamedTuple):
    """A TensorFlow tensor that a value equals, once it is transposed by `perm`."""

    tensor: str
    perm: Perm | None = None


class Value(ir.Value):
    """A tensor of the ONNX graph. A constant has no producer, and becomes an initializer if it is still read."""

    __slots__ = ("elem", "dims", "constant", "holds")

    def __init__(self, elem: ir.DataType, dims: Dims | None, constant: Constant | None = None) -> None:
        super().__init__()
        self.elem = elem
        self.dims = dims
        self.constant = constant
        self.holds: list[Held] = []

    @property
    def array(self) -> np.ndarray | None:
        """The value, where it is the same for all inputs and all checkpoints."""
        return self.constant.array if self.constant else None

    @property
    def scalar(self) -> Any:
        """The value as a Python number, where it is a known one of rank 0."""
        return self.array.item() if self.dims == () and self.array is not None else None

    @property
    def rank(self) -> int:
        return len(self.known_dims)

    @property
    def known_dims(self) -> Dims:
        if self.dims is None:
            raise Unsupported(UNKNOWN_RANK)
        return self.dims

    def made_by(self, *op_types: str) -> "Node | None":
        """The node that makes this value, if it has one of these types."""
        node = self.producer()
        return node if node is not None and node.op_type in op_types else None

    if TYPE_CHECKING:

        def producer(self) -> "Node | None": ...
        def consumers(self) -> Sequence["Node"]: ...


class Node(ir.Node):
    __slots__ = ("origin", "fused", "bodies")

    origin: Origin
    fused: tuple[str, ...]
    """The other ops that it absorbed."""
    bodies: tuple[ir.Graph, ...]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def attr(self, name: str, default: Any = None) -> Any:
        return self.attributes[name].value if name in self.attributes else default

    def attrs(self) -> dict[str, Any]:
        return {name: attribute.value for name, attribute in self.attributes.items()}

    if TYPE_CHECKING:
        inputs: Sequence[Value]
        outputs: Sequence[Value]


@dataclass
class Draft:
    """A graph between lowering and naming. Each of its outputs, and its subgraphs', is made by an Identity node of its
    own, so that a pass can treat an output like any other use of a value."""

    graph: ir.Graph
    opset: int
    kept: frozenset[str] = frozenset()
    """The TensorFlow tensors that no pass may fuse away."""
    channels_first: bool = False
    """Whether the user asked for an input or output with its channels first, and so wants no transpose."""
    folded: set[str] = field(default_factory=set)
    """The ops whose results are constants."""
    tied: set[Constant] = field(default_factory=set)
    """The weights that serve in several ways and are stored once. Nothing may be folded into them."""
    shared: dict[Any, Any] = field(default_factory=dict)
    """Weights that were already derived, by recipe, so that a layer that is called twice stores them once."""


class Unsupported(Exception):
    """An op cannot be converted. The message gives the cause in one sentence, and the remedy in another.

    It follows the op's name and a colon, so it starts in lower case. The refusal adds the last full stop.
    """


def nodes_of(graph: ir.Graph) -> Iterator[Node]:
    """Yields each node and then those of its subgraphs. The graph may be edited meanwhile."""
    node: Any
    for node in graph:
        yield node
        for body in node.bodies:
            yield from nodes_of(body)


def reduced_axes(node: Node) -> list[int] | None:
    """A Reduce node's axes, in order and not negative, where it lists them and they are known."""
    axes = node.inputs[1].array if len(node.inputs) > 1 else node.attr("axes")
    return sorted(int(axis) % node.inputs[0].rank for axis in axes) if axes is not None and len(axes) else None


def target_of(reshape: Node) -> Value:
    """The shape that a Reshape asks for. In opset 13 it lies behind a Where, which writes -1 for an empty axis."""
    target = reshape.inputs[1]
    where = target.made_by("Where")
    is_empty = where.inputs[0].made_by("Equal") if where else None
    if where is None or is_empty is None or reshape.attr("allowzero"):
        return target
    _, stand_in, sizes = where.inputs
    compared, marks = is_empty.inputs
    if compared is not sizes or stand_in.scalar != -1 or marks.array is None:
        return target
    return sizes if marks.array.tolist() == [-1] + [0] * (marks.array.size - 1) else target


def inverse(perm: Sequence[int]) -> Perm:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def moves_nothing(dims: Dims, perm: Sequence[int]) -> bool:
    """Whether a transpose leaves the values in their order, as it moves only axes of size 1."""
    order = [axis for axis in perm if dims[axis] != 1]
    return order == sorted(order)
