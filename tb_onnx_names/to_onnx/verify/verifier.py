"""Verifies a written export: every output and every scope's output, on each trial's inputs."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from tb_onnx_names.checks import runtime, stopping, trials
from tb_onnx_names.checks.compare import worse
from tb_onnx_names.checks.draws import with_given_draws
from tb_onnx_names.checks.inputs import has_free_sizes, offers_for
from tb_onnx_names.checks.sample import Feeds, declared_inputs
from tb_onnx_names.checks.sensitivity import Arrays
from tb_onnx_names.checks.trials import Endless, Failure, Trial, first_failed
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Check, Verification
from tb_onnx_names.onnx_walk import has_loop
from tb_onnx_names.program.draws import has_draws
from tb_onnx_names.program.program import Program, Tensor, Weights, walk
from tb_onnx_names.to_onnx.conversion import Conversion
from tb_onnx_names.to_onnx.ir.draft import nodes_of
from tb_onnx_names.to_onnx.verify import blame, casts
from tb_onnx_names.to_onnx.verify.comparison import Comparison
from tb_onnx_names.to_onnx.verify.file_runs import FileRuns
from tb_onnx_names.to_onnx.verify.rankings import after_selections

HeadStart = Callable[[Feeds], object]
"""Is given the inputs that will probably be the first trial's, as soon as their sizes are settled."""

_LARGE_ENOUGH = 2**22
"""Values in one tensor. Some scopes are empty at any size, and attention grows with the square of the length."""
_DIVISIONS = {"Div", "FloorDiv", "TruncateDiv", "Mod", "FloorMod", "TruncateMod"}


@dataclass
class Outcome:
    verification: Verification
    checks: dict[str, Check] = field(default_factory=dict)
    """By TensorFlow's tensor."""
    feeds: Feeds = field(default_factory=dict)
    """The inputs of the first trial, by the names of the file's inputs."""
    outputs: dict[str, np.ndarray] = field(default_factory=dict)
    """What TensorFlow gave for `feeds`, by the name of each output's tensor."""


def verify(
    conversion: Conversion,
    weights: Weights,
    model: onnx.ModelProto,
    path: Path,
    sample: Feeds | None,
    head_start: HeadStart | None = None,
) -> Outcome:
    """`model` is the file at `path`, with its weights by reference."""
    offers = offers_for(model, sample)
    if not has_draws(conversion.program.ops):
        return _Verifier(conversion, weights, model, path, head_start=head_start).verify(offers)

    # A copy that is given TensorFlow's numbers is verified. It lies beside the file, and reads the weights in that.
    ops = {str(node.name): node.origin.op for node in nodes_of(conversion.named.draft.graph)}
    given = with_given_draws(model, ops)
    copy = path.with_name(f"{path.name}.given")
    try:
        copy.write_bytes(given.SerializeToString())
        return _Verifier(conversion, weights, given, copy, drawing=path).verify(offers)
    finally:
        copy.unlink(missing_ok=True)


class _Verifier:
    def __init__(
        self,
        conversion: Conversion,
        weights: Weights,
        model: onnx.ModelProto,
        path: Path,
        *,
        drawing: Path | None = None,
        head_start: HeadStart | None = None,
    ) -> None:
        """`drawing` is the file with the random nodes, where the one at `path` is its copy without them."""
        self._program, self._holders = conversion.program, conversion.holders
        self._drawing, self._head_start = drawing, head_start
        self._place_of = functools.partial(blame.place_of, self._program, conversion.scopes)
        self._comparison = Comparison(self._program, weights, self._holders)
        self._outputs = {port.tensor.name: port.name for port in self._program.outputs}
        self._tensors = _tensors_to_compare(conversion)
        self._file = FileRuns(model, path, [self._holders[name].tensor for name in self._tensors])
        self._has_loop = has_loop(model)
        self._has_free_sizes = has_free_sizes(declared_inputs(model))
        self._may_divide_by_zero = _may_divide_by_zero(self._program)
        self._crash = ""
        """ONNX Runtime's first error on inputs that TensorFlow takes."""
        self._sound: Trial | None = None
        """The last trial, if it passed at once."""
        self._last_row: Trial | None = None
        """The trial that was only the last row of another. It has run the file as users load it."""

    def verify(self, offers: Iterable[Iterable[Feeds]]) -> Outcome:
        try:
            patiently = functools.partial(self._trial, seconds=stopping.PATIENT_SECONDS)
            briefly = functools.partial(self._trial, seconds=stopping.BRIEF_SECONDS)
            return self._outcome(trials.run_trials(offers, briefly, patiently, self._is_telling))
        except Failure as failure:
            return Outcome(trials.verdict([], failure))
        except MemoryError as error:
            raise ExportError(
                "Memory ran out during verification. Fix smaller sizes with --shape, or skip it with --no-verify."
            ) from error
        finally:
            self._file.close()

    def _trial(self, feeds: Feeds, seconds: float) -> Trial:
        """`seconds` is how long a loop may run."""
        if self._sound and (trial := self._as_last_row(feeds, self._sound)):
            return trial
        if not self._has_free_sizes:
            self._give_head_start(feeds)
        got: Feeds = {}
        crash = ""
        try:
            got = self._tap(feeds, seconds)
        except runtime.RUNTIME_ERRORS as error:
            crash = str(error)  # It counts only if TensorFlow takes the inputs.
        empty = self._empty_tensors(got) if got else []
        if got and not self._are_too_small(empty):  # These sizes will do.
            self._give_head_start(feeds)

        checks, expected = self._comparison.end_to_end(feeds, got, self._tensors)
        self._crash = self._crash or crash
        errors = [checks[name]["error"] if checks else None for name in self._outputs]
        trial = Trial(feeds, {name: expected[name] for name in self._outputs}, checks, errors, empty=empty)
        strayed = first_failed(checks)
        self._sound = None if strayed or crash else trial
        if strayed:
            trial.checks = self._retried(feeds, checks, expected)
            trial.note = trials.magnified(self._place_of(strayed).words, checks[strayed])
        return trial

    def _give_head_start(self, feeds: Feeds) -> None:
        if self._head_start:
            self._head_start(feeds)
        self._head_start = None

    def _tap(self, feeds: Feeds, seconds: float) -> Feeds:
        """ONNX Runtime's values. Where it is slow, TensorFlow shows whether the model's loops end on these inputs."""
        if self._may_divide_by_zero:  # TensorFlow rejects that, but older releases of ONNX Runtime end the process.
            self._comparison.observe(feeds, lambda name, tensor: tensor, seconds)
        with self._file.start_tapped(feeds) as job:
            if self._has_loop and not job.ends_within(stopping.BRIEF_SECONDS):
                try:
                    self._comparison.observe(feeds, lambda name, tensor: tensor, seconds)
                except Endless:
                    if not job.ends_within(0):
                        raise
            return job.result()

    def _retried(self, feeds: Feeds, checks: dict[str, Check], expected: Arrays) -> dict[str, Check]:
        """A tensor that strayed passes if its own step is right, and the model's sensitivity explains the rest."""
        try:
            got = self._file.with_other_taps(feeds, [held.tensor for held in self._holders.values()])
            steps = self._comparison.step_by_step(feeds, got, self._tensors)
        except trials.Rejected:  # TensorFlow took its own values, so ONNX Runtime's are wrong.
            return checks
        del got
        return trials.with_steps(self._comparison.explained(feeds, checks, expected), steps)

    def _as_last_row(self, feeds: Feeds, earlier: Trial) -> Trial | None:
        """Spares TensorFlow a run where `feeds` are the last row of an earlier trial's, whose scopes all matched.

        None if they are not, or if the file does not give that row of the outputs. Then rows may depend on each other.
        """
        if not all(array.ndim and np.array_equal(array[-1:], feeds[name]) for name, array in earlier.feeds.items()):
            return None
        expected = {name: array[-1:] if array.ndim else array for name, array in earlier.expected.items()}
        try:
            checks = self._check_as_users_do(feeds, expected)
        except runtime.RUNTIME_ERRORS:
            return None
        if first_failed(checks):
            return None
        errors = [check["error"] for check in checks.values()]
        self._last_row = Trial(feeds, expected, checks, errors, empty=earlier.empty)
        return self._last_row

    def _empty_tensors(self, got: Arrays) -> list[str]:
        """Those without values, but for any that the model itself declares so."""
        empty = [tensor for name, tensor in self._tensors.items() if not got[self._holders[name].tensor].size]
        return [tensor.name for tensor in empty if 0 not in (tensor.shape or ())]

    def _are_too_small(self, empty: list[str]) -> bool:
        """Whether larger inputs may fill one of these empty tensors, as a longer signal fills a spectrogram."""
        return bool(empty) and not after_selections(self._program).issuperset(empty)

    def _is_telling(self, trial: Trial) -> bool:
        """Whether to settle for this trial, and try no larger inputs."""
        if self._crash or first_failed(trial.checks) or not self._are_too_small(trial.empty):
            return True
        return self._comparison.largest_size(trial.feeds) >= _LARGE_ENOUGH

    def _outcome(self, done: list[Trial]) -> Outcome:
        if not self._crash and not first_failed(trials.worst_checks(done)):
            try:
                self._add_users_runs(done)
            except runtime.RUNTIME_ERRORS as error:
                self._crash = str(error)
        checks = trials.worst_checks(done)
        failure = None
        if self._crash:
            failure = blame.crash(self._file.model, self._crash)
        elif tensor := first_failed(checks, self._tensors):
            feeds = next(trial.feeds for trial in done if first_failed(trial.checks, [tensor]))
            cause = casts.overflow_before(tensor, self._program, self._comparison, feeds)
            failure = blame.difference(self._place_of(tensor), checks[tensor], cause)
        verification = trials.verdict(done, failure, self._note_of_emptiness(done))
        return Outcome(verification, checks, done[0].feeds, dict(done[0].expected))

    def _note_of_emptiness(self, done: list[Trial]) -> str:
        """A selection inside the model may well be empty, such as the boxes of one class. That needs no note."""
        for name in done[0].empty:
            is_never_filled = all(name in trial.empty for trial in done)
            if is_never_filled and (name in self._outputs or self._are_too_small([name])):
                return blame.left_empty(self._place_of(name))
        return ""

    def _add_users_runs(self, done: list[Trial]) -> None:
        """Runs the file as users load it on the last trial. If that has only empty outputs, on earlier ones too."""
        for trial in reversed(done):
            if trial is not self._last_row:
                self._add_users_run(trial)
            if any(array.size for array in trial.expected.values()):
                break
        if self._drawing:  # Its results cannot be compared with any, but its random nodes must run.
            for trial in done:
                self._file.as_users_do(trial.feeds, self._drawing)

    def _add_users_run(self, trial: Trial) -> None:
        checks = self._check_as_users_do(trial.feeds, trial.expected)
        trial.errors += [check["error"] for check in checks.values()]
        if strayed := first_failed(checks):
            trial.note = trial.note or trials.magnified(self._place_of(strayed).words, checks[strayed])
        for name, check in self._comparison.explained(trial.feeds, checks, trial.expected).items():
            trial.checks[name] = worse(trial.checks[name], check)

    def _check_as_users_do(self, feeds: Feeds, expected: Arrays) -> dict[str, Check]:
        got = self._file.as_users_do(feeds)
        check = self._comparison.tolerances.check
        return {name: check(name, got[self._outputs[name]], want) for name, want in expected.items()}


def _may_divide_by_zero(program: Program) -> bool:
    """Whether it divides integers by anything but a constant."""
    ops = list(walk(program.ops))
    constants = {op.outputs[0].name for op in ops if op.type == "Const"}
    divisions = [op for op in ops if op.type in _DIVISIONS and op.outputs[0].dtype.is_integer]
    return any(op.inputs[1] not in constants for op in divisions)


def _tensors_to_compare(conversion: Conversion) -> dict[str, Tensor]:
    """The outputs of the program and of its scopes that the file holds, in the order of computation."""
    program = conversion.program
    wanted = {tensor.name for tensors in conversion.scopes.values() for tensor in tensors}
    wanted |= {port.tensor.name for port in program.outputs}
    in_order = [port.tensor for port in program.inputs] + [tensor for op in program.ops for tensor in op.outputs]
    return {tensor.name: tensor for tensor in in_order if tensor.name in wanted and tensor.name in conversion.holders}
