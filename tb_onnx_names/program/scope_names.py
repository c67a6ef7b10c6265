"""Gives ops the scopes that their names tell, for graphs that carry nothing better."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tb_onnx_names.mapping.scope_rules import NamedOp, below, is_users_name, scopes_by_name, top_scope
from tb_onnx_names.program.edit import downstream, inputs_of, producers, readers, rewritten
from tb_onnx_names.program.program import Op, walk


def with_named_scopes(ops: Sequence[Op]) -> tuple[Op, ...]:
    """The scopes still begin with the top scope, if there is one."""
    # Unlike a variable of the graph itself, a captured one has no attributes.
    named = [NamedOp(op.name, "Capture" if op.type == "Variable" and not op.attrs else op.type) for op in walk(ops)]
    scopes = scopes_by_name(named)
    return rewritten(ops, lambda op: [replace(op, scope=scopes[op.name])])


def top_scope_of(ops: Sequence[Op], inputs: Iterable[str]) -> str:
    """The scope that holds all that is computed from `inputs` and has scopes below it, or ""."""
    computing = walk(op for op in downstream(readers(ops), inputs) if op.type != "Identity")
    return top_scope({op.scope for op in computing})


def without_top_scope(ops: Iterable[Op], top: str) -> tuple[Op, ...]:
    return rewritten(ops, lambda op: [replace(op, scope=below(op.scope, top))])


def user_scopes(ops: Sequence[Op]) -> tuple[tuple[Op, ...], str]:
    """The ops with the scopes that their names tell, and the top scope, which those no longer hold."""
    ops = with_named_scopes(ops)
    top = top_scope_of(ops, inputs_of(ops).difference(producers(ops)))
    return without_top_scope(ops, top), top


def is_named_by_user(op: Op) -> bool:
    return is_users_name(op.name, op.type)
