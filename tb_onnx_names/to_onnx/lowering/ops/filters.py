"""The weights that resizing gives to a pixel, by its distance."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Value


def keys_cubic(b: Builder, distance: Value, a: float = -0.5) -> Value:
    return _cubics(b, distance, [a + 2, -a - 3, 0, 1], [a, -5 * a, 8 * a, -4 * a])


def _mitchell_cubic(b: Builder, distance: Value) -> Value:
    return _cubics(b, distance, [7 / 6, -2, 0, 8 / 9], [-7 / 18, 2, -10 / 3, 16 / 9])


def _cubics(b: Builder, distance: Value, near: Sequence[float], far: Sequence[float]) -> Value:
    def polynomial(coefficients: Sequence[float]) -> Value:
        total = b.const(coefficients[0], distance.elem)
        for coefficient in coefficients[1:]:
            total = b.Add(b.Mul(total, distance), coefficient)
        return total

    return b.Where(b.Less(distance, 1), polynomial(near), b.Where(b.Less(distance, 2), polynomial(far), 0))


def _lanczos(b: Builder, distance: Value, radius: int) -> Value:
    angle = b.Mul(b.Max(distance, 1e-4), math.pi)
    waves = b.Mul(b.Sin(angle), b.Sin(b.Div(angle, radius)))
    return b.Where(b.Greater(distance, radius), 0, b.Div(b.Mul(waves, radius), b.Mul(angle, angle)))


def _gaussian(b: Builder, distance: Value) -> Value:
    return b.Where(b.Less(distance, 1.5), b.Exp(b.Mul(b.Mul(distance, distance), -2)), 0)


def _box(b: Builder, distance: Value) -> Value:
    return b.Where(b.Equal(distance, 0.5), 0.5, b.cast(b.Less(distance, 0.5), distance.elem))


def _triangle(b: Builder, distance: Value) -> Value:
    return b.Max(b.Sub(1, distance), 0)


FILTERS: dict[str, tuple[float, Callable[[Builder, Value], Value]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius=radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, _gaussian),
    "box": (1, _box),
    "triangle": (1, _triangle),
    "keyscubic": (2, keys_cubic),
    "mitchellcubic": (2, _mitchell_cubic),
}
"""The radius and the weights, by TensorFlow's name."""
