"""Linear quantization. Products of integers are taken in float64, where they are exact."""

import tensorflow as tf
from onnx import TensorProto

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.handlers.arithmetic import exact_division
from tb_onnx_names.backend.handlers.casting import converted, integer_range
from tb_onnx_names.backend.handlers.common import count_to, elementwise
from tb_onnx_names.backend.handlers.convolution import convolve
from tb_onnx_names.backend.handlers.linear_algebra import matrix_product
from tb_onnx_names.backend.node import Node
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import Value, positive_axis


def _for_each(parameter: Value, x: Value, axis: int, block: int = 0) -> Value:
    """A scale or zero point, shaped to broadcast over `x`."""
    data = parameter.tensor() if parameter.constant is None else parameter.constant
    if block:
        return Value(tf.gather(data, count_to(x.size(axis)) // block, axis=axis))
    if parameter.shape == [1]:
        return Value(data[0])
    if parameter.shape.rank != 1:
        return parameter
    return Value(data[(..., *[None] * (x.rank - 1 - positive_axis(axis, x.rank)))], name=parameter.name)


def _centered(x: Value, zero: Value | None, dtype: tf.DType, axis: int, block: int = 0) -> Value:
    if zero is None or (zero.constant is not None and not zero.constant.any()):
        return x.like(tf.cast(x.held(), dtype))
    return elementwise(lambda x, zero: tf.cast(x, dtype) - zero, [x, _for_each(zero.cast(dtype), x, axis, block)])


def _stored(scaled: Value, zero: Value | None, code: int, saturate: bool = True) -> Value:
    """Rounds to the type `code`, around a zero point that already broadcasts."""
    dtype = dtypes.to_tensorflow(code)
    y = scaled if dtype.is_floating else scaled.like(tf.math.rint(scaled.held()))
    if zero:
        y = elementwise(tf.add, [y, zero.cast(y.dtype)])
    if dtype.is_floating:
        return converted(y, code, saturate)
    return Value(tf.cast(tf.clip_by_value(y.held(), *integer_range(code)), dtype), y.order, dtypes.narrow(code))


@handles("QuantizeLinear", narrow=True)
def quantize(node: Node) -> Value:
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
def dequantize(node: Node) -> Value:
    x, scale = node.value(0), node.value(1)
    place = (node.attrs.get("axis", 1), node.attrs.get("block_size", 0))
    factor = _for_each(scale.cast(tf.float32), x, *place)
    y = elementwise(tf.multiply, [_centered(x, node.get(2), tf.float32, *place), factor])
    return y.cast(dtypes.to_tensorflow(node.attrs.get("output_dtype") or scale.element_type))


def _matmul(a: Value, a_zero: Value | None, b: Value, b_zero: Value | None) -> Value:
    left, right = _centered(a, a_zero, tf.float64, -2), _centered(b, b_zero, tf.float64, -1)
    return Value(matrix_product(left.tensor(), right.tensor()))


def _conv(node: Node, x: Value, x_zero: Value | None, w: Value, w_zero: Value | None, bias: Value | None) -> Value:
    x, w = _centered(x, x_zero, tf.float64, 1), _centered(w, w_zero, tf.float64, 0)
    return convolve(node, x, w, bias and bias.cast(tf.float64))


@handles("MatMulInteger")
def matmul_integer(node: Node) -> Value:
    return _matmul(node.value(0), node.get(2), node.value(1), node.get(3)).cast(tf.int32)


@handles("ConvInteger")
def conv_integer(node: Node) -> Value:
    return _conv(node, node.value(0), node.get(2), node.value(1), node.get(3), None).cast(tf.int32)


@handles("QLinearMatMul", narrow=True)
def quantized_matmul(node: Node) -> Value:
    return _requantized(node, _matmul(node.value(0), node.value(2), node.value(3), node.value(5)), -2, -1)


@handles("QLinearConv")
def quantized_conv(node: Node) -> Value:
    return _requantized(
        node, _conv(node, node.value(0), node.value(2), node.value(3), node.value(5), node.get(8)), 1, 1
    )


def _requantized(node: Node, total: Value, input_axis: int, weight_axis: int) -> Value:
    scales = [
        _for_each(node.value(index).cast(tf.float32), total, axis)
        for index, axis in ((1, input_axis), (4, weight_axis), (6, input_axis))
    ]
    factor = elementwise(lambda x, w, y: tf.raw_ops.DivNoNan(x=x * w, y=y), scales)
    scaled, zero = elementwise(tf.multiply, [total.cast(tf.float32), factor]), node.value(7)
    return _stored(scaled, _for_each(zero, total, input_axis), zero.element_type)
