"""How TensorFlow's types are held in the ONNX graph."""

from functools import cache

import numpy as np
import onnx_ir as ir
import tensorflow as tf

from tb_onnx_names.program.execute import HELD_IN_FLOAT32
from tb_onnx_names.program.program import Tensor
from tb_onnx_names.to_onnx.ir.builder import element_type
from tb_onnx_names.to_onnx.ir.draft import Dims, Value

NOT_ON_COMPLEX = "ONNX Runtime does not compute it on complex numbers. Compute on the real and imaginary parts"


@cache
def onnx_type(dtype: tf.DType) -> ir.DataType:
    """bfloat16 is computed in float32, since ONNX Runtime has next to no CPU kernels for it and NumPy no such type."""
    if dtype.name in HELD_IN_FLOAT32 or dtype in (tf.variant, tf.resource):
        return ir.DataType.FLOAT
    if dtype.is_quantized:
        return element_type(np.dtype(dtype.name.removeprefix("q")))
    return element_type(np.dtype(dtype.real_dtype.as_numpy_dtype))


@cache
def is_plain(dtype: tf.DType) -> bool:
    """Whether the ONNX value equals the tensor. A list is held as its stacked elements, and a complex tensor with a
    last axis for the real and the imaginary part."""
    return not dtype.is_complex and dtype not in (tf.variant, tf.resource)


@cache
def kind_of(dtype: tf.DType) -> str:
    """The family of handlers that an op on this type goes to first, if any."""
    return next((kind for kind in ("complex", "float8", "string") if dtype.name.startswith(kind)), "")


def onnx_dims(tensor: Tensor) -> Dims | None:
    if tensor.dtype.is_complex and tensor.shape is not None:
        return (*tensor.shape, 2)
    return tensor.shape if is_plain(tensor.dtype) else None


def value_for(tensor: Tensor) -> Value:
    return Value(onnx_type(tensor.dtype), onnx_dims(tensor))


def onnx_array(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], -1)
    return array.astype(np.float32) if array.dtype.name in HELD_IN_FLOAT32 else array


def tensorflow_array(array: np.ndarray, dtype: tf.DType) -> np.ndarray:
    return array[..., 0] + 1j * array[..., 1] if dtype.is_complex else array
