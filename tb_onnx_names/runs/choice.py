"""Decides which checkpoint is a run's newest, or that only the user can tell. docs/runs.md states the rules."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from tb_onnx_names.runs import files, state_file, steps
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.stored import Stamp

MUCH_LATER = 600.0
"""Seconds between two files' times that copying a run does not explain."""
CLEARLY_NEWER = 60.0
_FOR_THE_PROJECTOR = "keras_embedding.ckpt"
"""The `TensorBoard` callback saves these for itself. They serve only where the user saved nothing."""


@dataclass(frozen=True)
class Evidence:
    """What is known of a run, beside its checkpoints' names and times."""

    state_files: Sequence[Stamp]
    restarts: Sequence[float]
    """When each of the run's event files was begun."""
    fits: Callable[[Candidate], bool]
    """Whether an undamaged checkpoint can serve this export."""


def finalists(checkpoints: Sequence[Candidate], evidence: Evidence) -> list[Candidate]:
    """The checkpoints that may each be the newest, the last written first. A damaged one is never passed over."""
    checkpoints = _apply_state_files([each for each in checkpoints if each.certain], evidence.state_files)
    series = defaultdict(list)
    for checkpoint in checkpoints:
        series[checkpoint.name.pattern].append(checkpoint)
    newest = [each for members in series.values() for each in _newest_of(members, evidence)]
    newest = [each for each in newest if not each.is_outside] or newest
    newest = [each for each in newest if _FOR_THE_PROJECTOR not in each.label] or newest
    newest = _prefer_logged_model(_drop_second_formats(newest), evidence)
    return sorted(newest, key=lambda each: (each.modified, each.label), reverse=True)


def _apply_state_files(checkpoints: list[Candidate], state_files: Sequence[Stamp]) -> list[Candidate]:
    """Drops the TensorFlow checkpoints whose folder's `checkpoint` file names another one."""
    by_path = {each.path: each for each in checkpoints if each.named_kind in ("tf_checkpoint", "saved_model")}
    named, settled = set(), set()
    for stamp in state_files:
        if path := next((path for path in state_file.newest_paths(stamp) if path in by_path), None):
            named.add(by_path[path])
            settled |= {files.parent(stamp.path), files.parent(path)}
    return [
        each
        for each in checkpoints
        if each in named or each.named_kind != "tf_checkpoint" or files.parent(each.path) not in settled
    ]


def _newest_of(members: list[Candidate], evidence: Evidence) -> list[Candidate]:
    """The highest step of one pattern, with the highest of any lower steps that a later training wrote."""
    keys = steps.order([member.name for member in members])
    if keys is None:
        return [member for member in members if evidence.fits(member)]
    key_of = dict(zip(members, keys, strict=True))
    ranked = sorted(members, key=key_of.__getitem__, reverse=True)
    # `fits` opens a checkpoint, so it is asked last, and of as few as possible.
    top = next(filter(evidence.fits, ranked), None)
    if top is None:
        return []
    ties = [each for each in ranked if key_of[each] == key_of[top] and evidence.fits(each)]
    later = (each for each in ranked if key_of[each] < key_of[top] and _written_after(each, top, evidence))
    return ties + list(islice(filter(evidence.fits, later), 1))


def _written_after(lower: Candidate, top: Candidate, evidence: Evidence) -> bool:
    """Whether a lower step was written after a higher one, in a way that copying the run does not explain."""
    if lower.modified - top.modified > MUCH_LATER:
        return True
    # Training began anew between the two. A copy cannot look like this: it dates each file after every beginning.
    times = sorted(evidence.restarts)
    return any(times[0] <= top.modified < restart <= lower.modified for restart in times)


def _drop_second_formats(newest: list[Candidate]) -> list[Candidate]:
    """`epoch-3.keras` and `epoch-3.weights.h5` are one checkpoint, of which the whole model says more."""
    whole = {each.label.rpartition(".")[0] for each in newest if each.name.steps and each.contents.architecture}
    return [each for each in newest if each.label.removesuffix(".weights.h5") not in whole]


def _prefer_logged_model(newest: list[Candidate], evidence: Evidence) -> list[Candidate]:
    logged = [each for each in newest if each.named_kind == "logged_model"]
    if not logged:
        return newest
    last = max(logged, key=lambda each: each.modified)

    def is_clearly_newer(other: Candidate) -> bool:
        lead = other.modified - last.modified
        has_higher_step = (other.name.step or 0) > (last.name.step or 0)
        return lead > CLEARLY_NEWER or (lead > 0 and has_higher_step) or _written_after(other, last, evidence)

    return [each for each in newest if each in logged or is_clearly_newer(each)]
