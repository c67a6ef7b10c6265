"""The `Program`: a flat inference graph with its scopes and names, and without its weights.

Ops are TensorFlow's own, with no control inputs, calls, resources or reference types, plus these:

- `Variable`: no inputs. Its output is the variable's value, which `Loaded.weights` holds under the op's name.
- `Lookup`: inputs (queries, keys, values, default). A read of a table that never changes.
- `If`: inputs (condition, *arguments), bodies `then_branch` and `else_branch`, each taking the arguments.
- `While`: inputs (*loop variables), bodies `cond` and `body`, each taking the loop variables.
- Composites, which stand for a whole layer and have a `definition` made of plain ops.

A body reads nothing but its own inputs and ops. Names of ops and tensors are unique across the whole program.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.mapping.schema import Source
from tb_onnx_names.options import Dim

Shape = tuple[int | None, ...] | None


class Tensor(NamedTuple):
    name: str
    """`op:index`"""
    dtype: tf.DType
    shape: Shape


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    name: str
    type: str
    scope: str
    """The user's path for where the op lies. Its name need not start with it."""
    inputs: tuple[str, ...]
    outputs: tuple[Tensor, ...]
    attrs: Mapping[str, AttrValue] = field(default_factory=dict)
    """Every attribute of the op's definition, defaults included."""
    bodies: Mapping[str, "Body"] = field(default_factory=dict)
    definition: Callable[[], "Body"] | None = None
    """What a composite computes, as the layer itself traces it. Verification runs it, and so does lowering where
    ONNX has no node for the composite. It is a call because most exports never need that trace."""

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute as a Python value: text, number, `tf.DType`, shape, array, or a list of those."""
        if name not in self.attrs:
            return default
        attr = self.attrs[name]
        kind = attr.WhichOneof("value")
        if kind != "list":
            return _decode(kind, getattr(attr, kind))
        return [_decode(kind.name, item) for kind, items in attr.list.ListFields() for item in items]


@dataclass(frozen=True, eq=False)
class Body:
    inputs: tuple[Tensor, ...]
    ops: tuple[Op, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Port:
    """An input or output, under the name that the ONNX file gives it. No op makes an input's tensor."""

    name: str
    tensor: Tensor
    dims: tuple[Dim, ...] | None = None
    """The shape with such names as the user or the source gave to free dimensions. One name means one size."""


@dataclass(frozen=True)
class Variable:
    name: str
    """The name of its initializer, unique in the program: `gate/value/kernel`."""
    scope: str


Weights = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    ops: tuple[Op, ...]
    """In an order of computation that is the same at every load."""
    variables: Mapping[str, Variable]
    """By the name of the `Variable` op."""
    scope_outputs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The tensors that a scope returned, where the source saw it return them, in the order of its calls. For other
    scopes they follow from the graph. A layer that returns its input unchanged is listed here and has no op."""
    scope_types: Mapping[str, str] = field(default_factory=dict)
    """The Keras class of each scope that is a layer."""

    @property
    def ports(self) -> tuple[Port, ...]:
        return (*self.inputs, *self.outputs)

    @property
    def body(self) -> Body:
        """Its main graph."""
        inputs = tuple(port.tensor for port in self.inputs)
        return Body(inputs, self.ops, tuple(port.tensor.name for port in self.outputs))


Tensors = Mapping[str, np.ndarray]
"""Values, by the names of tensors of a Program's main graph."""


class NoReference(Exception):
    """Nothing can run the model apart from our reading of it. The text says why, as a sentence."""


@dataclass(frozen=True)
class Reference:
    """The model as its own framework loads and runs it, with none of our readers and none of our patches.

    Its functions take the inputs of `program`, and raise `NoReference` if the framework cannot run the model on them.
    """

    description: str
    """Completes "held against ...", such as "Keras's own loader and an eager call"."""
    program: Program
    """Our reading of the same model, before the options cut or rename it."""
    outputs: Callable[[Tensors], Sequence[np.ndarray]]
    """In the order of `program.outputs`."""
    inner: Callable[[Tensors], Tensors] | None = None
    """Any of the tensors between inputs and outputs. They tell which layer is the first to differ."""
    begin: Callable[[Tensors], object] | None = None
    """Starts on `outputs` in the background, for inputs that will probably be asked for."""
    traced_outputs: Callable[[Tensors], Sequence[np.ndarray]] | None = None
    """`outputs` from the framework's own trace. A few of its functions compute something else there than eagerly."""
    weights: Weights | None = None
    """The weights that it runs with, where they are not the exported ones."""
    recorded_inputs: Tensors | None = None
    """The only inputs that it can answer for, where it is a record of a call. `inner` then gives each `excerpt`."""
    with_same_draws: Callable[[Tensors], Sequence[np.ndarray]] | None = None
    """`outputs` of a model that draws random numbers, when it is given those of `same_draws.py`."""


def excerpt(array: np.ndarray) -> np.ndarray:
    """A few values from all over an array. The largest and the smallest come last, since they give its scale."""
    values = np.ravel(array)
    some = values[:: max(1, len(values) // 31)][:32]
    if not values.size or values.dtype.kind != "f":
        return some.copy()
    return np.append(some, [values.max(), values.min()])


@dataclass(frozen=True)
class Loaded:
    """What a source gives. Another checkpoint of one model may give the very same `program` object."""

    program: Program
    weights: Weights
    """By the name of the `Variable` op. Values may be read on access, and must not be written to."""
    source: Source
    reference: Reference | str = "This kind of model has none."
    """Or else why there is none, as a sentence."""


def walk(ops: Iterable[Op]) -> Iterator[Op]:
    """Yields each op, followed by the ops of its bodies."""
    for op in ops:
        yield op
        for body in op.bodies.values():
            yield from walk(body.ops)


def shape_of(proto: Any) -> Shape:
    return None if proto.unknown_rank else tuple([dim.size if dim.size >= 0 else None for dim in proto.dim])


def fits(declared: Shape, shape: Sequence[int]) -> bool:
    """Whether an array of this shape is one that `declared` allows."""
    if declared is None:
        return True
    return len(declared) == len(shape) and all(size in (None, its) for size, its in zip(declared, shape, strict=True))


def _decode(kind: str, value: Any) -> Any:
    match kind:
        case "s":
            return value.decode()
        case "type":
            return tf.as_dtype(value)
        case "shape":
            return shape_of(value)
        case "tensor":
            return tf.make_ndarray(value)
    return value
