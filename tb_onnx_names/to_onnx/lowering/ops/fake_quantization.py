"""The rounding that quantization-aware training leaves in a model. With 8 bits it becomes QuantizeLinear and
DequantizeLinear, and a weight is stored as its integers. With other bits it stays arithmetic on floats.

Each step here rounds as TensorFlow's does, since a last bit can decide between two levels.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.program.quantizers import FAKE_QUANTIZERS, SYMMETRIC_QUANTIZERS
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import known
from tb_onnx_names.to_onnx.lowering.registry import lowers

_STEP_OF_ZEROS = 2.0**-12
"""For weights whose range is empty. Any step gives zeros, but a runtime divides the bias by it."""


class _Levels(NamedTuple):
    """The integers from `first` to `last`. One stands for its distance from `zero`, times `step`."""

    first: int
    last: int
    step: Value
    zero: Value
    axis: int | None
    """The one along which `step` and `zero` vary. They broadcast against the input."""


@lowers(*FAKE_QUANTIZERS)
def fake_quantize(b: OpBuilder, op: Op, x: Value, *bounds: Value) -> Value:
    """Clips to a range, and rounds to levels that are spread evenly over it."""
    low, high = bounds or (b.const(op.attr(name), ir.DataType.FLOAT) for name in ("min", "max"))
    first, last = int(op.attr("narrow_range")), 2 ** op.attr("num_bits") - 1
    span = b.Sub(high, low)
    step = b.Div(span, last - first)
    divisor = b.Where(b.Equal(span, 0), 1, span)  # A range that was never trained gives zeros.
    safe_step = b.Div(divisor, last - first)
    zero = b.Floor(b.Add(b.Min(b.Max(b.Sub(first, b.Div(low, safe_step)), first), last), 0.5))
    low, high = (b.Mul(b.Sub(level, zero), step) for level in (first, last))  # Moved so that 0 is a level.
    above = b.Sub(b.Max(b.Min(x, high), low), low)
    # One of TensorFlow's kernels divides by the step, and the others multiply by its inverse.
    steps = b.Div(above, safe_step) if op.type.endswith("Vars") else b.Mul(above, b.Div(last - first, divisor))
    steps = b.Floor(b.Add(b.Sub(steps, b.Sub(zero, first)), 0.5))
    axis = x.rank - 1 if op.type.endswith("PerChannel") else None
    return _rounded(b, op, x, steps, _Levels(first, last, step, zero, axis))


@lowers(*SYMMETRIC_QUANTIZERS)
def quantize_and_dequantize(b: OpBuilder, op: Op, x: Value, *settings: Value) -> Value:
    """0 stays 0, and the end of the range that needs the larger step decides it."""
    bits = op.attr("num_bits") or known(settings[2], "number of bits").item()
    first, last = 0, 2**bits - 1
    if op.attr("signed_input"):
        first, last = op.attr("narrow_range", False) - 2 ** (bits - 1), 2 ** (bits - 1) - 1
    axis = None if op.attr("axis", -1) == -1 else op.attr("axis")
    low, high = _range(b, op, x, settings, axis)

    largest = float(np.finfo(x.elem.numpy()).max)
    # The steps to a unit that each end allows. An end on the wrong side of 0 allows any number.
    from_low, from_high = (
        b.Where(b.Greater(b.Mul(end, float(level)), 0), b.Div(float(level), end), largest)
        for end, level in ((low, first), (high, last))
    )
    by_low = b.Less(from_low, from_high)
    step = b.Where(by_low, b.Div(low, float(first or 1)), b.Div(high, float(last)))
    inside = x
    if op.attr("range_given"):
        low, high = b.Where(by_low, low, b.Mul(step, float(first))), b.Where(by_low, b.Mul(step, float(last)), high)
        inside = b.Max(b.Min(x, high), low)
    steps = b.Mul(inside, b.Min(from_low, from_high))
    steps = b.Floor(b.Add(steps, 0.5)) if op.attr("round_mode") == "HALF_UP" else b.Round(steps)
    zero = b.const(np.zeros(step.known_dims, x.elem.numpy())) if None not in step.known_dims else b.Mul(step, 0)
    return _rounded(b, op, x, steps, _Levels(first, last, b.Max(step, 0), zero, axis))


def _range(b: OpBuilder, op: Op, x: Value, settings: tuple[Value, ...], axis: int | None) -> list[Value]:
    """The lowest and the highest value, of all or of each channel, shaped to broadcast against `x`."""
    others = None if axis is None else tuple(each for each in range(x.rank) if each != axis)
    if op.attr("range_given"):
        return [b.Unsqueeze(end, list(others)) if others else end for end in settings[:2]]
    if others == ():
        return [x, x]
    if not x.constant:
        return [b.reduce(kind, x, others, keepdims=axis is not None) for kind in ("ReduceMin", "ReduceMax")]
    dims = () if axis is None else tuple(size if each == axis else 1 for each, size in enumerate(x.known_dims))
    return [
        b.derive(partial(function, axis=others, keepdims=bool(dims)), x, dims=dims, recipe=(function.__name__, others))
        for function in (np.min, np.max)
    ]


def _rounded(b: OpBuilder, op: Op, x: Value, steps: Value, levels: _Levels) -> Value:
    """`steps` is how many steps from 0 TensorFlow puts each value of `x`."""
    if x.constant:  # This names the result for the weight, and not for its range.
        steps = b.derive(lambda _, result: result, x, steps, dims=steps.known_dims, recipe="second", lead=0)
    exact = b.Mul(steps, levels.step)
    if levels.last - levels.first not in (254, 255) or x.elem != ir.DataType.FLOAT:
        return exact
    elem = ir.DataType.INT8 if levels.first < 0 else ir.DataType.UINT8
    step, zero = (b.Reshape(each, [-1]) if each.rank > 1 else each for each in (levels.step, b.cast(levels.zero, elem)))
    if steps.constant:
        integers = b.derive(np.add, steps, levels.zero, dims=steps.known_dims, recipe="add", lead=0)
        step = b.Where(b.Equal(step, 0), _STEP_OF_ZEROS, step)
        return b.DequantizeLinear(b.cast(integers, elem), step, zero, axis=levels.axis)
    if op.outputs[0].name not in b.exactness.left_to_the_runtime:
        x = exact  # QuantizeLinear would take halves to the even level.
    elif levels.last - levels.first == 254:  # A narrow range leaves out the type's lowest integer.
        lowest = b.Mul(b.Sub(levels.first, levels.zero), levels.step)
        x = b.Max(x, lowest) if lowest.rank else b.Clip(x, lowest)
    return b.DequantizeLinear(b.QuantizeLinear(x, step, zero, axis=levels.axis), step, zero, axis=levels.axis)
