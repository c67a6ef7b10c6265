"""What each scope gives: the tensors made inside it and read outside it."""

from collections.abc import Iterable
from functools import cache

from tb_onnx_names.mapping.schema import is_within, scopes_down_to
from tb_onnx_names.program.edit import producers, tensors_of
from tb_onnx_names.program.program import Op, Program, Tensor, walk

SHAPE_OPS = frozenset({"Shape", "ShapeN", "Size", "Rank"})
_DATA, _SHAPE, _CONSTANT = 2, 1, 0
"""A tensor's level: it depends on the values of the inputs, only on their shapes, or on neither."""


def scope_outputs(program: Program) -> dict[str, tuple[Tensor, ...]]:
    """Every scope, ancestors included, in the order of computation, with its outputs in that order too.

    What the source saw a scope return takes precedence. Otherwise a tensor computed from the inputs hides those that
    hold only shapes, and both hide weights and constants.
    """
    ops = list(walk(program.ops))
    tensors, level_of, read_in = tensors_of(program.body), _levels(program, ops), _reading_scopes(program, ops)
    ancestry = cache(lambda scope: tuple(scopes_down_to(scope)))
    found: dict[str, list[str]] = {path: [] for scope in _in_order(program, ops, level_of) for path in ancestry(scope)}
    for name, op in producers(ops).items():
        for path in reversed(ancestry(op.scope)):
            if all(is_within(reader, path) for reader in read_in.get(name, ())):
                break
            found[path].append(name)

    def outputs(path: str) -> Iterable[str]:
        if returned := [name for name in program.scope_outputs.get(path, ()) if name in tensors]:
            return returned
        highest = max((level_of[name] for name in found[path]), default=_CONSTANT)
        return [name for name in found[path] if level_of[name] == highest]

    return {path: tuple(tensors[name] for name in outputs(path)) for path in found}


def _levels(program: Program, ops: list[Op]) -> dict[str, int]:
    """The arguments of bodies are left out, and count as data."""
    level_of = {port.tensor.name: _DATA for port in program.inputs}
    for op in ops:
        level = max([level_of.get(name, _DATA) for name in op.inputs], default=_CONSTANT)
        for tensor in op.outputs:
            level_of[tensor.name] = min(level, _SHAPE) if op.type in SHAPE_OPS else level
    return level_of


def _reading_scopes(program: Program, ops: list[Op]) -> dict[str, set[str]]:
    """The scopes in which each tensor is read. An output of the program is read outside all of them."""
    read_in = {port.tensor.name: {""} for port in program.outputs}
    for op in ops:
        for name in op.inputs:
            read_in.setdefault(name, set()).add(op.scope)
        for body in op.bodies.values():
            for name in body.outputs:
                read_in.setdefault(name, set()).add(op.scope)
    return read_in


def _in_order(program: Program, ops: list[Op], level_of: dict[str, int]) -> list[str]:
    """Scopes by their first op that computes, since weights and constants are often all made up front."""
    # Whether that op computes, and its place. Places are even, so that a scope with no op fits in between.
    first: dict[str, tuple[bool, int]] = {}
    position = {port.tensor.name: -1 for port in program.inputs}
    for index, op in enumerate(ops):
        computes = any(level_of[tensor.name] for tensor in op.outputs)
        position |= {tensor.name: index for tensor in op.outputs}
        if op.scope not in first or (computes and not first[op.scope][0]):
            first[op.scope] = computes, 2 * index
    for scope, returned in program.scope_outputs.items():
        made = [position[name] for name in returned if name in position]
        if made and scope not in first:
            first[scope] = True, 2 * made[0] + 1
    return sorted(first, key=lambda scope: first[scope][1])
