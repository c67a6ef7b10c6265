"""The mapping's data model: plain dicts, exactly as `model.mapping.json` holds them.

An *op* is TensorFlow's, a *node* is ONNX's, and a *scope* is a path such as `block/conv` ("" is outside any scope).
A *preview* is a mapping made before any conversion: it has no nodes, and nothing in it has a fate.
A *comparison* is the mapping of a file that was made elsewhere. Its lineage is inferred from values, not recorded.
"""

from collections.abc import Iterator
from typing import Literal, NotRequired, TypedDict

FORMAT = 1

Fate = Literal["converted", "fused", "folded", "removed"]
Status = Literal["passed", "failed", "skipped"]
ScopePrecision = Literal["float64", "float32", "float16", "int8", "float16 weights", "int8 weights", "mixed"]
"""`int8 weights` is float arithmetic on weights that are stored as int8. `mixed` is a scope whose parts differ."""
Shape = list[int | str | None] | None
"""Sizes, names of free dimensions, or None for a free one. None as a whole where the rank is unknown."""


class Check(TypedDict):
    """How far ONNX Runtime's value of one tensor is from TensorFlow's."""

    status: Status
    error: float | None
    """The largest difference, relative to the tensor's own scale. None where shapes or finiteness differ.
    In a comparison that has a `max_error`, the norm of the difference over the tensor's norm."""
    tolerance: float
    reason: NotRequired[str]


class PortEntry(TypedDict):
    """An input or output of the ONNX file."""

    name: str
    dtype: str
    shape: Shape
    tensor: str
    """TensorFlow's tensor, `op:index`. The options `inputs` and `outputs` accept it."""
    own_dtype: NotRequired[str]
    """The model's own type, where the file takes another and casts it."""
    scope: str
    check: NotRequired[Check]
    paired_with: NotRequired[str]
    """In a comparison, the model's own name for it. A port of the file that pairs with none has an empty `tensor`."""
    perm: NotRequired[list[int]]
    """Transposes it into TensorFlow's layout."""


class ScopeOutput(TypedDict):
    """A tensor made inside a scope and read outside it."""

    onnx: str | None
    """The tensor of the main graph that holds the value, or None when none does."""
    perm: NotRequired[list[int]]
    """Transposes that tensor into TensorFlow's layout."""
    counterpart: NotRequired[str]
    """In a comparison where `onnx` is None, the tensor that stands in its place and that `check` is about. It has
    other values, or the same in a form that no transposing undoes, such as int8."""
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
    precision: NotRequired[ScopePrecision]
    """Under the option `precision`, for each scope that computes with floats."""
    precision_reason: NotRequired[str]
    """One sentence on why that is not the precision that was asked for."""
    added_error: NotRequired[float]
    """The error that this scope adds by itself, apart from what it inherits: the norm of a difference over the norm
    of the value. A scope with scopes below it has the largest of theirs and its own. Larger means more to blame."""
    time_us: NotRequired[float]
    """With `profile`, the microseconds of one run that are spent in its nodes and those of the scopes below it."""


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
    domain: NotRequired[str]
    """Only where it is not ONNX's default one. The nodes of onnxruntime-extensions have `ai.onnx.contrib`."""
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
    original_name: NotRequired[str]
    """In a comparison, its name in the file that was given, where it had one and has another now."""
    time_us: NotRequired[float]
    """With `profile`, its microseconds in one run, without those of its subgraphs' nodes. Of nodes that ONNX Runtime
    runs as one, the heaviest has the time and the others have 0."""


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


class Cause(TypedDict):
    """What is wrong with a compared file, where values can tell."""

    kind: Literal["other_checkpoint", "swapped_inputs", "swapped_outputs", "training_mode", "unrelated"]
    names: list[str]
    """The checkpoint that the file holds, the file's ports that are swapped, or the scopes that are in training."""
    message: str


class Comparison(TypedDict):
    file: str
    """The name of the compared file, without its folder."""
    inferred_from: Literal["values"]
    max_error: float | None
    """The limit for each output's error, as a ratio of norms. None where the file was held to rounding alone."""
    causes: list[Cause]
    suspects: list[str]
    """The scopes that the first difference may lie in: `first_difference`, and those that the file joins with it."""
    external_data: bool
    """Whether the file keeps weights in other files."""
    unplaced_nodes: int
    """How many nodes no scope was found for. They have no `ops`, and the ops that they may stand for have no fate."""


class Profile(TypedDict):
    """ONNX Runtime's time for the file, in a session with its usual optimizations."""

    time_us: float
    """The microseconds of one run, which the times of all nodes add up to."""
    runs: int
    inputs: dict[str, list[int]]
    """The shapes that were timed."""


class OutputError(TypedDict):
    """How far an output is from the float file's."""

    name: str
    error: float
    """The norm of the difference over the output's norm. For integers, booleans and text, the share that changed."""
    top_class_changed: NotRequired[float]
    """For a classifier's output, the share of rows whose top class changed, from 0 to 1."""


class PrecisionReport(TypedDict):
    """What the option `precision` gained and cost, beside the float file."""

    type: Literal["float16", "int8"]
    max_error: float
    error: float
    """The largest of the outputs' errors."""
    outputs: list[OutputError]
    measured_on: Literal["sample", "generated"]
    measured_rows: int
    calibration_rows: int
    """The other rows of the sample, which gave int8 its ranges. With 0, int8 is only how weights are stored."""
    bytes: int
    float_bytes: int
    seconds: NotRequired[float]
    """Of one run in ONNX Runtime. Only under the option `profile`, like `float_seconds`."""
    float_seconds: NotRequired[float]
    note: NotRequired[str]
    """What the user should know, as whole sentences."""


class ModelMapping(TypedDict):
    format: int
    direction: Literal["export", "import", "compare"]
    name: str
    source: Source
    opset: NotRequired[int]
    optimized: NotRequired[bool]
    metadata: NotRequired[dict[str, str]]
    """The user's entries of the file's `metadata_props`."""
    precision: NotRequired[PrecisionReport]
    inputs: list[PortEntry]
    outputs: list[PortEntry]
    scopes: list[ScopeEntry]
    ops: list[OpEntry]
    nodes: list[NodeEntry]
    variables: list[VariableEntry]
    verification: Verification
    comparison: NotRequired[Comparison]
    """Only where `direction` is "compare". Ports and nodes then have the file's names."""
    profile: NotRequired[Profile]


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
