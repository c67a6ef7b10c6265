"""Measures how far the outputs of a plan's file are from the float file's."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import InferenceSession

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.compare import is_all_nan
from tb_onnx_names.checks.error_norm import ErrorNorm, error_norm, largest_finite
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.schema import OutputError
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.naming import Named
from tb_onnx_names.to_onnx.precision.choices import Plan
from tb_onnx_names.to_onnx.precision.float_model import FLOATS, FloatModel, name_of, opened
from tb_onnx_names.to_onnx.precision.probes import Probe

_LEEWAY = 1.25
"""How far the error on other rows may exceed the budget."""
_FEWEST_TIMED_RUNS, _MOST_TIMED_RUNS, _ENOUGH_SECONDS = 4, 50, 1
_GIVING_SCORES = ("Softmax", "LogSoftmax", "Sigmoid", "Gemm", "MatMul", "GlobalAveragePool")
_AFTER_SCORES = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Add")


@dataclass(frozen=True)
class Candidate:
    """A plan, and the file that was written for it."""

    plan: Plan
    named: Named
    new: Mapping[Value, Value]
    """For each tensor of the float graph, the one that holds its value."""
    model: onnx.ModelProto
    """The file at `path`, with its weights by reference."""
    path: Path

    def strictly(self) -> tuple[onnx.ModelProto, list[str]]:
        """The model as it runs where float16 is real, and the taps that this needs."""
        probe = Probe(self.model)
        return probe.model, probe.round_halves()


@dataclass(frozen=True)
class Measurement:
    outputs: list[OutputError]
    strain: float
    """The error that the budget must cover. It is above the measured one where the rows leave that in doubt."""
    by_batch: list[float]
    """The largest error of an output in each batch."""


class Measurer:
    """`between_batches` may raise, which ends the work."""

    def __init__(self, model: FloatModel, batches: Sequence[Feeds], between_batches: Callable[[], None]) -> None:
        self._batches, self._between_batches = batches, between_batches
        self._names = [name_of(output) for output in model.outputs]
        self._classifying = [name_of(output) for output in model.outputs if _holds_scores(output)]
        with opened(model.model, model.path) as session:
            self._wanted = [self._run(session, feeds) for feeds in batches]
        for name in self._names:
            if all(is_all_nan(outputs[name]) for outputs in self._wanted):
                raise ExportError(
                    f"The model itself gives nothing but NaN for its output '{name}', so no error can be measured. "
                    "Give other inputs with --sample."
                )
        self.blank = [name for name in self._names if all(_is_blank(outputs[name]) for outputs in self._wanted)]
        """The outputs that would show no error on these batches, however coarse the file."""
        if self.blank == self._names:
            raise ExportError(
                f"The model itself gives only zeros, infinities or no values for {listed(self.blank)}, "
                "so no error can be measured. Give other inputs with --sample."
            )

    def measure(self, candidate: Candidate) -> Measurement:
        """As users run the file, or as a GPU would if that is worse."""
        with opened(candidate.model, candidate.path) as session:
            measurements = [self._compared(session)]
        strict, halves = candidate.strictly()
        if halves:
            with opened(strict, candidate.path, halves) as session:
                measurements.append(self._compared(session))
        return max(measurements, key=lambda each: each.strain)

    def _compared(self, session: InferenceSession) -> Measurement:
        norms = {name: ErrorNorm() for name in self._names}
        classes = {name: ErrorNorm() for name in self._classifying}
        by_batch: list[float] = []
        for feeds, want in zip(self._batches, self._wanted, strict=True):
            try:
                got = self._run(session, feeds)
            except runtime.RUNTIME_ERRORS:  # Rounding may push an index out of its range.
                return Measurement([], math.inf, [*by_batch, math.inf])
            for name, norm in norms.items():
                norm.add(got[name], want[name])
            by_batch.append(max(error_norm(got[name], want[name]) for name in norms))
            for name, changed in classes.items():
                changed.add(_top_class(got[name]), _top_class(want[name]))
        outputs = [OutputError(name=name, error=norm.error) for name, norm in norms.items()]
        for output in outputs:
            if output["name"] in classes:
                output["top_class_changed"] = classes[output["name"]].error
        strain = max(max(norm.error, norm.upper_bound / _LEEWAY) for norm in norms.values())
        return Measurement(outputs, strain, by_batch)

    def _run(self, session: InferenceSession, feeds: Feeds) -> Feeds:
        self._between_batches()
        return runtime.run(session, feeds, self._names)


def time_side_by_side(paths: Sequence[Path], feeds: Feeds) -> list[float]:
    """The seconds of each file's fastest run. They run in turn, so that other work on the machine hits them alike."""
    with contextlib.ExitStack() as stack:
        sessions = [runtime.session(path, arena=True) for path in paths]
        for session in sessions:
            stack.callback(runtime.close, session)
        times: list[list[float]] = [[] for _ in paths]
        for done in range(_MOST_TIMED_RUNS):
            if done >= _FEWEST_TIMED_RUNS and sum(map(sum, times)) > _ENOUGH_SECONDS:
                break
            for session, seconds in zip(sessions, times, strict=True):
                start = time.perf_counter()
                session.run(None, feeds)
                seconds.append(time.perf_counter() - start)
        return [min(seconds) for seconds in times]


def _is_blank(array: np.ndarray) -> bool:
    """Whether it has no size to measure an error against. An integer 0 may be a class, so it counts as a value."""
    return not largest_finite(array) if array.dtype.kind == "f" else not array.size


def _holds_scores(output: Value) -> bool:
    """Whether it is a classifier's: probabilities, or what a last dense layer gives for each row."""
    if output.elem not in FLOATS or not output.dims or output.dims[-1] is None:
        return False
    node = output.producer()
    while node is not None and node.op_type in _AFTER_SCORES:
        node = node.inputs[0].producer()
    if node is None or node.op_type not in _GIVING_SCORES:
        return False
    if output.dims[-1] == 1:
        return node.op_type == "Sigmoid" and output.rank == 2
    is_over_last_axis = "Softmax" in node.op_type and node.attr("axis", -1) in (-1, len(node.output.dims or ()) - 1)
    return output.rank == 2 or is_over_last_axis


def _top_class(scores: np.ndarray) -> np.ndarray:
    """A single score is the probability of the second of two classes."""
    return scores[..., 0] > 0.5 if scores.shape[-1] == 1 else scores.argmax(axis=-1)
