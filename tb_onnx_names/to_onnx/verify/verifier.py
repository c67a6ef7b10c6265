"""Verifies a written export: every output and every scope's output, on each trial's inputs."""

import functools
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import InferenceSession

from tb_onnx_names.checks import runtime, stopping, trials
from tb_onnx_names.checks.compare import worse
from tb_onnx_names.checks.draws import with_given_draws
from tb_onnx_names.checks.inputs import offers_for
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.sensitivity import Arrays
from tb_onnx_names.checks.trials import Endless, Failure, Trial, first_failed
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.onnx_file import scope_of
from tb_onnx_names.mapping.schema import Check, Verification
from tb_onnx_names.onnx_walk import has_loop
from tb_onnx_names.program.draws import has_draws
from tb_onnx_names.program.edit import outputs_of
from tb_onnx_names.program.program import Weights
from tb_onnx_names.to_onnx.conversion import Conversion
from tb_onnx_names.to_onnx.ir.draft import nodes_of
from tb_onnx_names.to_onnx.verify.blame import place_of
from tb_onnx_names.to_onnx.verify.comparison import Comparison


@dataclass
class Outcome:
    verification: Verification
    checks: dict[str, Check] = field(default_factory=dict)
    """By TensorFlow's tensor."""
    feeds: Feeds = field(default_factory=dict)
    """The inputs of the first trial, by the names of the file's inputs."""
    outputs: dict[str, np.ndarray] = field(default_factory=dict)
    """What TensorFlow gave for `feeds`, by the name of each output's tensor."""


def verify(conversion: Conversion, weights: Weights, model: onnx.ModelProto, path: Path, sample: object) -> Outcome:
    """`model` is the file at `path`, with its weights by reference."""
    if not has_draws(conversion.program.ops):
        return _verify(_Verifier(conversion, weights, model, path), offers_for(model, sample))

    # A copy that is given TensorFlow's numbers is verified. It lies beside the file, and reads the weights in that.
    ops = {str(node.name): node.origin.op for node in nodes_of(conversion.named.draft.graph)}
    given = with_given_draws(model, ops)
    copy = path.with_name(f"{path.name}.given")
    try:
        copy.write_bytes(given.SerializeToString())
        return _verify(_Verifier(conversion, weights, given, copy, drawing=path), offers_for(model, sample))
    finally:
        copy.unlink(missing_ok=True)


def _verify(verifier: "_Verifier", offers: Iterable[Iterable[Feeds]]) -> Outcome:
    try:
        patiently = functools.partial(verifier.trial, patient=True)
        return verifier.outcome(trials.run_trials(offers, verifier.trial, patiently))
    except Failure as failure:
        return Outcome(trials.verdict([], failure))
    except MemoryError as error:
        raise ExportError(
            "Memory ran out during verification. Fix smaller sizes with --shape, or skip it with --no-verify."
        ) from error
    finally:
        verifier.close()


class _Verifier:
    def __init__(
        self, conversion: Conversion, weights: Weights, model: onnx.ModelProto, path: Path, drawing: Path | None = None
    ) -> None:
        """`drawing` is the file with the random nodes, where the one at `path` is its copy without them."""
        self._program, self._holders, self._scopes = conversion.program, conversion.holders, conversion.scopes
        self._model, self._path, self._drawing = model, path, drawing
        self._comparison = Comparison(self._program, weights, self._holders)
        self._outputs = {port.tensor.name: port.name for port in self._program.outputs}
        wanted = {tensor.name for tensors in self._scopes.values() for tensor in tensors} | self._outputs.keys()
        in_order = [*(port.tensor.name for port in self._program.inputs), *outputs_of(self._program.ops)]
        self._tensors = dict.fromkeys(name for name in in_order if name in wanted and name in self._holders)
        """The tensors to compare, in the order of computation."""
        self._has_loop = has_loop(model)
        self._sessions: weakref.WeakSet[InferenceSession] = weakref.WeakSet()
        self._tapped: InferenceSession | None = None
        self._crash = ""
        """ONNX Runtime's first error on inputs that TensorFlow takes."""
        self._sound: Trial | None = None
        """The last trial, if it passed at once."""
        self._last_row: Trial | None = None
        """The trial that was only the last row of another. It has run the file as users load it."""

    def trial(self, feeds: Feeds, patient: bool = False) -> Trial:
        if self._sound and (trial := self._as_last_row(feeds, self._sound)):
            return trial
        got: Arrays = {}
        crash = ""
        try:
            got = self._tap(feeds, stopping.PATIENT_SECONDS if patient else stopping.BRIEF_SECONDS)
        except runtime.RUNTIME_ERRORS as error:
            crash = str(error)  # It counts only if TensorFlow takes the inputs.
        checks, expected = self._comparison.end_to_end(feeds, got, self._tensors)
        del got
        self._crash = self._crash or crash
        errors = [checks[name]["error"] if checks else None for name in self._outputs]
        trial = Trial(feeds, {name: expected[name] for name in self._outputs}, checks, errors)
        strayed = first_failed(checks)
        self._sound = None if strayed or crash else trial
        if strayed:
            trial.checks = self._retried(feeds, checks, expected)
            trial.note = self._note(strayed, checks)
        return trial

    def outcome(self, done: list[Trial]) -> Outcome:
        if not self._crash and not first_failed(trials.worst_checks(done)):
            self._add_users_runs(done)
        if self._drawing and not self._crash:
            self._run_with_own_draws(self._drawing, done)
        checks = trials.worst_checks(done)
        failure = self._where_it_crashed() if self._crash else self._first_difference(checks)
        return Outcome(trials.verdict(done, failure), checks, done[0].feeds, dict(done[0].expected))

    def close(self) -> None:
        for session in list(self._sessions):
            runtime.close(session)

    def _session(self, tensors: Iterable[str] | None) -> InferenceSession:
        """One that gives these tensors of TensorFlow's too. With None, the file as users load it."""
        if tensors is None:
            session = runtime.session(self._path)
        else:
            session = runtime.session(self._model, [self._holders[name].tensor for name in tensors], self._path.parent)
        self._sessions.add(session)
        return session

    def _tap(self, feeds: Feeds, seconds: float) -> Arrays:
        """ONNX Runtime's values. Where it is slow, TensorFlow shows whether the model's loops end on these inputs."""
        self._tapped = self._tapped or self._session(self._tensors)
        with runtime.start(self._tapped, feeds) as job:
            if self._has_loop and not job.ends_within(stopping.BRIEF_SECONDS):
                try:
                    self._comparison.observe(feeds, lambda name, tensor: tensor, seconds)
                except Endless:
                    if not job.ends_within(0):
                        raise
            return job.result()

    def _retried(self, feeds: Feeds, checks: dict[str, Check], expected: Arrays) -> dict[str, Check]:
        """A tensor that strayed passes if its own step is right, and the model's sensitivity explains the rest."""
        every = self._session(self._holders)
        try:
            steps = self._comparison.step_by_step(feeds, runtime.run(every, feeds), self._tensors)
        except trials.Rejected:  # TensorFlow took its own values, so ONNX Runtime's are wrong.
            return checks
        return trials.with_steps(self._comparison.explained(feeds, checks, expected), steps)

    def _as_last_row(self, feeds: Feeds, earlier: Trial) -> Trial | None:
        """Spares TensorFlow a run where `feeds` are the last row of an earlier trial's, whose scopes all matched.

        None if they are not, or if the file does not give that row of the outputs. Then rows may depend on each other.
        """
        if not all(array.ndim and np.array_equal(array[-1:], feeds[name]) for name, array in earlier.feeds.items()):
            return None
        expected = {name: array[-1:] if array.ndim else array for name, array in earlier.expected.items()}
        try:
            checks = self._run_as_users_do(feeds, expected)
        except runtime.RUNTIME_ERRORS:
            return None
        if first_failed(checks):
            return None
        self._last_row = Trial(feeds, expected, checks, [check["error"] for check in checks.values()])
        return self._last_row

    def _add_users_runs(self, done: list[Trial]) -> None:
        """Runs the file as users load it on the last trial. If that has only empty outputs, on earlier ones too."""
        for trial in reversed(done):
            if trial is not self._last_row:
                self._add_users_run(trial)
            if self._crash or any(array.size for array in trial.expected.values()):
                return

    def _add_users_run(self, trial: Trial) -> None:
        try:
            checks = self._run_as_users_do(trial.feeds, trial.expected)
        except runtime.RUNTIME_ERRORS as error:
            self._crash = str(error)
            return
        trial.errors += [check["error"] for check in checks.values()]
        if strayed := first_failed(checks):
            trial.note = trial.note or self._note(strayed, checks)
        for name, check in self._comparison.explained(trial.feeds, checks, trial.expected).items():
            trial.checks[name] = worse(trial.checks[name], check)

    def _run_with_own_draws(self, path: Path, done: list[Trial]) -> None:
        """Its results cannot be compared with any, but its random nodes must run."""
        try:
            session = runtime.session(path)
            self._sessions.add(session)
            for trial in done:
                runtime.run(session, trial.feeds)
        except runtime.RUNTIME_ERRORS as error:
            self._crash = str(error)

    def _run_as_users_do(self, feeds: Feeds, expected: Arrays) -> dict[str, Check]:
        """Checks the outputs of the file itself, with the runtime's own optimizations, which tapping turns off."""
        self._tapped = None  # Or the weights would be in memory twice.
        got = runtime.run(self._session(None), feeds)
        check = self._comparison.tolerances.check
        return {name: check(name, got[self._outputs[name]], want) for name, want in expected.items()}

    def _note(self, tensor: str, checks: dict[str, Check]) -> str:
        return trials.magnified(place_of(self._program, self._scopes, tensor)[1], checks[tensor])

    def _where_it_crashed(self) -> Failure:
        """ONNX Runtime's message quotes the node's name."""
        named = [node for node in self._model.graph.node if f"'{node.name}'" in self._crash]
        scope = scope_of(max(named, key=lambda node: len(node.name))) if named else ""
        where = f" in the scope '{scope}'" if scope else ""
        return Failure(scope, f"ONNX Runtime fails{where} on inputs that TensorFlow takes: {self._crash}")

    def _first_difference(self, checks: dict[str, Check]) -> Failure | None:
        tensor = first_failed(checks, self._tensors)
        if tensor is None:
            return None
        scope, where = place_of(self._program, self._scopes, tensor)
        return Failure(
            scope,
            f"{where[0].upper()}{where[1:]} is the first to differ from TensorFlow: {checks[tensor]['reason']}.",
        )
