"""The rounding that quantization-aware training leaves in a model. QuantizeLinear would round halves another way."""

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(b: OpBuilder, op: Op, x: Value, *bounds: Value) -> Value:
    """Each step rounds as TensorFlow's does, since a last bit can decide between two levels."""
    low, high = bounds or (b.const(op.attr(name), ir.DataType.FLOAT) for name in ("min", "max"))
    first, last = int(op.attr("narrow_range")), 2 ** op.attr("num_bits") - 1
    span = b.Sub(high, low)
    step = b.Div(span, last - first)
    divisor = b.Where(b.Equal(span, 0), 1, span)  # A range that was never trained gives zeros.
    safe_step = b.Div(divisor, last - first)
    zero = b.Floor(b.Add(b.Min(b.Max(b.Sub(first, b.Div(low, safe_step)), first), last), 0.5))
    low, high = (b.Mul(b.Sub(level, zero), step) for level in (first, last))  # Moved so that 0 is a level.
    above = b.Sub(b.Max(b.Min(x, high), low), low)
    levels = b.Div(above, safe_step) if op.type.endswith("Vars") else b.Mul(above, b.Div(last - first, divisor))
    return b.Mul(b.Floor(b.Add(b.Sub(levels, b.Sub(zero, first)), 0.5)), step)
