"""Fourier transforms. ONNX holds a complex number as a last axis of two reals, and a real one as an axis of one."""

from typing import Any

import tensorflow as tf

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.handlers.common import as_size, count_to, pad_or_crop
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import Size, is_static, size_of


def _complex(x: tf.Tensor) -> tf.Tensor:
    parts = pad_or_crop(x, [(0, 0)] * (x.shape.rank - 1) + [(0, 2 - size_of(x, -1))])
    return tf.complex(parts[..., 0], parts[..., 1])


def _reals(z: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.math.real(z), tf.math.imag(z)], -1)


def _fitted(z: tf.Tensor, length: Size) -> tf.Tensor:
    return pad_or_crop(z, [(0, 0)] * (z.shape.rank - 1) + [(0, length - size_of(z, -1))])


def _forward(z: tf.Tensor, length: Size, one_sided: bool) -> tf.Tensor:
    """In double precision: in single, the rounding of a signal's mean swamps the small bins of its spectrum."""
    spectrum = tf.cast(tf.signal.fft(tf.cast(_fitted(z, length), tf.complex128)), z.dtype)
    return spectrum[..., : length // 2 + 1] if one_sided else spectrum


@handles("DFT", widen=True)
def fourier_transform(node: HandlerNode) -> tf.Tensor:
    x, rank = node.tensor(0), node.value(0).rank
    axis = node.item(2, -2, "axis") % rank

    def swapped(z: tf.Tensor) -> tf.Tensor:
        if is_static(axis):
            order = list(range(rank - 1))
            order[axis], order[-1] = order[-1], order[axis]
            return tf.transpose(z, order)
        order = count_to(rank - 1)
        order = tf.where(tf.equal(order, axis), as_size(rank - 2), tf.where(tf.equal(order, rank - 2), axis, order))
        return tf.ensure_shape(tf.transpose(z, order), [None] * (rank - 1))

    z, one_sided = swapped(_complex(x)), node.attrs["onesided"]
    size = size_of(z, -1)
    if not node.attrs["inverse"]:
        return _reals(swapped(_forward(z, node.item(1, size), one_sided)))
    if not one_sided:
        return _reals(swapped(tf.signal.ifft(_fitted(z, node.item(1, size)))))
    length = node.item(1, 2 * (size - 1))
    signal = tf.signal.irfft(_fitted(z, length // 2 + 1), [tf.cast(length, tf.int32)])
    return swapped(signal)[..., None]


@handles("STFT")
def short_time_transform(node: HandlerNode) -> tf.Tensor:
    """In double precision. In single, a steady signal cancels to exactly 0 in some bins, and models divide by them."""
    x, step, window = node.value(0).cast(tf.float64).tensor(), node.value(1).item(), node.get(2)
    z = _complex(x[..., None] if node.value(0).rank == 2 else x)
    length = node.item(3, window.size(0) if window else size_of(z, 1))
    frames = tf.gather(z, count_to((size_of(z, 1) - length) // step + 1)[:, None] * step + count_to(length), axis=1)
    if window:
        frames *= tf.cast(window.cast(tf.float64).tensor(), z.dtype)
    return tf.cast(_reals(_forward(frames, length, node.attrs["onesided"])), node.value(0).dtype)


@handles("MelWeightMatrix")
def mel_weights(node: HandlerNode) -> tf.Tensor:
    """Triangles whose corners are evenly spaced in mels, and rounded down to the bins of the spectrum."""
    bands, length, rate, low, high = (tf.reshape(value.cast(tf.float64).tensor(), []) for value in node.values())
    low, high = tf.math.log1p(low / 700), tf.math.log1p(high / 700)
    hertz = 700 * tf.math.expm1(low + tf.range(bands + 2) * (high - low) / (bands + 2))
    corners = tf.floor((length + 1) * hertz / rate)
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins: Any = tf.range(length // 2 + 1)[:, None]
    rising, falling = tf.math.divide_no_nan(bins - left, peak - left), tf.math.divide_no_nan(right - bins, right - peak)
    slope = tf.where(bins < peak, rising, falling)
    weights = tf.where(tf.equal(bins, peak), tf.ones_like(slope), tf.nn.relu(slope))
    return tf.cast(weights, dtypes.to_tensorflow(node.attrs["output_datatype"]))
