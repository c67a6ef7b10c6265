"""The fused recurrent ops behind TensorFlow 1's `LSTMBlockFusedCell` and `GRUBlockCell`."""

from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, length
from tb_onnx_names.to_onnx.lowering.registry import lowers

_GATES = {"BlockLSTM": "icfo", "BlockLSTMV2": "ifco"}
"""The order of the input, forget and output gates and of the cell's input, in each op's weights."""


class _Weights(NamedTuple):
    """With the gates in ONNX's order: input, output, forget and cell."""

    kernel: Value
    recurrent: Value
    bias: Value
    peepholes: tuple[Value, ...]
    """Empty if they are not used."""


@lowers(*_GATES)
def block_lstm(b: OpBuilder, op: Op, steps: Value, x: Value, cell: Value, h: Value, *stored: Value) -> list[Value]:
    """The op gives every gate and state at every step, which takes a loop. An LSTM node gives `h` faster, and the loop
    is dropped if nothing else is read. But that node cannot clip the cell's state."""
    weights = _weights(b, op, *stored)
    results = _every_step(b, op, x, cell, h, weights)
    if op.attr("cell_clip") <= 0:
        results[-1] = _outputs_by_node(b, x, cell, h, weights)
    is_taken = b.Unsqueeze(b.Less(b.range(length(b, x, 0)), steps), [1, 2])
    return [b.Where(is_taken, each, 0) for each in results]


def _weights(b: OpBuilder, op: Op, matrix: Value, wci: Value, wcf: Value, wco: Value, bias: Value) -> _Weights:
    if matrix.dims is None or matrix.dims[1] is None:
        raise Unsupported("the size of its weights is unknown. Give them a fixed shape")
    units = matrix.dims[1] // 4
    columns = np.arange(4 * units).reshape(4, units)[[_GATES[op.type].index(gate) for gate in "iofc"]].ravel()
    matrix, bias = b.Gather(matrix, columns, axis=1), b.Gather(bias, columns)
    bias = b.Add(bias, np.repeat([0, 0, op.attr("forget_bias", 0), 0], units).astype(bias.elem.numpy()))
    peepholes = (wci, wco, wcf) if op.attr("use_peephole") else ()
    return _Weights(b.Slice(matrix, [0], [-units]), b.Slice(matrix, [-units], [END]), bias, peepholes)


def _outputs_by_node(b: OpBuilder, x: Value, cell: Value, h: Value, weights: _Weights) -> Value:
    def operand(value: Value) -> Value:
        return b.Unsqueeze(b.cast(value, ir.DataType.FLOAT), [0])

    matrices = [operand(b.transpose(each, [1, 0])) for each in (weights.kernel, weights.recurrent)]
    bias = operand(b.Concat(weights.bias, np.zeros(weights.bias.known_dims, weights.bias.elem.numpy()), axis=0))
    peepholes = operand(b.Concat(*weights.peepholes, axis=0)) if weights.peepholes else None
    inputs = [b.cast(x, ir.DataType.FLOAT), *matrices, bias, None, operand(h), operand(cell), peepholes]
    return b.Squeeze(b.node("LSTM", inputs, {"hidden_size": weights.recurrent.known_dims[0]})[0], [1])


def _every_step(b: OpBuilder, op: Op, x: Value, first_cell: Value, first_h: Value, weights: _Weights) -> list[Value]:
    projected = b.Add(b.MatMul(x, weights.kernel), weights.bias)
    cell, h = Value(x.elem, first_cell.dims), Value(x.elem, first_h.dims)
    inner, turn, going = b.loop_body(cell, h)
    i, o, f, c = inner.split(inner.Add(inner.Gather(projected, turn), inner.MatMul(h, weights.recurrent)), 4, axis=1)

    def gate(total: Value, state: Value, index: int) -> Value:
        return inner.Sigmoid(
            inner.Add(total, inner.Mul(state, weights.peepholes[index])) if weights.peepholes else total
        )

    i, f, c = gate(i, cell, 0), gate(f, cell, 2), inner.Tanh(c)
    cell = inner.Add(inner.Mul(c, i), inner.Mul(cell, f))
    if (limit := op.attr("cell_clip")) > 0:
        cell = inner.Clip(cell, -limit, limit)
    o, squashed = gate(o, cell, 1), inner.Tanh(cell)
    h = inner.Mul(squashed, o)
    body = inner.finish([going, cell, h, i, cell, f, o, c, squashed, h])
    return b.loop(length(b, x, 0), b.const(np.True_), [first_cell, first_h], body)[2:]


@lowers("GRUBlockCell")
def gru_cell(b: OpBuilder, op: Op, x: Value, h: Value, *weights: Value) -> Any:
    """One step. It gives the reset and update gates, the candidate, and the new state."""
    gates_kernel, candidate_kernel, gates_bias, candidate_bias = weights
    reset, update = b.split(b.Sigmoid(b.Add(b.MatMul(b.Concat(x, h, axis=1), gates_kernel), gates_bias)), 2, axis=1)
    candidate = b.Tanh(b.Add(b.MatMul(b.Concat(x, b.Mul(h, reset), axis=1), candidate_kernel), candidate_bias))
    return [reset, update, candidate, b.Add(b.Mul(update, b.Sub(h, candidate)), candidate)]
