"""One set of inputs through both sides, from the first sweep to the paired outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tb_onnx_names.checks import stopping, trials
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.sensitivity import Arrays
from tb_onnx_names.comparison.bridging import bridge_faults, gap_of
from tb_onnx_names.comparison.feeding import Feeder
from tb_onnx_names.comparison.inputs import Link
from tb_onnx_names.comparison.layouts import Pair
from tb_onnx_names.comparison.matching import Matcher
from tb_onnx_names.comparison.original import Original
from tb_onnx_names.comparison.outputs import OutputLink, link_outputs
from tb_onnx_names.comparison.subject import Crash, Subject
from tb_onnx_names.comparison.twins import untangle_twins
from tb_onnx_names.mapping.schema import Check
from tb_onnx_names.program.program import walk

NOT_COMPUTED = Check(status="failed", error=None, tolerance=0, reason="the file gives no value of its kind for it")


class Trial(NamedTuple):
    """Inputs that the model takes."""

    feeds: Feeds
    """By the names of the model's inputs."""
    theirs: Feeds
    """The same, as the file takes them."""
    expected: Arrays
    """The model's outputs, by tensor."""


@dataclass(frozen=True)
class Examination:
    trial: Trial
    matcher: Matcher
    inputs: Sequence[Link]
    outputs: list[OutputLink]
    crash: Crash | None


def taken_trials(
    original: Original, subject: Subject, feeder: Feeder, sample: object, tick: Callable[[], object]
) -> list[Trial]:
    has_loop = any(op.type == "While" for op in walk(original.program.ops))

    def attempt(feeds: Feeds, seconds: float = stopping.BRIEF_SECONDS) -> Trial:
        tick()
        theirs = feeder.for_file(feeds)
        subject.check_sizes(theirs)
        if has_loop:
            original.whole.observe(feeds, lambda name, tensor: tensor, seconds)
        return Trial(feeds, theirs, original.whole.end_to_end(feeds, {}, original.outputs)[1])

    return trials.run_trials(feeder.offers(sample), attempt, lambda feeds: attempt(feeds, stopping.PATIENT_SECONDS))


def examine(
    original: Original,
    subject: Subject,
    inputs: Sequence[Link],
    trial: Trial,
    tick: Callable[[], object],
    known: Mapping[str, Pair] | None = None,
) -> Examination:
    """`known` are pairs to begin with."""
    values, crash = subject.run(trial.theirs, set(original.constant_outputs().values()))
    is_rough = subject.precision is not None
    matcher = Matcher(original, subject.flow, values, original.by_tensor(trial.feeds), is_rough, tick)
    for name, pair in (known or {}).items():
        if name in original.flow and pair.tensor in values:
            matcher.add(name, pair)
    for link in inputs:
        matcher.add(link.port.tensor.name, Pair(link.theirs.name, link.perm))

    matcher.match_all()
    bridge_faults(matcher, subject.outputs)
    if not is_rough and (gap := gap_of(matcher)):  # Every layer may be a little off, as with other weights.
        matcher.settle([*gap, *matcher.unsound()], by_closeness=True)
    untangle_twins(matcher)

    outputs = link_outputs(matcher, subject, trial.expected)
    _pair_by_outputs(matcher, outputs, trial.expected)
    return Examination(trial, matcher, inputs, outputs, crash)


def _pair_by_outputs(matcher: Matcher, outputs: Sequence[OutputLink], expected: Arrays) -> None:
    """An output of the model that matched no tensor by value is paired with the file's output that stands for it."""
    values = matcher.values
    unpaired = {}
    for output in outputs:
        name = output.port.tensor.name
        if name in matcher.model and name not in matcher.pairs and output.pair.tensor in matcher.file:
            unpaired[name] = output.pair
    computed = []
    for name, pair in unpaired.items():
        is_text = expected[name].dtype == object
        if pair.tensor in values and (values.arrays[pair.tensor].dtype == object) == is_text:
            computed.append(name)
    for name in computed:
        matcher.add(name, unpaired[name])
    if computed:
        matcher.match_after(computed)
    for name in unpaired.keys() - computed:
        matcher.add_missing(name, unpaired[name], NOT_COMPUTED)
