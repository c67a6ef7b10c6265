"""The loop that every verification runs, and the verdict that follows from it.

A *trial* is one set of inputs that both runtimes ran. Not every model takes every size or value, so each trial is
offered several sets, and uses the first that is taken.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from tb_onnx_names.checks.compare import worse
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Check, Verification

_Result = TypeVar("_Result")


class Rejected(Exception):
    """The original model cannot run on a set of inputs, so they say nothing of its conversion. The text says why."""


class TooLarge(Rejected):
    """The inputs that would be offered next are larger still, so their trial is given up."""


@dataclass
class Trial:
    feeds: Feeds
    expected: Mapping[str, np.ndarray]
    """The original model's outputs."""
    checks: dict[str, Check]
    """By the tensor's name in the original model."""
    note: str = ""
    """What the user should know of how it passed."""


class Failure(NamedTuple):
    scope: str
    message: str


def run_trials(offers: Iterable[Iterable[Feeds]], attempt: Callable[[Feeds], _Result]) -> list[_Result]:
    """What `attempt` gives for each trial's first inputs that it does not reject. At least one trial must run."""
    results, complaints = [], []
    for offered in offers:
        for feeds in offered:
            try:
                results.append(attempt(feeds))
                break
            except Rejected as complaint:
                complaints.append(str(complaint))
                if isinstance(complaint, TooLarge):
                    break
    if not results:
        raise ExportError(
            f"The model cannot be run on the inputs for verification. {complaints[0]}\n"
            "Give other inputs with --sample, fix their sizes with --shape, or skip the check with --no-verify."
        )
    return results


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


def verdict(trials: list[Trial], failure: Failure | None) -> Verification:
    shapes = [{name: list(array.shape) for name, array in trial.feeds.items()} for trial in trials]
    if failure:
        return Verification(status="failed", inputs=shapes, first_difference=failure.scope, message=failure.message)
    verification = Verification(status="passed", inputs=shapes)
    if notes := [trial.note for trial in trials if trial.note]:
        verification["message"] = notes[-1]
    return verification
