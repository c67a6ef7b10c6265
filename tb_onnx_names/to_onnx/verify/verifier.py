"""Verifies a written export: every output and every scope's output, on each trial's inputs."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.compare import worse
from tb_onnx_names.checks.inputs import offers_for
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.trials import Failure, Rejected, Trial, first_failed, run_trials, verdict, worst_checks
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.onnx_file import scope_of
from tb_onnx_names.mapping.schema import Check, Verification
from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.program import Weights
from tb_onnx_names.to_onnx.conversion import Conversion
from tb_onnx_names.to_onnx.verify.comparison import Comparison


@dataclass
class Outcome:
    verification: Verification
    checks: dict[str, Check] = field(default_factory=dict)
    """By TensorFlow's tensor."""
    feeds: Feeds = field(default_factory=dict)
    """The smallest set of inputs that was tried, by the names of the file's inputs."""
    outputs: dict[str, np.ndarray] = field(default_factory=dict)
    """What TensorFlow gave for `feeds`, by the name of each output's tensor."""


def verify(conversion: Conversion, weights: Weights, model: onnx.ModelProto, path: Path, sample: object) -> Outcome:
    """`model` is the file at `path`, with its weights by reference."""
    verifier = _Verifier(conversion, weights, model, path)
    return verifier.outcome(run_trials(offers_for(model, sample), verifier.trial))


class _Verifier:
    def __init__(self, conversion: Conversion, weights: Weights, model: onnx.ModelProto, path: Path) -> None:
        self._program, self._holders, self._scopes = conversion.program, conversion.holders, conversion.scopes
        self._model, self._path = model, path
        self._comparison = Comparison(self._program, weights, self._holders)
        self._outputs = {port.tensor.name: port.name for port in self._program.outputs}
        wanted = {tensor.name for tensors in self._scopes.values() for tensor in tensors} | self._outputs.keys()
        self._makers = producers(self._program.ops)
        in_order = [*(port.tensor.name for port in self._program.inputs), *self._makers]
        self._tensors = dict.fromkeys(name for name in in_order if name in wanted and name in self._holders)
        """The tensors to compare, in the order of computation."""
        self._tapped = runtime.session(model, (self._holders[name].tensor for name in self._tensors), path.parent)
        self._crash = ""
        """ONNX Runtime's first error on inputs that TensorFlow takes."""

    def trial(self, feeds: Feeds) -> Trial:
        try:
            return self._compare(feeds)
        except (tf.errors.ResourceExhaustedError, MemoryError) as error:
            raise ExportError(
                "Memory ran out during verification. Fix smaller sizes with --shape, or skip it with --no-verify."
            ) from error
        except tf.errors.OpError as error:
            raise Rejected(f"TensorFlow itself says: {error.message.split('}} ')[-1]}") from error

    def outcome(self, trials: list[Trial]) -> Outcome:
        del self._tapped
        if not self._crash and not first_failed(worst_checks(trials)):
            self._run_as_users_do(trials[-1])
        checks = worst_checks(trials)
        failure = self._where_it_crashed() if self._crash else self._first_difference(checks)
        smallest = min(trials, key=lambda trial: sum(array.size for array in trial.feeds.values()))
        return Outcome(verdict(trials, failure), checks, smallest.feeds, dict(smallest.expected))

    def _compare(self, feeds: Feeds) -> Trial:
        by_tensor = {port.tensor.name: feeds[port.name] for port in self._program.inputs}
        got, crash = {}, ""
        try:
            got = runtime.run(self._tapped, feeds)
        except runtime.RUNTIME_ERRORS as error:
            crash = str(error)  # It counts only if TensorFlow takes the inputs.
        checks, expected = self._comparison.end_to_end(by_tensor, got, self._tensors, self._outputs)
        del got
        self._crash = self._crash or crash
        strayed = first_failed(checks)
        if not strayed or not self._comparison.ops_give(by_tensor, expected):
            return Trial(feeds, expected, checks)
        note = (
            f"The model magnifies rounding. Run from the inputs, a tensor strays: {checks[strayed]['reason']}. "
            "Each scope matches when both runtimes start it from the same values, and those errors are given."
        )
        every = runtime.session(self._model, (held.tensor for held in self._holders.values()), self._path.parent)
        checks = self._comparison.step_by_step(by_tensor, runtime.run(every, feeds), self._tensors)
        return Trial(feeds, expected, checks, note)

    def _run_as_users_do(self, trial: Trial) -> None:
        """The file itself, with the runtime's own optimizations, which tapping turns off."""
        try:
            got = runtime.run(runtime.session(self._path), trial.feeds)
        except runtime.RUNTIME_ERRORS as error:
            self._crash = str(error)
            return
        for tensor, want in () if trial.note else trial.expected.items():
            check = self._comparison.tolerances.check(tensor, got[self._outputs[tensor]], want)
            trial.checks[tensor] = worse(trial.checks[tensor], check)

    def _where_it_crashed(self) -> Failure:
        """ONNX Runtime's message quotes the node's name."""
        named = [node for node in self._model.graph.node if f"'{node.name}'" in self._crash]
        scope = scope_of(max(named, key=lambda node: len(node.name))) if named else ""
        where = f" in the scope '{scope}'" if scope else ""
        return Failure(scope, f"ONNX Runtime fails{where} on inputs that TensorFlow takes: {self._crash}")

    def _first_difference(self, checks: dict[str, Check]) -> Failure | None:
        """Blames the scope that made the tensor if it returns it, and else the innermost one that does."""
        tensor = first_failed(checks, self._tensors)
        if tensor is None:
            return None
        returning = [path for path, tensors in self._scopes.items() if any(each.name == tensor for each in tensors)]
        scope = self._makers[tensor].scope if tensor in self._makers else ""
        if returning and scope not in returning:
            scope = max(returning, key=len)
        where = f"scope '{scope}'" if scope else f"output '{self._outputs[tensor]}'"
        return Failure(scope, f"The {where} is the first to differ from TensorFlow: {checks[tensor]['reason']}.")
