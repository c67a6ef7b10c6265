"""int8: weights are stored in it, and with rows to calibrate on, nodes compute in it wherever that is faster."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from tb_onnx_names.options import Progress
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.precision.choices import Choices, Plan
from tb_onnx_names.to_onnx.precision.float_model import FloatModel
from tb_onnx_names.to_onnx.precision.int8 import rounding, units
from tb_onnx_names.to_onnx.precision.int8.calibration import calibrate
from tb_onnx_names.to_onnx.precision.int8.grids import Grid
from tb_onnx_names.to_onnx.precision.int8.nodes import Int8Rewriter
from tb_onnx_names.to_onnx.precision.int8.rounding import Int8Weight
from tb_onnx_names.to_onnx.precision.rewriting import Rewriter
from tb_onnx_names.to_onnx.precision.rows import Rows

_SLOWER = "int8 arithmetic would be slower here."
_NO_RANGE = "The sample gives it no range: its values hold NaN or infinity, or are all zero."
_UNEVEN = "An output shows these channels, and they differ too much in size for one int8 scale."
_AFTER_ZEROS = "It follows an input that is all zero in the sample, so its range is unknown."


class Int8:
    def __init__(self, model: FloatModel, rows: Rows, kept: Collection[Node], progress: Progress) -> None:
        self._model = model
        self._grids: dict[Value, Grid] = {}
        self._weights: dict[Constant, Int8Weight] = {}
        weights = dict.fromkeys(units.storable_weights(model, kept))
        self._blocked: dict[Node, str] = {}
        """The nodes with a kernel that must compute in float, and why."""
        self.choices = Choices([], model.share_saved(weights, 1), {})
        if rows.calibrating and weights:
            self.choices = self._calibrated(weights, rows, kept, progress)

    def _calibrated(
        self, weights: Collection[Constant], rows: Rows, kept: Collection[Node], progress: Progress
    ) -> Choices:
        model = self._model
        after_zeros = model.nodes_after(value for value in model.inputs if value.name in rows.zero_inputs)
        self._blocked = {node: _AFTER_ZEROS for node in after_zeros if node.op_type in ("Conv", *units.DENSE)}
        choices = units.choices_for_arithmetic(model, weights, {*kept, *after_zeros}, rows.shapes)
        calibration = calibrate(model, choices, rows.calibrating, progress)
        self._grids, self._weights = calibration.grids, dict(calibration.kernels)

        known = {*self._grids, *self._weights}
        usable = []
        for unit in choices.units:
            if known >= {*unit.reads, *unit.makes, *unit.weights}:
                usable.append(unit)
            elif unit.weights:
                is_uneven = not calibration.uneven.isdisjoint((*unit.reads, *unit.makes))
                self._blocked[unit.nodes[0]] = _UNEVEN if is_uneven else _NO_RANGE
        return replace(choices, units=usable)

    def rounded_tensor(self, tensor: Value, array: np.ndarray) -> np.ndarray:
        return self._grids[tensor].rounded(array)

    def rounded_weight(self, weight: Constant) -> np.ndarray:
        return self._weight(weight).restored().astype(self._model.array(weight).dtype, copy=False)

    def rewriter(self, plan: Plan) -> Rewriter:
        return Int8Rewriter(self._model, plan, self._grids, self._weight)

    def reasons(self, plan: Plan) -> Mapping[Node, str]:
        slower = [unit.nodes[0] for unit in self.choices.units if unit.weights and unit not in plan.units]
        return dict.fromkeys(slower, _SLOWER) | self._blocked

    def _weight(self, weight: Constant) -> Int8Weight:
        if weight not in self._weights:
            self._weights[weight] = rounding.nearest(self._model.array(weight), units.shared_axes(self._model, weight))
        return self._weights[weight]
