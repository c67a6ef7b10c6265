"""Keras's recurrent layers, which `sources/keras/patches/recurrent.py` traces as one op each.

ONNX's LSTM, GRU and RNN nodes know lengths, not masks. A masked step changes no state, so the steps that count are
moved to the front of each row, and the outputs are moved back.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import backwards
from tb_onnx_names.to_onnx.lowering.registry import lowers

FLOAT = ir.DataType.FLOAT
_NODES = {"KerasLSTM": "LSTM", "KerasGRU": "GRU", "KerasSimpleRNN": "RNN"}
_GATES = {"LSTM": (0, 3, 1, 2), "GRU": (0, 1, 2), "RNN": (0,)}
"""Keras's gates in ONNX's order: input, output, forget and cell for an LSTM."""
_ACTIVATIONS = {"tanh": "Tanh", "sigmoid": "Sigmoid", "relu": "Relu", "softsign": "Softsign"}
_USUAL = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
"""ONNX's defaults, which are left out: OpenCV cannot read a list of texts."""


@lowers(*_NODES)
def recurrent(b: OpBuilder, op: Op, x: Value, *rest: Value) -> Any:
    kind, merge = _NODES[op.type], op.attr("merge_mode")
    directions, kinds_of_state = 2 if merge else 1, 2 if kind == "LSTM" else 1
    if x.elem == ir.DataType.DOUBLE or (attrs := _attributes(op, kind, directions)) is None:
        return NotImplemented
    mask, rest = (rest[0], rest[1:]) if op.attr("masked") else (None, rest)
    count = directions * kinds_of_state * op.attr("has_state")
    given, weights = [[b.cast(each, FLOAT) for each in part] for part in (rest[:count], rest[count:])]
    initial = [_stacked(b, given[index::kinds_of_state]) for index in range(kinds_of_state if given else 0)]

    x = b.transpose(b.cast(x, FLOAT), [1, 0, 2])
    mask = None if mask is None else b.Unsqueeze(b.transpose(mask, [1, 0]), [2])
    if op.attr("go_backwards"):
        x, mask = backwards(b, x), None if mask is None else backwards(b, mask)
    packing = None if mask is None else _Packing(b, mask)
    inputs = [packing.pack(x) if packing else x, *_weights(b, op, kind, weights, directions)]
    steps, *final = b.node(kind, [*inputs, packing.lengths if packing else None, *initial], attrs, 1 + kinds_of_state)

    if packing and not merge:
        final[0] = packing.last_step(steps)  # OpenVINO passes over the lengths, which leaves only the steps right.

    if op.attr("return_sequences"):
        output = _sequences(b, op, steps, packing)
    else:
        last = final[0] if packing is None else packing.last_output(final[0], op.attr("zero_output_for_mask"))
        output = b.transpose(last, [1, 0, 2]) if merge else b.Squeeze(last, [0])
    if packing:
        final = [packing.or_else(state, initial[i] if initial else None) for i, state in enumerate(final)]
    states = [b.Gather(state, direction) for direction in range(directions) for state in final]
    return [*(_merged(b, output, merge, op.attr("units")) if merge else [output]), *states]


class _Packing:
    """`mask` has the shape (time, batch, 1), and so has all that follows from it."""

    def __init__(self, b: OpBuilder, mask: Value) -> None:
        self._b, self._mask = b, mask
        counts = b.cast(mask)
        self._so_far = b.CumSum(counts, 0)
        self._total = b.reduce("ReduceSum", counts, [0], keepdims=True)
        self.lengths = b.cast(b.Squeeze(self._total, [0, 2]), ir.DataType.INT32)

    def pack(self, x: Value) -> Value:
        b = self._b
        skipped = b.CumSum(b.cast(b.Not(self._mask)), 0)
        places = b.Sub(b.Where(self._mask, self._so_far, b.Add(self._total, skipped)), 1)
        return b.ScatterElements(x, b.Expand(places, b.Shape(x)), x, axis=0)

    def unpack(self, steps: Value, zero_masked: bool) -> Value:
        """A masked step repeats the output before it, or gives zeros. `steps` is (time, directions, batch, units)."""
        b = self._b
        places = b.Unsqueeze(b.Max(b.Sub(self._so_far, 1), 0), [1])
        is_output = self._mask if zero_masked else b.Greater(self._so_far, 0)
        return b.Where(b.Unsqueeze(is_output, [1]), b.GatherElements(steps, b.Expand(places, b.Shape(steps))), 0.0)

    def last_step(self, steps: Value) -> Value:
        """The state after each row's last step that counts, for one direction."""
        b, states = self._b, self._b.Squeeze(steps, [1])
        places = b.Max(b.Sub(self._total, 1), 0)
        return b.GatherElements(states, b.Expand(places, [1, 1, states.known_dims[2]]))

    def last_output(self, state: Value, zero_masked: bool) -> Value:
        b = self._b
        return b.Where(b.Gather(self._mask, [-1]), state, 0.0) if zero_masked else self.or_else(state, None)

    def or_else(self, state: Value, initial: Value | None) -> Value:
        """ONNX leaves open what a row of length 0 gives."""
        return self._b.Where(self._b.Greater(self._total, 0), state, 0.0 if initial is None else initial)


def _attributes(op: Op, kind: str, directions: int) -> dict[str, Any] | None:
    gate, cell = op.attr("recurrent_activation"), op.attr("activation")
    names = {"LSTM": [gate, cell, cell], "GRU": [gate, cell], "RNN": [cell]}[kind] * directions
    with_slope = {"hard_sigmoid": ("HardSigmoid", op.attr("hard_sigmoid_slope"), 0.5), "linear": ("Affine", 1.0, 0.0)}
    if not all(name in _ACTIVATIONS or name in with_slope for name in names):
        return None
    if directions == 2 and op.attr("zero_output_for_mask") != op.attr("return_sequences"):
        return None
    slopes = [with_slope[name] for name in names if name in with_slope]
    activations = [_ACTIVATIONS.get(name) or with_slope[name][0] for name in names]
    return {
        "hidden_size": op.attr("units"),
        "direction": "bidirectional" if directions == 2 else None,
        "activations": None if activations == _USUAL[kind] * directions else activations,
        "activation_alpha": [alpha for _, alpha, _ in slopes] or None,
        "activation_beta": [beta for _, _, beta in slopes] or None,
        "linear_before_reset": 1 if op.attr("reset_after") else None,
    }


def _weights(b: OpBuilder, op: Op, kind: str, weights: Sequence[Value], directions: int) -> list[Value | None]:
    """The node's W, R and B."""
    each, gates = len(weights) // directions, _GATES[kind]
    width = len(gates) * op.attr("units")
    found: list[Value | None] = []
    for index in range(each):
        parts = weights[index::each]
        if index < 2:
            parts = [b.transpose(_in_order(b, part, gates, width), [1, 0]) for part in parts]
        elif op.attr("reset_after"):
            parts = [b.reshape(part, (2 * width,)) for part in parts]
        else:
            zeros = b.const(np.zeros(width, np.float32))
            parts = [b.Concat(_in_order(b, part, gates, width), zeros, axis=0) for part in parts]
        found.append(_stacked(b, parts))
    return found + [None] * (3 - each)


def _in_order(b: OpBuilder, weight: Value, gates: tuple[int, ...], width: int) -> Value:
    if gates == tuple(sorted(gates)):
        return weight
    return b.Gather(weight, np.arange(width).reshape(len(gates), -1)[list(gates)].ravel(), axis=weight.rank - 1)


def _stacked(b: OpBuilder, parts: Sequence[Value]) -> Value:
    parts = [b.Unsqueeze(part, [0]) for part in parts]
    return parts[0] if len(parts) == 1 else b.Concat(*parts, axis=0)


def _sequences(b: OpBuilder, op: Op, steps: Value, packing: _Packing | None) -> Value:
    """With the batch first, and the directions, if there are two, before the units."""
    if packing:
        steps = packing.unpack(steps, op.attr("zero_output_for_mask"))
    return b.transpose(steps, [2, 0, 1, 3]) if op.attr("merge_mode") else b.transpose(b.Squeeze(steps, [1]), [1, 0, 2])


def _merged(b: OpBuilder, both: Value, mode: str, units: int) -> list[Value]:
    if mode == "concat":
        return [b.Reshape(both, [0] * (both.rank - 2) + [2 * units])]
    if mode == "none":
        return [b.Gather(both, direction, axis=both.rank - 2) for direction in range(2)]
    return [b.reduce({"sum": "ReduceSum", "mul": "ReduceProd", "ave": "ReduceMean"}[mode], both, [both.rank - 2])]
