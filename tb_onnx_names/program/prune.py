"""Drops what the outputs do not need, down to single loop variables and results of branches."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from tb_onnx_names.program.edit import inputs_of, producers, upstream
from tb_onnx_names.program.program import Body, Op

T = TypeVar("T")


def prune(ops: Sequence[Op], outputs: Iterable[str]) -> tuple[Op, ...]:
    """The outputs of an `If` or a `While` keep their names, so `op:3` may become its first."""
    needed = set(outputs)
    kept = []
    for op in reversed(ops):
        if wanted := [index for index, tensor in enumerate(op.outputs) if tensor.name in needed]:
            if op.bodies:
                op = _prune_if(op, wanted) if op.type == "If" else _prune_while(op, wanted)
            needed.update(op.inputs)
            kept.append(op)
    return tuple(reversed(kept))


def _prune_if(op: Op, wanted: list[int]) -> Op:
    bodies = {key: _giving(body, wanted) for key, body in op.bodies.items()}
    used = sorted({index for body in bodies.values() for index in _used_inputs(body)})
    bodies = {key: replace(body, inputs=_pick(body.inputs, used)) for key, body in bodies.items()}
    inputs = (op.inputs[0], *_pick(op.inputs[1:], used))
    return replace(op, inputs=inputs, outputs=_pick(op.outputs, wanted), bodies=bodies)


def _prune_while(op: Op, wanted: list[int]) -> Op:
    """Keeps the loop variables that are wanted or that the condition reads, and then those that these need."""
    cond, body = _giving(op.bodies["cond"], [0]), op.bodies["body"]
    made_by = producers(body.ops)
    position = {tensor.name: index for index, tensor in enumerate(body.inputs)}
    carried: set[int] = set()
    seen: set[str] = set()
    pending = {*wanted, *_used_inputs(cond)}
    while pending:
        carried |= pending
        results = [body.outputs[index] for index in pending]
        found = upstream(made_by, results, seen)
        read = inputs_of(found).union(results)
        seen |= read
        pending = {position[name] for name in read if name in position} - carried
    kept = sorted(carried)
    bodies = {"cond": cond, "body": _giving(body, kept)}
    bodies = {key: replace(inner, inputs=_pick(inner.inputs, kept)) for key, inner in bodies.items()}
    return replace(op, inputs=_pick(op.inputs, kept), outputs=_pick(op.outputs, kept), bodies=bodies)


def _giving(body: Body, wanted: list[int]) -> Body:
    outputs = _pick(body.outputs, wanted)
    return Body(body.inputs, prune(body.ops, outputs), outputs)


def _used_inputs(body: Body) -> list[int]:
    read = inputs_of(body.ops).union(body.outputs)
    return [index for index, tensor in enumerate(body.inputs) if tensor.name in read]


def _pick(items: Sequence[T], indices: Iterable[int]) -> tuple[T, ...]:
    return tuple(items[index] for index in indices)
