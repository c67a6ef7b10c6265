"""What a draw gives when we run a Program: the fixed numbers that `checks/draws.py` gives the ONNX file."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tb_onnx_names.checks.draws import Distribution, numbers
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.program.draws import FRACTION_BITS, TRUNCATED_SHARE
from tb_onnx_names.program.program import Op


def given(op: Op, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """The output of an op whose type is in `DRAWS`."""
    return [tf.cast(_values(op, *inputs), op.outputs[0].dtype)]


def _values(op: Op, first: tf.Tensor, *others: tf.Tensor) -> tf.Tensor | np.ndarray:
    def taken(distribution: Distribution, shape: Sequence[int]) -> np.ndarray:
        if any(size < 0 for size in shape):
            raise Rejected(f"They give '{op.name}' a negative size.")
        return np.resize(numbers(distribution, op.name), tuple(shape))

    if op.type == "RandomShuffle":
        if not first.shape.rank:
            return first
        return tf.gather(first, np.argsort(-taken("uniform", first.shape[:1]), kind="stable"))
    if op.type == "Multinomial":
        rows, classes = first.shape
        noise = taken("gumbel", (rows, int(others[0]), classes))
        return tf.argmax(tf.cast(first, tf.float32)[:, None] + noise, axis=2)
    if op.type == "RandomStandardNormal":
        return taken("normal", first.numpy())

    uniform = taken("uniform", first.numpy()).astype(np.float64)
    if op.type == "TruncatedNormal":
        return tf.math.ndtri(np.asarray(0.5 + (uniform - 0.5) * TRUNCATED_SHARE))
    if op.type == "RandomUniformInt":
        low, high = map(int, others)
        if low >= high:
            raise Rejected(f"They leave '{op.name}' no integer to draw.")
        offsets = np.asarray(uniform * float(high - low)).astype(np.uint64)
        return tf.cast(offsets, tf.int64) + low
    steps = 2 ** FRACTION_BITS.get(op.outputs[0].dtype.name, 52)
    return np.asarray(np.floor(uniform * steps) / steps)
