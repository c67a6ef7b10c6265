"""Keras's group normalization, as an instance normalization of each group, which is the form that runtimes fuse.

ONNX's own GroupNormalization is defined by E[x²] - E[x]², which cancels where a mean is large beside its spread.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.windows import channels_first, channels_last
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("KerasGroupNormalization")
def group_normalization(b: OpBuilder, op: Op, x: Value, *weights: Value) -> Any:
    if x.elem == ir.DataType.DOUBLE:
        return NotImplemented
    groups, rank, first = op.attr("groups"), x.rank, op.attr("axis") == 1
    x = b.cast(x if first else channels_first(b, x, rank), ir.DataType.FLOAT)
    given = [b.cast(weight, x.elem) for weight in weights]
    gamma, beta = given[0] if op.attr("scale") else None, given[-1] if op.attr("center") else None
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
