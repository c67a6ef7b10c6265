"""Verifies a written export: every output and every scope's output, on each trial's inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.compare import worse
from tb_onnx_names.checks.inputs import trials
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import Check, Verification
from tb_onnx_names.program.program import Weights
from tb_onnx_names.to_onnx.conversion import Conversion
from tb_onnx_names.to_onnx.verify.comparison import Comparison


@dataclass
class Outcome:
    verification: Verification
    checks: dict[str, Check] = field(default_factory=dict)
    """By TensorFlow's tensor."""


def verify(conversion: Conversion, weights: Weights, model: onnx.ModelProto, path: Path, sample: Any) -> Outcome:
    """`model` is the file at `path`, with its weights by reference."""
    verifier = _Verifier(conversion, weights, model, path)
    refusals = [verifier.trial(offers) for offers in trials(model, sample)]
    if all(refusals):
        remedy = (
            "Check the sample."
            if sample is not None
            else "Give inputs that it takes with --sample, or fix their sizes with --shape."
        )
        raise ExportError(
            f"TensorFlow itself cannot run the model on the inputs for verification: {refusals[0]}\n{remedy}"
        )
    return verifier.outcome()


class _Verifier:
    def __init__(self, conversion: Conversion, weights: Weights, model: onnx.ModelProto, path: Path) -> None:
        self._program, self._holders, self._scopes = conversion.program, conversion.holders, conversion.scopes
        self._model, self._path = model, path
        self._comparison = Comparison(self._program, weights, self._holders)
        self._outputs = {port.tensor.name: port.name for port in self._program.outputs}
        wanted = {tensor.name for tensors in self._scopes.values() for tensor in tensors} | self._outputs.keys()
        inputs = [port.tensor for port in self._program.inputs]
        tensors = [*inputs, *(tensor for op in self._program.ops for tensor in op.outputs)]
        self._tensors = dict.fromkeys(
            each.name for each in tensors if each.name in wanted and each.name in self._holders
        )
        self._tapped = runtime.session(model, (self._holders[name].tensor for name in self._tensors), path.parent)
        self._checks: dict[str, Check] = {}
        self._tried: list[tuple[Feeds, dict[str, Any]]] = []
        self._crash = self._note = ""

    def trial(self, offers: Iterator[Feeds]) -> str | None:
        """Compares on the first inputs that TensorFlow takes. Returns its first complaint if it takes none."""
        complaint = None
        for feeds in offers:
            try:
                self._compare(feeds)
                return None
            except (tf.errors.ResourceExhaustedError, MemoryError) as error:
                raise ExportError(
                    "Memory ran out during verification. Fix smaller sizes with --shape, or skip it with --no-verify."
                ) from error
            except tf.errors.OpError as error:
                complaint = complaint or error.message.split("}} ")[-1]
        return complaint

    def outcome(self) -> Outcome:
        del self._tapped
        if not self._crash and not self._failed():
            self._run_as_users_do()
        shapes = [{name: list(array.shape) for name, array in feeds.items()} for feeds, _ in self._tried]
        verification = Verification(status="passed", inputs=shapes)
        if self._crash:
            node = max(
                (each for each in self._model.graph.node if f"'{each.name}'" in self._crash),
                key=lambda each: len(each.name),
                default=None,
            )
            scope = node.metadata_props[0].value if node else ""
            where = f" in the scope '{scope}'" if scope else ""
            message = f"ONNX Runtime fails{where} on inputs that TensorFlow takes: {self._crash}"
            verification |= {"status": "failed", "first_difference": scope, "message": message}
        elif tensor := self._failed():
            scopes = [path for path, tensors in self._scopes.items() if any(each.name == tensor for each in tensors)]
            made_in = next(
                (op.scope for op in self._program.ops if any(each.name == tensor for each in op.outputs)), ""
            )
            scope = made_in if made_in in scopes or not scopes else max(scopes, key=len)
            where = f"scope '{scope}'" if scope else f"output '{self._outputs[tensor]}'"
            message = f"The {where} is the first to differ from TensorFlow: {self._checks[tensor]['reason']}."
            verification |= {"status": "failed", "first_difference": scope, "message": message}
        elif self._note:
            verification["message"] = self._note
        return Outcome(verification, self._checks)

    def _failed(self) -> str | None:
        return next(
            (name for name in self._tensors if name in self._checks and self._checks[name]["status"] == "failed"), None
        )

    def _compare(self, feeds: Feeds) -> None:
        by_tensor = {port.tensor.name: feeds[port.name] for port in self._program.inputs}
        got, crash = {}, ""
        try:
            got = runtime.run(self._tapped, feeds)
        except runtime.RUNTIME_ERRORS as error:
            crash = str(error)
        checks, outputs = self._comparison.end_to_end(by_tensor, got, self._tensors, self._outputs)
        del got
        failed = [check for check in checks.values() if check["status"] == "failed"]
        if failed and self._comparison.ops_give(by_tensor, outputs):
            every = runtime.session(self._model, (held.tensor for held in self._holders.values()), self._path.parent)
            checks, outputs = self._comparison.step_by_step(by_tensor, runtime.run(every, feeds), self._tensors), {}
            self._note = (
                f"The model magnifies rounding. Run from the inputs, a tensor strays: {failed[0]['reason']}. "
                "Each scope matches when both runtimes start it from the same values, and those errors are given."
            )
        self._crash = self._crash or crash
        self._tried.append((feeds, outputs))
        for name, check in checks.items():
            self._checks[name] = worse(self._checks.get(name), check)

    def _run_as_users_do(self) -> None:
        """The file itself, with the runtime's own optimizations, which tapping turns off."""
        try:
            session = runtime.session(self._path)
            feeds, outputs = self._tried[-1]
            got = runtime.run(session, feeds)
        except runtime.RUNTIME_ERRORS as error:
            self._crash = str(error)
            return
        for tensor, want in outputs.items():
            check = self._comparison.check(tensor, got[self._outputs[tensor]], want)
            self._checks[tensor] = worse(self._checks[tensor], check)
