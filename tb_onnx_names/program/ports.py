"""The names and dimensions of a Program's inputs and outputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.names import Names
from tb_onnx_names.options import Dim, InputSpec, Options
from tb_onnx_names.program.edit import producers, tensors_of
from tb_onnx_names.program.port_forms import with_forms
from tb_onnx_names.program.program import Body, Op, Port, Program
from tb_onnx_names.program.scope_names import is_named_by_user
from tb_onnx_names.program.shapes import with_shapes, without_sizes

_MADE_UP = re.compile(r"output_\d+|(Identity|(Stateful)?PartitionedCall)(_\d+)*")


def named_outputs(program: Program) -> tuple[Port, ...]:
    """A name that TensorFlow made up gives way to that of the scope that makes the output."""
    if not any(_MADE_UP.fullmatch(port.name) for port in program.outputs):
        return program.outputs
    made_by = producers(program.ops)
    scopes = _paths(program)
    own = [port.name for port in (*program.inputs, *program.outputs) if not _MADE_UP.fullmatch(port.name)]
    names, unused = Names([*scopes, *own]), scopes.difference(own)

    def name_of(port: Port) -> str:
        if not _MADE_UP.fullmatch(port.name):
            return port.name
        op = made_by.get(port.tensor.name)
        while op and op.type == "Identity" and not op.scope and stem(op.name) == "Identity":
            op = made_by.get(op.inputs[0])
        if op and op.scope in unused:
            unused.remove(op.scope)
            return op.scope
        if op and (op.scope or is_named_by_user(op)):
            return names.take(op.scope or op.name.rpartition("/")[2])
        return port.name if port.name.startswith("output") and len(program.outputs) > 1 else names.take("output")

    return tuple(replace(port, name=name_of(port)) for port in program.outputs)


def renamed(program: Program, rename: Mapping[str, str]) -> Program:
    """Gives every input and output its final name, which no other has."""
    before = (*program.inputs, *program.outputs)
    ports = (*program.inputs, *named_outputs(program))
    unique = _told_apart([port.name for port in ports], program)
    known = {*unique, *(port.name for port in before)}
    if unknown := [name for name in rename if name not in known]:
        raise ExportError(f"There is no input or output {listed(unknown)} to rename. The model has {listed(unique)}.")
    final = []
    for name, old in zip(unique, before, strict=True):
        # `rename` may also call an output by the name that TensorFlow made up, unless another port now has that name.
        key = name if name in rename or old.name in unique else old.name
        final.append(rename.get(key, name))
    if repeated := [name for name in dict.fromkeys(final) if final.count(name) > 1]:
        raise ExportError(f"Renaming would give two inputs or outputs the name {listed(repeated)}. Choose another.")
    if final == [port.name for port in before]:
        return program
    ports = tuple(replace(port, name=name) for port, name in zip(ports, final, strict=True))
    return replace(program, inputs=ports[: len(program.inputs)], outputs=ports[len(program.inputs) :])


def _told_apart(names: list[str], program: Program) -> list[str]:
    """The same names, with a number after each that repeats an earlier one."""
    if len(set(names)) == len(names):
        return names
    free = Names([*names, *_paths(program)])
    return [free.take(name) if name in names[:index] else name for index, name in enumerate(names)]


def shaped(program: Program, signature: Sequence[object], rename: Mapping[str, str]) -> Program:
    """Applies the shapes of `input_signature`. An entry goes by name, before or after `rename`, or else by position."""
    specs = list(_flat(signature))
    position = _positions(program, rename)
    inputs = list(program.inputs)
    _check_each_has_an_input(specs, inputs, position)
    for place, spec in enumerate(specs):
        index = position.get(spec.name or "", place)
        inputs[index] = _applied(inputs[index], spec)
        if spec.name and spec.name not in position:
            inputs[index] = replace(inputs[index], name=spec.name)
    pairs = zip(program.inputs, inputs, strict=True)
    changed = [(old.tensor, new.tensor) for old, new in pairs if old.tensor != new.tensor]
    if not changed:
        return program if tuple(inputs) == program.inputs else replace(program, inputs=tuple(inputs))
    resized = [old.name for old, new in changed if old.shape and new.shape and old.shape[0] not in (None, new.shape[0])]
    ops = with_shapes(without_sizes(program.ops, resized), [port.tensor for port in inputs])
    return with_ops(replace(program, inputs=tuple(inputs)), ops)


def _check_each_has_an_input(specs: Sequence[InputSpec], inputs: Sequence[Port], position: Mapping[str, int]) -> None:
    """Either all entries name an input, or there is one for each input, in their order."""
    if all(spec.name in position for spec in specs):
        return
    if len(specs) == len(inputs) and all(_can_stand_at(index, spec, position) for index, spec in enumerate(specs)):
        return
    names = listed(port.name for port in inputs)
    if unknown := [spec.name for spec in specs if spec.name and spec.name not in position]:
        raise ExportError(f"There is no input {listed(unknown)} to give a shape. The inputs are {names}.")
    raise ExportError(
        f"The model has the inputs {names}, but {len(specs)} shapes were given. Name the input that each is for."
    )


def _can_stand_at(index: int, spec: InputSpec, position: Mapping[str, int]) -> bool:
    if not spec.name:
        return True
    if spec.name in position:
        return position[spec.name] == index
    # A `tf.TensorSpec` may give an input a new name. A shape from the command line, which has no dtype, may not.
    return bool(spec.dtype)


def in_the_files_form(before: Program, program: Program, options: Options) -> Program:
    """Applies `channels_first` and the types of `input_signature`. `before` is the program before `rename`."""
    ports = (*program.inputs, *program.outputs)
    final = _final_names(before, ports) if options.channels_first else {}
    if unknown := [name for name in options.channels_first if name not in final]:
        raise ExportError(
            f"There is no input or output {listed(unknown)} to have its channels first. "
            f"The model has {listed(port.name for port in ports)}."
        )
    types = {program.inputs[index].name: dtype for index, dtype in _types(before, options).items()}
    return with_forms(program, types, [final[name] for name in options.channels_first])


def _final_names(before: Program, ports: Sequence[Port]) -> dict[str, str]:
    """The final name of each port, by every name that it may be called. Where two ports share one, the later of these
    counts: the name of its tensor, the name that the source gave, the name before `rename`, and the final name."""
    final = {port.tensor.name: port.name for port in ports}
    for earlier in (*before.inputs, *before.outputs), (*before.inputs, *named_outputs(before)), ports:
        for old, new in zip(earlier, ports, strict=True):
            final[old.name] = new.name
    return final


def _types(program: Program, options: Options) -> dict[int, str]:
    """The types that `input_signature` gives, by the input's position. Entries without a name take those left over."""
    specs, position = list(_flat(options.input_signature)), _positions(program, options.rename)
    named = {position[spec.name] for spec in specs if spec.name in position}
    left_over = (index for index in range(len(program.inputs)) if index not in named)
    types = {}
    for spec in specs:
        index = position.get(spec.name) if spec.name else next(left_over, None)
        if index is not None and spec.dtype:
            types[index] = spec.dtype
    return types


def _positions(program: Program, rename: Mapping[str, str]) -> dict[str, int]:
    """The position of each input, by every name that it may be called."""
    position = {rename[port.name]: index for index, port in enumerate(program.inputs) if port.name in rename}
    position |= {port.name: index for index, port in enumerate(program.inputs)}
    return position | {port.tensor.name: index for index, port in enumerate(program.inputs)}


def with_ops(program: Program, ops: tuple[Op, ...]) -> Program:
    """The program with other ops, whose shapes its outputs take on."""
    tensors = tensors_of(Body(tuple(port.tensor for port in program.inputs), ops, ()))
    outputs = tuple(
        port if tensors[port.tensor.name] == port.tensor else Port(port.name, tensors[port.tensor.name])
        for port in program.outputs
    )
    variables = {op.name: program.variables[op.name] for op in ops if op.name in program.variables}
    return replace(program, ops=ops, outputs=outputs, variables=variables)


def _applied(port: Port, spec: InputSpec) -> Port:
    """The input with the sizes, and the names for free sizes, that one entry of `input_signature` gives."""
    own = port.tensor.shape
    if spec.shape is None:
        return port
    dims: list[Dim] = list(spec.shape)
    if own is not None:
        # A trace fixes the batch size that it happened to see. Other sizes are built into the weights and the ops.
        fixed = [(size, dim) for size, dim in zip(own[1:], dims[1:], strict=False) if size and isinstance(dim, int)]
        if len(own) != len(dims) or any(size != dim for size, dim in fixed):
            raise ExportError(
                f"The input '{port.name}' has the shape {tf.TensorShape(own)}, which cannot become {spec.shape}. "
                "Only the first dimension and free ones can be changed, and they keep the model's own order."
            )
        # Where the spec leaves a dimension open, the name that it had stays. Only the first may lose its size.
        before = port.dims or own
        for axis, size in enumerate(own):
            if axis == 0:
                dims[axis] = dims[axis] or (before[axis] if size is None else None)
            else:
                dims[axis] = size or dims[axis] or before[axis]
    shape = tuple(dim if isinstance(dim, int) else None for dim in dims)
    return Port(port.name, port.tensor._replace(shape=shape), tuple(dims))


def _paths(program: Program) -> set[str]:
    """No tensor may take the name of a scope whose value it does not hold."""
    scopes = {*program.scope_outputs, *(op.scope for op in program.ops)}
    return {path for scope in scopes for path in scopes_down_to(scope)}


def _flat(specs: object) -> Iterator[InputSpec]:
    if isinstance(specs, InputSpec):
        yield specs
    elif isinstance(specs, Mapping | Sequence):
        for item in specs.values() if isinstance(specs, Mapping) else specs:
            yield from _flat(item)
