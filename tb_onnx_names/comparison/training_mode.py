"""Finds the layers that a file computes as in training: with dropout, with noise, or by the statistics of the batch."""

import re
from collections.abc import Iterator

import numpy as np

from tb_onnx_names.comparison.flow import RANDOM_NODES
from tb_onnx_names.comparison.matching import Matcher
from tb_onnx_names.comparison.placement import Placement
from tb_onnx_names.errors import listed
from tb_onnx_names.mapping.schema import Cause
from tb_onnx_names.program.edit import upstream

_ONLY_IN_TRAINING = re.compile("drop|noise|random|augment", re.IGNORECASE)
_REACH = 6
"""How many computations after its input a layer's result may lie."""


def training_mode(matcher: Matcher, placement: Placement) -> Iterator[Cause]:
    found = {**_noisy(matcher), **_normalized_by_the_batch(matcher, placement)}
    names = list(dict.fromkeys(found[tensor] for tensor in matcher.model.in_order(found)))
    if names:
        where = f", in {listed(filter(None, names), 4)}" if any(names) else ""
        message = f"The file was left in training mode{where}. Make it again from a call with training=False."
        yield Cause(kind="training_mode", names=names, message=message)


def _noisy(matcher: Matcher) -> dict[str, str]:
    """The scopes whose input the file drops values of, or mixes with random ones, by that input."""
    file, values = matcher.file, matcher.values
    random = [name for name, kind in file.types.items() if kind in RANDOM_NODES]
    after_random = file.downstream(random, matcher.taken, _REACH)
    mixed = {*after_random.inside, *after_random.border}
    last_holders = {file.root[pair.tensor]: name for name, pair in matcher.pairs.items() if pair.tensor in file}
    found = {}
    for root, name in last_holders.items():
        members = file.members[root]
        readers = {each for member in members for each in file.readers[member] if each not in members}
        is_mixed = any(each in mixed and file.types[each] in ("Add", "Mul", "Where", "Div") for each in readers)
        later = file.downstream(members, matcher.taken, _REACH).inside
        if is_mixed or any(_is_dropout(values.arrays.get(a), values.arrays.get(b)) for a in members for b in later):
            found[name] = _idle_scope(matcher, name)
    return found


def _is_dropout(before: np.ndarray | None, after: np.ndarray | None) -> bool:
    """Some values are zero, and all others have grown by one factor."""
    if before is None or after is None or before.shape != after.shape or {before.dtype.kind, after.dtype.kind} != {"f"}:
        return False
    before, after = before.ravel()[:4096], after.ravel()[:4096]
    with np.errstate(all="ignore"):
        ratios = after[before != 0].astype(np.float64) / before[before != 0]
    kept, was_positive = ratios[ratios != 0], before[before != 0] > 0
    is_relu = np.array_equal(ratios != 0, was_positive)
    if len(kept) in (0, 1, len(ratios)) or is_relu:
        return False
    return bool(kept.min() > 1.001 and np.ptp(kept) < 1e-2 * kept.min())


def _idle_scope(matcher: Matcher, tensor: str) -> str:
    """The layer that hands this tensor on unchanged at inference. Failing that, the one that made it."""
    original = matcher.original
    scopes = [path for member in matcher.model.family(tensor) for path in original.returned_by.get(member, ())]
    for path in scopes:
        if _ONLY_IN_TRAINING.search(original.program.scope_types.get(path, path.rpartition("/")[2])):
            return path
    return original.made_by[tensor].scope if tensor in original.made_by else ""


def _normalized_by_the_batch(matcher: Matcher, placement: Placement) -> dict[str, str]:
    """Such a batch norm gives each channel a mean of just its `beta`. By the end of its step."""
    original, file, values = matcher.original, matcher.file, matcher.values
    found = {}
    for end in matcher.unsound():
        root = file.root[matcher.pairs[end].tensor]
        for op in placement.ops_of_step(end)[:_REACH]:
            tensor = op.outputs[0].name
            shape = matcher.samples[tensor].shape if tensor in matcher.samples else ()
            weights = upstream(original.made_by, op.inputs, matcher.model)
            betas = [each for each in weights if each.type == "Variable" and _is_beta(matcher, each.name)]
            if len(shape) < 2 or not betas or betas[0].outputs[0].shape != shape[-1:]:
                continue
            beta = np.asarray(original.weights[betas[0].name])
            theirs = [*file.members[root], *file.upstream([root], matcher.taken).inside][-64:]
            pairs = [pair for name in theirs if name in values for pair in values.layouts(name, shape)]
            if any(_has_means(values.aligned(pair, shape), beta) for pair in pairs):
                found[end] = op.scope
                break
    return found


def _is_beta(matcher: Matcher, op_name: str) -> bool:
    return matcher.original.program.variables[op_name].name.endswith("beta")


def _has_means(array: np.ndarray, means: np.ndarray) -> bool:
    if array.dtype.kind != "f" or array.size <= len(means):
        return False
    rows = array.reshape(-1, len(means)).astype(np.float64)
    return bool(rows.std(0).max() > 0 and np.abs(rows.mean(0) - means).max() <= 2e-3 * rows.std(0).max())
