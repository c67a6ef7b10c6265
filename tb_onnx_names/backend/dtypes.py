"""ONNX's element types in TensorFlow.

TensorFlow has no arithmetic for the *narrow* types (8-bit floats, 4-bit integers and their kind). Their values are
held, exactly, in a wider type, and `Value.narrow` says which type they stand for.
"""

import numpy as np
import onnx
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper

from tb_onnx_names.errors import ExportError

_PLAIN = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE COMPLEX64 COMPLEX128"
_NARROW = {
    **dict.fromkeys(["INT4", "INT2"], tf.int8),
    **dict.fromkeys(["UINT4", "UINT2"], tf.uint8),
    **dict.fromkeys(["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"], tf.float32),
    **dict.fromkeys(["FLOAT6E2M3", "FLOAT6E3M2", "FLOAT4E2M1"], tf.float32),
}

_TENSORFLOW = {
    code: tf.as_dtype(helper.tensor_dtype_to_np_dtype(code))
    for code in [TensorProto.STRING, *map(TensorProto.DataType.Value, _PLAIN.split())]
}
_ONNX = {dtype: code for code, dtype in _TENSORFLOW.items()}
_HOLDERS = {code: _NARROW[name] for name, code in TensorProto.DataType.items() if name in _NARROW}
"""Of the narrow types, those that the installed onnx knows."""

HALVES = (tf.float16, tf.bfloat16)


def to_tensorflow(code: int) -> tf.DType:
    """The type that holds values of an ONNX type."""
    dtype = _TENSORFLOW.get(code) or _HOLDERS.get(code)
    if dtype is None:
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        raise ExportError(f"TensorFlow cannot hold the element type {name}")
    return dtype


def to_onnx(dtype: tf.DType) -> int:
    return _ONNX[dtype]


def narrow(code: int) -> int | None:
    """The type itself if it is narrow, else None."""
    return code if code in _HOLDERS else None


def to_array(tensor: onnx.TensorProto | onnx.SparseTensorProto) -> np.ndarray:
    """A stored tensor's values, in the type that holds them. Strings are bytes, as TensorFlow gives them."""
    if isinstance(tensor, onnx.SparseTensorProto):
        values, indices = to_array(tensor.values), to_array(tensor.indices)
        dense = np.full(tuple(tensor.dims), b"" if values.dtype == object else 0, values.dtype)
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
        return dense
    if tensor.data_type == TensorProto.STRING:
        return np.array(tensor.string_data, object).reshape(tuple(tensor.dims))
    dtype = to_tensorflow(tensor.data_type)
    return numpy_helper.to_array(tensor).astype(dtype.as_numpy_dtype, copy=False)
