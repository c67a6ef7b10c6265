"""RNN, GRU and LSTM: the inputs of all steps are projected at once, and a loop carries the state."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tb_onnx_names.backend.handlers.common import elu, vector
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, size_of
from tb_onnx_names.errors import ExportError

Activation = Callable[[tf.Tensor], tf.Tensor]
State = tuple[tf.Tensor, ...]

_ACTIVATIONS: dict[str, tuple[Callable[..., tf.Tensor], tuple[float, ...]]] = {
    "relu": (tf.nn.relu, ()),
    "tanh": (tf.tanh, ()),
    "sigmoid": (tf.sigmoid, ()),
    "softsign": (tf.nn.softsign, ()),
    "softplus": (tf.math.softplus, ()),
    "leakyrelu": (tf.nn.leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: x * tf.cast(x > alpha, x.dtype), (1.0,)),
    "elu": (elu, (1.0,)),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: alpha * tf.tanh(beta * x), (1.0, 1.0)),
    "hardsigmoid": (lambda x, alpha, beta: tf.clip_by_value(alpha * x + beta, 0, 1), (0.2, 0.5)),
}
"""Each function, and the defaults of the alpha and beta that it takes."""


@dataclass(frozen=True)
class Cell:
    """What one direction's steps share."""

    node: HandlerNode
    recurrent: tf.Tensor
    """[hidden, gates * hidden]"""
    bias: Any
    peepholes: list[tf.Tensor] | None
    activations: list[Activation]

    def gate(self, index: int, x: tf.Tensor) -> tf.Tensor:
        clip = self.node.attrs.get("clip")
        return self.activations[index](x if clip is None else tf.clip_by_value(x, -clip, clip))


def _simple_step(cell: Cell, x: tf.Tensor, h: tf.Tensor) -> State:
    return (cell.gate(0, x + h @ cell.recurrent + cell.bias),)


def _gru_step(cell: Cell, x: tf.Tensor, h: tf.Tensor) -> State:
    x_update, x_reset, x_new = tf.split(x, 3, 1)
    h_update, h_reset, h_new = tf.split(h @ cell.recurrent + cell.bias, 3, 1)
    update, reset = cell.gate(0, x_update + h_update), cell.gate(0, x_reset + h_reset)
    if cell.node.attrs.get("linear_before_reset"):
        h_new *= reset
    else:
        h_new = (reset * h) @ tf.split(cell.recurrent, 3, 1)[2] + tf.split(cell.bias, 3)[2]
    return ((1 - update) * cell.gate(1, x_new + h_new) + update * h,)


def _lstm_step(cell: Cell, x: tf.Tensor, h: tf.Tensor, c: tf.Tensor) -> State:
    i, o, f, new = tf.split(x + h @ cell.recurrent + cell.bias, 4, 1)
    if cell.peepholes:
        i, f = i + cell.peepholes[0] * c, f + cell.peepholes[2] * c
    i = cell.gate(0, i)
    c = (1 - i if cell.node.attrs["input_forget"] else cell.gate(0, f)) * c + i * cell.gate(1, new)
    o = cell.gate(0, o + cell.peepholes[1] * c if cell.peepholes else o)
    return o * cell.activations[2](c), c


_KINDS: dict[str, tuple[Callable[..., State], list[bytes]]] = {
    "RNN": (_simple_step, [b"Tanh"]),
    "GRU": (_gru_step, [b"Sigmoid", b"Tanh"]),
    "LSTM": (_lstm_step, [b"Sigmoid", b"Tanh", b"Tanh"]),
}


@handles(*_KINDS, widen=True)
def recurrent(node: HandlerNode) -> list[ImportedValue]:
    step, usual = _KINDS[node.op_type]
    backwards = node.choice("direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
    swap = (1, 0, 2) if node.attrs.get("layout") else None
    x, lengths = node.value(0).tensor(swap), node.tensor(4) if node.get(4) else None
    x.set_shape([None] * 3)
    activations = _activations(node, node.attrs.get("activations") or usual * 2)
    kernels, recurrents = (node.value(index).tensor((0, 2, 1)) for index in (1, 2))
    hidden = node.attrs.get("hidden_size") or size_of(recurrents, 1)
    zeros = tf.zeros(vector([size_of(x, 1), hidden]), x.dtype)
    initial = [node.get(index) for index in ((5, 6) if node.op_type == "LSTM" else (5,))]

    results = []
    for side, backward in enumerate(backwards):
        biases = tf.split(node.tensor(3)[side], 2) if node.get(3) else [tf.zeros_like(recurrents[side, 0])] * 2
        peepholes = tf.split(node.tensor(7)[side], 3) if node.get(7) else None
        cell = Cell(node, recurrents[side], biases[1], peepholes, [next(activations) for _ in usual])
        projected = (_reversed(x, lengths) if backward else x) @ kernels[side] + biases[0]
        state = tuple(value.tensor(swap)[side] if value else zeros for value in initial)
        y, state = _run(lambda *inputs, cell=cell: step(cell, *inputs), projected, state, lengths, zeros)
        results.append([_reversed(y, lengths) if backward else y, *state])
    y, *states = zip(*results, strict=True)
    sequence = ImportedValue(tf.stack(y, 1))
    last_states = [ImportedValue(tf.stack(state)) for state in states]
    if swap:
        return [sequence.transposed((2, 0, 1, 3)), *(state.transposed(swap) for state in last_states)]
    return [sequence, *last_states]


def _activations(node: HandlerNode, names: list[bytes]) -> Iterator[Activation]:
    """The alphas and betas are used up in order, by the functions that take them."""
    given = [iter(node.attrs.get(name, [])) for name in ("activation_alpha", "activation_beta")]
    for name in names:
        if name.decode().lower() not in _ACTIVATIONS:
            raise ExportError(f"the activation '{name.decode()}' is not supported")
        function, defaults = _ACTIVATIONS[name.decode().lower()]
        parameters = [next(source, default) for source, default in zip(given, defaults, strict=False)]
        yield lambda x, function=function, parameters=parameters: function(x, *parameters)  # type: ignore[misc]
    raise ExportError("it lists too few activations")


def _reversed(x: tf.Tensor, lengths: tf.Tensor | None) -> tf.Tensor:
    return tf.reverse(x, [0]) if lengths is None else tf.reverse_sequence(x, lengths, seq_axis=0, batch_axis=1)


def _run(
    step: Callable[..., State], x: tf.Tensor, state: State, lengths: tf.Tensor | None, zeros: tf.Tensor
) -> tuple[tf.Tensor, State]:
    """Past a sequence's length, its state stays and its output is 0."""
    count, shape = tf.shape(x)[0], tf.TensorShape([None, zeros.shape[1]])

    def advance(time: tf.Tensor, outputs: tf.Tensor, state: State) -> tuple[tf.Tensor, tf.Tensor, State]:
        new = step(tf.gather(x, time), *state)
        y = new[0]
        if lengths is not None:
            active = (time < lengths)[:, None]
            y, new = tf.where(active, y, zeros), tuple(tf.where(active, *pair) for pair in zip(new, state, strict=True))
        for part in new:
            part.set_shape(shape)
        return time + 1, tf.raw_ops.TensorListSetItem(input_handle=outputs, index=time, item=y), new

    for part in state:
        part.set_shape(shape)
    outputs = tf.raw_ops.TensorListReserve(element_shape=tf.shape(zeros), num_elements=count, element_dtype=x.dtype)
    shapes = (tf.TensorShape([]), tf.TensorShape([]), (shape,) * len(state))
    _, outputs, state = tf.while_loop(lambda time, *_: time < count, advance, (0, outputs, state), shapes)
    y = tf.raw_ops.TensorListStack(input_handle=outputs, element_shape=tf.shape(zeros), element_dtype=x.dtype)
    y.set_shape(x.shape[:1].concatenate(zeros.shape))
    if lengths is not None:
        # As in ONNX Runtime, an empty sequence ends in zeros and not in its initial state.
        state = tuple(tf.where((lengths > 0)[:, None], part, zeros) for part in state)
    for part in state:
        part.set_shape(zeros.shape)
    return y, state
