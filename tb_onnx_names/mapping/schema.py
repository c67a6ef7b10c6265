"""The mapping's data model: plain dicts, exactly as `model.mapping.json` holds them.

An *op* is TensorFlow's, a *node* is ONNX's, and a *scope* is a path such as `block/conv` ("" is outside any scope).
A *preview* is a mapping made before any conversion: it has no nodes, and nothing in it has a fate.
"""

from collections.abc import Iterator
from typing import Literal, NotRequired, TypedDict

FORMAT = 1

Fate = Literal["converted", "fused", "folded", "removed"]
Status = Literal["passed", "failed", "skipped"]
Shape = list[int | str | None] | None
"""Sizes, names of free dimensions, or None for a free one. None as a whole where the rank is unknown."""


class Check(TypedDict):
    """How far ONNX Runtime's value of one tensor is from TensorFlow's."""

    status: Status
    error: float | None
    """The largest difference, relative to the tensor's own scale. None where shapes or finiteness differ."""
    tolerance: float
    reason: NotRequired[str]


class PortEntry(TypedDict):
    """An input or output of the ONNX file."""

    name: str
    dtype: str
    shape: Shape
    tensor: str
    """TensorFlow's tensor, `op:index`. The options `inputs` and `outputs` accept it."""
    scope: str
    check: NotRequired[Check]


class ScopeOutput(TypedDict):
    """A tensor made inside a scope and read outside it."""

    onnx: str | None
    """The tensor of the main graph that holds the value, or None when none does."""
    perm: NotRequired[list[int]]
    """Transposes that tensor into TensorFlow's layout."""
    tensor: str
    dtype: str
    shape: Shape
    check: NotRequired[Check]


class ScopeEntry(TypedDict):
    """Listed in the order of computation, each parent before its children."""

    path: str
    type: NotRequired[str]
    """The Keras layer's class, where the source knows it."""
    outputs: list[ScopeOutput]
    parameters: int
    """The number of values in the variables of this scope and those below it."""
    fate: NotRequired[Fate]
    into: NotRequired[list[str]]
    """The scopes whose nodes absorbed this one."""
    reason: NotRequired[str]
    """One sentence on why the scope has no node of its own."""
    name_scope: NotRequired[str]
    """In an import, TensorFlow's name scope for it, where TensorFlow forbids a character of the path."""


class OpEntry(TypedDict):
    """Listed in the order of computation. The graph's inputs are no ops."""

    name: str
    type: str
    scope: str
    fate: NotRequired[Fate]
    nodes: list[str]
    inputs: list[str]
    """The tensors that it reads, each `op:index` or the `tensor` of an input."""
    dtype: NotRequired[str]
    shape: NotRequired[Shape]
    """Of its first output, like `dtype`."""
    unsupported: NotRequired[str]
    """Why it cannot be converted. Only in the mapping of a refused export."""


class NodeEntry(TypedDict):
    """Listed in the file's order, with the nodes of a subgraph after the node that holds it."""

    name: str
    type: str
    scope: str
    ops: list[str]
    inputs: list[str]
    outputs: list[str]
    dtype: NotRequired[str]
    shape: NotRequired[Shape]
    perms: NotRequired[dict[str, list[int]]]
    """By output, where that is in another layout than TensorFlow's: what transposes it into TensorFlow's."""
    parent: NotRequired[str]
    """The `If`, `Loop` or `Scan` node whose subgraph holds it."""
    name_scope: NotRequired[str]
    """In an import, TensorFlow's name scope that holds its ops."""


class VariableEntry(TypedDict):
    name: str
    scope: str
    dtype: str
    shape: Shape
    initializers: list[str]
    """The initializers that hold it, or were computed from it."""


class Source(TypedDict):
    """Where the model came from. No absolute path."""

    kind: str
    """In a user's words: "Keras 3 model", "SavedModel", "TensorFlow 1.x graph", "ONNX model"."""
    checkpoint: str | None
    """The file or folder that gave the weights, relative to the experiment. None for a live model or no weights."""
    signature: NotRequired[str]
    signatures: NotRequired[list[str]]
    """All that the option `signature` can choose inside this model or graph, where there are several."""
    averaged: NotRequired[bool]
    """Whether moving averages were taken, where the checkpoint holds them beside its weights."""
    untrained: bool
    refusal: NotRequired[str]
    """Only in a preview: why an export with the same options would be refused, such as that it needs a cut."""


class Verification(TypedDict):
    status: Status
    first_difference: NotRequired[str]
    """The first scope that differs ("" where only an output outside any scope does)."""
    message: NotRequired[str]
    inputs: NotRequired[list[dict[str, list[int]]]]
    """The shapes of each set of inputs that was tried."""
    error: NotRequired[float | None]
    """The largest error of an output, with both sides run from the inputs. None where it is not a number."""
    reference: NotRequired[str | None]
    """What ran the model apart from our own reading of it. It completes "held against ...". None if nothing did."""
    no_reference: NotRequired[str]
    """Why nothing did, as a sentence."""


class ModelMapping(TypedDict):
    format: int
    direction: Literal["export", "import"]
    name: str
    source: Source
    opset: NotRequired[int]
    optimized: NotRequired[bool]
    inputs: list[PortEntry]
    outputs: list[PortEntry]
    scopes: list[ScopeEntry]
    ops: list[OpEntry]
    nodes: list[NodeEntry]
    variables: list[VariableEntry]
    verification: Verification


def scopes_down_to(scope: str) -> Iterator[str]:
    """Yields a scope's ancestors and then itself: `a`, `a/b`, `a/b/c`."""
    end = scope.find("/", 1)
    while end > 0:
        yield scope[:end]
        end = scope.find("/", end + 1)
    if scope:
        yield scope


def is_within(scope: str, outer: str) -> bool:
    """Whether `scope` is `outer` or lies below it."""
    return not outer or scope == outer or scope.startswith(outer + "/")
