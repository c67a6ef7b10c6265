"""Convolutions. Each is wrapped in transposes, which the layout pass then cancels."""

from typing import Any

import numpy as np

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.ir.probing import Probe, invariant, is_sizes
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.windows import Window, channels_first
from tb_onnx_names.to_onnx.lowering.registry import lowers

CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")


@lowers(*CONVOLUTIONS)
def convolution(b: OpBuilder, op: Op, x: Value, kernel: Value) -> Value:
    if kernel.dims is None or None in kernel.dims:
        return _with_a_free_kernel(b, op, x, kernel)
    return convolve(b, op, Window.of(op, kernel.dims[:-2]), x, kernel)


def _with_a_free_kernel(b: OpBuilder, op: Op, x: Value, kernel: Value) -> Value:
    """A kernel whose size is only known while the model runs, as where one image is searched for in another."""
    rank = len(op.attr("strides"))
    kernel.dims = kernel.dims or (None,) * rank
    window = Window.of(op, kernel.dims[:-2])
    x.dims = x.dims or (None,) * rank
    x = x if window.channels_first else channels_first(b, x, rank)
    channels, inputs = x.known_dims[1], kernel.dims[-2]
    if op.type == "DepthwiseConv2dNative":
        group = channels or inputs
        if group is None:
            raise Unsupported("the number of its channels is not fixed. Fix it with --shape")
        kernel = b.Reshape(kernel, [0, 0, 1, -1])
    else:  # If it has groups that the sizes do not show, the runtime fails.
        group = channels // inputs if channels and inputs else 1
    kernel = b.transpose(kernel, [rank - 1, rank - 2, *range(rank - 2)])
    if window.pads is None:
        x = window.pad_same(b, x, kernel=b.Slice(b.Shape(kernel), [2], [rank]))
    attrs = window.attributes(window.fixed_pads([]) if window.pads else []) | {"kernel_shape": None}
    return window.leave(b, b.Conv(x, kernel, group=group if group > 1 else None, **attrs))


def convolve(b: OpBuilder, op: Op, window: Window, x: Value, kernel: Value) -> Value:
    *_, inputs, outputs = kernel_dims(kernel)
    x = window.enter(b, x)
    if op.type == "DepthwiseConv2dNative":
        group, inputs, outputs = inputs, 1, inputs * outputs
    else:
        group = (x.known_dims[1] or inputs) // inputs
    pads = window.fixed_pads(x.known_dims[2:])
    if pads is None and not window.pads_itself:
        x, pads = window.pad_same(b, x), []
    kernel = _onnx_kernel(b, window, kernel, inputs, outputs)
    return window.leave(b, b.Conv(x, kernel, group=group if group > 1 else None, **window.attributes(pads)))


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_convolution(b: OpBuilder, op: Op, shape: Value, kernel: Value, x: Value) -> Value:
    """The full transposed convolution, less what the forward convolution would have padded."""
    *sizes, outputs, inputs = kernel_dims(kernel)
    window = Window.of(op, sizes)
    x = window.enter(b, x, transposed=True)
    first = 2 if window.channels_first else 1
    axes = [axis for axis in range(first, first + len(sizes)) if axis != window.added_axis]
    kernel = _onnx_kernel(b, window, kernel, outputs, inputs)
    wanted = [(op.outputs[0].shape or [None] * 5)[axis] for axis in axes]
    target = b.const(wanted) if None not in wanted else b.Gather(b.cast(shape), axes)

    def cut(probe: Probe) -> np.ndarray:
        return (probe.shape(x)[2:] - 1) * window.strides + window.spans - probe.value(target)

    if is_sizes(target) and (surplus := invariant(cut)) is not None:
        pads = surplus.clip(0) // 2 if window.pads is None else np.array([pad for pad, _ in window.pads])
        sides, extra = [*pads.tolist(), *(surplus - pads).clip(0).tolist()], (pads - surplus).clip(0).tolist()
        y = b.ConvTranspose(x, kernel, output_padding=extra if any(extra) else None, **window.attributes(sides))
        return window.leave(b, y)

    full = b.Add(b.Mul(b.Sub(b.Slice(b.Shape(x), [2], [x.rank]), 1), window.strides), window.spans)
    before = (
        b.Div(b.Max(b.Sub(full, target), 0), 2) if window.pads is None else b.const([pad for pad, _ in window.pads])
    )
    crop = b.Concat([0, 0], b.Neg(before), [0, 0], b.Sub(b.Add(target, before), full), axis=0)
    y = b.Pad(b.ConvTranspose(x, kernel, **window.attributes([])), crop)
    y.dims = (x.known_dims[0], outputs, *wanted)
    return window.leave(b, y)


def kernel_dims(kernel: Value) -> Any:
    if None in kernel.known_dims:
        raise Unsupported("the size of its kernel is not fixed. Fix it with --shape")
    return kernel.dims


def _onnx_kernel(b: OpBuilder, window: Window, kernel: Value, inputs: int, outputs: int) -> Value:
    dims = (*window.kernel, inputs, outputs)
    if kernel.dims != dims:
        kernel = b.Reshape(kernel, list(dims))
    return b.transpose(kernel, [len(dims) - 1, len(dims) - 2, *range(len(dims) - 2)])
