"""Vocabularies and bucket boundaries."""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.registry import lowers, lowers_for


@lowers("Lookup")
def lookup(b: OpBuilder, op: Op, queries: Value, keys: Value, values: Value, default: Value) -> Value:
    if keys.array is None or values.array is None or default.array is None:
        raise Unsupported("its table is filled while the model runs")
    if not keys.array.size:
        return b.Expand(default, b.Shape(queries))
    key_kind, value_kind = _kind(keys.array), _kind(values.array)
    attrs = {
        f"keys_{key_kind}s": keys.array.ravel().tolist(),
        f"values_{value_kind}s": values.array.ravel().tolist(),
        f"default_{value_kind}": default.array.item(),
    }
    return b.LabelEncoder(b.cast(queries) if key_kind == "int64" else queries, **attrs)


@lowers_for("string", "Equal", "NotEqual")
def same_text(b: OpBuilder, op: Op, x: Value, y: Value) -> Any:
    """Against constants, by numbering the texts, since Equal takes none before opset 19."""
    x, y = (y, x) if x.array is not None else (x, y)
    if y.array is None:
        return NotImplemented
    texts, numbers = np.unique(y.array, return_inverse=True)
    found = b.LabelEncoder(x, keys_strings=texts.tolist(), values_int64s=list(range(texts.size)), default_int64=-1)
    equal = b.Equal(found, numbers.reshape(y.array.shape).astype(np.int64))
    return equal if op.type == "Equal" else b.Not(equal)


@lowers("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong", "SparseCross", "SparseCrossHashed")
def hashed(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    raise Unsupported("ONNX has no hash function, and no way to read the bytes of a text")


def _kind(array: np.ndarray) -> str:
    return {"O": "string", "f": "float"}.get(array.dtype.kind, "int64")


@lowers("Bucketize")
def bucketize(b: OpBuilder, op: Op, x: Value) -> Any:
    """All boundaries less those above the value, which puts NaN in the last bucket as TensorFlow does."""
    boundaries = np.array(op.attr("boundaries"), np.float32)
    if x.elem != ir.DataType.DOUBLE:
        x = b.cast(x, ir.DataType.FLOAT)
    above = b.Less(b.Unsqueeze(x, [-1]), b.cast(b.const(boundaries), x.elem))
    return b.Sub(boundaries.size, b.reduce("ReduceSum", b.cast(above, ir.DataType.INT32), [-1]))


@lowers("AsString")
def as_text(b: OpBuilder, op: Op, x: Value) -> Value:
    if not x.elem.is_integer() or op.attr("width") != -1:
        raise Unsupported("ONNX writes only whole numbers, without padding, as TensorFlow does")
    return b.cast(x, ir.DataType.STRING)
