"""Changes of the element type."""

import functools

import numpy as np
import tensorflow as tf
from onnx import TensorProto, helper

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue
from tb_onnx_names.errors import ExportError


@handles("Cast", kind="elementwise", narrow=True)
def cast(node: HandlerNode) -> ImportedValue:
    to = node.attrs["to"]
    code = TensorProto.DataType.Value(to) if isinstance(to, str) else to
    return converted(node.value(0), code, node.attrs.get("saturate", 1))


@handles("BitCast", kind="pure")
def bit_cast(node: HandlerNode) -> ImportedValue:
    x, dtype = node.value(0), dtypes.to_tensorflow(node.attrs["to"])
    if dtypes.narrow(node.attrs["to"]) or dtype.size != x.dtype.size:
        raise ExportError("it needs two of TensorFlow's own types, of one size")
    bits = x.cast(tf.uint8).held() if x.dtype == tf.bool else x.held()
    return x.like(tf.cast(bits, dtype) if dtype == tf.bool else tf.bitcast(bits, dtype))


def converted(x: ImportedValue, code: int, saturate: bool) -> ImportedValue:
    if code == x.element_type:
        return x
    dtype = dtypes.to_tensorflow(code)
    if x.dtype == tf.string:
        x = x.like(tf.strings.to_number(x.held(), _parsed_as(dtype)))
    if dtype == tf.string:
        return x.like(_as_text(x.held()))
    if not dtypes.narrow(code):
        return x.like(x.data) if x.dtype == dtype else x.like(tf.cast(x.held(), dtype))
    if dtype.is_floating:
        return ImportedValue(_nearest_float(tf.cast(x.held(), tf.float64), code, saturate), x.order, code)
    low, high = integer_range(code)
    whole = tf.cast(x.held(), tf.int64)
    # An integer wraps around. A float that is out of range is undefined, and 0 in ONNX's reference.
    if x.dtype.is_floating:
        fitted = whole * tf.cast((whole >= low) & (whole <= high), tf.int64)
    else:
        fitted = (whole - low) % (high - low + 1) + low
    return ImportedValue(tf.cast(fitted, dtype), x.order, code)


def integer_range(code: int) -> tuple[int, int]:
    if not dtypes.narrow(code):
        return dtypes.to_tensorflow(code).min, dtypes.to_tensorflow(code).max
    values = _all_values(code)
    return int(values.min()), int(values.max())


def _parsed_as(dtype: tf.DType) -> tf.DType:
    return dtype if dtype in (tf.int64, tf.uint64) else tf.float64


def _as_text(x: tf.Tensor) -> tf.Tensor:
    """As ONNX Runtime writes numbers."""
    if not x.dtype.is_floating:
        return tf.as_string(tf.cast(x, tf.int32) if x.dtype == tf.bool else x)
    text = tf.as_string(tf.cast(x, tf.float64), precision=8, shortest=True)
    return tf.where(tf.math.is_nan(x), "NaN", tf.strings.regex_replace(text, "inf", "INF"))


@functools.cache
def _all_values(code: int) -> np.ndarray:
    """The value of each bit pattern of a narrow type, the positive ones first."""
    bits = int(next(char for char in TensorProto.DataType.Name(code) if char.isdigit()))
    return np.arange(1 << bits, dtype=np.uint8).view(helper.tensor_dtype_to_np_dtype(code)).astype(np.float64)


def _nearest_float(x: tf.Tensor, code: int, saturate: bool) -> tf.Tensor:
    """Rounds to the nearest value of a narrow float type, and on a tie to the one whose bit pattern is even."""
    values = _all_values(code)
    positive = values[: len(values) // 2]
    finite = positive[np.isfinite(positive)]
    beyond = 2 * finite[-1] - finite[-2]
    has_nan = np.isnan(values).any()
    overflow = finite[-1]
    if has_nan and not saturate:
        overflow = np.inf if np.isinf(values).any() else np.nan
    middles = (finite + np.append(finite[1:], beyond)) / 2
    middles[1::2] = np.nextafter(middles[1::2], 0)
    steps = tf.searchsorted(middles, tf.reshape(tf.abs(x), [-1]))
    rounded = tf.sign(x) * tf.reshape(tf.gather(np.append(finite, overflow), steps), tf.shape(x))
    rounded.set_shape(x.shape)
    return tf.cast(tf.where(tf.math.is_nan(x), x if has_nan else tf.zeros_like(x), rounded), tf.float32)
