"""Applies the option `input_signature` to a Program: which input each entry is for, and what shape that gets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.options import Dim, InputSpec
from tb_onnx_names.program.edit import with_ops
from tb_onnx_names.program.program import Port, Program
from tb_onnx_names.program.shapes import with_shapes, without_sizes

Signature = Sequence[object]
"""Each entry is an `InputSpec`, or a dict or list of them."""


def by_own_names(signature: Signature, rename: Mapping[str, str]) -> tuple[object, ...]:
    """The same entries, under the names from before `rename`. An input's shape and its type become one entry.

    The option describes the model. So a name that `rename` moves to another port means the input that had it first.
    """
    own_names = {new: old for old, new in rename.items() if new not in rename}
    entries: list[object] = []
    for entry in signature:
        if isinstance(entry, InputSpec) and entry.name in own_names:
            entry = replace(entry, name=own_names[entry.name])
        for index, earlier in enumerate(entries):
            if both := _joined(earlier, entry) or _joined(entry, earlier):
                entries[index] = both
                break
        else:
            entries.append(entry)
    return tuple(entries)


def flat(signature: object) -> Iterator[InputSpec]:
    if isinstance(signature, InputSpec):
        yield signature
    elif isinstance(signature, Mapping):
        yield from flat(list(signature.values()))
    elif isinstance(signature, Sequence):
        for entry in signature:
            yield from flat(entry)


def shaped(program: Program, signature: Signature) -> Program:
    """Gives the inputs the entries' shapes. An entry goes by its name, or else by its position."""
    specs, position = list(flat(signature)), _positions(program)
    inputs = list(program.inputs)
    _check_each_has_an_input(specs, inputs, position)
    for place, spec in enumerate(specs):
        index = position.get(spec.name or "", place)
        inputs[index] = _applied(inputs[index], spec)
        if spec.name and spec.name not in position:
            inputs[index] = replace(inputs[index], name=spec.name)
    if tuple(inputs) == program.inputs:
        return program
    before, after = [port.tensor for port in program.inputs], [port.tensor for port in inputs]
    program = replace(program, inputs=tuple(inputs))
    if before == after:
        return program
    with_another_batch = []
    for old, new in zip(before, after, strict=True):
        if old.shape and new.shape and old.shape[0] not in (None, new.shape[0]):
            with_another_batch.append(old.name)
    return with_ops(program, with_shapes(without_sizes(program.ops, with_another_batch), after))


def input_types(program: Program, signature: Signature) -> dict[str, str]:
    """The types that the entries give, by the name of the input's tensor.

    Entries without a name take the inputs that are left over. So `program` must still have all that they were for.
    """
    specs, position = list(flat(signature)), _positions(program)
    named = {position[spec.name] for spec in specs if spec.name in position}
    left_over = (index for index in range(len(program.inputs)) if index not in named)
    types = {}
    for spec in specs:
        index = position.get(spec.name) if spec.name else next(left_over, None)
        if index is not None and spec.dtype:
            types[program.inputs[index].tensor.name] = spec.dtype
    return types


def _joined(with_shape: object, with_type: object) -> InputSpec | None:
    """One entry for two such as `image=1,28,28` and `image:uint8`."""
    if not isinstance(with_shape, InputSpec) or not isinstance(with_type, InputSpec):
        return None
    if with_shape.name != with_type.name or with_shape.dtype is not None or with_type.shape is not None:
        return None
    return replace(with_shape, dtype=with_type.dtype)


def _positions(program: Program) -> dict[str, int]:
    """The position of each input, by its name and by that of its tensor."""
    by_name = {port.name: index for index, port in enumerate(program.inputs)}
    return by_name | {port.tensor.name: index for index, port in enumerate(program.inputs)}


def _check_each_has_an_input(specs: Sequence[InputSpec], inputs: Sequence[Port], position: Mapping[str, int]) -> None:
    """Either all entries name an input, or there is one for each input, in their order."""
    if all(spec.name in position for spec in specs):
        return
    if len(specs) == len(inputs) and all(_can_stand_at(index, spec, position) for index, spec in enumerate(specs)):
        return
    names = listed(port.name for port in inputs)
    if unknown := [spec.name for spec in specs if spec.name and spec.name not in position]:
        raise ExportError(f"There is no input {listed(unknown)} to give a shape. The inputs are {names}.")
    raise ExportError(f"It is not clear which input each shape is for. Name each shape. The inputs are {names}.")


def _can_stand_at(index: int, spec: InputSpec, position: Mapping[str, int]) -> bool:
    if not spec.name:
        return True
    if spec.name in position:
        return position[spec.name] == index
    # A `tf.TensorSpec` may give an input a new name. A shape from the command line, which has no dtype, may not.
    return bool(spec.dtype)


def _applied(port: Port, spec: InputSpec) -> Port:
    """The input with the sizes, and the names for free sizes, that one entry gives."""
    if spec.shape is None:
        return port
    dims = spec.shape if port.tensor.shape is None else _merged(port, port.tensor.shape, spec.shape)
    shape = tuple(dim if isinstance(dim, int) else None for dim in dims)
    return Port(port.name, port.tensor._replace(shape=shape), dims)


def _merged(port: Port, own: Sequence[int | None], given: tuple[Dim, ...]) -> tuple[Dim, ...]:
    """A trace fixes the batch size that it happened to see. Other sizes are built into the weights and the ops."""
    refusal = f"The input '{port.name}' has the shape {tf.TensorShape(own)}, which cannot become {given}."
    if len(own) != len(given):
        raise ExportError(f"{refusal} Give one entry for each of its dimensions, the batch included.")
    dims: list[Dim] = []
    for axis, (size, before, wanted) in enumerate(zip(own, port.dims or own, given, strict=True)):
        if size is None:
            dims.append(wanted or before)  # A dimension that is left open keeps its name.
        elif axis == 0:
            dims.append(wanted)
        elif size and isinstance(wanted, int) and wanted != size:
            raise ExportError(
                f"{refusal} Only the first dimension and free ones can be changed. Give them in the model's own order."
            )
        else:
            dims.append(size or wanted or before)
    return tuple(dims)
