"""A *ranking* is an op that sorts or suppresses by score. Rounding can tip a near tie there, and reorder its result."""

import re

from tb_onnx_names.program.edit import downstream, outputs_of, producers, readers
from tb_onnx_names.program.program import Op, Program, walk

_RANKING = re.compile(r"TopKV2|\w*NonMaxSuppression\w*")


def ranked_tensors(program: Program) -> set[str]:
    """The tensors of the main graph that are sorted or suppressed, or that go into a loop or branch which does that."""
    makers = producers(program.ops)
    found: set[str] = set()
    pending = _rankings(program)
    while pending:
        for name in set(pending.pop().inputs) - found:
            found.add(name)
            if name in makers and makers[name].type.startswith("TensorList"):  # That is how a loop gets its rows.
                pending.append(makers[name])
    return found


def after_rankings(program: Program) -> set[str]:
    """The tensors of the main graph that a tipped tie can change."""
    results = list(outputs_of(_rankings(program)))
    return {*results, *outputs_of(downstream(readers(program.ops), results))}


def _rankings(program: Program) -> list[Op]:
    """A loop or a branch that holds a ranking counts as one."""
    return [op for op in program.ops if any(_RANKING.fullmatch(inner.type) for inner in walk([op]))]
