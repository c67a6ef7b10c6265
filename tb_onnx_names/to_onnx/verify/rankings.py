"""Ops whose result jumps with the values that they read.

A *ranking* sorts or suppresses by score. Rounding can tip a near tie there, and reorder its result. A *selection* gives
as many results as the values call for, which may be none.
"""

import re

from tb_onnx_names.program.edit import downstream, outputs_of, producers, readers
from tb_onnx_names.program.program import Op, Program, walk

_RANKING = re.compile(r"TopKV2|\w*NonMaxSuppression\w*")
_SELECTION = re.compile(r"Where|DynamicPartition|ListDiff|\w*(NonMaxSuppression|SetOperation|StringSplit|Ragged)\w*")


def ranked_tensors(program: Program) -> set[str]:
    """The tensors of the main graph that are sorted or suppressed, or that go into a loop or branch which does that."""
    makers = producers(program.ops)
    found: set[str] = set()
    pending = _ops_of(program, _RANKING)
    while pending:
        for name in set(pending.pop().inputs) - found:
            found.add(name)
            if name in makers and makers[name].type.startswith("TensorList"):  # That is how a loop gets its rows.
                pending.append(makers[name])
    return found


def after_rankings(program: Program) -> set[str]:
    """The tensors of the main graph that a tipped tie can change."""
    return _computed_from(program, _RANKING)


def after_selections(program: Program) -> set[str]:
    """The tensors of the main graph that may be empty for inputs of any size."""
    return _computed_from(program, _SELECTION)


def _computed_from(program: Program, types: re.Pattern[str]) -> set[str]:
    results = list(outputs_of(_ops_of(program, types)))
    return {*results, *outputs_of(downstream(readers(program.ops), results))}


def _ops_of(program: Program, types: re.Pattern[str]) -> list[Op]:
    """A loop or a branch that holds such an op counts as one."""
    return [op for op in program.ops if any(types.fullmatch(inner.type) for inner in walk([op]))]
