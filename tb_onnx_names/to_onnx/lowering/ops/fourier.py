"""Fourier transforms: ONNX's DFT from opset 17, and otherwise a product with the transform's matrix."""

import math

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.complex_numbers import joined, parts
from tb_onnx_names.to_onnx.lowering.registry import lowers_for

_LONGEST_STORED = 512
"""The matrix for a longer signal is computed by the runtime, to keep the file small."""


def _named(*stems: str) -> list[str]:
    return [stem + suffix for stem in stems for suffix in ("", "2D", "3D")]


def _axes(op: Op, rank: int) -> range:
    return range(rank - (int(op.type[-2]) if op.type.endswith("D") else 1), rank)


@lowers_for("complex", *_named("FFT", "IFFT"))
def of_complex(b: OpBuilder, op: Op, x: Value) -> Value:
    for axis in _axes(op, x.rank - 1):
        x = _transform(b, x, axis, inverse=op.type.startswith("I"))
    return x


@lowers_for("complex", *_named("RFFT"))
def of_real(b: OpBuilder, op: Op, x: Value, lengths: Value) -> Value:
    axes = _axes(op, x.rank)
    for index, axis in enumerate(axes):
        x = _cropped(b, x, axis, b.Gather(b.cast(lengths), [index]))
    x = b.Unsqueeze(x, [-1])
    for axis in reversed(axes):
        x = _transform(b, x, axis, real=axis == axes[-1])
    return x


@lowers_for("complex", *_named("IRFFT"))
def to_real(b: OpBuilder, op: Op, x: Value, lengths: Value) -> Value:
    *outer, last = _axes(op, x.rank - 1)
    for index, axis in enumerate(outer):
        x = _transform(b, _cropped(b, x, axis, b.Gather(b.cast(lengths), [index])), axis, inverse=True)
    # The upper half of a real signal's spectrum is the conjugate of the lower half, mirrored.
    length = b.Gather(b.cast(lengths), [len(outer)])
    bins = b.range(length)
    mirrored = b.Min(bins, b.Sub(length, bins))
    signs = b.Where(b.Unsqueeze(b.Less(mirrored, bins), [1]), b.const([1, -1], x.elem), 1)
    return parts(b, _transform(b, b.Mul(b.Gather(x, mirrored, axis=last), signs), last, inverse=True))[0]


def _cropped(b: OpBuilder, x: Value, axis: int, length: Value) -> Value:
    """`tf.signal` has already padded a signal that is too short."""
    size = None if length.array is None else length.array.item()
    if size is not None and x.known_dims[axis] == size:
        return x
    y = b.Slice(x, [0], length, [axis])
    y.dims = (*x.known_dims[:axis], size, *x.known_dims[axis + 1 :])
    return y


def _transform(b: OpBuilder, x: Value, axis: int, *, inverse: bool = False, real: bool = False) -> Value:
    """A `real` signal has a last axis of 1, and gives the lower half of its spectrum."""
    length = x.known_dims[axis]
    dims = (*x.known_dims[:axis], length // 2 + 1 if real and length else length, *x.known_dims[axis + 1 : -1], 2)
    power_of_two = length is not None and length.bit_count() == 1
    if b.opset < 17 or (length is not None and length <= _LONGEST_STORED and not power_of_two):
        y = _by_matrix(b, x, axis, inverse, real)
    else:
        # For other lengths, ONNX Runtime's float32 is off by 3e-4 at 1,000 samples.
        wide = b.Unsqueeze(x, [0]) if axis == 0 else x  # DFT wants a batch.
        wide = wide if power_of_two else b.cast(wide, ir.DataType.DOUBLE)
        attrs = {"inverse": int(inverse) or None, "onesided": int(real) or None}
        y = b.DFT(wide, None, axis or 1, **attrs) if b.opset >= 20 else b.DFT(wide, axis=axis or 1, **attrs)
        y = b.cast(b.Squeeze(y, [0]) if axis == 0 else y, x.elem)
    y.dims = dims
    return y


def _by_matrix(b: OpBuilder, x: Value, axis: int, inverse: bool, real: bool) -> Value:
    length = b.size(x, axis)
    stored = length.array is not None and length.array.item() <= _LONGEST_STORED
    samples = b.range(length) if stored else b.Range(0, b.reshape(length, ()), 1)
    bins = b.Slice(samples, [0], b.Add(b.Div(length, 2), 1)) if real else samples
    turns = b.Div(b.cast(b.Mod(b.Mul(b.Unsqueeze(samples, [1]), bins), length), x.elem), b.cast(length, x.elem))
    angles = b.Mul(turns, 2 * math.pi if inverse else -2 * math.pi)
    cos, sin = b.Sin(b.Add(angles, math.pi / 2)), b.Sin(angles)  # ONNX Runtime has Sin for more types than Cos.
    if inverse:
        cos, sin = (b.Div(each, b.cast(length, x.elem)) for each in (cos, sin))

    swap = list(range(x.rank - 1))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    if real:
        signal = x.producer().inputs[0]  # type: ignore[union-attr]
        return joined(b, b.MatMul(signal, cos), b.MatMul(signal, sin))
    re, im = (b.transpose(part, swap) for part in parts(b, x))
    re, im = b.Sub(b.MatMul(re, cos), b.MatMul(im, sin)), b.Add(b.MatMul(re, sin), b.MatMul(im, cos))
    return joined(b, b.transpose(re, swap), b.transpose(im, swap))
