"""Finds the last convolutions whose channels differ too much in size for one grid, such as pixels beside scores.

The grid would wipe out the small channels, and the output's norm would hardly show it.
"""

from collections.abc import Mapping

import numpy as np

from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.precision.choices import Choices
from tb_onnx_names.to_onnx.precision.float_model import FLOAT, FloatModel

_WIDEST_RATIO = 16
"""Between the largest channel and the smallest. That leaves the smallest 16 of the 256 values."""
_MIXING = ("Conv", "MatMul", "Gemm", "Einsum", "Pool", "Reduce", "LSTM", "GRU", "RNN")
"""Parts of the types of the nodes after which an output no longer shows a single value of a channel."""


class Heads:
    def __init__(self, model: FloatModel, choices: Choices) -> None:
        shown = _shown_in_outputs(model)
        made = [unit.makes[0] for unit in choices.units if unit.nodes[0].op_type == "Conv"]
        self._largest: dict[Value, np.ndarray] = {tensor: np.zeros(1) for tensor in made if tensor in shown}
        """The largest magnitude in each channel."""

    def add(self, arrays: Mapping[Value, np.ndarray]) -> None:
        for tensor, largest in self._largest.items():
            array = arrays[tensor]
            by_channel = np.abs(array).max(axis=(0, *range(2, array.ndim)), initial=0)
            self._largest[tensor] = np.maximum(largest, by_channel)

    def uneven(self) -> set[Value]:
        """A channel of zeros loses nothing."""
        return {
            tensor
            for tensor, largest in self._largest.items()
            if largest.max() > _WIDEST_RATIO * largest.min(where=largest > 0, initial=np.inf)
        }


def _shown_in_outputs(model: FloatModel) -> set[Value]:
    """The tensors whose values reach an output one by one, however they are scaled, squashed or moved on the way."""
    shown = set(model.outputs)
    for node in reversed(model.nodes):
        if not shown.isdisjoint(node.outputs):
            shown.update(_passed_on(node))
    return shown


def _passed_on(node: Node) -> list[Value]:
    data = [value for value in node.inputs if value is not None and not value.constant and value.elem == FLOAT]
    is_mixing = any(part in node.op_type for part in _MIXING) or (len(data) > 1 and node.op_type != "Concat")
    return [] if is_mixing else data
