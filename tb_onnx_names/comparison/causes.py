"""Says what is wrong with a file that differs, for the mistakes that leave a mark in its values."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.comparison.bridging import nearest_match
from tb_onnx_names.comparison.difference import Difference, as_type_of
from tb_onnx_names.comparison.examination import Examination, Trial
from tb_onnx_names.comparison.index import Sample
from tb_onnx_names.comparison.input_search import better_links
from tb_onnx_names.comparison.kinds import is_heavy
from tb_onnx_names.comparison.matching import Matcher
from tb_onnx_names.comparison.original import Original
from tb_onnx_names.comparison.outputs import output_value
from tb_onnx_names.comparison.placement import Placement
from tb_onnx_names.comparison.subject import Subject
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Cause
from tb_onnx_names.program.program import Loaded

MOST_CHECKPOINTS = 50
_MUCH_NEARER = 3
_FIRST_OPS = 8


class Alternative(NamedTuple):
    """Other weights for the model."""

    name: str
    """That of the checkpoint."""
    label: str
    """Completes "The file holds ..."."""
    flag: str
    """What chooses them."""
    load: Callable[[], Loaded]


class OtherWeights(NamedTuple):
    cause: Cause
    original: Original
    trial: Trial
    """With the outputs that they give."""


def swapped_outputs(examination: Examination) -> Iterator[Cause]:
    held = {link.pair.tensor for link in examination.outputs}
    misled = [link for link in examination.outputs if link.holder in held]
    if misled:
        what = "; ".join(f"'{link.holder}' holds the model's '{link.port.name}'" for link in misled)
        names = [link.pair.tensor for link in misled]
        yield Cause(kind="swapped_outputs", names=names, message=f"The file's outputs are swapped: {what}.")


def swapped_inputs(examination: Examination, subject: Subject) -> Iterator[Cause]:
    """Where there are no names to mislead, any order is right."""
    matcher, links = examination.matcher, examination.inputs
    if sum(link.is_by_name for link in links) < 2 or not matcher.unsound():
        return
    better = better_links(matcher.original, subject, links, matcher.on_progress)
    moved = [new for old, new in zip(links, better, strict=True) if old.theirs.name != new.theirs.name]
    if moved:
        what = "; ".join(f"'{link.theirs.name}' is used as the model's '{link.port.name}'" for link in moved)
        names = [link.theirs.name for link in moved]
        yield Cause(kind="swapped_inputs", names=names, message=f"The file's inputs are swapped: {what}.")


def other_weights(examination: Examination, alternatives: Iterable[Alternative]) -> OtherWeights | None:
    """The weights with which the model gives the file's outputs, if any of these do."""
    matcher, trial = examination.matcher, examination.trial
    ours = _output_error(examination, matcher.original, trial)
    nearest, nearest_error = None, ours / _MUCH_NEARER
    for alternative in islice(alternatives, MOST_CHECKPOINTS):
        matcher.on_progress()
        with suppress(ExportError, Rejected):
            loaded = alternative.load()
            other = Original(loaded.program, loaded.weights)
            if other.specs != matcher.original.specs or not _mends_first_fault(matcher, other):
                continue
            its_trial = trial._replace(expected=other.whole.end_to_end(trial.feeds, {}, other.outputs)[1])
            if (error := _output_error(examination, other, its_trial)) < nearest_error:
                nearest, nearest_error = OtherWeights(_holding(alternative, error), other, its_trial), error
            if nearest_error < 1e-6:
                break
    return nearest


def _holding(alternative: Alternative, error: float) -> Cause:
    message = (
        f"The file holds {alternative.label}: with those weights, its outputs are off by only {error:.1e}. "
        f"Make the file again, or compare it with {alternative.flag}."
    )
    return Cause(kind="other_checkpoint", names=[alternative.name], message=message)


def _mends_first_fault(matcher: Matcher, other: Original) -> bool:
    """A few ops rule out most checkpoints, which spares a run of the whole model. True where they cannot tell."""
    model, faults = matcher.model, matcher.unsound()
    if not faults or other.flow.sources != model.sources:
        return True
    first = model.in_order([faults[0], *model.upstream(faults[:1], matcher.starts).inside])[0]
    starts = {name for name in matcher.starts if model.position[name] < model.position[first]}
    targets = [first, *model.downstream([first], (), _FIRST_OPS).inside]
    is_match: list[bool] = []

    def look(name: str, want: np.ndarray) -> None:
        if name in targets and not model.is_copy(name) and not matcher.is_faint(name, Sample(want)):
            is_match.append(nearest_match(matcher, name, want, matcher.file) is not None)

    other.run_part(targets, starts, matcher.value_of, look)
    return any(is_match) or not is_match


def _output_error(examination: Examination, model: Original, trial: Trial) -> float:
    arrays, errors = examination.matcher.values.arrays, []
    tensors = {port.name: port.tensor.name for port in model.program.outputs}
    for link in examination.outputs:
        if link.pair.tensor not in arrays or link.port.name not in tensors:
            return np.inf
        want = trial.expected[tensors[link.port.name]]
        errors.append(Difference.between(as_type_of(output_value(arrays, link.pair), want), want).error())
    return max(errors)


def unrelated(examination: Examination, placement: Placement) -> Iterator[Cause]:
    matcher = examination.matcher
    heavy = {name for name in matcher.model.sources if is_heavy(matcher.model.types[name])}
    sound = [end for end in matcher.ends() if matcher.is_sound(matcher.steps[end])]
    sound = [end for end in sound if not matcher.is_faint(end, matcher.samples[end])]
    if len(heavy) < 2 or examination.crash or not matcher.unsound():
        return
    if any(is_heavy(op.type) for end in sound for op in placement.ops_of_step(end)):
        return
    message = (
        "No layer with weights was found to compute what the model's does. The file may hold other weights, or "
        "another model."
    )
    yield Cause(kind="unrelated", names=[], message=message)
