"""The ops that quantization-aware training leaves in a model. Each rounds its input to one of a few *levels*."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tb_onnx_names.program.edit import producers, through_identities
from tb_onnx_names.program.program import Op

FAKE_QUANTIZERS = ("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
SYMMETRIC_QUANTIZERS = ("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
QUANTIZERS = frozenset([*FAKE_QUANTIZERS, *SYMMETRIC_QUANTIZERS])
_PRODUCTS = {
    "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Conv2D", "Conv2DBackpropInput", "Conv3D",
    "Conv3DBackpropInputV2", "DepthwiseConv2dNative", "Einsum", "MatMul",
}  # fmt: skip
_MOVING = {"ExpandDims", "Identity", "Reshape", "Squeeze", "StopGradient", "Transpose"}


def left_to_the_runtime(ops: Sequence[Op]) -> set[str]:
    """The outputs of the 8-bit quantizers whose last product before them can be computed in integers.

    A value between two levels may go to either there. Runtimes sum in different orders, and one that computes in
    integers rounds the bias too. It can do so only where no exact rounding stands before QuantizeLinear.
    """
    found: set[str] = set()
    if not any(op.type in QUANTIZERS for op in ops):
        return found
    makers = producers(ops)
    on_levels: set[str] = set()
    after_a_quantizer: set[str] = set()
    after_integers: set[str] = set()
    for op in ops:
        outputs = [tensor.name for tensor in op.outputs]
        is_quantizer = _has_8_bits(op, makers)
        if is_quantizer or (op.type in _MOVING and op.inputs[0] in on_levels):
            on_levels.update(outputs)
        if is_quantizer or not after_a_quantizer.isdisjoint(op.inputs):
            after_a_quantizer.update(outputs)
        if op.type in _PRODUCTS:
            operands = op.inputs[-2:]
            if after_a_quantizer.issuperset(operands) and not on_levels.isdisjoint(operands):
                after_integers.update(outputs)
        elif not after_integers.isdisjoint(op.inputs):
            after_integers.update(outputs)
        if is_quantizer and op.inputs[0] in after_integers:
            found.update(outputs)
    return found


def _has_8_bits(op: Op, makers: Mapping[str, Op]) -> bool:
    if op.type not in QUANTIZERS or op.outputs[0].dtype != tf.float32:
        return False
    given = makers.get(through_identities(makers, op.inputs[-1]))  # One version takes its bits as an input.
    return bool(op.attr("num_bits", given.attr("value") if given else None) == 8)
