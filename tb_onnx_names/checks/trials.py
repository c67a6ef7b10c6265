"""The loop that every verification runs, and the verdict that follows from it.

A *trial* is one set of inputs that both runtimes ran. Not every model takes every size or value, so each trial is
offered several sets, and uses the first that is taken.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from tb_onnx_names.checks.compare import worse
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.errors import UncheckableError, VerificationError
from tb_onnx_names.mapping.schema import Check, Verification

_Result = TypeVar("_Result")


class Failure(VerificationError):
    """Why a verification fails, and the first scope that shows it."""

    def __init__(self, scope: str, message: str) -> None:
        super().__init__(message)
        self.scope = scope


class Rejected(Exception):
    """The original model cannot run on a set of inputs, so they say nothing of its conversion. The text says why."""


class TooLarge(Rejected):
    """The inputs that would be offered next are larger still, so their trial is given up."""


class WrongValues(Rejected):
    """Their sizes will do, so only other values of those sizes are tried."""


class Endless(WrongValues):
    """A loop has not ended so far."""


class AllNaN(WrongValues):
    """An output is nothing but NaN, which any conversion would match."""

    def __init__(self, output: str, scope: str) -> None:
        where = f", from the scope '{scope}' on" if scope else ""
        super().__init__(
            f"The model itself gives nothing but NaN for its output '{output}'{where}. If its training diverged, "
            "take an earlier checkpoint. If it needs other inputs, give them with --sample."
        )
        self.scope = scope


@dataclass
class Trial:
    feeds: Feeds
    expected: Mapping[str, np.ndarray]
    """The original model's outputs."""
    checks: dict[str, Check]
    """By the tensor's name in the original model."""
    errors: list[float | None]
    """Those of the outputs, with both runtimes run from the inputs."""
    note: str = ""
    """What the user should know of how it passed."""
    empty: list[str] = field(default_factory=list)
    """The tensors that had no values to compare."""


def run_trials(
    offers: Iterable[Iterable[Feeds]],
    attempt: Callable[[Feeds], _Result],
    patiently: Callable[[Feeds], _Result] | None = None,
    is_telling: Callable[[_Result], bool] = lambda result: True,
) -> list[_Result]:
    """What `attempt` gives for each trial's first inputs that it does not reject. At least one trial must run.

    If none does, `patiently` gets inputs on which a loop seemed endless, since it may only be long. A result that is
    not telling, as where short inputs leave a spectrogram empty, is used only if no larger inputs do better.
    """
    rejected: list[tuple[Feeds, Rejected]] = []
    taken = [_first_taken(offered, attempt, is_telling, rejected) for offered in offers]
    done = [each for each in taken if each]
    if not any(has_values(feeds) for feeds, _ in done) and rejected:
        done = []  # An empty sample cannot stand in for the inputs that were rejected.
    endless = [feeds for feeds, complaint in rejected if isinstance(complaint, Endless)]
    if not done and endless and patiently:
        rejected.clear()
        if last := _first_taken(endless[-1:], patiently, is_telling, rejected):
            done = [last]
    if done:
        return [result for _, result in done]
    complaints = [complaint for _, complaint in rejected]
    for complaint in complaints:
        if isinstance(complaint, AllNaN):
            raise Failure(complaint.scope, str(complaint))
    raise UncheckableError(
        f"The model cannot be run on the inputs for verification. {complaints[0]}\n"
        "Give other inputs with --sample, or fix their sizes with --shape."
    )


def _first_taken(
    offered: Iterable[Feeds],
    attempt: Callable[[Feeds], _Result],
    is_telling: Callable[[_Result], bool],
    rejected: list[tuple[Feeds, Rejected]],
) -> tuple[Feeds, _Result] | None:
    """What is rejected on the way is added to `rejected`."""
    settled_shapes = None
    fallback = None
    too_small = -1
    for feeds in offered:
        row_size = sum(math.prod(array.shape[1:]) for array in feeds.values())
        if row_size <= too_small or settled_shapes not in (None, _shapes(feeds)):
            continue
        try:
            result = attempt(feeds)
        except Rejected as complaint:
            # Without what it came from, whose frames hold the tensors of a whole run.
            complaint.__cause__ = complaint.__context__ = None
            rejected.append((feeds, complaint.with_traceback(None)))
            if isinstance(complaint, TooLarge):
                break
            if isinstance(complaint, WrongValues):
                settled_shapes = _shapes(feeds)
            continue
        if is_telling(result):
            return feeds, result
        fallback, too_small = fallback or (feeds, result), row_size
    return fallback


def has_values(feeds: Feeds) -> bool:
    """A scalar beside empty arrays does not count, since it leaves the results empty."""
    arrays = [array for array in feeds.values() if array.ndim]
    return not arrays or any(array.size for array in arrays)


def with_steps(end_to_end: Mapping[str, Check], steps: Mapping[str, Check]) -> dict[str, Check]:
    """A tensor must pass both when it is run from the inputs, and when its step starts from the same values.

    It keeps its error from the inputs, unless only the step fails.
    """
    checks = {**steps, **end_to_end}
    for name, step in steps.items():
        if step["status"] == "failed" and checks[name]["status"] == "passed":
            checks[name] = step
    return checks


def worst_checks(trials: Iterable[Trial]) -> dict[str, Check]:
    """Each tensor's worst check in any trial."""
    worst: dict[str, Check] = {}
    for trial in trials:
        for name, check in trial.checks.items():
            worst[name] = worse(worst.get(name), check)
    return worst


def first_failed(checks: Mapping[str, Check], order: Iterable[str] | None = None) -> str | None:
    """The first tensor whose check failed, in `order` or else in that of `checks`."""
    return next((name for name in order or checks if name in checks and checks[name]["status"] == "failed"), None)


def magnified(where: str, check: Check) -> str:
    """The note of a trial that passed although `check` failed at first."""
    return (
        f"The model magnifies rounding. Run from the inputs, {where} strays: {check['reason']}. "
        "The model's own results move as far when the last bits of its inputs and weights change. "
        "Each step matches when both runtimes start it from the same values."
    )


def verdict(trials: list[Trial], failure: Failure | None, note: str = "") -> Verification:
    """Without a failure, the message is the first note of a trial, and then `note`."""
    errors = [error for trial in trials for error in trial.errors]
    numbers = [error for error in errors if error is not None]
    verification = Verification(
        status="failed" if failure else "passed",
        error=max(numbers) if numbers and numbers == errors else None,
        inputs=[_shapes(trial.feeds) for trial in trials],
    )
    if failure:
        verification["first_difference"], verification["message"] = failure.scope, str(failure)
        return verification
    first_note = next((trial.note for trial in trials if trial.note), "")
    if message := f"{first_note} {note}".strip():
        verification["message"] = message
    return verification


def _shapes(feeds: Feeds) -> dict[str, list[int]]:
    return {name: list(array.shape) for name, array in feeds.items()}
