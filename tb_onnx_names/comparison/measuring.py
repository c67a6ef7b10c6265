"""Runs both sides from the inputs, and holds each paired tensor and each output against the model's."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.compare import worse
from tb_onnx_names.checks.sensitivity import Arrays
from tb_onnx_names.checks.trials import WrongValues
from tb_onnx_names.comparison.aborts import ABORT_MESSAGE, aborts_when_optimized
from tb_onnx_names.comparison.difference import Difference, as_type_of, squares
from tb_onnx_names.comparison.examination import NOT_COMPUTED, Examination, Trial
from tb_onnx_names.comparison.outputs import output_value
from tb_onnx_names.comparison.subject import Crash, Subject
from tb_onnx_names.comparison.values import FileValues
from tb_onnx_names.mapping.schema import Check

_FAILED_RUN: tuple[type[Exception], ...] = (*runtime.RUNTIME_ERRORS, WrongValues)

UsersRun = Arrays | Crash
"""The file's outputs for one trial, from a session with the runtime's optimizations."""


def run_as_users_do(
    subject: Subject, copy: Path, trials: Sequence[Trial], tick: Callable[[], object]
) -> list[UsersRun]:
    """Writes the file to `copy`, with a unique name for each node, and runs that.

    The copy is what was checked. The file itself and its external data may have changed since.
    """
    copy.write_bytes(subject.model.SerializeToString())
    if aborts_when_optimized(subject.model, copy):
        return [Crash("", ABORT_MESSAGE)] * len(trials)
    try:
        session = runtime.session(copy)
    except runtime.RUNTIME_ERRORS as error:
        return [Crash.of(error, subject.nodes)] * len(trials)

    runs: list[UsersRun] = []
    try:
        for trial in trials:
            tick()
            try:
                runs.append(subject.results(session, trial.theirs))
            except _FAILED_RUN as error:
                runs.append(Crash.of(error, subject.nodes))
    finally:
        runtime.close(session)
    return runs


class _Tally:
    """The checks of tensors over several trials: the worst to within rounding, or with a `limit`, the norms of all."""

    def __init__(self, examination: Examination, limit: float | None) -> None:
        self._original, self._limit = examination.matcher.original, limit
        # A model that magnifies rounding can only be the reason if every step is right.
        self._may_be_rounding = not examination.matcher.unsound() and not examination.crash
        self._worst: dict[str, Check] = {}
        self._differences: defaultdict[str, Difference] = defaultdict(Difference)
        self._latest: dict[str, Check] = {}
        self._strayed: dict[str, np.ndarray] = {}
        self.was_magnified: dict[str, Check] = {}
        """The checks that failed at first, and that the model's own sensitivity explains."""

    def add(self, name: str, got: np.ndarray | None, want: np.ndarray) -> None:
        if got is None:
            self._worst[name] = NOT_COMPUTED
        elif self._limit is not None:
            self._differences[name] += Difference.between(as_type_of(got, want), want)
        else:
            check = self._original.tolerances.check(name, as_type_of(got, want), want)
            self._latest[name] = worse(self._latest.get(name), check)
            if check["status"] == "failed" and self._may_be_rounding:
                self._strayed[name] = want

    def end_trial(self, trial: Trial) -> bool:
        """Whether all passed to within rounding."""
        checks = self._original.whole.explained(trial.feeds, self._latest, self._strayed)
        for name, check in checks.items():
            self._worst[name] = worse(self._worst.get(name), check)
            if check["status"] != self._latest[name]["status"]:
                self.was_magnified[name] = self._latest[name]
        self._latest, self._strayed = {}, {}
        return all(check["status"] == "passed" for check in checks.values())

    def checks(self) -> dict[str, Check]:
        return {name: each.check(self._limit or 0) for name, each in self._differences.items()} | self._worst


@dataclass
class OutputChecks:
    checks: dict[str, Check]
    """By the name of the model's output."""
    failing: list[Trial]
    """The trials in which one is off by more than rounding."""
    was_magnified: Mapping[str, Check]


def check_outputs(
    examination: Examination, trials: Sequence[Trial], runs: Sequence[UsersRun], limit: float | None
) -> OutputChecks:
    checks, was_magnified = {}, {}
    failing: dict[int, Trial] = {}
    # Each output by itself, since two of the model's may be one tensor and the file's not.
    for link in examination.outputs:
        name, tally = link.port.tensor.name, _Tally(examination, limit)
        for place, (trial, run) in enumerate(zip(trials, runs, strict=True)):
            if not isinstance(run, Crash):
                tally.add(name, output_value(run, link.pair) if link.pair.tensor in run else None, trial.expected[name])
                if not tally.end_trial(trial):
                    failing[place] = trial
        checks[link.port.name] = tally.checks().get(name, NOT_COMPUTED)
        if name in tally.was_magnified:
            was_magnified[link.port.name] = tally.was_magnified[name]
    return OutputChecks(checks, list(failing.values()), was_magnified)


@dataclass
class TensorChecks:
    """By the model's tensor."""

    checks: dict[str, Check] = field(default_factory=dict)
    """Of the paired outputs of scopes."""
    encoded: set[str] = field(default_factory=set)
    """Those that the file holds in a form that transposing does not undo."""
    sizes: dict[str, float] = field(default_factory=dict)
    """The sum of the squares of each paired tensor, in the trial that was examined."""
    shapes: dict[str, list[int | None]] = field(default_factory=dict)
    """By the file's tensor, where there were two trials. A size that differs between them is None."""


def check_tensors(
    examination: Examination, subject: Subject, second: Trial | None, limit: float | None
) -> TensorChecks:
    """A `second` trial shows up a pair whose values were only equal by chance."""
    matcher = examination.matcher
    original, pairs = matcher.original, matcher.pairs | matcher.constants
    tally, result = _Tally(examination, limit), TensorChecks()

    def measure(trial: Trial, values: FileValues) -> None:
        def look(name: str, want: np.ndarray) -> None:
            if name not in pairs or pairs[name].tensor not in values:
                return
            if trial is examination.trial and want.dtype.kind == "f":
                result.sizes[name] = squares(want)
            if name in original.returned_by:
                tally.add(name, values.aligned(pairs[name], want.shape), want)
                if not values.is_plain(pairs[name], want.shape):
                    result.encoded.add(name)

        matcher.on_progress()
        feeds = original.by_tensor(trial.feeds)
        original.run_part(pairs, feeds, feeds.__getitem__, look)
        tally.end_trial(trial)

    measure(examination.trial, matcher.values)
    if second is not None:
        values = subject.run(second.theirs, set(original.constant_outputs().values()))[0]
        measure(second, values)
        for name in values.arrays.keys() & matcher.values.arrays.keys():
            sizes = zip(values.arrays[name].shape, matcher.values.arrays[name].shape, strict=False)
            result.shapes[name] = [one if one == other else None for one, other in sizes]
    result.checks = tally.checks()
    return result
