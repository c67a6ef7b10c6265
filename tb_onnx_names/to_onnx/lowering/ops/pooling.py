"""Max and average pools. Each is wrapped in transposes, which the layout pass then cancels."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, known
from tb_onnx_names.to_onnx.lowering.ops.windows import Window
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D")
def pool(b: OpBuilder, op: Op, x: Value) -> Value:
    window = Window.of(op)
    if op.attr("ksize").count(1) - window.kernel.count(1) != 2:
        raise Unsupported(
            "it pools over the batch or the channels. Reshape that axis into groups, and reduce each group"
        )
    x = window.enter(b, x)
    if x.elem.is_integer() and x.elem.bitwidth == 64:
        return window.leave(b, _largest_by_slices(b, x, window))
    if x.elem.is_integer():  # ONNX pools floats, and these hold every value.
        x = b.cast(x, ir.DataType.DOUBLE if x.elem.bitwidth == 32 else ir.DataType.FLOAT)
    pads = window.fixed_pads(x.known_dims[2:])
    kind = "MaxPool" if op.type.startswith("Max") else "AveragePool"
    if pads is not None or window.pads_itself:
        return window.leave(b, b.node(kind, [x], window.attributes(pads))[0])
    if kind == "MaxPool":
        return window.leave(b, b.MaxPool(window.pad_same(b, x, float("-inf")), **window.attributes([])))
    ones = b.full(b.Shape(x), 1, x.elem)
    ones.dims = x.dims
    total, share = (b.AveragePool(window.pad_same(b, each), **window.attributes([])) for each in (x, ones))
    return window.leave(b, b.Div(total, share))


def _largest_by_slices(b: OpBuilder, x: Value, window: Window) -> Value:
    """A max pool of integers that no float holds: along each axis in turn, the largest of the window's shifts."""
    lowest = int(np.iinfo(x.elem.numpy()).min)
    if window.pads is None:
        x = window.pad_same(b, x, lowest)
    elif any(map(any, window.pads)):
        before, after = zip(*window.pads, strict=True)
        x = b.Pad(x, [0, 0, *before, 0, 0, *after], lowest)
    for axis, (size, stride) in enumerate(zip(window.kernel, window.strides, strict=True), 2):
        shifts = [b.Slice(x, [start], [start + 1 - size or END], [axis], [stride]) for start in range(size)]
        x = b.Max(*shifts)
    return x


@lowers("MaxPoolV2")
def pool_with_inputs(b: OpBuilder, op: Op, x: Value, kernel: Value, strides: Value) -> Value:
    given = {"ksize": known(kernel, "window"), "strides": known(strides, "stride")}
    attrs = {name: AttrValue(list=AttrValue.ListValue(i=sizes.tolist())) for name, sizes in given.items()}
    return pool(b, replace(op, attrs={**op.attrs, **attrs}), x)
