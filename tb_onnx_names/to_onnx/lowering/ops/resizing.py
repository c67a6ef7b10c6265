"""Resizing of images. ONNX's Resize is used where it reads the same pixels with the same weights as TensorFlow.

Elsewhere each axis is resampled with TensorFlow's own positions and weights, computed in float32 in its order of
operations, since a position's last bit decides which pixel is nearest. For fixed sizes they fold into constants.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import REPEATING, Value
from tb_onnx_names.to_onnx.ir.probing import invariant, is_sizes
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops import filters
from tb_onnx_names.to_onnx.lowering.ops.windows import channels_first, channels_last
from tb_onnx_names.to_onnx.lowering.registry import lowers

_FLOAT = ir.DataType.FLOAT
_CUBIC_STEPS = 1024
"""TensorFlow reads bicubic weights from a table with this many entries to a pixel."""
_MOST_DRIFT = 2**-15
"""Pixels. Resize rounds positions otherwise, and in a large image that moves values by more than verification takes."""


class _Axis:
    """One spatial axis of an image whose channels are first."""

    def __init__(self, b: OpBuilder, op: Op, x: Value, size: Value, index: int) -> None:
        self.b, self.index, self.axis = b, index, index + 2
        self.centered, self.aligned = bool(op.attr("half_pixel_centers")), bool(op.attr("align_corners"))
        self.given, self.wanted = b.size(x, self.axis), b.Gather(b.cast(size), [index])

    def scale(self) -> Value:
        b, given, wanted = self.b, self.given, self.wanted
        if self.aligned:
            corners = b.cast(b.Greater(b.Min(given, wanted), 1))
            given, wanted = b.Sub(given, corners), b.Sub(wanted, corners)
        return b.Div(b.cast(given, _FLOAT), b.cast(wanted, _FLOAT))

    def growth(self) -> Any:
        """Resize's scale for fixed sizes. It is rounded up, since Resize rounds the size that it gives down."""
        if self.given.array is None or self.wanted.array is None:
            return None
        exact = self.wanted.array.item() / self.given.array.item()
        near = np.float32(exact)
        return near if float(near) >= exact else np.nextafter(near, np.float32(np.inf))

    def pixels(self, shift: float = 0) -> Value:
        """The output's pixels, as a column."""
        pixels = self.b.Unsqueeze(self.b.range(self.wanted, _FLOAT), [1])
        return self.b.Add(pixels, shift) if shift else pixels

    def positions(self) -> Value:
        """Where in the input each pixel of the output lies."""
        scaled = self.b.Mul(self.pixels(0.5 * self.centered), self.scale())
        return self.b.Sub(scaled, 0.5) if self.centered else scaled

    def inside(self, taps: Value) -> Value:
        return self.b.Min(self.b.Max(taps, 0), self.b.cast(self.b.Sub(self.given, 1), taps.elem))

    def normalized(self, taps: Value, weights: Value) -> Value:
        """Without the taps that lie outside the image."""
        b = self.b
        weights = b.Where(b.Equal(taps, self.inside(taps)), weights, 0)
        total = b.reduce("ReduceSum", weights, [1], keepdims=True)
        return b.Div(weights, b.Where(b.Equal(total, 0), 1, total))

    def interpolate(self, x: Value) -> Value:
        """Between the two nearest pixels, in TensorFlow's arithmetic, which leaves a flat region just as it is."""
        b, positions = self.b, self.b.Squeeze(self.positions(), [1])
        before = b.Floor(positions)
        first, second = (b.Gather(x, b.cast(self.inside(tap)), axis=self.axis) for tap in (before, b.Ceil(positions)))
        share = b.Sub(positions, before)
        return b.Add(first, b.Mul(b.Sub(second, first), b.Unsqueeze(share, [1]) if self.axis == 2 else share))

    def resample(self, x: Value, taps: Value, weights: Value) -> Value:
        """Each row of `taps` lists the pixels that one pixel of the output is a weighted sum of."""
        b = self.b
        picked = b.Gather(x, b.cast(self.inside(taps)), axis=self.axis)
        weights = b.Unsqueeze(weights, [2]) if self.axis == 2 else weights
        return b.reduce("ReduceSum", b.Mul(picked, weights), [self.axis + 1])


def _enter(b: OpBuilder, op: Op, x: Value, size: Value) -> tuple[Value, list[_Axis]]:
    x = channels_first(b, x if op.type == "ResizeNearestNeighbor" else b.cast(x, _FLOAT), 4)
    return x, [_Axis(b, op, x, size, index) for index in (0, 1)]


def _whole_scales(x: Value, size: Value) -> np.ndarray | None:
    """Resize's `scales`, if each side of the channels-last `x` grows by a whole factor."""
    if x.dims is None or not is_sizes(size):
        return None
    found = invariant(lambda probe: np.array(np.divmod(probe.value(size), probe.shape(x)[1:3].clip(1))))
    return None if found is None or found[1].any() else np.array([1, 1, *found[0]], np.float32)


@lowers("ResizeNearestNeighbor")
def nearest(b: OpBuilder, op: Op, image: Value, size: Value) -> Value:
    x, axes = _enter(b, op, image, size)
    scales = _whole_scales(image, size)
    if scales is not None and not op.attr("align_corners") and x.elem in (_FLOAT, ir.DataType.FLOAT16):
        # Without centers, a product that should be whole can fall just short of it unless the scale is exact.
        exact = op.attr("half_pixel_centers") or all(np.float32(1) / scale >= 1 / float(scale) for scale in scales)
        if exact:
            return channels_last(b, b.Resize(x, None, scales, **REPEATING), 4)
    for axis in axes:
        positions = b.Mul(axis.pixels(0.5 * axis.centered), axis.scale())
        taps = b.Floor(positions)
        if axis.aligned:  # A half is rounded up.
            taps = b.Where(b.Less(b.Sub(positions, taps), 0.5), taps, b.Add(taps, 1))
        x = b.Gather(x, b.Squeeze(axis.inside(b.cast(taps)), [1]), axis=axis.axis)
    return channels_last(b, x, 4)


@lowers("ResizeBilinear")
def bilinear(b: OpBuilder, op: Op, image: Value, size: Value) -> Value:
    x, axes = _enter(b, op, image, size)
    if any(map(_drifts, axes)) or op.outputs[0].name in b.exactness.stepped:
        for axis in reversed(axes):
            x = axis.interpolate(x)
        return channels_last(b, x, 4)
    mode = "half_pixel" if axes[0].centered else "align_corners" if axes[0].aligned else "asymmetric"
    attrs = {"mode": "linear", "coordinate_transformation_mode": mode}
    fixed = [axis.growth() for axis in axes]
    scales = _whole_scales(image, size) if None in fixed else np.array([1, 1, *fixed], np.float32)
    if scales is not None:
        return channels_last(b, b.Resize(x, None, scales, **attrs), 4)
    # Not with `axes`, which ONNX Runtime's optimizer mishandles beside a Transpose.
    y = b.Resize(x, None, None, b.Concat(b.size(x, 0), b.size(x, 1), b.cast(size), axis=0), **attrs)
    y.dims = (*x.known_dims[:2], *(None if axis.wanted.array is None else axis.wanted.array.item() for axis in axes))
    return channels_last(b, y, 4)


def _drifts(axis: _Axis) -> bool:
    """Whether Resize, which divides by the inverse of TensorFlow's scale, would read a fixed size too far off."""
    if axis.given.array is None or axis.wanted.array is None:
        return False
    given, wanted = (each.array.astype(np.float32) for each in (axis.given, axis.wanted))  # type: ignore[union-attr]
    pixels, half = np.asarray(axis.pixels().array), np.float32(0.5 * axis.centered)
    if axis.aligned:
        theirs = pixels * (given - 1) / np.maximum(wanted - 1, 1)
    else:
        theirs = (pixels + half) / axis.growth() - half
    return bool(np.abs(theirs - axis.positions().array).max(initial=0) > _MOST_DRIFT)


@lowers("ResizeBicubic")
def bicubic(b: OpBuilder, op: Op, x: Value, size: Value) -> Value:
    x, axes = _enter(b, op, x, size)
    for axis in axes:
        positions = axis.positions()
        left = b.Floor(positions)
        fraction = b.Div(b.Round(b.Mul(b.Sub(positions, left), _CUBIC_STEPS)), _CUBIC_STEPS)
        taps = b.Add(left, [-1, 0, 1, 2])
        weights = filters.keys_cubic(b, b.Abs(b.Sub([-1, 0, 1, 2], fraction)), -0.5 if axis.centered else -0.75)
        x = axis.resample(x, taps, axis.normalized(taps, weights) if axis.centered else weights)
    return channels_last(b, x, 4)


@lowers("ResizeArea")
def area(b: OpBuilder, op: Op, x: Value, size: Value) -> Value:
    x, axes = _enter(b, op, x, size)
    for axis in axes:
        scale = axis.scale()
        start, end = (b.Mul(axis.pixels(shift), scale) for shift in (0, 1))
        taps = b.Add(b.Floor(start), b.range(b.Add(b.Ceil(scale), 1), _FLOAT))
        overlap = b.Max(b.Sub(b.Min(b.Add(taps, 1), end), b.Max(taps, start)), 0)
        x = axis.resample(x, taps, b.Div(overlap, scale))
    return channels_last(b, x, 4)


@lowers("ScaleAndTranslate")
def filtered(b: OpBuilder, op: Op, x: Value, size: Value, scales: Value, shifts: Value) -> Value:
    """Lanczos and other filters, and every kind of resizing with antialiasing."""
    radius, weigh = filters.FILTERS[op.attr("kernel_type").lower()]
    x, axes = _enter(b, op, x, size)
    for axis in axes:
        step = b.Reciprocal(b.Gather(scales, [axis.index]))
        centers = b.Sub(b.Mul(axis.pixels(0.5), step), b.Mul(step, b.Gather(shifts, [axis.index])))
        width = b.Max(step, 1) if op.attr("antialias") else b.const([1], _FLOAT)
        reach = b.Mul(width, radius)
        count = b.Add(b.Mul(b.Ceil(reach), 2), 1)
        taps = b.Add(b.Ceil(b.Sub(b.Sub(centers, reach), 0.5)), b.range(count, _FLOAT))
        weights = weigh(b, b.Abs(b.Mul(b.Sub(b.Add(taps, 0.5), centers), b.Reciprocal(width))))
        within = b.Equal(centers, b.Min(b.Max(centers, 0), b.cast(axis.given, _FLOAT)))
        x = axis.resample(x, taps, b.Where(within, axis.normalized(taps, weights), 0))
    return channels_last(b, x, 4)
