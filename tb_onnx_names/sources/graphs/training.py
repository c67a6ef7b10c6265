"""Tells the ops of a stored graph that compute forward from its gradients, optimizer, summaries and savers."""

import re
from collections.abc import Sequence

from tb_onnx_names.program.edit import downstream, outputs_of, readers
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.program.resources import is_write

_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/")
_HOUSEKEEPING = re.compile(r"\w*Summary(V2)?|Save\w*|Restore\w*|Assert|PrintV2|_\w*Retval|(Var)?Is\w*Initialized\w*")


def is_gradient(op: Op) -> bool:
    """Differentiating a `While` gives the forward loop more inputs: empty lists, made in the gradients' scope."""
    return op.type not in ("Const", "EmptyTensorList") and _GRADIENT_SCOPE.search(op.name) is not None


def gradients_in(ops: Sequence[Op]) -> set[Op]:
    """The gradients, and what is computed from them."""
    named = list(filter(is_gradient, ops))
    return downstream(readers(ops), outputs_of(named)).union(named)


def is_training(ops: Sequence[Op]) -> bool:
    return any(map(is_write, walk(gradients_in(ops))))


def forward_ops(ops: Sequence[Op]) -> list[Op]:
    """What is left without gradients, writes, summaries and savers."""
    aside = [op for op in ops if is_write(op) or _HOUSEKEEPING.fullmatch(op.type) or is_gradient(op)]
    dropped = downstream(readers(ops), outputs_of(aside)).union(aside)
    return [op for op in ops if op not in dropped]
