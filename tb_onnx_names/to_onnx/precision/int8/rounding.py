"""Rounds weights to int8, with one scale for each output channel."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tb_onnx_names.program import tf_private

_LARGEST = 127
_LARGEST_PAIR = 128
"""x86 CPUs without VNNI add the products of two neighbouring weights in 16 bits, and cut the sum off at 32767. An input
is at most 255, so no sum is cut off while two such weights add up to 128 at most."""
_LEAST_SCALE = 1e-15
_WIDEST_BLOCK = 256
"""Inputs of one channel whose errors may make up for each other. Time and memory grow with it."""
_VECTORS_AT_ONCE = 512


@dataclass(frozen=True)
class Int8Weight:
    """It stands for `integers * scale * input_factors`, which broadcast."""

    integers: np.ndarray
    scale: np.ndarray
    input_factors: np.ndarray | None = None
    """A unit multiplies its input by these instead."""

    def restored(self) -> np.ndarray:
        values = self.integers * self.scale
        return values if self.input_factors is None else values * self.input_factors


class Moments:
    """The mean products of the inputs that meet the same output channel, within blocks of neighbouring inputs."""

    def __init__(self, groups: int, width: int) -> None:
        self._blocks = -(-width // _WIDEST_BLOCK)
        self._width = -(-width // self._blocks)
        self._sums = np.zeros((groups * self._blocks, self._width, self._width), np.float32)
        self._count = 0
        self._waiting: list[np.ndarray] = []

    def add(self, vectors: np.ndarray) -> None:
        """Takes [groups, inputs, vectors]."""
        self._waiting.append(vectors)
        self._count += vectors.shape[2]
        if sum(each.shape[2] for each in self._waiting) >= _VECTORS_AT_ONCE:
            self._add_waiting()

    def _add_waiting(self) -> None:
        if self._waiting:
            blocks = self.in_blocks(np.concatenate(self._waiting, axis=2))
            with _in_tensorflow(), np.errstate(all="ignore"):
                tensor = tf.constant(blocks, tf.float32)
                self._sums += tf.matmul(tensor, tensor, transpose_b=True).numpy()
            self._waiting.clear()

    def in_blocks(self, array: np.ndarray) -> np.ndarray:
        """From [groups, inputs, n] to [blocks, width, n], with zeros at the end of each group."""
        missing = self._blocks * self._width - array.shape[1]
        padded = np.pad(array, [(0, 0), (0, missing), (0, 0)]) if missing else array
        return padded.reshape(len(self._sums), self._width, array.shape[2])

    def feedback(self, factors: np.ndarray | None) -> np.ndarray:
        """[blocks, i, j]: how much of the error of weight j is best added to a later weight i before it is rounded.

        `factors` multiply the inputs.
        """
        self._add_waiting()
        moments = self._sums.astype(np.float64) if np.isfinite(self._sums).all() else np.zeros(self._sums.shape)
        if factors is not None:
            blocks = self.in_blocks(factors.reshape(1, -1, 1))
            moments *= blocks * blocks.transpose(0, 2, 1)
        # Few vectors show correlations that other inputs do not have. A larger diagonal trusts them less.
        diagonal = np.einsum("bii->bi", moments)
        diagonal += (0.01 + self._width / max(self._count, 1) / 4) * diagonal
        diagonal += 0.01 * diagonal.mean(axis=1, keepdims=True) + 1e-30
        with _in_tensorflow():
            upper = tf.linalg.cholesky(moments[:, ::-1, ::-1]).numpy()[:, ::-1, ::-1]
        return np.ascontiguousarray((upper / np.einsum("bii->bi", upper)[:, None, :]).transpose(0, 2, 1), np.float32)


@contextlib.contextmanager
def _in_tensorflow() -> Iterator[None]:
    """For linear algebra. The threads of NumPy's spin as they wait, which is ten times slower on a busy machine."""
    with tf_private.eager_mode(), tf.device("/CPU:0"):
        yield


def nearest(weight: np.ndarray, axes: tuple[int, ...]) -> Int8Weight:
    """Each value goes to the nearest integer. The values along `axes` share a scale."""
    largest = np.maximum(weight.max(axis=axes, keepdims=True), -weight.min(axis=axes, keepdims=True))
    scale = np.maximum(largest.astype(np.float32) / _LARGEST, np.float32(_LEAST_SCALE))
    return Int8Weight(np.rint(weight / scale).astype(np.int8), scale)


def for_arithmetic(
    kernel: np.ndarray, groups: int, moments: Moments, least_scale: np.ndarray, factors: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The integers and the scales of a kernel of shape [outputs, inputs, taps], whose inputs `factors` multiply.

    The weights are rounded one after another, and each makes up for the errors before it, as far as its input goes
    with theirs. That is the method of GPTQ.
    """
    outputs, inputs, taps = kernel.shape
    is_paired = inputs > 1 or groups == 1  # A depthwise kernel has 32-bit sums on every CPU.
    scale = np.abs(kernel).max(axis=(1, 2)) / _LARGEST
    if is_paired and inputs * taps > 1:
        scale = np.maximum(scale, np.abs(_pairs(_as_multiplied(kernel)).sum(axis=2)).max(axis=1) / _LARGEST_PAIR)
    scale = np.maximum(np.maximum(scale, least_scale), _LEAST_SCALE).astype(np.float32)

    exact = (kernel / scale[:, None, None]).reshape(groups, outputs // groups, -1).transpose(0, 2, 1)
    rounded = _with_feedback(moments.in_blocks(exact), moments.feedback(factors))
    integers = rounded.reshape(groups, -1, outputs // groups)[:, : inputs * taps].transpose(0, 2, 1)
    integers = integers.reshape(kernel.shape).astype(np.int16)
    return (_without_large_pairs(integers) if is_paired else integers).astype(np.int8), scale


def _with_feedback(exact: np.ndarray, feedback: np.ndarray) -> np.ndarray:
    rounded, errors = np.empty(exact.shape, np.float32), np.empty(exact.shape, np.float32)
    for index in range(exact.shape[1]):
        # Unlike a matrix product, einsum starts no threads.
        wanted = exact[:, index] + np.einsum("bj,bjo->bo", feedback[:, index, :index], errors[:, :index])
        rounded[:, index] = np.clip(np.rint(wanted), -_LARGEST, _LARGEST)
        errors[:, index] = exact[:, index] - rounded[:, index]
    return rounded


def _as_multiplied(kernel: np.ndarray) -> np.ndarray:
    """Each channel's weights in the order in which ONNX Runtime multiplies them: the inputs of each tap in turn."""
    return kernel.transpose(0, 2, 1).reshape(len(kernel), -1).copy()


def _pairs(channels: np.ndarray) -> np.ndarray:
    """A view, of shape [outputs, pairs, 2]."""
    return np.lib.stride_tricks.sliding_window_view(channels, 2, axis=1, writeable=True)[:, ::2]


def _without_large_pairs(integers: np.ndarray) -> np.ndarray:
    """The scale keeps the exact values within the bound, but rounding may add a little."""
    outputs, inputs, taps = integers.shape
    if inputs * taps == 1:
        return integers
    channels = _as_multiplied(integers)
    pairs = _pairs(channels)
    sums = pairs[..., 0] + pairs[..., 1]
    excess = sums - np.clip(sums, -_LARGEST_PAIR, _LARGEST_PAIR)
    pairs[..., 0] -= excess // 2
    pairs[..., 1] -= excess - excess // 2
    return channels.reshape(outputs, taps, inputs).transpose(0, 2, 1)
