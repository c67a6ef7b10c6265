"""If, Loop and Scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.handlers.common import as_size, move_axis
from tb_onnx_names.backend.handlers.sequences import as_optional
from tb_onnx_names.backend.node import HandlerNode, Subgraph
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import Elements, ImportedValue, size_of
from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.tf_private import functional_cond, functional_while


@dataclass(frozen=True)
class Form:
    """What stays true of a value on every path and in every turn of a loop."""

    dtype: tf.DType
    shape: tf.TensorShape
    narrow: int | None = None
    contents: Elements | None = None

    @classmethod
    def of(cls, value: ImportedValue) -> "Form":
        return cls(value.dtype, tf.TensorShape([None]) if value.contents else value.shape, value.narrow, value.contents)

    def value(self, tensor: tf.Tensor) -> ImportedValue:
        return ImportedValue(tensor, narrow=self.narrow, contents=self.contents)

    def joined(self, other: "Form") -> "Form":
        if self.dtype != other.dtype or bool(self.contents) != bool(other.contents):
            raise ExportError(f"one of its values is {self.dtype.name} at one time and {other.dtype.name} at another")
        contents = self.contents and other.contents and self.contents.joined(other.contents)
        return replace(self, shape=self.shape.most_specific_compatible_shape(other.shape), contents=contents)


class _Unsettled(Exception):
    """A loop's body gave values of other forms than it was built for."""


def _scalar(value: ImportedValue) -> tf.Tensor:
    return value.tensor() if value.shape.rank == 0 else tf.reshape(value.tensor(), [])


@handles("If", containers=True)
def if_(node: HandlerNode) -> list[ImportedValue]:
    condition, branches = node.value(0), [node.attrs[name] for name in ("then_branch", "else_branch")]
    if condition.constant is not None:
        # The other branch may not even fit the shapes.
        return branches[0 if condition.item() else 1].build([])
    forms: list[list[Form]] = []

    def branch(body: Subgraph) -> list[tf.Tensor]:
        outputs = body.build([])
        forms.append([Form.of(value) for value in outputs])
        return [value.tensor() for value in outputs]

    name = f"{tf.get_current_name_scope()}/If/"
    results = functional_cond(_scalar(condition), lambda: branch(branches[0]), lambda: branch(branches[1]), name)
    joined = [one.joined(other) for one, other in zip(*forms, strict=True)]
    return [form.value(result) for form, result in zip(joined, tf.nest.flatten(results), strict=True)]


@handles("Loop", containers=True)
def loop(node: HandlerNode) -> list[ImportedValue]:
    body, limit, condition = node.attrs["body"], node.get(0), node.get(1)

    def step(turn: tf.Tensor, state: list[ImportedValue]) -> list[ImportedValue]:
        going, *outputs = body.build([ImportedValue(turn), *state])
        return [ImportedValue(_scalar(going)), *outputs]

    first = ImportedValue(_scalar(condition) if condition else tf.constant(True))
    state = [first, *(node.value(index) for index in range(2, len(node.inputs)))]
    most = _scalar(limit) if limit else as_size(np.iinfo(np.int64).max)
    return _repeat(step, lambda turn, state, _: (turn < most) & state[0], state, body)[1:]


@handles("Scan", since=9)
def scan(node: HandlerNode) -> list[ImportedValue]:
    return _scan(node, node.values(), node.attrs.get("scan_input_directions"))


def _scan(node: HandlerNode, inputs: list[ImportedValue], directions: list[int] | None) -> list[ImportedValue]:
    count = node.attrs["num_scan_inputs"]
    state, body = inputs[:-count], node.attrs["body"]
    input_axes = node.attrs.get("scan_input_axes") or [0] * count
    settings = zip(inputs[-count:], input_axes, directions or [0] * count, strict=True)
    scanned = [_flipped(move_axis(value.tensor(), axis, 0), backward) for value, axis, backward in settings]
    length = as_size(size_of(scanned[0], 0))

    def step(turn: tf.Tensor, state: list[ImportedValue]) -> list[ImportedValue]:
        return body.build([*state, *(ImportedValue(tf.gather(tensor, turn)) for tensor in scanned)])

    results = _repeat(step, lambda turn, *_: turn < length, state, body, scanned[0].shape[0])
    stacks = results[len(state) :]
    axes = node.attrs.get("scan_output_axes") or [0] * len(stacks)
    backwards = node.attrs.get("scan_output_directions") or [0] * len(stacks)
    placed = [
        ImportedValue(move_axis(_flipped(stack.tensor(), backward), 0, axis))
        for stack, axis, backward in zip(stacks, axes, backwards, strict=True)
    ]
    return [*results[: len(state)], *placed]


@handles("Scan", since=8)
def scan_of_batches(node: HandlerNode) -> list[ImportedValue]:
    if node.get(0):
        raise ExportError("sequence_lens is not supported in opset 8. Convert the model to a later opset")
    inputs = [node.tensor(index) for index in range(1, len(node.inputs))]
    count = as_size(size_of(inputs[0], 0))

    def step(turn: tf.Tensor, _: list[ImportedValue]) -> list[ImportedValue]:
        return _scan(node, [ImportedValue(tf.gather(tensor, turn)) for tensor in inputs], node.attrs.get("directions"))

    return _repeat(step, lambda turn, *_: turn < count, [], node.attrs["body"], inputs[0].shape[0])


def _flipped(x: tf.Tensor, backward: int) -> tf.Tensor:
    return tf.reverse(x, [0]) if backward else x


def _repeat(
    step: Callable[[tf.Tensor, list[ImportedValue]], list[ImportedValue]],
    goes_on: Callable[[tf.Tensor, Sequence[tf.Tensor], Sequence[tf.Tensor]], tf.Tensor],
    initial: list[ImportedValue],
    body: Subgraph,
    turns: int | None = None,
) -> list[ImportedValue]:
    """Gives the last state, then each further output of `step` stacked over the turns.

    ONNX lets a state change its shape, and TensorFlow must know beforehand. So the body is built for the shapes of the
    initial state, and again for looser ones until they hold.
    """
    count = len(initial)
    forms = [Form.of(value) for value in initial]
    stacked = [dtypes.to_tensorflow(info.type.tensor_type.elem_type or 1) for info in body.graph.output[count:]]
    shapes: list[tf.TensorShape] = []

    def advance(turn: tf.Tensor, state: Sequence[tf.Tensor], lists: Sequence[tf.Tensor]) -> list[Any]:
        outputs = step(turn, [form.value(tensor) for form, tensor in zip(forms, state, strict=True)])
        new = [
            as_optional(value) if form.contents and form.contents.optional else value
            for form, value in zip(forms, outputs, strict=False)
        ]
        found = (
            [form.joined(Form.of(value)) for form, value in zip(forms, new, strict=True)],
            [value.dtype for value in outputs[count:]],
        )
        if found != (forms, stacked):
            forms[:], stacked[:] = found
            raise _Unsettled
        shapes[:] = [value.shape for value in outputs[count:]]
        pushed = [
            tf.raw_ops.TensorListPushBack(input_handle=items, tensor=value.tensor())
            for items, value in zip(lists, outputs[count:], strict=True)
        ]
        return [turn + 1, [_held_to(value.tensor(), form) for value, form in zip(new, forms, strict=True)], pushed]

    while True:
        lists = [
            tf.raw_ops.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=dtype) for dtype in stacked
        ]
        state = [_held_to(value.tensor(), form) for value, form in zip(initial, forms, strict=True)]
        start = [as_size(0), state, lists]
        invariants = [tf.TensorShape([]), [form.shape for form in forms], [tf.TensorShape([])] * len(lists)]
        try:
            done, state, lists = functional_while(goes_on, advance, start, invariants, back_prop=False)
        except _Unsettled:
            continue
        stacks = [_stack(*parts, done, turns) for parts in zip(lists, stacked, shapes, strict=True)]
        last = [form.value(tensor) for form, tensor in zip(forms, state, strict=True)]
        return [*last, *stacks]


def _held_to(tensor: tf.Tensor, form: Form) -> tf.Tensor:
    tensor.set_shape(form.shape)
    return tensor


def _stack(
    items: tf.Tensor, dtype: tf.DType, shape: tf.TensorShape, done: tf.Tensor, turns: int | None
) -> ImportedValue:
    """Where there was no turn, a size that is not known is 0."""
    if shape.rank is None:
        stack = tf.cond(
            done > 0,
            lambda: tf.raw_ops.TensorListStack(input_handle=items, element_shape=-1, element_dtype=dtype),
            lambda: tf.zeros([0], dtype),
        )
        return ImportedValue(stack)
    sizes = np.array([-1 if size is None else size for size in shape], np.int32)
    element_shape = sizes if shape.is_fully_defined() else tf.where(done > 0, sizes, np.maximum(sizes, 0))
    stack = tf.raw_ops.TensorListStack(input_handle=items, element_shape=element_shape, element_dtype=dtype)
    stack.set_shape([turns, *shape])
    return ImportedValue(stack)
