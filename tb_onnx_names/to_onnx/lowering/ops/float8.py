"""8-bit floats, which are held in float32 because ONNX has none before opset 19. A cast to one only rounds."""

import math

import ml_dtypes
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.registry import lowers_for


@lowers_for("float8", "Cast")
def cast(b: OpBuilder, op: Op, x: Value) -> Value:
    """A logarithm that is one off beside a power of two is harmless: either step rounds to that power."""
    target = op.attr("DstT")
    if not target.name.startswith("float8"):
        return x
    limits, x = ml_dtypes.finfo(target.as_numpy_dtype), b.cast(x, ir.DataType.FLOAT)
    exponent = b.Floor(b.Div(b.Log(b.Clip(b.Abs(x), float(limits.smallest_normal), float(limits.max))), math.log(2)))
    step = b.Pow(b.const(2, x.elem), b.Sub(exponent, limits.nmant))
    rounded = b.Mul(b.Round(b.Div(x, step)), step)
    overflow = float(target.as_numpy_dtype(math.inf))  # NaN, for a type that has no infinity.
    return b.Where(b.Greater(b.Abs(rounded), float(limits.max)), b.Mul(x, overflow), rounded)
