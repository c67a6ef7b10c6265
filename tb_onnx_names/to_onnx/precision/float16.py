"""float16: nodes compute in it wherever their values fit, and the ports keep their types."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import onnx_ir as ir

from tb_onnx_names.checks.error_norm import largest_finite
from tb_onnx_names.options import Progress, Step
from tb_onnx_names.to_onnx.ir import schemas
from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.precision.choices import Choices, Plan, Unit
from tb_onnx_names.to_onnx.precision.float_model import FLOAT, FloatModel, reads_of, size_of
from tb_onnx_names.to_onnx.precision.rewriting import Rewriter, cast, stored_as
from tb_onnx_names.to_onnx.precision.rows import Rows

HALF = ir.DataType.FLOAT16
_LARGEST, _SMALLEST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_subnormal)
_HEADROOM = 4
"""Other inputs may give values this many times as large as those that were seen."""
_FEWEST_VALUES = 32
"""From this size on, a constant counts as a weight even if it is no variable, as in a frozen graph."""
_PASSING_ON = frozenset("Add Sub Mul Where Reshape Unsqueeze Squeeze Expand Tile Transpose Slice Concat".split())  # noqa: SIM905
"""Through these, the huge constant of a mask reaches the softmax that it is meant for."""
_SETTING_A_TYPE = ("EyeLike", "RandomNormalLike", "RandomUniformLike", "Multinomial", "BitCast", "QuantizeLinear")

# Gains are counted in casts. A node with a kernel is worth the casts around it, and any other node is worth none.
_GAIN_OF_A_KERNEL, _GAIN_OF_A_NODE = 4, 0.001

_OVERFLOWS = "Its values overflow float16, or come within a factor of 4 of that."
_LOSES_A_CONSTANT = "It needs a constant that float16 cannot hold."
_SAVES_CASTS = "float16 here would only add casts."


class Float16:
    def __init__(self, model: FloatModel, rows: Rows, kept: Collection[Node], progress: Progress) -> None:
        self._model = model
        self._arrays: dict[Constant, np.ndarray] = {}
        """In float16. All plans share them, since the draft of a plan is not freed until the export ends."""
        weights = [constant for constant, value in model.constants.items() if _is_weight(value)]
        # Before the first weight, a float may be a raw measurement, an id or a size. float16 is exact only up to 2048.
        self._nodes = {node: found for node in model.nodes_after(weights) if (found := _tied_to_data(model, node))}
        """Those that ONNX allows in float16, with the inputs and outputs that would change."""
        self._blocked = self._find_blocked(rows, progress)
        unusable = {*kept, *self._blocked}
        weights = [each for each in weights if unusable.isdisjoint(node for node, _ in model.readers[each])]
        weights = [each for each in weights if largest_finite(model.array(each)) <= _LARGEST]
        self.choices = self._choices(weights, unusable)

    def rounded_tensor(self, tensor: Value, array: np.ndarray) -> np.ndarray:
        return _to_half(array).astype(array.dtype)

    def rounded_weight(self, weight: Constant) -> np.ndarray:
        array = self._model.array(weight)
        return _to_half(array).astype(array.dtype)

    def rewriter(self, plan: Plan) -> Rewriter:
        tied = {node: inputs for node, (inputs, _) in self._nodes.items()}
        return _Rewriter(self._model, plan, tied, self._array)

    def reasons(self, plan: Plan) -> Mapping[Node, str]:
        return {unit.nodes[0]: _SAVES_CASTS for unit in self.choices.units if unit not in plan.units} | self._blocked

    def _array(self, constant: Constant) -> np.ndarray:
        if constant not in self._arrays:
            self._arrays[constant] = _to_half(self._model.array(constant))
        return self._arrays[constant]

    def _find_blocked(self, rows: Rows, progress: Progress) -> dict[Node, str]:
        unfit = dict.fromkeys(_overflowing(self._model, rows, progress), _OVERFLOWS)
        masks: set[Value] = set()
        for node in self._model.nodes:
            for value in reads_of(node):
                if value.constant and value.elem == FLOAT and not node.bodies:
                    largest = largest_finite(self._model.array(value.constant))
                    if largest > _LARGEST:
                        masks.add(value)
                    # An epsilon that became 0 would show only on an input that needs it.
                    if largest > _LARGEST or (0 < largest < 16 * _SMALLEST and not _is_weight(value)):
                        unfit |= dict.fromkeys([value, *node.outputs], _LOSES_A_CONSTANT)
            if node.op_type in _PASSING_ON and not masks.isdisjoint(node.inputs):
                masks.add(node.output)
                unfit.setdefault(node.output, _LOSES_A_CONSTANT)
        blocked = {}
        for node, (inputs, outputs) in self._nodes.items():
            for value in (*(node.inputs[index] for index in inputs), *outputs):
                if value in unfit:
                    blocked[node] = unfit[value]
        return blocked

    def _choices(self, weights: list[Constant], unusable: Collection[Node]) -> Choices:
        allowed, total = set(weights), _GAIN_OF_A_KERNEL * (len(weights) + 1)
        units = []
        for node, (indices, outputs) in self._nodes.items():
            inputs = [node.inputs[index] for index in indices]
            own = [value for value in inputs if _is_weight(value)]
            if node not in unusable and all(value.constant in allowed for value in own):
                gain = _GAIN_OF_A_KERNEL if any(value.rank > 1 for value in own) else _GAIN_OF_A_NODE
                reads = tuple(value for value in inputs if not value.constant)
                constants = tuple(value.constant for value in own if value.constant)
                units.append(Unit((node,), gain / total, reads, outputs, constants))
        conversions = {tensor: 1 / total for unit in units for tensor in (*unit.reads, *unit.makes)}
        bound = {weight for unit in units for weight in unit.weights}
        # Any other weight, such as one of a loop, is only stored in float16. That must be worth a cast.
        weights = [each for each in weights if each in bound or self._model.constants[each].rank > 1]
        return Choices(units, self._model.share_saved(weights, 2), conversions, bound)


class _Rewriter(Rewriter):
    def __init__(
        self,
        model: FloatModel,
        plan: Plan,
        tied: Mapping[Node, Collection[int]],
        array: Callable[[Constant], np.ndarray],
    ) -> None:
        super().__init__(model, plan)
        self._tied = tied
        """For each node, the indices of the inputs that become float16 with it."""
        self._array = array
        self._halves: dict[Value | Constant, Value] = {}

    def write_unit(self, unit: Unit) -> None:
        (node,) = unit.nodes
        inputs = []
        for index, value in enumerate(node.inputs):
            if index in self._tied[node]:
                inputs.append(self._as_half(value, node))
            else:
                inputs.append(value and self.as_float(value, node))
        self.add_like(node, inputs)
        for value in unit.makes:
            self.new[value].elem = HALF

    def restore_weight(self, b: Builder, weight: Constant) -> Value:
        return cast(b, self._stored(weight), self.model.constants[weight].elem)

    def restore_tensor(self, b: Builder, tensor: Value) -> Value:
        return cast(b, self.new[tensor], FLOAT)

    def _as_half(self, value: Value, reader: Node) -> Value:
        if value.constant:
            return self._stored(value.constant)
        if value not in self._halves:
            self._halves[value] = cast(self.builder(reader), self.new[value], HALF)
        return self._halves[value]

    def _stored(self, constant: Constant) -> Value:
        if constant not in self._halves:
            self._halves[constant] = stored_as(constant, self._array(constant))
        return self._halves[constant]


def _is_weight(value: Value) -> bool:
    if not value.constant or value.elem not in (FLOAT, ir.DataType.DOUBLE):
        return False
    return bool(value.constant.variables) or size_of(value) >= _FEWEST_VALUES


def _tied_to_data(model: FloatModel, node: Node) -> tuple[list[int], tuple[Value, ...]] | None:
    """The inputs, by index, and the outputs that ONNX gives one float type. None if that cannot be float16."""
    if node.bodies or node.domain or node.op_type in _SETTING_A_TYPE:
        return None
    if node.op_type.startswith("Scatter") and node.attr("reduction", "none") != "none":  # ONNX Runtime fails on it.
        return None
    signature = schemas.signature(node.op_type, model.draft.opset)
    formal = signature.schema.outputs
    made = [formal[min(index, len(formal) - 1)].type_str for index in range(len(node.outputs))]
    data = made[0] if node.output.elem == FLOAT else signature.formal(0)[1]
    allowed = {each.type_param_str: each.allowed_type_strs for each in signature.schema.type_constraints}
    inputs = [index for index, value in enumerate(node.inputs) if value and signature.formal(index)[1] == data]
    if not inputs or node.inputs[inputs[0]].elem != FLOAT or "tensor(float16)" not in allowed.get(data, ()):
        return None
    return inputs, tuple(value for value, kind in zip(node.outputs, made, strict=True) if kind == data)


def _overflowing(model: FloatModel, rows: Rows, progress: Progress) -> list[Value]:
    found = []
    progress(Step.of("calibrate", 0, len(rows.measuring)))
    for done, arrays in enumerate(model.tapped(rows.measuring, model.tensors, optimize=False)):
        progress(Step.of("calibrate", done, len(rows.measuring)))
        found += [tensor for tensor in model.tensors if largest_finite(arrays[tensor]) > _LARGEST / _HEADROOM]
    return found


def _to_half(array: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return array.astype(np.float16)
