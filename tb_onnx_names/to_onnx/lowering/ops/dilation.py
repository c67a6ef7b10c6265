"""Moving blocks of pixels to the batch or the channels, and the dilated convolution that TensorFlow builds from it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.ir.probing import invariant, is_sizes
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.convolution import CONVOLUTIONS, convolve, kernel_dims
from tb_onnx_names.to_onnx.lowering.ops.pieces import known, operand
from tb_onnx_names.to_onnx.lowering.ops.windows import Window, channels_first, channels_last
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("DepthToSpace", "SpaceToDepth")
def depth_and_space(b: OpBuilder, op: Op, x: Value) -> Value:
    attrs = {"blocksize": op.attr("block_size")}
    if op.attr("data_format") == "NCHW":
        return b.node(op.type, [x], attrs)[0]
    return channels_last(b, b.node(op.type, [channels_first(b, x, 4)], attrs)[0], 4)


@lowers("SpaceToBatch", "SpaceToBatchND")
def space_to_batch(b: OpBuilder, op: Op, x: Value, *inputs: Value) -> Value:
    block = _block(b, op)
    count = len(block)
    sides = b.Concat([[0, 0]], b.cast(inputs[-1]), np.zeros((x.rank - count - 1, 2), np.int64), axis=0)
    x = b.Pad(x, b.Reshape(b.Transpose(sides, perm=[1, 0]), [-1]))
    cells = [b.Div(b.size(x, axis), size) for axis, size in enumerate(block, 1)]
    rest = [b.size(x, axis) for axis in range(count + 1, x.rank)]
    split = [each for cell, size in zip(cells, block, strict=True) for each in (cell, [size])]
    x = b.Reshape(x, b.Concat([-1], *split, *rest, axis=0))
    inner = range(2 * count + 1, 2 * count + 1 + len(rest))
    x = b.transpose(x, [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *inner])
    return b.Reshape(x, b.Concat([-1], *cells, *rest, axis=0))


@lowers("BatchToSpace", "BatchToSpaceND")
def batch_to_space(b: OpBuilder, op: Op, x: Value, *inputs: Value) -> Value:
    if convolved := _dilated_convolution(b, op):
        return convolved
    block = _block(b, op)
    count = len(block)
    sizes = [b.size(x, axis) for axis in range(1, x.rank)]
    whole = [b.Mul(size, factor) for size, factor in zip(sizes, block, strict=False)]
    x = b.Reshape(x, b.Concat(block, [-1], *sizes, axis=0))
    pairs = [each for axis in range(count) for each in (count + 1 + axis, axis)]
    x = b.transpose(x, [count, *pairs, *range(2 * count + 1, count + 1 + len(sizes))])
    x = b.Reshape(x, b.Concat([-1], *whole, *sizes[count:], axis=0))
    before, after = (b.Gather(b.cast(inputs[-1]), side, axis=1) for side in (0, 1))
    return b.Slice(x, before, b.Sub(b.Concat(*whole, axis=0), after), list(range(1, count + 1)))


def _block(b: OpBuilder, op: Op) -> list[int]:
    if "block_size" in op.attrs:
        return [op.attr("block_size")] * 2
    return known(operand(b, op, 1), "block size").tolist()


def _dilated_convolution(b: OpBuilder, last: Op) -> Value | None:
    """SpaceToBatch, a convolution (between ExpandDims and Squeeze if it is 1-D) and BatchToSpace, as one Conv."""
    squeeze = b.maker(last.inputs[0], "Squeeze")
    conv = b.maker((squeeze or last).inputs[0], *CONVOLUTIONS)
    expand = conv and squeeze and b.maker(conv.inputs[0], "ExpandDims")
    first = conv and b.maker((expand or conv).inputs[0], "SpaceToBatch", "SpaceToBatchND")
    if not conv or not first or bool(squeeze) != bool(expand) or _block(b, first) != _block(b, last):
        return None
    x, kernel = b.values[first.inputs[0]], b.values[conv.inputs[1]]
    window = Window.of(conv, kernel_dims(kernel)[:-2])
    pads = _net_pads(b.values[first.inputs[-1]], b.values[last.inputs[-1]])
    if pads is None or window.pads is None or np.any(window.pads) or math.prod(window.strides + window.dilations) > 1:
        return None

    # One entry to each axis of the convolution's input: its dilation and its pads.
    plain: Any = (1, (0, 0))
    axes = [plain, *zip(_block(b, first), map(tuple, pads.tolist()), strict=True)]
    axes += [plain] * (len(window.kernel) + 2 - len(axes) - bool(expand))
    if expand and squeeze:
        added = b.values[expand.inputs[1]].array
        if added is None or [added.item() % 4] != [axis % 4 for axis in squeeze.attr("squeeze_dims")]:
            return None
        axes.insert(added.item() % 4, plain)
        x = b.Unsqueeze(x, [added.item()])
    if axes.pop(1 if window.channels_first else -1) != plain or axes.pop(0) != plain:
        return None
    b.stand_for(conv)
    b.absorb(*filter(None, (first, expand, squeeze)))
    window = replace(window, dilations=[dilation for dilation, _ in axes], pads=[sides for _, sides in axes])
    y = convolve(b, conv, window, x, kernel)
    if window.added_axis is not None and squeeze:
        return y.producer().inputs[0]  # type: ignore[union-attr]
    return b.Squeeze(y, squeeze.attr("squeeze_dims")) if squeeze else y


def _net_pads(paddings: Value, crops: Value) -> np.ndarray | None:
    """What is padded and not cropped again. With free sizes, both hold the same term that fills the last block."""
    if not is_sizes(paddings) or not is_sizes(crops):
        return None
    pads = invariant(lambda probe: probe.value(paddings) - probe.value(crops))
    return None if pads is None or (pads < 0).any() else pads
