"""Decides which checkpoint is a run's newest, or that only the user can tell. docs/runs.md states the rules."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from tb_onnx_names.runs import digests, files, logged_models, refusals, state_file, steps, tensor_bundle
from tb_onnx_names.runs.candidates import Candidate, date_ahead
from tb_onnx_names.runs.stored import UNREADABLE, Stamp
from tb_onnx_names.runs.trainings import Trainings

MUCH_LATER = 600.0
"""Seconds between two files' times that copying a run does not explain."""
SAME_MOMENT = 1.0
"""Seconds within which two callbacks save one epoch."""
_BEST = re.compile("best", re.IGNORECASE)


@dataclass(frozen=True)
class Evidence:
    """What is known of a run, beside its checkpoints' names and times."""

    state_files: Sequence[Stamp]
    trainings: Trainings
    logged_one_model: bool
    """Whether `log_model` and `Callback` are known to have written only one model here. If not, each step is opened."""
    fits: Callable[[Candidate], bool]
    """Whether an undamaged checkpoint can serve this export."""
    lacks_a_graph: Callable[[Candidate], bool]
    """Whether it holds only weights, for which the run has no graph. Such a one never fits."""


def finalists(checkpoints: Sequence[Candidate], evidence: Evidence) -> list[Candidate]:
    """The checkpoints that may each be the newest, the last written first. A damaged one is never passed over."""
    checkpoints = _apply_state_files([each for each in checkpoints if each.certain], evidence.state_files)
    date_ahead(checkpoints)
    series = defaultdict(list)
    for checkpoint in checkpoints:
        series[checkpoint.name.pattern].append(checkpoint)
    newest: list[Candidate] = []
    for members in series.values():
        newest += _newest_logged(members, evidence) if members[0].is_logged else _newest_of(members, evidence)
    newest = _drop_links_to_outside(newest)
    newest = [each for each in newest if not _is_for_a_callback(each)] or newest
    newest = _drop_unreadable(newest, evidence)
    newest = _drop_second_formats(newest, evidence)
    newest = _prefer_logged_model(newest, evidence)
    newest += _later_weights_without_a_graph(checkpoints, newest, evidence)

    def lateness(each: Candidate) -> tuple[float, tuple[int, ...], str]:
        return evidence.trainings.saved_at(each), each.name.numbers, each.label

    return sorted(newest, key=lateness, reverse=True)


def _apply_state_files(checkpoints: list[Candidate], state_files: Sequence[Stamp]) -> list[Candidate]:
    """Drops the TensorFlow checkpoints whose folder's `checkpoint` file names another one."""
    by_path = {each.path: each for each in checkpoints if each.named_kind == "saved_model"}
    by_path |= {each.path: each for each in checkpoints if each.named_kind == "tf_checkpoint"}
    named, settled = set(), set()
    for stamp in state_files:
        if path := next((path for path in state_file.newest_paths(stamp) if path in by_path), None):
            named.add(by_path[path])
            settled |= {files.parent(stamp.path), files.parent(path)}
        elif any(each.named_kind == "tf_checkpoint" for each in checkpoints) and state_file.has_another_encoding(stamp):
            raise refusals.state_file_encoding(stamp)
    return [
        each
        for each in checkpoints
        if each in named or each.named_kind != "tf_checkpoint" or files.parent(each.path) not in settled
    ]


def _newest_of(members: list[Candidate], evidence: Evidence) -> list[Candidate]:
    """The highest step of one pattern, with any lower step that may be newer all the same."""
    names = [member.name for member in members]
    keys = steps.order(names)
    if keys is None:
        return [member for member in members if evidence.fits(member)]
    key_of = dict(zip(members, keys, strict=True))
    ranked = sorted(members, key=key_of.__getitem__, reverse=True)
    # `fits` opens a checkpoint, so it is asked last, and of as few as possible.
    top = next(filter(evidence.fits, ranked), None)
    if top is None:
        return []
    ties = [each for each in ranked if key_of[each] == key_of[top] and evidence.fits(each)]
    lower = [each for each in ranked if key_of[each] < key_of[top]]
    later = _maybe_later(lower, top, steps.is_plain_count(names), evidence)
    return ties + list(islice(filter(evidence.fits, later), 1))


def _maybe_later(lower: list[Candidate], top: Candidate, is_plain_count: bool, evidence: Evidence) -> list[Candidate]:
    """Those of the lower steps that may have been saved after the highest, the likeliest first."""
    trainings = evidence.trainings
    if not is_plain_count:
        # Two counters or a date can be misread, so the times must bear the reading out.
        later = [each for each in lower if each.modified >= top.modified or trainings.began_between(top, each)]
        return sorted(later, key=trainings.saved_at, reverse=True)
    later = [each for each in lower if _written_after(each, top, evidence)]
    if not later and any(trainings.was_training_at(each.modified) for each in (top, *lower)):
        # These times are not those of a copy, so any difference counts.
        later = [each for each in lower if each.modified > top.modified]
        return sorted(later, key=lambda each: each.modified, reverse=True)
    return later


def _newest_logged(members: list[Candidate], evidence: Evidence) -> list[Candidate]:
    """The newest step of each model that was logged. A step that does not tell whose it is may be any model's."""
    if evidence.logged_one_model and all(each.label == logged_models.without_name(each.label) for each in members):
        return _newest_of(members, evidence)
    by_name = defaultdict(list)
    for member in filter(evidence.fits, members):
        by_name[member.contents.signatures].append(member)
    nameless = by_name.pop((), [])
    if not by_name:
        return _newest_of(nameless, evidence)
    newest: list[Candidate] = []
    for model in by_name.values():
        if not any(_is_built_again(model, other) for other in by_name.values()):
            newest += _newest_of(model + nameless, evidence)
    return list(dict.fromkeys(newest))


def _is_built_again(earlier: list[Candidate], later: list[Candidate]) -> bool:
    """Whether the steps of one model go on under another number, as `sequential_1` when a notebook is run again."""
    if max(each.name.step or 0 for each in earlier) >= min(each.name.step or 0 for each in later):
        return False
    old, new = earlier[0].contents, later[0].contents
    return digests.unnumbered(old.signatures[0]) == digests.unnumbered(new.signatures[0]) and old.ports == new.ports


def _written_after(one: Candidate, other: Candidate, evidence: Evidence) -> bool:
    """Whether one checkpoint was written after another, in a way that copying the run does not explain."""
    return one.modified - other.modified > MUCH_LATER or evidence.trainings.began_between(other, one)


def _is_for_a_callback(checkpoint: Candidate) -> bool:
    """Whether a callback of Keras saved it for its own use. Such a one serves only where the user saved nothing."""
    folder = files.parent(checkpoint.path)
    if "keras_embedding.ckpt" in checkpoint.label:  # `TensorBoard`, for the projector
        return True
    if files.name(checkpoint.path) == "latest.weights.h5":  # `BackupAndRestore` of Keras 3
        return files.stamp(files.join(folder, "training_metadata.json")) is not None
    if files.name(folder) == "chief" and (index := files.stamp(checkpoint.path + ".index")):  # and of Keras 2
        with suppress(OSError, ValueError):
            return b"ckpt_saved_" in files.read(index, tensor_bundle.LARGEST_INDEX)
    return False


def _drop_links_to_outside(newest: list[Candidate]) -> list[Candidate]:
    """Such a link may not be followed. It gives way to the run's own files, unless it leads to a later one."""
    own = [each for each in newest if not each.is_outside]
    return [each for each in newest if each in own or all(each.modified > other.modified for other in own)]


def _drop_unreadable(newest: list[Candidate], evidence: Evidence) -> list[Candidate]:
    """A format that cannot be read gives way to one that can, unless it shows that one to be out of date."""
    readable = [each for each in newest if each.named_kind not in UNREADABLE]
    return [each for each in newest if each in readable or all(_written_after(each, it, evidence) for it in readable)]


def _drop_second_formats(newest: list[Candidate], evidence: Evidence) -> list[Candidate]:
    """`epoch-3.keras` stands for `epoch-3.weights.h5`, unless a later training wrote that."""
    models = {each.label.rpartition(".")[0]: each for each in newest if each.name.steps and each.contents.architecture}

    def is_second_format(weights: Candidate) -> bool:
        model = models.get(weights.label.removesuffix(".weights.h5"))
        return model is not None and not _written_after(weights, model, evidence)

    return [each for each in newest if not is_second_format(each)]


def _later_weights_without_a_graph(
    checkpoints: Sequence[Candidate], newest: list[Candidate], evidence: Evidence
) -> list[Candidate]:
    """The last written of such weights, if it shows that training went on after the newest model was saved."""
    if not newest:
        return []
    later = [each for each in checkpoints if all(_written_after(each, model, evidence) for model in newest)]
    later = [each for each in later if evidence.lacks_a_graph(each) and not _is_for_a_callback(each)]
    return [max(later, key=lambda each: each.modified)] if later else []


def _prefer_logged_model(newest: list[Candidate], evidence: Evidence) -> list[Candidate]:
    """A logged model stands for the checkpoints that were saved up to its time, but for one that is called best."""
    logged = [each for each in newest if each.is_logged]
    if not logged:
        return newest
    last = max(logged, key=lambda each: each.modified)

    def is_a_rival(other: Candidate) -> bool:
        if _BEST.search(other.label) or (other.name.epoch or 0) > (last.name.step or 0):
            return True
        slack = SAME_MOMENT if other.name.step == last.name.step else 0
        return other.modified - last.modified > slack or _written_after(other, last, evidence)

    return [each for each in newest if each in logged or is_a_rival(each)]
