"""Between ONNX's types and values: the model's inputs and outputs, and the arrays that pass through them."""

from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper
from tensorflow.core.framework import tensor_pb2

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.values import Elements, ImportedValue
from tb_onnx_names.checks.compare import as_bytes
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.onnx_file import declared_shape


def static_shape(declared: onnx.TypeProto) -> tf.TensorShape:
    shape = declared_shape(declared)
    return tf.TensorShape(None if shape is None else [size if isinstance(size, int) else None for size in shape])


def contents_of(declared: onnx.TypeProto) -> Elements | None:
    """None for a plain tensor."""
    if optional := declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if sequence := declared.HasField("sequence_type"):
        declared = declared.sequence_type.elem_type
    code = declared.tensor_type.elem_type
    if not declared.HasField("tensor_type") or ((optional or sequence) and dtypes.narrow(code)):
        raise ExportError("its type is not a tensor, or a sequence or optional of TensorFlow's tensors")
    if not optional and not sequence:
        return None
    # Writers declare the elements of a sequence loosely, and ONNX Runtime does not hold them to it.
    shape = tf.TensorShape(None) if sequence else static_shape(declared)
    return Elements(dtypes.to_tensorflow(code), shape, sequence, optional)


def placeholder(declared: onnx.TypeProto, name: str) -> ImportedValue:
    if contents := contents_of(declared):
        return ImportedValue(tf.compat.v1.placeholder(tf.string, [None], name), contents=contents)
    code = declared.tensor_type.elem_type
    tensor = tf.compat.v1.placeholder(dtypes.to_tensorflow(code), static_shape(declared), name)
    return ImportedValue(tensor, narrow=dtypes.narrow(code))


def type_of(value: ImportedValue) -> onnx.TypeProto:
    contents = value.contents
    code, shape = (dtypes.to_onnx(contents.dtype), contents.shape) if contents else (value.element_type, value.shape)
    declared = helper.make_tensor_type_proto(code, None if shape is None or shape.rank is None else shape.as_list())
    if contents and contents.sequence:
        declared = helper.make_sequence_type_proto(declared)
    return helper.make_optional_type_proto(declared) if contents and contents.optional else declared


def to_feed(given: Any, declared: onnx.ValueInfoProto, value: ImportedValue) -> np.ndarray:
    """What the user gave for an input, as the graph takes it."""
    name, contents = declared.name, value.contents
    if contents is None:
        array = _array(given, value.dtype, name, narrow=bool(value.narrow))
        if not value.shape.is_compatible_with(array.shape):
            wanted = ", ".join(str("?" if size is None else size) for size in declared_shape(declared.type) or [])
            raise ExportError(f"Input '{name}' needs the shape [{wanted}], but has {list(array.shape)}.")
        return array
    if contents.optional and given is None:
        return np.empty(0, object)
    if not contents.sequence:
        return _serialized([_array(given, contents.dtype, name)])
    if not isinstance(given, list | tuple):
        raise ExportError(f"Input '{name}' is a sequence. Give a list of arrays.")
    sequence = _serialized([_array(element, contents.dtype, name) for element in given])
    return _serialized([sequence]) if contents.optional else sequence


def from_fetch(fetched: Any, value: ImportedValue) -> Any:
    """What the graph gave for a tensor, as ONNX has it."""
    contents = value.contents
    if contents is None:
        array = _decoded(np.asarray(fetched, value.dtype.as_numpy_dtype))
        return array.astype(helper.tensor_dtype_to_np_dtype(value.narrow)) if value.narrow else array
    if contents.optional and not len(fetched):
        return None
    parts = _parsed(fetched[0]) if contents.optional and contents.sequence else fetched
    elements = [_decoded(_parsed(part)) for part in parts]
    return elements if contents.sequence else elements[0]


def _array(given: Any, dtype: tf.DType, name: str, *, narrow: bool = False) -> np.ndarray:
    """Converts only where no more than the precision of a float is lost."""
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, NotImplementedError) as error:
        raise ExportError(f"Input '{name}' is not an array: {error}") from error
    wanted = np.dtype(dtype.as_numpy_dtype)
    if dtype == tf.string:
        if all(isinstance(item, str | bytes) for item in array.flat):
            return as_bytes(array)
    elif array.dtype == wanted:
        return array
    elif array.dtype.kind not in "OSUMm" and (array.dtype.kind != "c" or dtype.is_complex):
        with np.errstate(invalid="ignore"):
            converted = array.astype(wanted)
        if narrow or dtype.is_floating or dtype.is_complex or np.array_equal(converted, array):
            return converted
    raise ExportError(f"Input '{name}' needs {dtype.name} values, which its {array.dtype} values do not fit.")


def _serialized(arrays: list[np.ndarray]) -> np.ndarray:
    protos = [tf.make_tensor_proto(array, tf.as_dtype(array.dtype), array.shape) for array in arrays]
    return np.array([proto.SerializeToString() for proto in protos], object)


def _parsed(serialized: bytes) -> np.ndarray:
    return tf.make_ndarray(tensor_pb2.TensorProto.FromString(serialized))


def _decoded(array: np.ndarray) -> np.ndarray:
    if array.dtype != object:
        return array
    return np.array([item.decode(errors="surrogateescape") for item in array.flat], object).reshape(array.shape)
