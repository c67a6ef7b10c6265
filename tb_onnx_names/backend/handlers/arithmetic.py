"""Functions of several tensors, element by element, with broadcasting."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.handlers.common import RARE_INTEGERS, elementwise, from_axis, via
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue

_BINARY: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "Add": tf.add,
    "And": tf.logical_and,
    "BitwiseAnd": tf.bitwise.bitwise_and,
    "BitwiseOr": tf.bitwise.bitwise_or,
    "BitwiseXor": tf.bitwise.bitwise_xor,
    "Equal": tf.equal,
    "Greater": tf.greater,
    "GreaterOrEqual": tf.greater_equal,
    "Less": tf.less,
    "LessOrEqual": tf.less_equal,
    "Max": tf.maximum,
    "Min": tf.minimum,
    "Mul": tf.multiply,
    "Or": tf.logical_or,
    "Sub": tf.subtract,
    "Sum": tf.add,
    "Xor": tf.not_equal,
}


def _operands(node: HandlerNode) -> list[ImportedValue]:
    """Before opset 7, `axis` said where the second operand's axes begin among the first's."""
    values = node.values()
    if node.attrs.get("broadcast") and "axis" in node.attrs:
        values[1] = from_axis(values[1], node.attrs["axis"] % values[0].rank, values[0].rank)
    return values


@handles(*_BINARY, kind="elementwise")
def combine(node: HandlerNode) -> ImportedValue:
    return elementwise(lambda *tensors: functools.reduce(_BINARY[node.op_type], tensors), _operands(node))


@handles("Mean", kind="elementwise", widen=True)
def mean(node: HandlerNode) -> ImportedValue:
    return elementwise(lambda *tensors: functools.reduce(tf.add, tensors) / len(tensors), node.values())


@handles("Where", kind="elementwise")
def where(node: HandlerNode) -> ImportedValue:
    return elementwise(tf.where, node.values())


@handles("Div", kind="elementwise")
def divide(node: HandlerNode) -> ImportedValue:
    a, b = _operands(node)
    if a.dtype.is_integer:
        return elementwise(tf.truncatediv, [a, b])
    return elementwise(exact_division(b) if node.strict else tf.realdiv, [a, b])


def exact_division(divisor: ImportedValue) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """TensorFlow's optimizer turns x / c into x * (1 / c), so that floor(41 / 41) is 0. It leaves DivNoNan alone."""
    if divisor.constant is None:
        return tf.realdiv
    mantissas = np.abs(np.frexp(divisor.constant.astype(np.float64))[0])
    if (mantissas == 0.5).all() or (mantissas == 0).any():
        return tf.realdiv
    return lambda a, b: tf.raw_ops.DivNoNan(x=a, y=b)


@handles("Pow", kind="elementwise", widen=True)
def power(node: HandlerNode) -> ImportedValue:
    base, exponent = _operands(node)
    if base.dtype.is_floating:
        if exponent.constant is not None and exponent.rank == 0 and exponent.constant == 2:
            return elementwise(tf.square, [base])
        return elementwise(tf.pow, [base, exponent.cast(base.dtype)])
    if exponent.dtype.is_floating:
        return elementwise(lambda a, b: via(tf.float64, tf.pow, a, b), [base, exponent])
    return elementwise(_integer_power, [base, exponent.cast(base.dtype)])


def _integer_power(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """TensorFlow refuses negative exponents, whose results round to 0 unless the base is 1 or -1."""
    return tf.where((b < 0) & (tf.abs(a) > 1), tf.zeros([], a.dtype), tf.pow(a, tf.abs(b)))


@handles("Mod", kind="elementwise", widen=True)
def modulo(node: HandlerNode) -> ImportedValue:
    def remainder(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        if a.dtype in RARE_INTEGERS:
            return via(tf.int64, remainder, a, b)
        if a.dtype.is_unsigned or (a.dtype.is_integer and not node.attrs["fmod"]):
            return tf.math.floormod(a, b)
        rest = tf.truncatemod(a, b)
        if node.attrs["fmod"]:
            return rest
        signed_zero = tf.sign(b) * tf.abs(rest)
        return tf.where(tf.equal(rest, 0), signed_zero, tf.where(tf.not_equal(rest < 0, b < 0), rest + b, rest))

    return elementwise(remainder, node.values())


@handles("BitShift", kind="elementwise")
def bit_shift(node: HandlerNode) -> ImportedValue:
    left = node.choice("direction", {"LEFT": True, "RIGHT": False})

    def shift(x: tf.Tensor, by: tf.Tensor) -> tf.Tensor:
        # TensorFlow clamps a shift that is out of range. In ONNX it leaves only what the sign fills in.
        bits, zero = 8 * x.dtype.size, tf.zeros([], x.dtype)
        rest = zero if left or x.dtype.is_unsigned else tf.bitwise.right_shift(x, bits - 1)
        shifted = (tf.bitwise.left_shift if left else tf.bitwise.right_shift)(x, by)
        return tf.where((by >= zero) & (by < bits), shifted, rest)

    return elementwise(shift, node.values())


@handles("PRelu", kind="elementwise")
def prelu(node: HandlerNode) -> ImportedValue:
    x, slope = node.values()
    if node.opset < 7 and slope.rank == 1 and x.rank > 1:
        slope = from_axis(slope, 1, x.rank)
    return elementwise(lambda x, slope: tf.where(x < 0, x * slope, x), [x, slope])
