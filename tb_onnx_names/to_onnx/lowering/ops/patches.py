"""Ops over the patches of an image for which ONNX has no node, so that the patches are gathered."""

import math
from collections.abc import Sequence
from typing import Any

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.convolution import kernel_dims
from tb_onnx_names.to_onnx.lowering.ops.windows import Window, channels_first, channels_last
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(b: OpBuilder, op: Op, x: Value) -> Value:
    kernel = op.attr("ksizes")[1:-1]
    if op.outputs[0].shape and len(op.outputs[0].shape) != len(kernel) + 2:
        raise Unsupported("TensorFlow infers a wrong rank for it where sizes are free. Fix them with --shape")
    patches = _patches(b, op, x, kernel)
    channels = patches.known_dims[-1]
    return b.Reshape(patches, [0] * (len(kernel) + 1) + [-1 if channels is None else channels * math.prod(kernel)])


@lowers("Dilation2D")
def morphological_dilation(b: OpBuilder, op: Op, x: Value, kernel: Value) -> Value:
    lowest = float("-inf") if x.elem.is_floating_point() else x.elem.min // 2
    return b.reduce("ReduceMax", b.Add(_patches(b, op, x, kernel_dims(kernel)[:2], lowest), kernel), [3, 4])


def _patches(b: OpBuilder, op: Op, x: Value, kernel: Sequence[int], padding: Any = None) -> Value:
    """[batch, *places, *kernel, channels]"""
    count = len(kernel)
    rates = op.attr("rates", [1] * (count + 2))[1:-1]
    window = Window(False, list(kernel), op.attr("strides")[1:-1], rates, None)
    x = channels_first(b, x, count + 2)
    if op.attr("padding") == "SAME":
        pads = window.fixed_pads(x.known_dims[2:])
        if pads is None:
            x = window.pad_same(b, x, padding)
        else:
            x = b.Pad(x, [0, 0, *pads[:count], 0, 0, *pads[count:]], padding)
    x = channels_last(b, x, count + 2)
    for axis in reversed(range(count)):
        places = b.Div(b.Add(b.size(x, axis + 1), window.strides[axis] - window.spans[axis]), window.strides[axis])
        starts = b.Mul(b.Unsqueeze(b.range(places), [1]), window.strides[axis])
        x = b.Gather(x, b.Add(starts, [tap * rates[axis] for tap in range(kernel[axis])]), axis=axis + 1)
    return b.transpose(x, [0, *range(1, 2 * count, 2), *range(2, 2 * count + 1, 2), 2 * count + 1])
