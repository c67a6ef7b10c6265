"""Normalizations. The ops whose names start with `Keras` are composites, which stand for a whole layer.

Like Keras, those compute in single precision at least.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import widened
from tb_onnx_names.to_onnx.lowering.ops.windows import channels_first, channels_last
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(b: OpBuilder, op: Op, x: Value, scale: Value, offset: Value, mean: Value, variance: Value) -> Any:
    """As arithmetic, which is the form that Keras 3 traces and that the passes fold."""
    layout = op.attr("data_format")
    others = [axis for axis, letter in enumerate(layout) if letter != "C"]
    statistics = [mean, variance]
    if op.attr("is_training"):  # Keras 2 computes layer norm this way.
        x = b.cast(x, scale.elem)
        mean = b.reduce("ReduceMean", x, others, keepdims=True)
        x = b.Sub(x, mean)
        variance = b.reduce("ReduceMean", b.Mul(x, x), others, keepdims=True)
        x = b.Div(x, b.Sqrt(b.Add(variance, op.attr("epsilon"))))
        statistics = []  # The moving averages are training's work.
    else:
        scale = b.Div(scale, b.Sqrt(b.Add(variance, op.attr("epsilon"))))
        offset = b.Sub(offset, b.Mul(mean, scale))
    if layout.startswith("NC"):
        scale, offset = (b.Unsqueeze(each, list(range(1, len(layout) - 1))) for each in (scale, offset))
    return [b.Add(b.Mul(x, b.cast(scale, x.elem)), b.cast(offset, x.elem)), *statistics]


@lowers("KerasLayerNormalization")
def layer_normalization(b: OpBuilder, op: Op, x: Value, *weights: Value) -> Any:
    axis = op.attr("axis")
    if b.opset < 17 or x.elem == ir.DataType.DOUBLE or None in x.known_dims[axis:]:
        return NotImplemented
    x = widened(b, x)
    given = [b.cast(weight, x.elem) for weight in weights]
    scale = [] if op.attr("scale") else [np.ones(x.known_dims[axis:], x.elem.numpy())]  # type: ignore[type-var]
    return b.LayerNormalization(x, *scale, *given, axis=axis, epsilon=op.attr("epsilon"))


@lowers("KerasRMSNormalization")
def rms_normalization(b: OpBuilder, op: Op, x: Value, scale: Value) -> Any:
    if b.opset < 23 or x.elem == ir.DataType.DOUBLE:
        return NotImplemented
    x = widened(b, x)
    return b.RMSNormalization(x, b.cast(scale, x.elem), axis=op.attr("axis"), epsilon=op.attr("epsilon"))


@lowers("KerasGroupNormalization")
def group_normalization(b: OpBuilder, op: Op, x: Value, *weights: Value) -> Any:
    """As an instance normalization of each group, which is the form that runtimes fuse.

    ONNX's own GroupNormalization is defined by E[x²] - E[x]², which cancels where a mean is large beside its spread.
    """
    if x.elem == ir.DataType.DOUBLE:
        return NotImplemented
    groups, rank, first = op.attr("groups"), x.rank, op.attr("axis") == 1
    x = b.cast(x if first else channels_first(b, x, rank), ir.DataType.FLOAT)
    given = [b.cast(weight, x.elem) for weight in weights]
    gamma = given[0] if op.attr("scale") else None
    beta = given[-1] if op.attr("center") else None
    ones, zeros = np.ones(groups, np.float32), np.zeros(groups, np.float32)
    if groups == x.known_dims[1]:
        y = b.InstanceNormalization(x, gamma or ones, beta or zeros, epsilon=op.attr("epsilon"))
    else:
        y = b.InstanceNormalization(b.Reshape(x, [0, groups, -1]), ones, zeros, epsilon=op.attr("epsilon"))
        y = b.Reshape(y, b.Shape(x)) if None in x.known_dims[1:] else b.Reshape(y, [0, *x.known_dims[1:]])
        y.dims = x.dims
        spatial = list(range(1, rank - 1))
        y = b.Mul(y, b.Unsqueeze(gamma, spatial)) if gamma else y
        y = b.Add(y, b.Unsqueeze(beta, spatial)) if beta else y
    return y if first else channels_last(b, y, rank)


@lowers("LRN")
def local_response_norm(b: OpBuilder, op: Op, x: Value) -> Value:
    size = 2 * op.attr("depth_radius") + 1
    attrs = {"size": size, "alpha": op.attr("alpha") * size, "beta": op.attr("beta"), "bias": op.attr("bias")}
    return channels_last(b, b.LRN(channels_first(b, x, 4), **attrs), 4)
