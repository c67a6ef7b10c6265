"""Writes to a variable that lie in a branch which a switch may turn off. They make it state only if that stays on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tb_onnx_names.program import edit
from tb_onnx_names.program.program import Op
from tb_onnx_names.program.switches import SCALAR_OPS
from tb_onnx_names.sources.graphs.graph import StoredGraph

UPDATED = "_updated"
"""An attribute of the op that stands for a variable's value while its update is on."""

_SWITCHING = frozenset({"Const", "Placeholder", "PlaceholderWithDefault", *SCALAR_OPS})


class Condition(NamedTuple):
    tensor: str
    value: bool


class Update(NamedTuple):
    variable: str
    conditions: Sequence[Condition]
    """It runs only if all of them hold. Each is a tensor of the main graph."""
    refusal: str


def switches_around(graph: StoredGraph, write: Op) -> list[Condition]:
    """The conditions of the branches that an op lies in, as far as placeholders and constants alone decide them."""
    conditions = _around(graph.ops, write, {}) or []
    outermost = next(op for op in graph.ops if op is write or _around([op], write, {}) is not None)
    key = outermost.outputs[0].name if outermost.outputs else f"{outermost.name}:0"
    for context in graph.contexts.get(key, ()):
        if context.side is not None:  # A 1.x branch, and no loop.
            conditions.append(Condition(context.name, bool(context.side)))
    switches = []
    for tensor, value in conditions:
        # In a 1.x loop or branch, a flag from outside has come through these.
        while tensor in graph.contexts and graph.made_by[tensor].type in ("Identity", "Enter", "Switch"):
            tensor = graph.made_by[tensor].inputs[0]
        needed = edit.upstream(graph.made_by, [tensor])
        if needed and all(op.type in _SWITCHING and op.outputs[0].name not in graph.contexts for op in needed):
            switches.append(Condition(tensor, value))
    return switches


def guarded(ops: Sequence[Op], updates: Sequence[Update], switching: Sequence[Op]) -> list[Op]:
    """Each updated variable is read through a choice between its value and a refused copy of it.

    Folding the switches then settles which is left. `switching` are the ops that compute the conditions.
    """
    names, first = edit.names_beside([*ops, *switching]), {op.name for op in switching}
    result: list[Op] = list(switching)
    instead: dict[str, str] = {}

    def made(like: Op, op_type: str, *inputs: str) -> Op:
        name = names.take(f"{like.name}/update")
        outputs = edit.as_outputs_of(name, like.outputs)
        return Op(name, op_type, like.scope, inputs, outputs, edit.attributes(T=outputs[0].dtype))

    for op in ops:
        if op.name not in first:
            result += edit.rewired([op], instead)
        for update in updates:
            if update.variable != op.name:
                continue
            value = instead.get(op.outputs[0].name, op.outputs[0].name)
            copy = made(op, "Identity", value)
            copy = replace(copy, attrs={**copy.attrs, **edit.attributes(**{UPDATED: True})})
            result.append(edit.refused(copy, update.refusal))
            for tensor, runs_if_true in update.conditions:
                updated = result[-1].outputs[0].name
                if_true, if_false = (updated, value) if runs_if_true else (value, updated)
                result.append(made(op, "Select", tensor, if_true, if_false))
            instead[op.outputs[0].name] = result[-1].outputs[0].name
    return result


def _around(ops: Iterable[Op], wanted: Op, outside: Mapping[str, str]) -> list[Condition] | None:
    """The conditions of the `If` ops around an op, or None if it is not among these.

    `outside` tells which tensor of the main graph an argument of a body is.
    """
    made_by = edit.producers(ops)

    def resolved(name: str) -> str:
        name = edit.through_identities(made_by, name)
        return outside.get(name, name)

    for op in ops:
        if op is wanted:
            return []
        for key, body in op.bodies.items():
            unchanged = edit.invariants(op) if op.type == "While" else [True] * len(body.inputs)
            arguments = zip(body.inputs, edit.arguments_of(op), unchanged, strict=True)
            inner = {tensor.name: resolved(name) for tensor, name, is_unchanged in arguments if is_unchanged}
            if (found := _around(body.ops, wanted, inner)) is not None:
                return [*found, Condition(resolved(op.inputs[0]), key == "then_branch")] if op.type == "If" else found
    return None
