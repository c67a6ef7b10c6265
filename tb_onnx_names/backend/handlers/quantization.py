"""Linear quantization. Products of integers are taken in float64, where they are exact."""

import tensorflow as tf
from onnx import TensorProto

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.handlers.arithmetic import exact_division
from tb_onnx_names.backend.handlers.casting import converted, integer_range
from tb_onnx_names.backend.handlers.common import count_to, elementwise, from_axis
from tb_onnx_names.backend.handlers.convolution import convolve
from tb_onnx_names.backend.handlers.linear_algebra import matrix_product
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, positive_axis


def _for_each(parameter: ImportedValue, x: ImportedValue, axis: int, block: int = 0) -> ImportedValue:
    """A scale or zero point, shaped to broadcast over `x`."""
    data = parameter.tensor() if parameter.constant is None else parameter.constant
    if block:
        return ImportedValue(tf.gather(data, count_to(x.size(axis)) // block, axis=axis))
    if parameter.shape == [1]:
        return ImportedValue(data[0])
    if parameter.shape.rank != 1:
        return parameter
    return from_axis(parameter, positive_axis(axis, x.rank), x.rank)


def _centered(
    x: ImportedValue, zero: ImportedValue | None, dtype: tf.DType, axis: int, block: int = 0
) -> ImportedValue:
    if zero is None or (zero.constant is not None and not zero.constant.any()):
        return x.like(tf.cast(x.held(), dtype))
    return elementwise(lambda x, zero: tf.cast(x, dtype) - zero, [x, _for_each(zero.cast(dtype), x, axis, block)])


def _stored(scaled: ImportedValue, zero: ImportedValue | None, code: int, saturate: bool = True) -> ImportedValue:
    """Rounds to the type `code`, around a zero point that already broadcasts."""
    dtype = dtypes.to_tensorflow(code)
    y = scaled if dtype.is_floating else scaled.like(tf.math.rint(scaled.held()))
    if zero:
        y = elementwise(tf.add, [y, zero.cast(y.dtype)])
    if dtype.is_floating:
        return converted(y, code, saturate)
    return ImportedValue(tf.cast(tf.clip_by_value(y.held(), *integer_range(code)), dtype), y.order, dtypes.narrow(code))


@handles("QuantizeLinear", narrow=True)
def quantize(node: HandlerNode) -> ImportedValue:
    x, scale, zero = node.value(0), node.value(1), node.get(2)
    place = (node.attrs.get("axis", 1), node.attrs.get("block_size", 0))
    precision = dtypes.to_tensorflow(node.attrs.get("precision") or scale.element_type)
    precision = precision if precision.is_floating else tf.float64
    divisor = _for_each(scale.cast(precision), x, *place)
    scaled = elementwise(exact_division(divisor), [x.cast(precision), divisor])
    code = zero.element_type if zero else node.attrs.get("output_dtype") or TensorProto.UINT8
    scaled = scaled.cast(tf.float32) if precision in dtypes.HALVES else scaled
    return _stored(scaled, zero and _for_each(zero, x, *place), code, node.attrs.get("saturate", 1))


@handles("DequantizeLinear", narrow=True)
def dequantize(node: HandlerNode) -> ImportedValue:
    x, scale = node.value(0), node.value(1)
    place = (node.attrs.get("axis", 1), node.attrs.get("block_size", 0))
    factor = _for_each(scale.cast(tf.float32), x, *place)
    y = elementwise(tf.multiply, [_centered(x, node.get(2), tf.float32, *place), factor])
    return y.cast(dtypes.to_tensorflow(node.attrs.get("output_dtype") or scale.element_type))


def _matmul(
    a: ImportedValue, a_zero: ImportedValue | None, b: ImportedValue, b_zero: ImportedValue | None
) -> ImportedValue:
    left, right = _centered(a, a_zero, tf.float64, -2), _centered(b, b_zero, tf.float64, -1)
    return ImportedValue(matrix_product(left.tensor(), right.tensor()))


def _conv(
    node: HandlerNode,
    x: ImportedValue,
    x_zero: ImportedValue | None,
    w: ImportedValue,
    w_zero: ImportedValue | None,
    bias: ImportedValue | None,
) -> ImportedValue:
    x, w = _centered(x, x_zero, tf.float64, 1), _centered(w, w_zero, tf.float64, 0)
    return convolve(node, x, w, bias and bias.cast(tf.float64))


@handles("MatMulInteger")
def matmul_integer(node: HandlerNode) -> ImportedValue:
    return _matmul(node.value(0), node.get(2), node.value(1), node.get(3)).cast(tf.int32)


@handles("ConvInteger")
def conv_integer(node: HandlerNode) -> ImportedValue:
    return _conv(node, node.value(0), node.get(2), node.value(1), node.get(3), None).cast(tf.int32)


@handles("QLinearMatMul", narrow=True)
def quantized_matmul(node: HandlerNode) -> ImportedValue:
    return _requantized(node, _matmul(node.value(0), node.value(2), node.value(3), node.value(5)), -2, -1)


@handles("QLinearConv")
def quantized_conv(node: HandlerNode) -> ImportedValue:
    total = _conv(node, node.value(0), node.value(2), node.value(3), node.value(5), node.get(8))
    return _requantized(node, total, 1, 1)


def _requantized(node: HandlerNode, total: ImportedValue, input_axis: int, weight_axis: int) -> ImportedValue:
    scales = [
        _for_each(node.value(index).cast(tf.float32), total, axis)
        for index, axis in ((1, input_axis), (4, weight_axis), (6, input_axis))
    ]
    factor = elementwise(lambda x, w, y: tf.raw_ops.DivNoNan(x=x * w, y=y), scales)
    scaled, zero = elementwise(tf.multiply, [total.cast(tf.float32), factor]), node.value(7)
    return _stored(scaled, _for_each(zero, total, input_axis), zero.element_type)
