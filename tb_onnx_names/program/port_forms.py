"""Inputs and outputs that the file takes or gives in another form than the model: channels first, or another type.

Each gets one composite op between the file's tensor and the model's own. So conversion and verification see an
ordinary Program, and the layout pass cancels the transpose against that of the nearest convolution.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.program import execute
from tb_onnx_names.program.edit import attributes, names_beside, tensors_of
from tb_onnx_names.program.flatten import definition_from
from tb_onnx_names.program.program import Op, Port, Program, Tensor, Tensors

INPUT_FORM, OUTPUT_FORM = "InputForm", "OutputForm"
"""The types of those ops."""
INTEGER_TYPES = ("uint8", "int8", "uint16", "int16", "int32", "int64")
"""The types that the file can take in the place of an input's own."""
_IMAGE_RANKS = (3, 4, 5)
_EXACT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
"""A float holds every whole number of this many bits."""


class Form(NamedTuple):
    """How the file's tensor at a port relates to the model's."""

    op: Op
    own: Tensor
    """The model's tensor."""
    perm: list[int] | None
    """Transposes the file's tensor into the model's layout."""


def with_forms(program: Program, types: Mapping[str, str], channels_first: Sequence[str]) -> Program:
    """`types` has the file's type for any of the inputs, by their tensors. `channels_first` lists ports by name."""
    if not types and not channels_first:
        return program
    names = names_beside(program.ops)
    inputs, outputs, before, after = [], [], [], []
    for port in program.inputs:
        dtype = _checked_type(port, types.get(port.tensor.name))
        has_channels_first = port.name in channels_first
        if has_channels_first or dtype != port.tensor.dtype:
            port, op = _input_form(port, names.take(f"{port.name}_form"), dtype, has_channels_first)
            before.append(op)
        inputs.append(port)
    for port in program.outputs:
        if port.name in channels_first:
            port, op = _output_form(port, names.take(f"{port.name}_form"))
            after.append(op)
        outputs.append(port)
    if not before and not after:
        return program
    return replace(program, inputs=tuple(inputs), outputs=tuple(outputs), ops=(*before, *program.ops, *after))


def forms_of(program: Program) -> dict[str, Form]:
    """By the name of the file's tensor, for each port that has another form than the model's own."""
    ops = [op for op in program.ops if op.type in (INPUT_FORM, OUTPUT_FORM)]
    if not ops:
        return {}
    tensors = tensors_of(program.body)
    forms = {}
    for op in ops:
        if op.type == INPUT_FORM:
            name, own = op.inputs[0], op.outputs[0]
        else:
            name, own = op.outputs[0].name, tensors[op.inputs[0]]
        perm = _to_last(len(op.outputs[0].shape or ())) if op.attr("channels_first") else None
        forms[name] = Form(op, own, perm)
    return forms


def channels_first_of(program: Program) -> set[str]:
    """The names of the ports that have their channels first."""
    moved = {tensor for tensor, form in forms_of(program).items() if form.perm}
    return {port.name for port in program.ports if port.tensor.name in moved}


def own_inputs(program: Program, feeds: Tensors) -> Tensors:
    """The inputs as the model itself takes them, by its own tensors. `feeds` are by the tensors of the file's."""
    forms, own = forms_of(program), {}
    for port in program.inputs:
        name = port.tensor.name
        if name in forms:
            (own[forms[name].own.name],) = execute.compute(forms[name].op, [feeds[name]], [port.tensor.dtype])
        else:
            own[name] = feeds[name]
    return own


def _input_form(own: Port, name: str, dtype: tf.DType, has_channels_first: bool) -> tuple[Port, Op]:
    """The file's input, and the op called `name` that makes the model's own from it."""
    port = _with_channels_first(own) if has_channels_first else own
    given = Tensor(f"{name} (given):0", dtype, port.tensor.shape)
    function = partial(_as_the_model_takes_it, dtype=own.tensor.dtype, has_channels_first=has_channels_first)
    return replace(port, tensor=given), _composite(name, INPUT_FORM, function, given, own.tensor, has_channels_first)


def _output_form(own: Port, name: str) -> tuple[Port, Op]:
    """The file's output, with its channels first, and the op called `name` that makes it from the model's own."""
    port = _with_channels_first(own)
    result = port.tensor._replace(name=f"{name}:0")
    function = partial(tf.transpose, perm=_to_first(len(result.shape or ())))
    return replace(port, tensor=result), _composite(name, OUTPUT_FORM, function, own.tensor, result, True)


def _checked_type(port: Port, wanted: str | None) -> tf.DType:
    """The type that the file takes for an input. Refuses one that the model's own type cannot stand in for."""
    own = port.tensor.dtype
    if wanted is None or wanted == own.name:
        return own
    refusal = f"The input '{port.name}' is {own.name}, not {wanted}."
    if not (own.name in _EXACT_BITS or own.is_integer or own.is_bool):
        raise ExportError(f"{refusal} Give its own type.")
    choices = [name for name in INTEGER_TYPES if name.startswith("u") or not own.is_unsigned]
    if wanted not in choices:
        raise ExportError(f"{refusal} Give its own type, or one of {listed(choices, len(choices))}.")
    return tf.as_dtype(wanted)


def _with_channels_first(port: Port) -> Port:
    shape = port.tensor.shape
    if shape is None or len(shape) not in _IMAGE_RANKS:
        raise ExportError(
            f"'{port.name}' has the shape {tf.TensorShape(shape)}, so it cannot have its channels first. That needs "
            "three to five axes, with the batch first and the channels last. Leave it out of --channels-first."
        )
    order = _to_first(len(shape))
    dims = port.dims and tuple(port.dims[axis] for axis in order)
    return Port(port.name, port.tensor._replace(shape=tuple(shape[axis] for axis in order)), dims)


def _to_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def _to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _as_the_model_takes_it(x: tf.Tensor, dtype: tf.DType, has_channels_first: bool) -> tf.Tensor:
    if x.dtype != dtype:
        x = tf.cast(_held_in_range(x, dtype), dtype)
    return tf.transpose(x, _to_last(x.shape.rank)) if has_channels_first else x


def _held_in_range(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """The integers `x`, unchanged. It fails while it runs if a cast to `dtype` could change one of them.

    ONNX has no assertion, but it fails on an index that is out of range. So each value adds the only entry of a table,
    which is 0, and asks for it by an index that is 0 only if the value is small enough.
    """
    if dtype.is_bool:  # Whatever is not 0 is true, as in any mask.
        return x
    limit = 2 ** _EXACT_BITS[dtype.name] if dtype.is_floating else int(dtype.max) + 1
    if x.dtype.max < limit:
        return x
    wide = tf.cast(x, tf.int64)
    index = tf.abs(tf.truncatediv(wide, limit))
    if dtype.is_integer and x.dtype.min < 0:  # The range reaches one further below 0 than above it.
        index = tf.minimum(index, tf.abs(tf.truncatediv(wide + 1, limit)))
    return wide + tf.gather(np.zeros(1, np.int64), index)


def _composite(
    name: str,
    kind: str,
    function: Callable[[tf.Tensor], tf.Tensor],
    source: Tensor,
    result: Tensor,
    has_channels_first: bool,
) -> Op:
    """An op of the type `kind` that computes `result` from `source` as `function` does."""
    attrs = attributes(channels_first=has_channels_first)
    return Op(name, kind, "", (source.name,), (result,), attrs, definition=definition_from(function, [source], name))
