"""Functions for which ONNX has no node, each in a form that keeps its relative accuracy where it is small."""

import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import operand, sibling, widened
from tb_onnx_names.to_onnx.lowering.registry import lowers

_SHIFT = 8
"""Stirling's series is exact to about 1e-13 from here on."""
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66)


@lowers("Expm1")
def expm1(b: OpBuilder, op: Op, x: Value) -> Value:
    """tanh(x/2) is (e^x - 1) / (e^x + 1), and subtracts nothing."""
    return b.Mul(b.Tanh(b.Mul(x, 0.5)), b.Add(b.Exp(x), 1))


@lowers("Log1p")
def log1p(b: OpBuilder, op: Op, x: Value) -> Value:
    """The logarithm, less what rounding 1 + x added to it. The clip makes that term 0 where it does not matter."""
    near = b.Clip(x, -0.5, 1)
    rounded = b.Add(near, 1)
    return b.Sub(b.Log(b.Add(x, 1)), b.Div(b.Sub(b.Sub(rounded, 1), near), rounded))


@lowers("Erfc")
def erfc(b: OpBuilder, op: Op, x: Value) -> Value:
    if x.elem != ir.DataType.DOUBLE and _may_be_rough(b, op):
        return b.Sub(1, b.Erf(x))  # The form that a pass and runtimes recognize in a GELU. Its tail is 0.
    return _erfc(b, widened(b, x))


def _may_be_rough(b: OpBuilder, erfc: Op) -> bool:
    """Whether it is `erfc(-x / √2)`, either in a GELU or where nothing magnifies its tail."""
    scaled = sibling(b, erfc, 0, "Mul")
    factor = operand(b, scaled, 1).scalar if scaled and sibling(b, scaled, 0, "Neg") else None
    if factor is None or not math.isclose(factor, math.sqrt(0.5), rel_tol=1e-2):
        return False
    result = erfc.outputs[0].name
    return result in b.exactness.gates or result not in b.exactness.magnified


@lowers("Erf")
def erf(b: OpBuilder, op: Op, x: Value) -> Value:
    if x.elem != ir.DataType.DOUBLE:
        return b.Erf(x)
    square = b.Mul(x, x)  # ONNX Runtime has no Erf for float64.
    near = b.Mul(x, _fitted(b, square, _scaled_erf, 0, 1, 10))
    return b.Where(b.Less(square, 1), near, b.Sub(1, _erfc(b, x)))


def _scaled_erf(square: float) -> float:
    return math.erf(math.sqrt(square)) / math.sqrt(square)


def _erfc(b: OpBuilder, x: Value) -> Value:
    t = b.Div(2, b.Add(b.Abs(x), 2))
    smooth = _fitted(b, t, _scaled_erfc, 0.071, 1, 22 if x.elem == ir.DataType.DOUBLE else 11)
    tail = b.Mul(b.Mul(t, b.Exp(b.Neg(b.Mul(x, x)))), smooth)
    return b.Where(b.Less(x, 0), b.Sub(2, tail), tail)


def _scaled_erfc(t: float) -> float:
    x = 2 / t - 2
    return math.erfc(x) * math.exp(x * x) / t


@lowers("Erfinv")
def erfinv(b: OpBuilder, op: Op, x: Value) -> Value:
    x = _single(b, x)
    return _inverse_erf(b, x, b.Mul(b.Sub(1, x), b.Add(x, 1)))


@lowers("Ndtri")
def ndtri(b: OpBuilder, op: Op, p: Value) -> Value:
    p = _single(b, p)
    return b.Mul(_inverse_erf(b, b.Sub(b.Mul(p, 2), 1), b.Mul(b.Mul(p, 4), b.Sub(1, p))), math.sqrt(2))


def _inverse_erf(b: OpBuilder, x: Value, rest: Value) -> Value:
    """`rest` is 1 - x², which the caller can compute without cancellation."""
    root = b.Sqrt(b.Sub(1, b.Log(rest)))
    return b.Mul(b.Mul(x, root), _fitted(b, b.Reciprocal(root), _scaled_inverse_erf, 0.1, 1, 18))


def _scaled_inverse_erf(t: float) -> float:
    rest = math.exp(1 - t**-2)
    x = math.sqrt(1 - rest)
    return -NormalDist().inv_cdf(rest / (1 + x) / 2) / math.sqrt(2) / x * t


def _single(b: OpBuilder, x: Value) -> Value:
    if x.elem == ir.DataType.DOUBLE:
        raise Unsupported("ONNX has no counterpart to it that is as exact as float64. Compute it in float32")
    return b.cast(x, ir.DataType.FLOAT)


def _fitted(b: OpBuilder, x: Value, function: Callable[[float], float], low: float, high: float, degree: int) -> Value:
    """A smooth function on [low, high], as the polynomial through its values at the Chebyshev points."""
    u = b.Clip(b.Sub(b.Mul(x, 2 / (high - low)), (high + low) / (high - low)), -1, 1)
    terms = b.Pow(b.Unsqueeze(u, [-1]), b.const(list(range(degree + 1)), x.elem))
    return b.reduce("ReduceSum", b.Mul(terms, _coefficients(function, low, high, degree)), [-1])


@cache
def _coefficients(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    series = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, (low, high))
    return np.polynomial.chebyshev.cheb2poly(series.coef).tolist()


@lowers("Lgamma", "Digamma")
def gamma(b: OpBuilder, op: Op, x: Value) -> Value:
    """Stirling's series at z + 8, brought back to z by the recurrence, and to negative x by reflection. It is computed
    in float64 because large terms cancel."""
    x = b.cast(x, ir.DataType.DOUBLE)
    negative = b.Less(x, 0)
    z = b.Where(negative, b.Sub(1, x), x)
    far, steps = b.Add(z, _SHIFT), b.Add(b.Unsqueeze(z, [-1]), list(range(_SHIFT)))
    angle = b.Mul(b.Sub(x, b.Floor(x)), math.pi)
    inverse_square = b.Reciprocal(b.Mul(far, far))

    def series(divisor: Callable[[int], int]) -> Value:
        total = b.const(0, x.elem)
        for k, number in reversed(list(enumerate(_BERNOULLI, 1))):
            total = b.Add(b.Mul(inverse_square, total), number / divisor(2 * k))
        return total

    if op.type == "Digamma":
        y = b.Sub(b.Sub(b.Log(far), b.Div(0.5, far)), b.Mul(series(lambda n: n), inverse_square))
        y = b.Sub(y, b.reduce("ReduceSum", b.Reciprocal(steps), [-1]))
        y = b.Where(negative, b.Sub(y, b.Div(b.Mul(b.Cos(angle), math.pi), b.Sin(angle))), y)
        return b.Where(b.And(negative, b.Equal(angle, 0)), math.nan, y)
    y = b.Add(b.Mul(b.Sub(far, 0.5), b.Sub(b.Log(far), 1)), math.log(2 * math.pi) / 2 - 0.5)
    y = b.Sub(b.Add(y, b.Div(series(lambda n: n * (n - 1)), far)), b.reduce("ReduceSum", b.Log(steps), [-1]))
    y = b.Where(negative, b.Sub(b.Log(b.Div(math.pi, b.Sin(angle))), y), y)
    y = b.Where(b.Or(b.Equal(x, 1), b.Equal(x, 2)), 0, y)
    return b.Where(b.IsInf(x), math.inf, y)
