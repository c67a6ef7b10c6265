"""Hue, saturation and value."""

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("RGBToHSV")
def to_hsv(b: OpBuilder, op: Op, x: Value) -> Value:
    hue, chroma, value = _from_rgb(b, x)
    return b.Concat(hue, _saturation(b, chroma, value), value, axis=-1)


@lowers("HSVToRGB")
def to_rgb(b: OpBuilder, op: Op, x: Value) -> Value:
    hue, saturation, value = b.split(x, 3, -1)
    return _to_rgb(b, hue, b.Mul(saturation, value), value)


@lowers("AdjustHue")
def adjust_hue(b: OpBuilder, op: Op, x: Value, delta: Value) -> Value:
    hue, chroma, value = _from_rgb(b, x)
    return _to_rgb(b, _fraction(b, b.Add(hue, b.cast(delta, x.elem))), chroma, value)


@lowers("AdjustSaturation")
def adjust_saturation(b: OpBuilder, op: Op, x: Value, factor: Value) -> Value:
    hue, chroma, value = _from_rgb(b, x)
    saturation = b.Clip(b.Mul(_saturation(b, chroma, value), b.cast(factor, x.elem)), 0, 1)
    return _to_rgb(b, hue, b.Mul(saturation, value), value)


def _from_rgb(b: OpBuilder, x: Value) -> tuple[Value, Value, Value]:
    """The hue, the span of the channels, and the largest."""
    red, green, blue = b.split(x, 3, -1)
    value = b.Max(red, green, blue)
    chroma = b.Sub(value, b.Min(red, green, blue))
    others = b.Where(
        b.Equal(green, value), b.Add(b.Sub(blue, red), b.Mul(chroma, 2)), b.Add(b.Sub(red, green), b.Mul(chroma, 4))
    )
    sixths = b.Div(b.Where(b.Equal(red, value), b.Sub(green, blue), others), b.Where(b.Greater(chroma, 0), chroma, 1))
    return _fraction(b, b.Div(sixths, 6)), chroma, value


def _to_rgb(b: OpBuilder, hue: Value, chroma: Value, value: Value) -> Value:
    distances = b.Abs(b.Sub(b.Mul(hue, 6), [3, 2, 4]))
    lacking = b.Clip(b.Add(b.Mul(distances, [-1, 1, 1]), [2, -1, -1]), 0, 1)
    return b.Sub(value, b.Mul(chroma, lacking))


def _saturation(b: OpBuilder, chroma: Value, value: Value) -> Value:
    return b.Where(b.Greater(value, 0), b.Div(chroma, value), 0)


def _fraction(b: OpBuilder, x: Value) -> Value:
    return b.Sub(x, b.Floor(x))
