"""The inputs that a precision is calibrated and measured on, in batches that fit the memory."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tb_onnx_names.checks import runtime, stopping
from tb_onnx_names.checks.compare import is_all_nan
from tb_onnx_names.checks.inputs import offers_for
from tb_onnx_names.checks.sample import Feeds, Input, declared_inputs, fixed_batch, inputs_with_rows, row_count
from tb_onnx_names.checks.trials import Endless, Rejected, WrongValues, run_trials
from tb_onnx_names.onnx_walk import has_loop
from tb_onnx_names.to_onnx.precision.float_model import FloatModel, Shapes, name_of, opened

_VALUES_AT_ONCE = 2**25
"""In all tensors of one batch. Calibration holds them all."""
_MOST_ROWS_AT_ONCE = 64
_VALUES_IN_ALL, _ENOUGH_ROWS = 2**32, 128
"""In all tensors of all rows. It bounds the time that a large model takes, but always leaves it that many rows."""
_VALUES_OF_OUTPUTS = 2**28
"""The float file's outputs are kept for every row that measures."""


@dataclass(frozen=True)
class Rows:
    inputs: Sequence[Input]
    calibrating: list[Feeds]
    measuring: list[Feeds]
    shapes: Shapes
    """Of the float32 tensors, for the smallest batch."""
    are_generated: bool

    def count(self, batches: Sequence[Feeds]) -> int:
        return sum(row_count(feeds, self.inputs) or 1 for feeds in batches)

    @cached_property
    def zero_inputs(self) -> list[str]:
        """The float inputs for which the sample holds only zeros, as it may for a state. Real ones hold more."""
        if self.are_generated:
            return []
        names = []
        for each in self.inputs:
            arrays = [feeds[each.name] for feeds in (*self.calibrating, *self.measuring) if feeds[each.name].size]
            if each.dtype.kind == "f" and arrays and not any(array.any() for array in arrays):
                names.append(each.name)
        return names


def of_sample(model: FloatModel, parts: Sequence[Feeds], calibrate: bool) -> Rows:
    """With `calibrate`, half of the rows are set aside for that, unless there is only one."""
    inputs = declared_inputs(model.model)
    pieces = _pieces(model, parts, inputs)
    try:
        shapes = model.shapes(pieces[0])
    except runtime.RUNTIME_ERRORS:  # The first axis is no batch, and the model needs more of it.
        pieces = list(parts)
        shapes = model.shapes(pieces[0])
        at_once = 1
    else:
        fitting = max(_VALUES_AT_ONCE // _values(shapes.values()), 1)
        can_be_joined = not fixed_batch(inputs) and _has_batch(model, inputs)
        at_once = min(fitting, _MOST_ROWS_AT_ONCE) if can_be_joined else 1
    # Shuffled, since a sample may be sorted by its classes.
    pieces = [pieces[index] for index in np.random.default_rng(0).permutation(len(pieces))]
    most_pieces = max(_VALUES_IN_ALL // _values(shapes.values()), _ENOUGH_ROWS)
    pieces = pieces[:most_pieces]
    half = len(pieces) // 2 if calibrate else 0
    output_values = _values(shapes[output] for output in model.outputs if output in shapes)
    most_measuring = max(_VALUES_OF_OUTPUTS // output_values, 1)
    calibrating = _joined(pieces[:half], inputs, at_once)
    measuring = _joined(pieces[half : half + most_measuring], inputs, at_once)
    return Rows(inputs, calibrating, measuring, shapes, are_generated=False)


def generated(model: FloatModel) -> Rows:
    """The seeded inputs of verification. They say nothing of real ranges, so none calibrates."""
    with opened(model.model, model.path) as session:

        def attempt(feeds: Feeds, seconds: float = stopping.BRIEF_SECONDS) -> Feeds:
            try:
                with runtime.start(session, feeds) as job:
                    if has_loop(model.model) and not job.ends_within(seconds):
                        raise Endless("A loop does not end on them.")
                    outputs = job.result()
            except runtime.RUNTIME_ERRORS as error:
                raise Rejected(f"ONNX Runtime says: {error}") from error
            if any(map(is_all_nan, outputs.values())):
                raise WrongValues("They make an output all NaN.")
            return feeds

        batches = run_trials(offers_for(model.model), attempt, lambda feeds: attempt(feeds, stopping.PATIENT_SECONDS))
    return Rows(declared_inputs(model.model), [], batches, model.shapes(batches[-1]), are_generated=True)


def _values(shapes: Iterable[tuple[int, ...]]) -> int:
    return max(sum(map(math.prod, shapes)), 1)


def _has_batch(model: FloatModel, inputs: Sequence[Input]) -> bool:
    """Whether the inputs' first axis counts examples. That of a sound, for one, counts its samples."""
    firsts = {each.dims[0] for each in inputs if each.dims}
    declared = {value.name: value.type.tensor_type.shape.dim for value in model.model.graph.output}
    outputs = [declared[name_of(value)] for value in model.outputs]
    reaches_an_output = any(dims and dims[0].dim_param in firsts for dims in outputs)
    return reaches_an_output or any(len(each.dims) > 1 for each in inputs)


def _pieces(model: FloatModel, parts: Sequence[Feeds], inputs: Sequence[Input]) -> list[Feeds]:
    """The smallest sets of inputs that the model takes: rows, as a rule."""
    size, with_rows = fixed_batch(inputs), inputs_with_rows(inputs)
    if size is None and not _has_batch(model, inputs):
        return list(parts)
    size = size or 1
    pieces = []
    for part in parts:
        count = row_count(part, inputs)
        if count is None:
            pieces.append(part)
        for start in range(0, count or 0, size):
            pieces.append(part | {name: part[name][start : start + size] for name in with_rows})
    return pieces


def _joined(pieces: Sequence[Feeds], inputs: Sequence[Input], at_once: int) -> list[Feeds]:
    """Joins pieces that have the same shapes, and share the inputs that have no rows."""
    with_rows = inputs_with_rows(inputs)
    alike: dict[object, list[Feeds]] = {}
    for index, piece in enumerate(pieces):
        kind = tuple(array.shape if name in with_rows else id(array) for name, array in piece.items())
        alike.setdefault(kind if row_count(piece, inputs) else index, []).append(piece)
    batches = []
    for group in alike.values():
        for start in range(0, len(group), at_once):
            some = group[start : start + at_once]
            batches.append(some[0] | {name: np.concatenate([each[name] for each in some]) for name in with_rows})
    return batches
