"""The names of a Program's inputs and outputs: the model's own, and those that `rename` gives them in the file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.program import Op, Port, Program
from tb_onnx_names.program.scope_names import is_named_by_user

_MADE_UP = re.compile(r"output_\d+|(Identity|(Stateful)?PartitionedCall)(_\d+)*")


def named_outputs(program: Program) -> tuple[Port, ...]:
    """A name that TensorFlow made up gives way to that of the scope that makes the output."""
    if not any(_MADE_UP.fullmatch(port.name) for port in program.outputs):
        return program.outputs
    made_by = producers(program.ops)
    scopes = _paths(program)
    own = [port.name for port in program.ports if not _MADE_UP.fullmatch(port.name)]
    names, unused = Names([*scopes, *own]), scopes.difference(own)

    def name_of(port: Port) -> str:
        if not _MADE_UP.fullmatch(port.name):
            return port.name
        op = _maker(port, made_by)
        if op and op.scope in unused:
            unused.remove(op.scope)
            return op.scope
        if op and (op.scope or is_named_by_user(op)):
            return names.take(op.scope or op.name.rpartition("/")[2])
        if port.name.startswith("output") and len(program.outputs) > 1:
            return port.name
        return names.take("output")

    return tuple(replace(port, name=name_of(port)) for port in program.outputs)


def renamed(program: Program, rename: Mapping[str, str]) -> Program:
    """Gives every input and output its name in the file, which no other has."""
    own_names = _own_names(program)
    known = {*own_names, *(port.name for port in program.ports)}
    if unknown := [name for name in rename if name not in known]:
        raise ExportError(
            f"There is no input or output {listed(unknown)} to rename. The model has {listed(own_names)}."
        )
    final = []
    for port, name in zip(program.ports, own_names, strict=True):
        if name in rename:
            final.append(rename[name])
        elif port.name in rename and port.name not in own_names:  # The name that TensorFlow made up for an output.
            final.append(rename[port.name])
        else:
            final.append(name)
    if repeated := [name for name in dict.fromkeys(final) if final.count(name) > 1]:
        raise ExportError(f"Renaming would give two inputs or outputs the name {listed(repeated)}. Choose another.")
    if final == [port.name for port in program.ports]:
        return program
    ports = tuple(replace(port, name=name) for port, name in zip(program.ports, final, strict=True))
    return replace(program, inputs=ports[: len(program.inputs)], outputs=ports[len(program.inputs) :])


def channels_first_names(names: Sequence[str], before: Program, after: Program) -> list[str]:
    """The file's names for the ports that `channels_first` lists. `before` and `after` are on either side of `renamed`.

    That option describes the file. So a name that `rename` moved to another port means the port that has it now.
    """
    if not names:
        return []
    final = [port.name for port in after.ports]
    tensors = [port.tensor.name for port in before.ports]
    from_the_source = [port.name for port in before.ports]
    found: dict[str, str] = {}
    for spellings in tensors, from_the_source, _own_names(before), final:
        found.update(zip(spellings, final, strict=True))
    if unknown := [name for name in names if name not in found]:
        raise ExportError(
            f"There is no input or output {listed(unknown)} to have its channels first. The model has {listed(final)}."
        )
    return [found[name] for name in names]


def _own_names(program: Program) -> list[str]:
    """The names that the file has without `rename`. One that repeats an earlier one gets a number."""
    names = [port.name for port in (*program.inputs, *named_outputs(program))]
    if len(set(names)) == len(names):
        return names
    free = Names([*names, *_paths(program)])
    return [free.take(name) if name in names[:index] else name for index, name in enumerate(names)]


def _maker(output: Port, made_by: Mapping[str, Op]) -> Op | None:
    """The op that computes an output, behind the Identity ops that tracing and freezing add.

    Freezing names its own by a number alone, as in `Func/PartitionedCall/output/_5`.
    """
    op = made_by.get(output.tensor.name)
    while op and op.type == "Identity" and not op.scope and stem(op.name) in ("Identity", ""):
        op = made_by.get(op.inputs[0])
    return op


def _paths(program: Program) -> set[str]:
    """No tensor may take the name of a scope whose value it does not hold."""
    scopes = {*program.scope_outputs, *(op.scope for op in program.ops)}
    return {path for scope in scopes for path in scopes_down_to(scope)}
