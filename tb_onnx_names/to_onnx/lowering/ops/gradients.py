"""The ops of a gradient that a model takes of its own dense layers, as one of a physical field does."""

from collections.abc import Callable
from typing import Any

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import where
from tb_onnx_names.to_onnx.lowering.ops.shapes import aligned
from tb_onnx_names.to_onnx.lowering.registry import lowers

_GRADIENTS: dict[str, Callable[[OpBuilder, Value, Value], Value]] = {
    "TanhGrad": lambda b, y, dy: b.Mul(dy, b.Sub(1, b.Mul(y, y))),
    "SigmoidGrad": lambda b, y, dy: b.Mul(b.Mul(dy, y), b.Sub(1, y)),
    "SqrtGrad": lambda b, y, dy: b.Div(b.Mul(dy, 0.5), y),
    "RsqrtGrad": lambda b, y, dy: b.Mul(b.Mul(b.Mul(dy, -0.5), y), b.Mul(y, y)),
    "ReluGrad": lambda b, dy, x: b.Where(b.Greater(x, 0), dy, 0),
}


@lowers(*_GRADIENTS)
def gradient(b: OpBuilder, op: Op, first: Value, second: Value) -> Value:
    return _GRADIENTS[op.type](b, first, second)


@lowers("BroadcastGradientArgs")
def broadcast_axes(b: OpBuilder, op: Op, *shapes: Value) -> Any:
    """For each shape, the axes along which it was broadcast. If the two are equal, there are none."""
    one, other = aligned(b, *shapes)
    ones = [b.Equal(each, 1) for each in (one, other)]
    if shapes[0].dims == shapes[1].dims:
        differ = b.Greater(b.reduce("ReduceSum", b.Abs(b.Sub(one, other)), None), 0)
        ones = [b.And(each, differ) for each in ones]
    return [where(b, each) for each in ones]
