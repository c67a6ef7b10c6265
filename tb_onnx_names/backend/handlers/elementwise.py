"""Functions of one tensor, element by element. Each keeps the layout of its input."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.dtypes import HALVES
from tb_onnx_names.backend.handlers.common import elementwise, elu, log_sum_exp, via
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue

Function = Callable[[tf.Tensor], tf.Tensor]


def _erf(x: tf.Tensor) -> tf.Tensor:
    return via(tf.float64, tf.math.erf, x) if x.dtype.is_integer else tf.math.erf(x)


_EXACT: dict[str, Function] = {
    "Abs": lambda x: x if x.dtype.is_unsigned else tf.abs(x),
    "BitwiseNot": tf.bitwise.invert,
    "Ceil": tf.math.ceil,
    "Floor": tf.floor,
    "IsNaN": tf.math.is_nan,
    "Neg": tf.negative,
    "Not": tf.logical_not,
    "Relu": tf.nn.relu,
    "Sign": lambda x: tf.cast(tf.cast(x, tf.bool), x.dtype) if x.dtype.is_unsigned else tf.sign(x),
}
_ROUNDED: dict[str, Function] = {
    "Acos": tf.acos,
    "Acosh": tf.acosh,
    "Asin": tf.asin,
    "Asinh": tf.asinh,
    "Atan": tf.atan,
    "Atanh": tf.atanh,
    "Cos": tf.cos,
    "Cosh": tf.cosh,
    "Erf": _erf,
    "Exp": tf.exp,
    "Expm1": tf.math.expm1,
    "Log1p": tf.math.log1p,
    "Reciprocal": tf.math.reciprocal,
    "Round": tf.math.rint,
    "Sigmoid": tf.sigmoid,
    "Sin": tf.sin,
    "Sinh": tf.sinh,
    # ONNX's body, log(exp(x) + 1), overflows.
    "Softplus": tf.math.softplus,
    "Softsign": tf.nn.softsign,
    "Sqrt": tf.sqrt,
    "Tan": tf.tan,
    "Tanh": tf.tanh,
}


@handles(*_EXACT, kind="elementwise")
def exact(node: HandlerNode) -> ImportedValue:
    return elementwise(_EXACT[node.op_type], [node.value(0)])


@handles(*_ROUNDED, kind="elementwise", widen=True)
def rounded(node: HandlerNode) -> ImportedValue:
    return elementwise(_ROUNDED[node.op_type], [node.value(0)])


@handles("Log", kind="elementwise", widen=True)
def log(node: HandlerNode) -> ImportedValue:
    """Exporters spell log-softmax out, and the log of a sum of exponentials that rounds to 1 would be 0."""
    x = node.value(0)
    total: Any = _maker(x.held(), "Sum") if node.strict and not tf.executing_eagerly() else None
    powers = total and _maker(total.inputs[0], "Exp")
    if not powers or powers.inputs[0].dtype != x.dtype:
        return x.like(tf.math.log(x.held()))
    result = log_sum_exp(powers.inputs[0], total.inputs[1], total.get_attr("keep_dims"))
    result.set_shape(x.held().shape)
    return x.like(result)


def _maker(tensor: tf.Tensor, op_type: str) -> Any:
    """The op that made a tensor, before any rounding to 16 bits, if it is of this type."""
    while tensor.op.type == "Cast" and {tensor.dtype, tensor.op.inputs[0].dtype} <= {tf.float32, *HALVES}:
        tensor = tensor.op.inputs[0]
    return tensor.op if tensor.op.type == op_type else None


@handles("Gelu", kind="elementwise", widen=True)
def gelu(node: HandlerNode) -> ImportedValue:
    """ONNX's body adds 1 to a number near -1. Here, (1 + tanh(u)) / 2 is sigmoid(2u)."""

    def approximate(x: tf.Tensor) -> tf.Tensor:
        return x * tf.sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))

    return elementwise(node.choice("approximate", {"none": tf.nn.gelu, "tanh": approximate}), [node.value(0)])


@handles("Identity", kind="moves", containers=True)
def identity(node: HandlerNode) -> ImportedValue:
    return node.value(0)


@handles("IsInf", kind="elementwise")
def is_inf(node: HandlerNode) -> ImportedValue:
    x = node.value(0)
    signs = [sign for sign, name in ((1, "detect_positive"), (-1, "detect_negative")) if node.attrs[name]]
    if len(signs) == 2:
        return x.like(tf.math.is_inf(x.held()))
    return x.like(tf.equal(x.held(), signs[0] * np.inf) if signs else tf.zeros_like(x.held(), tf.bool))


@handles("LeakyRelu", kind="elementwise", widen=True)
def leaky_relu(node: HandlerNode) -> ImportedValue:
    return elementwise(lambda x: tf.nn.leaky_relu(x, node.attrs["alpha"]), [node.value(0)])


@handles("Elu", kind="elementwise", widen=True)
def exponential_linear(node: HandlerNode) -> ImportedValue:
    return elementwise(lambda x: elu(x, node.attrs["alpha"]), [node.value(0)])


@handles("Selu", kind="elementwise", widen=True)
def selu(node: HandlerNode) -> ImportedValue:
    return elementwise(lambda x: node.attrs["gamma"] * elu(x, node.attrs["alpha"]), [node.value(0)])


@handles("HardSigmoid", kind="elementwise", widen=True)
def hard_sigmoid(node: HandlerNode) -> ImportedValue:
    alpha, beta = node.attrs["alpha"], node.attrs["beta"]
    return elementwise(lambda x: tf.maximum(tf.minimum(x * alpha + beta, 1), 0), [node.value(0)])


@handles("Clip", kind="elementwise")
def clip(node: HandlerNode) -> ImportedValue:
    x = node.value(0)
    low, high = node.get(1, "min"), node.get(2, "max")
    if x.dtype.is_floating and _is_always(low, 0) and _is_always(high, 6):
        return x.like(tf.nn.relu6(x.held()))
    for bound, limit in ((low, tf.maximum), (high, tf.minimum)):
        if bound:
            scalar = bound.cast(x.dtype).tensor()
            x = x.like(limit(x.held(), scalar if scalar.shape.rank == 0 else tf.reshape(scalar, [])))
    return x


def _is_always(value: ImportedValue | None, number: int) -> bool:
    return value is not None and value.constant is not None and np.array_equal(value.constant, number)


@handles("Dropout")
def dropout(node: HandlerNode) -> list[ImportedValue]:
    x = node.value(0)
    training = node.item(2, node.opset < 7 and not node.attrs.get("is_test"))
    if training is False:
        mask_type = tf.bool if node.opset >= 10 else x.dtype
        return [x, x.like(tf.ones_like(x.held(), mask_type))] if node.wants(1) else [x]
    ratio = tf.cast(node.item(1, 0.5, "ratio"), tf.float32) * tf.cast(training, tf.float32)
    kept = tf.random.uniform(tf.shape(x.held()), seed=node.attrs.get("seed")) >= ratio
    y = x.held() * tf.cast(tf.cast(kept, tf.float32) / (1 - ratio), x.dtype)
    return [x.like(y), x.like(kept if node.opset >= 10 else tf.cast(kept, x.dtype))]
