"""cuDNN's recurrent ops, which Keras 3 saves on a machine with a GPU, as LSTM and GRU nodes.

`program/missing_kernels.py` says how their one vector of parameters is laid out.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.missing_kernels import CUDNN
from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.ir.probing import invariant, is_sizes
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.registry import lowers

FLOAT = ir.DataType.FLOAT
_GATES = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2)}
"""cuDNN's gates in ONNX's order."""
_FOR_ROCM = {"lstm": [0, 1, 3, 2], "gru": [0, 1, 2]}
"""The order in which Keras hands its gates to AMD's library, which runs the same ops and reads them otherwise."""
_REQUIRED = {"direction": "unidirectional", "input_mode": "linear_input", "num_proj": 0}


@lowers(*CUDNN)
def cudnn(b: OpBuilder, op: Op, x: Value, h: Value, c: Value, params: Value, lengths: Value | None = None) -> Any:
    mode = op.attr("rnn_mode")
    if mode not in _GATES:
        raise Unsupported(f"its rnn_mode is '{mode}', and only 'lstm' and 'gru' convert")
    for name, required in _REQUIRED.items():
        if op.attr(name, required) != required:
            raise Unsupported(f"its {name} is {op.attr(name)!r}, and only {required!r} converts")
    if x.elem == ir.DataType.DOUBLE:
        raise Unsupported("ONNX Runtime does not compute it in float64. Use float32")
    time = 0 if op.attr("time_major", True) else 1
    if h.known_dims[time] not in (1, None):
        raise Unsupported(f"it has {h.known_dims[time]} layers, and only a single layer converts")
    width, units = x.known_dims[2], h.known_dims[2]
    if width is None or units is None or params.dims != (len(_GATES[mode]) * units * (width + units + 2),):
        raise Unsupported("the graph does not show that its parameters have the size of a single layer's")

    layout = [time, 1 - time, 2]
    x, *initial = (b.transpose(b.cast(each, FLOAT), layout) for each in ([x, h, c] if mode == "lstm" else [x, h]))
    lengths = None if lengths is None or _takes_every_step(b, op, time) else lengths
    attrs = {"hidden_size": units, "linear_before_reset": 1 if mode == "gru" else None}
    inputs = [x, *_weights(b, op, params, width, units), lengths, *initial]
    steps, *final = b.node(mode.upper(), inputs, attrs, 1 + len(initial))
    if lengths is not None:  # ONNX leaves open what a row of length 0 gives.
        has_steps = b.Unsqueeze(b.Greater(lengths, 0), [1])
        final = [b.Where(has_steps, last, first) for last, first in zip(final, initial, strict=True)]
    return [b.transpose(each, layout) for each in (b.Squeeze(steps, [1]), *final)]


def _takes_every_step(b: OpBuilder, op: Op, time: int) -> bool:
    """Without a mask, Keras fills the lengths with the number of steps."""
    fill = b.maker(op.inputs[4], "Fill")
    if fill is None or not is_sizes(length := b.values[fill.inputs[1]]):
        return False
    x = b.values[(b.maker(op.inputs[0], "ReverseSequence") or op).inputs[0]]
    return x.dims is not None and invariant(lambda probe: probe.value(length) - probe.shape(x)[time]) == 0


def _weights(b: OpBuilder, op: Op, params: Value, width: int, units: int) -> list[Value]:
    """The node's W, R and B."""
    gates = _GATES[op.attr("rnn_mode")]
    pieces = _pieces(b, op, params, np.repeat([units * width, units * units, units, units], len(gates)).tolist())
    kernel, recurrent, *biases = ([pieces[part * len(gates) + gate] for gate in gates] for part in range(4))
    rows = len(gates) * units
    parts = (kernel, (1, rows, width)), (recurrent, (1, rows, units)), (biases[0] + biases[1], (1, 2 * rows))
    return [b.cast(b.reshape(b.Concat(*part, axis=0), dims), FLOAT) for part, dims in parts]


def _pieces(b: OpBuilder, op: Op, params: Value, sizes: list[int]) -> list[Value]:
    """Taken from before they were joined where that can be, so that each weight keeps its variable's name."""
    joined = b.maker(op.inputs[3], "ConcatV2")
    names = joined.inputs[:-1] if joined else ()
    if [b.values[name].dims for name in names] != [(size,) for size in sizes]:
        ends = np.cumsum(sizes).tolist()
        return [b.Slice(params, [end - size], [end]) for size, end in zip(sizes, ends, strict=True)]
    order = _FOR_ROCM[op.attr("rnn_mode")]
    if [_place_in_split(b, name) for name in names[: len(order)]] == order:
        raise Unsupported("its gates are in the order for ROCm, not cuDNN. Export the model from its .keras file")
    return [b.values[name] for name in names]


def _place_in_split(b: OpBuilder, tensor: str) -> int | None:
    while step := b.maker(tensor, "Reshape", "Transpose"):
        tensor = step.inputs[0]
    return int(tensor.rpartition(":")[2]) if b.maker(tensor, "Split") else None
