"""From a loaded model and a file to their mapping."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tb_onnx_names.checks.trials import first_failed
from tb_onnx_names.comparison import causes
from tb_onnx_names.comparison.describe import describe
from tb_onnx_names.comparison.examination import Examination, Trial, examine, taken_trials
from tb_onnx_names.comparison.feeding import Feeder
from tb_onnx_names.comparison.input_search import settled_links
from tb_onnx_names.comparison.inputs import first_links
from tb_onnx_names.comparison.measuring import check_outputs, check_tensors, run_as_users_do
from tb_onnx_names.comparison.original import Original
from tb_onnx_names.comparison.placement import Placement
from tb_onnx_names.comparison.subject import Crash, Subject
from tb_onnx_names.comparison.training_mode import training_mode
from tb_onnx_names.comparison.verdict import Judge, Verdict
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Cause, Comparison, ModelMapping, Verification
from tb_onnx_names.options import DEFAULT_MAX_ERROR, Options
from tb_onnx_names.program.program import Loaded
from tb_onnx_names.to_onnx.verify.reference import held_against_reference
from tb_onnx_names.to_onnx.verify.verifier import Outcome

_HELD_WITHIN = {None: 0.1, "float16": 0.1, "int8": 0.3}
"""With a `max_error`, how far off an inner tensor may be and still count as holding its scope's value."""


@dataclass(frozen=True)
class Findings:
    mapping: ModelMapping
    trials: list[Trial]
    """Those that the file ran on."""


def inquire(
    loaded: Loaded,
    subject: Subject,
    options: Options,
    alternatives: Iterable[causes.Alternative],
    copy: Path,
    tick: Callable[[], object],
) -> Findings:
    """Leaves a copy of the file at `copy`. `tick` is called between any two pieces of work."""
    original = Original(loaded.program, loaded.weights)
    limit = _output_limit(subject, options)

    # Run the whole model and the whole file on the same inputs.
    links = settled_links(original, subject, first_links(original, subject), tick)
    trials = taken_trials(original, subject, Feeder(original, subject, links), options.sample, tick)
    runs = run_as_users_do(subject, copy, trials, tick)
    ran: list[Trial] = []
    crashes: list[Crash] = []
    for trial, run in zip(trials, runs, strict=True):
        if isinstance(run, Crash):
            crashes.append(run)
        else:
            ran.append(trial)

    # Pair the tensors of one trial. If it shows no fault but another trial's outputs do, take that one.
    examination = examine(original, subject, links, ran[0] if ran else trials[0], tick)
    outputs = check_outputs(examination, trials, runs, limit)
    if not examination.matcher.unsound() and outputs.failing and outputs.failing[0] is not examination.trial:
        examination = examine(original, subject, links, outputs.failing[0], tick)
        outputs = check_outputs(examination, trials, runs, limit)

    # If the file holds other weights of the model, every tensor can be paired with those. Start from those pairs.
    found_causes: list[Cause] = []
    if first_failed(outputs.checks) and (other := causes.other_weights(examination, alternatives)):
        found_causes.append(other.cause)
        pairs = examine(other.original, subject, links, other.trial, tick).matcher.pairs
        examination = examine(original, subject, links, examination.trial, tick, pairs)
        outputs = check_outputs(examination, trials, runs, limit)

    # Give each node its scope, measure each pair, and judge.
    placement = Placement(examination.matcher, subject)
    second_trial = next((trial for trial in ran if trial is not examination.trial), None)
    inner_limit = None if limit is None else max(limit, _HELD_WITHIN[subject.precision])
    tensors = check_tensors(examination, subject, second_trial, inner_limit)
    crash = examination.crash or next(iter(crashes), None)
    verdict = Judge(examination, placement, tensors).verdict(trials, outputs, crash, limit)
    if verdict.differs and not found_causes:
        found_causes = _causes(examination, subject, placement, verdict)
    _add_reference(verdict, loaded, trials[0])

    mapping = describe(loaded.source, subject, examination, placement, outputs, tensors, verdict)
    mapping["comparison"] = Comparison(
        file=subject.path.name,
        inferred_from="values",
        max_error=limit,
        causes=found_causes,
        suspects=verdict.suspects,
        external_data=bool(subject.data_files),
        unplaced_nodes=sum(not node["ops"] for node in mapping["nodes"]),
    )
    return Findings(mapping, ran)


def _output_limit(subject: Subject, options: Options) -> float | None:
    """The error that an output may have. None allows only rounding."""
    if options.max_error:
        return options.max_error
    return DEFAULT_MAX_ERROR[subject.precision] if subject.precision else None


def _causes(examination: Examination, subject: Subject, placement: Placement, verdict: Verdict) -> list[Cause]:
    """The causes other than another checkpoint. Finding a scope in training mode may move the verdict's blame."""
    found = [*causes.swapped_inputs(examination, subject), *causes.swapped_outputs(examination)]
    for cause in training_mode(examination.matcher, placement):
        found.append(cause)
        _blame_if_earlier(cause["names"][0], examination, verdict)
    return found or list(causes.unrelated(examination, placement))


def _blame_if_earlier(scope: str, examination: Examination, verdict: Verdict) -> None:
    """A dropout has no op at inference, so its fault was first put down to the layer after it."""
    matcher = examination.matcher
    tensors = [each.name for each in matcher.original.scopes.get(scope, ()) if each.name in matcher.model]
    faults = matcher.unsound()
    is_first = not faults or any(matcher.model.position[name] <= matcher.model.position[faults[0]] for name in tensors)
    if scope and is_first and verdict.suspects[0] != scope:
        verdict.suspects = list(dict.fromkeys([scope, *verdict.suspects]))
        verdict.verification["first_difference"] = scope
        verdict.verification["message"] = f"The scope '{scope}' is the first to differ from TensorFlow."


def _add_reference(verdict: Verdict, loaded: Loaded, trial: Trial) -> None:
    """The file was held against our reading of the model. If that reading is wrong, the file is not to blame."""
    outcome = Outcome(Verification(status="passed"), feeds=trial.feeds, outputs=dict(trial.expected))
    held = held_against_reference(loaded, outcome)
    if held["status"] == "failed":
        raise ExportError(
            f"The file cannot be compared, since our reading of the model differs from {held['reference']}, first at "
            f"'{held['first_difference']}'. Either the model gives other results from one call to the next, or "
            "tb-onnx-names misread it. Cut the model before that scope with --output."
        )
    verdict.verification["reference"] = held["reference"]
    if "no_reference" in held:
        verdict.verification["no_reference"] = held["no_reference"]
