"""Ops that read an image between its pixels: warps and crops."""

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.registry import lowers

_FLOAT = ir.DataType.FLOAT


@lowers("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def warp(b: OpBuilder, op: Op, x: Value, transforms: Value, size: Value, fill: Value | None = None) -> Value:
    x.dims = x.dims or (None,) * 4
    rows, columns = _grid(b, size)
    terms = [b.Unsqueeze(b.Gather(transforms, index, axis=1), [1, 2]) for index in range(8)]

    def plane(across: Value, down: Value, offset: Value | int) -> Value:
        return b.Add(b.Add(b.Mul(across, columns), b.Mul(down, rows)), offset)

    depth = plane(*terms[6:], 1)  # type: ignore[call-arg]
    seen = b.Not(b.Equal(depth, 0))
    row, column = (
        _folded_in(b, op.attr("fill_mode"), b.Div(plane(*terms[first : first + 3]), b.Where(seen, depth, 1)), length)
        for first, length in zip((3, 0), _sides(b, x), strict=True)
    )
    images = b.Unsqueeze(b.range(b.size(x, 0)), [1, 2])
    fill = b.const(0, _FLOAT) if fill is None else fill
    y = _sample(b, b.cast(x, _FLOAT), images, row, column, op.attr("interpolation") == "NEAREST", fill)
    return b.Where(b.Unsqueeze(seen, [3]), y, fill)


@lowers("CropAndResize")
def crop_and_resize(b: OpBuilder, op: Op, x: Value, boxes: Value, images: Value, size: Value) -> Value:
    x.dims = x.dims or (None,) * 4
    places, within = [], []
    for axis, (pixels, length) in enumerate(zip(_grid(b, size), _sides(b, x), strict=True)):
        start, end = (b.Unsqueeze(b.Gather(boxes, index, axis=1), [1, 2]) for index in (axis, axis + 2))
        last, steps = b.Sub(length, 1), b.Sub(b.cast(b.Gather(size, [axis]), _FLOAT), 1)
        spread = b.Add(b.Mul(start, last), b.Mul(pixels, b.Div(b.Mul(b.Sub(end, start), last), b.Max(steps, 1))))
        places.append(b.Where(b.Greater(steps, 0), spread, b.Mul(b.Mul(b.Add(start, end), 0.5), last)))
        within.append(b.Equal(places[-1], b.Min(b.Max(places[-1], 0), last)))
    images, fill = b.Unsqueeze(b.cast(images), [1, 2]), b.const(op.attr("extrapolation_value"), _FLOAT)
    y = _sample(b, b.cast(x, _FLOAT), images, places[0], places[1], op.attr("method") == "nearest", None)
    return b.Where(b.Unsqueeze(b.And(*within), [3]), y, fill)


def _sides(b: OpBuilder, x: Value) -> list[Value]:
    return [b.cast(b.size(x, axis), _FLOAT) for axis in (1, 2)]


def _grid(b: OpBuilder, size: Value) -> tuple[Value, Value]:
    rows, columns = (b.range(b.Gather(size, [axis]), _FLOAT) for axis in (0, 1))
    return b.Unsqueeze(rows, [1]), columns


def _folded_in(b: OpBuilder, mode: str, place: Value, length: Value) -> Value:
    """Where a place outside the image is read."""
    if mode == "CONSTANT":
        return place
    last, before = b.Sub(length, 1), b.Less(place, 0)
    if mode == "REFLECT":
        period = b.Mul(length, 2)
        rest = b.Mod(b.Abs(place), period, fmod=1)
        early = b.Where(b.Greater(rest, length), b.Sub(period, rest), b.Sub(rest, 1))
        place = b.Where(before, early, b.Where(b.Less(rest, length), rest, b.Sub(b.Sub(period, rest), 1)))
    elif mode == "WRAP":
        turns = b.Floor(b.Div(b.Abs(place), b.Max(last, 1)))
        late = b.Where(b.Greater(place, last), b.Sub(place, b.Mul(length, turns)), place)
        place = b.Where(before, b.Add(place, b.Mul(length, b.Add(turns, 1))), late)
    return b.Min(b.Max(place, 0), last)


def _sample(
    b: OpBuilder, x: Value, images: Value, row: Value, column: Value, nearest: bool, fill: Value | None
) -> Value:
    """Pixels outside the image have the value `fill`, or else that of its edge."""
    height, width = _sides(b, x)
    pixels = b.Flatten(x, axis=3)

    def read(row: Value, column: Value) -> Value:
        y, x_ = (b.Min(b.Max(place, 0), b.Sub(side, 1)) for place, side in ((row, height), (column, width)))
        line = b.Add(b.Mul(images, b.size(x, 1)), b.cast(y))
        values = b.Gather(pixels, b.Add(b.Mul(line, b.size(x, 2)), b.cast(x_)))
        if fill is None:
            return values
        return b.Where(b.Unsqueeze(b.And(b.Equal(y, row), b.Equal(x_, column)), [3]), values, fill)

    def between(first: Value, second: Value, share: Value) -> Value:
        return b.Add(first, b.Mul(b.Sub(second, first), b.Unsqueeze(share, [3])))

    if nearest:  # A half is rounded away from zero.
        almost_half = np.nextafter(np.float32(0.5), np.float32(0))
        return read(*(b.Mul(b.Sign(each), b.Floor(b.Add(b.Abs(each), almost_half))) for each in (row, column)))
    top, left = b.Floor(row), b.Floor(column)
    right, across = b.Add(left, 1), b.Sub(column, left)
    upper, lower = (between(read(line, left), read(line, right), across) for line in (top, b.Add(top, 1)))
    return between(upper, lower, b.Sub(row, top))
