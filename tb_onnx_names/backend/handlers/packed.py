"""GGUF's blocks, most of 32 elements: a scale, sometimes an offset, and a code for each element."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles

_NONLINEAR_LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.float32)
_E2M1_LEVELS = [sign * level for sign in (1, -1) for level in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


def _half(blocks: tf.Tensor, at: int) -> tf.Tensor:
    return tf.cast(tf.bitcast(blocks[:, at : at + 2], tf.float16), tf.float32)[:, None]


def _nibbles(blocks: tf.Tensor) -> tf.Tensor:
    """The last 16 bytes hold the first 16 codes in their low halves, and the others in their high halves."""
    codes = tf.cast(blocks[:, -16:], tf.int32)
    return tf.concat([codes % 16, codes // 16], 1)


def _codes(blocks: tf.Tensor, bits: int) -> tf.Tensor:
    codes = _nibbles(blocks)
    if bits == 5:
        fifth = tf.cast(blocks[:, -20:-16, None], tf.int32) // [1 << bit for bit in range(8)] % 2
        codes += 16 * tf.reshape(fifth, [-1, 32])
    return tf.cast(codes, tf.float32)


def _microscaled(blocks: tf.Tensor) -> tf.Tensor:
    scales = tf.gather(2.0 ** (np.arange(256) - 127), tf.cast(blocks[:, :1], tf.int32))
    return tf.cast(scales * tf.gather(np.array(_E2M1_LEVELS), _nibbles(blocks)), tf.float32)


def _two_bit_superblocks(blocks: tf.Tensor) -> tf.Tensor:
    """256 elements: 16 bytes that each scale and offset 16 of them, then twice 32 bytes with 4 codes each."""
    factors = tf.cast(blocks[:, :16], tf.int32)
    codes = tf.reshape(tf.cast(blocks[:, 16:80], tf.int32), [-1, 2, 1, 32]) // [[1], [4], [16], [64]] % 4
    scales = _half(blocks, 80) * tf.cast(factors % 16, tf.float32)
    offsets = _half(blocks, 82) * tf.cast(factors // 16, tf.float32)
    return scales[..., None] * tf.cast(tf.reshape(codes, [-1, 16, 16]), tf.float32) - offsets[..., None]


_FORMATS: dict[str, tuple[int, Callable[[tf.Tensor], tf.Tensor]]] = {
    "gguf:q4_0": (18, lambda blocks: _half(blocks, 0) * (_codes(blocks, 4) - 8)),
    "gguf:q4_1": (20, lambda blocks: _half(blocks, 0) * _codes(blocks, 4) + _half(blocks, 2)),
    "gguf:q5_0": (22, lambda blocks: _half(blocks, 0) * (_codes(blocks, 5) - 16)),
    "gguf:q5_1": (24, lambda blocks: _half(blocks, 0) * _codes(blocks, 5) + _half(blocks, 2)),
    "gguf:q8_0": (34, lambda blocks: _half(blocks, 0) * tf.cast(tf.bitcast(blocks[:, 2:], tf.int8), tf.float32)),
    "gguf:iq4_nl": (18, lambda blocks: _half(blocks, 0) * tf.gather(_NONLINEAR_LEVELS, _nibbles(blocks))),
    "gguf:q2_k": (84, _two_bit_superblocks),
    "gguf:mxfp4": (17, _microscaled),
}
"""The bytes of a block, and how to decode blocks."""


@handles("DequantizePacked")
def dequantize_packed(node: HandlerNode) -> tf.Tensor:
    size, decode = node.choice("format", _FORMATS)
    values = tf.reshape(decode(tf.reshape(node.tensor(0), [-1, size])), node.attrs["shape"])
    return tf.cast(values, dtypes.to_tensorflow(node.attrs["output_dtype"]))
