"""Casts between real types."""

import math

import numpy as np
import onnx_ir as ir
import tensorflow as tf

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.ops.pieces import widened
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("Cast")
def cast(b: OpBuilder, op: Op, x: Value) -> Value:
    source, target = op.attr("SrcT"), op.attr("DstT")
    if target == tf.bfloat16 and source != tf.bfloat16:
        x = b.cast(x, ir.DataType.BFLOAT16)  # For its rounding.
    if source.is_floating and target.is_integer and target.size <= 2:
        x = _saturated(b, x, target.min, target.max)
    return b.cast(x, onnx_type(target))


def _saturated(b: OpBuilder, x: Value, low: int, high: int) -> Value:
    """ONNX Runtime wraps a float around that a small integer does not hold, so a pixel of 256.0 would turn black.

    TensorFlow leaves that case undefined, but stops at the type's limits in all but a tensor's last few elements.
    """
    least, most = _bounds(x)
    return x if low - 1 < least and most < high + 1 else b.Clip(widened(b, x), low, high)


def _bounds(x: Value) -> tuple[float, float]:
    """What `x` is known to lie between, since the model clips it."""
    if x.array is not None and x.array.size:
        return float(x.array.min()), float(x.array.max())
    if node := x.made_by("Round", "Floor", "Ceil"):
        least, most = _bounds(node.inputs[0])
        return np.floor(least), np.ceil(most)
    if node := x.made_by("Max", "Min"):
        pick = max if node.op_type == "Max" else min
        lows, highs = zip(*map(_bounds, node.inputs), strict=True)
        return pick(lows), pick(highs)
    return -math.inf, math.inf
