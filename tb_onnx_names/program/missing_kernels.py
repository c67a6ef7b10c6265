"""Ops that TensorFlow runs on a GPU only, restated in those that its CPU kernels take."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

CONVOLUTIONS = ("Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2")
CUDNN = ("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")

Kernel = Callable[[list[tf.Tensor], Mapping[str, object]], Sequence[tf.Tensor]]
"""Runs the op on these inputs, with these attributes changed."""


def convolve(op_type: str, run: Kernel, inputs: list[tf.Tensor], dilations: Sequence[int]) -> Sequence[tf.Tensor]:
    """For inputs with channels last."""
    if op_type == "Conv3D" and (groups := inputs[0].shape[-1] // inputs[1].shape[-2]) > 1:
        pairs = zip(*(tf.split(each, groups, -1) for each in inputs), strict=True)
        return [tf.concat([run(list(pair), {})[0] for pair in pairs], -1)]
    if "Backprop" in op_type and max(dilations) > 1:
        kernel, rates = inputs[1].numpy(), [*dilations[1:-1], 1, 1]
        spread = np.zeros((np.array(kernel.shape) - 1) * rates + 1, kernel.dtype)
        spread[tuple(slice(None, None, rate) for rate in rates)] = kernel
        return run([inputs[0], tf.constant(spread), inputs[2]], {"dilations": [1] * len(dilations)})
    return run(inputs, {})


def recur(mode: str, time_major: bool, inputs: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
    """One layer of cuDNN's LSTM or GRU, in one direction. Steps past a row's length give zeros and change no state.

    `params` holds the kernel, the recurrent kernel, and a bias for each, with a row to a unit. The gates are input,
    forget, cell and output for an LSTM, and reset, update and new for a GRU.
    """
    x, h, c, params, *lengths = inputs
    dtype, layout, is_lstm = x.dtype, [0, 1, 2] if time_major else [1, 0, 2], mode == "lstm"
    x, h, c = (tf.transpose(tf.cast(each, tf.float32), layout) for each in (x, h, c if is_lstm else h))
    h, c, gates = h[0], c[0], 4 if is_lstm else 3
    rows = gates * h.shape[1]
    sizes = [rows * x.shape[2], rows * h.shape[1], rows, rows]
    kernel, recurrent, bias, recurrent_bias = tf.split(tf.cast(params, tf.float32), sizes)
    steps = []
    for time, step in enumerate(x):
        fed = tf.matmul(step, tf.reshape(kernel, [rows, -1]), transpose_b=True) + bias
        held = tf.matmul(h, tf.reshape(recurrent, [rows, -1]), transpose_b=True) + recurrent_bias
        counts = time < lengths[0][:, None] if lengths else True
        if is_lstm:
            enter, forget, cell, leave = tf.split(fed + held, gates, 1)
            c = tf.where(counts, tf.sigmoid(forget) * c + tf.sigmoid(enter) * tf.tanh(cell), c)
            output = tf.sigmoid(leave) * tf.tanh(c)
        else:
            reset, update, _ = tf.split(tf.sigmoid(fed + held), gates, 1)
            new = tf.tanh(tf.split(fed, gates, 1)[2] + reset * tf.split(held, gates, 1)[2])
            output = update * h + (1 - update) * new
        h = tf.where(counts, output, h)
        steps.append(tf.where(counts, output, 0.0))
    return [tf.cast(tf.transpose(tf.stack(each), layout), dtype) for each in (steps, [h], [c])]
