"""Division and its remainders, arithmetic that guards against zero, and arithmetic on bits."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.kernels import allowed
from tb_onnx_names.to_onnx.lowering.ops.pieces import flat, is_size, signed
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import longest
from tb_onnx_names.to_onnx.lowering.ops.special import log1p
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("FloorDiv")
def floor_div(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    """ONNX divides integers towards zero, which is one too much where that leaves another remainder."""
    if x.elem.is_floating_point():
        return b.Floor(b.Div(x, y))
    x, y = allowed(b, "Div", x), allowed(b, "Div", y)
    quotient = b.Div(x, y)
    if not x.elem.is_signed() or (is_size(x) and is_size(y)):
        return quotient
    exact = b.Equal(b.Sub(x, b.Mul(quotient, y)), b.Mod(x, y))
    return b.Where(exact, quotient, b.Sub(quotient, 1))


@lowers("TruncateDiv")
def truncate_div(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    quotient = b.Div(allowed(b, "Div", x), allowed(b, "Div", y))
    return b.Mul(b.Sign(quotient), b.Floor(b.Abs(quotient))) if x.elem.is_floating_point() else quotient


@lowers("FloorMod")
def floor_mod(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    """The remainder with the divisor's sign, which ONNX has for integers only."""
    if x.elem.is_integer():
        return b.Mod(x, y)
    rest = b.Mod(x, y, fmod=1)
    return b.Where(b.Less(b.Mul(rest, b.Sign(y)), 0), b.Add(rest, y), rest)


@lowers("Mod", "TruncateMod")
def truncate_mod(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    if x.elem.is_integer() and x.elem.bitwidth == 64:  # ONNX Runtime 1.20 takes that remainder in float64.
        return b.Sub(x, b.Mul(b.Div(x, y), y))
    return b.Mod(x, y, fmod=1)


@lowers("DivNoNan", "MulNoNan")
def zero_for_second(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    result = b.Div(x, y) if op.type == "DivNoNan" else b.Mul(x, y)
    return result if y.array is not None and y.array.all() else b.Where(b.Equal(y, 0), 0, result)


@lowers("Xdivy", "Xlogy", "Xlog1py")
def zero_for_first(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    result = b.Div(x, y) if op.type == "Xdivy" else b.Mul(x, b.Log(y) if op.type == "Xlogy" else log1p(b, op, y))
    return b.Where(b.Equal(x, 0), 0, result)


@lowers("Pow")
def power(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    """ONNX Runtime raises integers in float64, which neither wraps around nor holds all of an int64."""
    if x.elem.is_floating_point():
        return b.Pow(x, y)
    x = allowed(b, "Pow", x)
    if y.scalar is not None and y.scalar > 0:
        result = x
        for bit in f"{y.scalar:b}"[1:]:
            result = b.Mul(result, result)
            result = b.Mul(result, x) if bit == "1" else result
        return result
    result, base, exponent = Value(x.elem, op.outputs[0].shape), Value(x.elem, x.dims), Value(ir.DataType.INT64, y.dims)
    inner, _, _ = b.loop_body(result, base, exponent)
    result = inner.Where(inner.Equal(inner.Mod(exponent, 2), 1), inner.Mul(result, base), result)
    exponent = inner.Div(exponent, 2)
    more = inner.Greater(longest(inner, flat(inner, exponent)), 0)
    body = inner.finish([more, result, inner.Mul(base, base), exponent])
    ones = b.Expand(b.full(b.Shape(x), 1, x.elem), b.Shape(y))
    return b.loop(None, b.const(np.True_), [ones, x, b.cast(y)], body)[0]


@lowers("Atan2")
def atan2(b: OpBuilder, op: Op, y: Value, x: Value) -> Value:
    up, right = b.Sign(signed(b, y)), b.Sign(signed(b, x))
    diagonal = b.Equal(b.Abs(y), b.Abs(x))  # There the ratio may be 0/0 or inf/inf.
    angle = b.Atan(b.Where(diagonal, b.Mul(b.Sign(y), right), b.Div(y, x)))
    return b.Where(b.Less(right, 0), b.Add(angle, b.Mul(up, math.pi)), angle)


@lowers("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def bitwise(b: OpBuilder, op: Op, x: Value, y: Value) -> Any:
    """Before opset 18, only what unpacks 4-bit weights converts: keeping the low bits, and flipping one bit."""
    mask = y.scalar
    if b.opset < 18 and mask is not None and 0 < mask < 2**61:
        if op.type == "BitwiseAnd" and not mask & (mask + 1):
            return b.Mod(b.cast(x), mask + 1)
        if op.type == "BitwiseXor" and not mask & (mask - 1):
            x = b.cast(x)
            return b.Where(b.Less(b.Mod(x, 2 * mask), mask), b.Add(x, mask), b.Sub(x, mask))
    return b.node(op.type, [x, y])


@lowers("Invert")
def invert(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.BitwiseNot(x) if b.opset >= 18 else b.Sub(-1, b.cast(x))


@lowers("LeftShift", "RightShift")
def shift(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    """TensorFlow clamps the distance, and shifts the sign in from the left. ONNX shifts unsigned integers only."""
    wide = ir.DataType.UINT64 if x.elem.bitwidth > 32 else ir.DataType.UINT32
    distance = b.cast(b.Min(b.Max(y, 0), x.elem.bitwidth - 1), wide)
    direction = op.type.removesuffix("Shift").upper()

    def shifted(value: Value) -> Value:
        return b.cast(b.BitShift(b.cast(value, wide), distance, direction=direction), value.elem)

    if op.type == "LeftShift" or not x.elem.is_signed():
        return shifted(x)
    x = allowed(b, "Sub", x)
    return b.Where(b.Less(x, 0), b.Sub(-1, shifted(b.Sub(-1, x))), shifted(x))


@lowers("Bitcast")
def bitcast(b: OpBuilder, op: Op, x: Value) -> Value:
    source, target = op.attr("T"), op.attr("type")
    if source == target or (source.is_integer and target.is_integer and source.size == target.size):
        return x  # The cast to the output's type keeps the bits.
    if source.size != target.size or "bfloat16" in (source.name, target.name):
        raise Unsupported(f"ONNX cannot read the bits of {source.name} as {target.name}")
    return b.BitCast(x, to=int(ir.DataType.from_numpy(np.dtype(target.as_numpy_dtype))))
