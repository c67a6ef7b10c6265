"""Cuts a Program at the scopes, ops or tensors that the options `inputs` and `outputs` name."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import tensorflow as tf

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.program import edit
from tb_onnx_names.program.port_names import named_outputs
from tb_onnx_names.program.program import Body, Op, Port, Program, Tensor
from tb_onnx_names.program.scopes import scope_outputs


class Places:
    """The tensors that a name can stand for. Each view of the model is asked in turn for a scope's outputs.

    `hidden` are the tensors inside 1.x loops and branches.
    """

    def __init__(self, views: Sequence[Program], whole: Program, hidden: Iterable[str] = ()) -> None:
        self._views, self._whole = views, whole
        tensors = [tensor for op in whole.ops for tensor in op.outputs] + [port.tensor for port in whole.inputs]
        self._main = {tensor.name: tensor for tensor in tensors}
        for name in hidden:
            self._main.pop(name, None)

    @cached_property
    def _scopes(self) -> dict[str, tuple[Tensor, ...]]:
        found: dict[str, tuple[Tensor, ...]] = {}
        for view in self._views:
            found = {path: outputs for path, outputs in scope_outputs(view).items() if outputs} | found
        return found

    def ports(self, names: Iterable[str], role: str) -> list[Port]:
        """`role` is "input" or "output"."""
        ports = [port for name in names for port in self._find(name.strip(), role)]
        for port in ports:
            if port.tensor.dtype in (tf.resource, tf.variant):
                raise ExportError(f"'{port.name}' is a {port.tensor.dtype.name}, not a tensor. Choose another {role}.")
        if role == "input":  # A tensor can be fed only once, though it can be returned under several names.
            return list({port.tensor.name: port for port in ports}.values())
        return ports

    def _find(self, name: str, role: str) -> list[Port]:
        """An input or output of that name goes first, then a scope, and then an op or a tensor."""
        first = self._views[0]
        outputs = (*named_outputs(first), *first.outputs)
        for port in (*first.inputs, *outputs) if role == "input" else (*outputs, *first.inputs):
            if port.name == name:
                return [port]
        path = name.strip("/")
        spellings = path, path.removeprefix(first.name + "/"), f"{first.name}/{path}"
        for spelling in spellings:
            if made := self._scopes.get(spelling):
                if reachable := [tensor for tensor in made if tensor.name in self._main]:
                    return [Port(spelling, self._main[tensor.name]) for tensor in reachable]
                raise _inside(name, role)
            if tensor := self._main.get(spelling if ":" in spelling else spelling + ":0"):
                known = [port for port in first.inputs if port.tensor.name == tensor.name]
                return known or [edit.port_for(tensor)]
        # A scope that holds only placeholders has no op, and stands for those inputs.
        if held := [port for port in first.inputs if path and edit.folder_of(port.tensor.name) in spellings]:
            return held
        everything = edit.tensors_of(Body((), self._whole.ops, ()))
        if path in everything or path + ":0" in everything:
            raise _inside(name, role)
        raise self._unknown(name, role)

    def _unknown(self, name: str, role: str) -> ExportError:
        first = self._views[0]
        own = [port.name for port in (first.inputs if role == "input" else named_outputs(first))]
        known = list(dict.fromkeys([*own, *self._scopes, *map(edit.op_of, self._main)]))
        ending = [other for other in known if other.lower().endswith("/" + name.lower())]
        if near := ending[:6] or difflib.get_close_matches(name, known[:20_000], 5):
            hint = f"Did you mean {listed(near).replace(' and ', ' or ')}?"
        elif self._scopes:
            hint = f"Its scopes are {listed(self._scopes)}."
        else:
            hint = f"Its {role}s are {listed(own)}."
        return ExportError(
            f"The {role} '{name}' is no scope, op or tensor of the model. {hint} `tb-onnx-names map` shows them all."
        )


def needed_inputs(program: Program, inputs: Sequence[Port], outputs: Sequence[Port]) -> list[Port]:
    """A scope may give several tensors, each under its name. Those that the outputs do not need are left out."""
    if len({port.name for port in inputs}) == len(inputs):
        return list(inputs)
    results = [port.tensor.name for port in outputs or program.outputs]
    kept = edit.upstream(edit.producers(program.ops), results, {port.tensor.name for port in inputs})
    read = edit.inputs_of(kept).union(results)
    needed = {port.name for port in inputs if port.tensor.name in read}
    return [port for port in inputs if port.tensor.name in read or port.name not in needed]


def cut(program: Program, inputs: Sequence[Port], outputs: Sequence[Port]) -> Program:
    """Of the program's own inputs, those stay that the outputs still need, after the new ones."""
    outputs = outputs or program.outputs
    given = {port.tensor.name for port in inputs}
    kept = edit.upstream(edit.producers(program.ops), [port.tensor.name for port in outputs], given)
    ops: Sequence[Op] = [op for op in program.ops if op in kept]
    read = edit.inputs_of(ops) | {port.tensor.name for port in outputs}
    if idle := [port.name for port in inputs if port.tensor.name not in read]:
        raise ExportError(
            f"The outputs {listed(port.name for port in outputs)} are not computed from {listed(dict.fromkeys(idle))}. "
            "Choose inputs that come before the outputs."
        )
    # An op may still be needed for another of its outputs, and then its tensor cannot be the input itself.
    names = edit.names_beside(program.ops)
    instead = {name: names.take(op.name) + ":0" for name, op in edit.producers(ops).items() if name in given}

    def moved(ports: Iterable[Port]) -> tuple[Port, ...]:
        return tuple(edit.with_tensor(port, instead.get(port.tensor.name, port.tensor.name)) for port in ports)

    others = [port for port in program.inputs if port.tensor.name in read - given]
    ops = edit.rewired(ops, instead)
    return replace(program, inputs=moved([*inputs, *others]), outputs=moved(outputs), ops=tuple(ops))


def _inside(name: str, role: str) -> ExportError:
    return ExportError(
        f"The {role} '{name}' lies inside a loop or a branch, where the graph cannot be cut. "
        "Choose the scope around it."
    )
