"""Vocabularies and bucket boundaries."""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.text_nodes import decoded
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("Lookup")
def lookup(b: OpBuilder, op: Op, queries: Value, keys: Value, values: Value, default: Value) -> Value:
    if keys.array is None or values.array is None or default.array is None:
        raise Unsupported(
            "its table is filled while the model runs. Fill it once, as a StaticHashTable or a StringLookup does"
        )
    count, row = keys.array.size, values.array.shape[1:]
    if count and not row and values.elem != ir.DataType.DOUBLE:
        return _encoded(b, queries, keys.array, values.array, default.array)
    # The node's attributes hold no float64, and no row of values for a key. So it only finds each value's place.
    if count:
        places = _encoded(b, queries, keys.array, np.arange(count), np.array(-1))
    else:
        places = b.full(b.Shape(queries), -1, ir.DataType.INT64)
    return b.Gather(b.const(np.concatenate([values.array, default.array.reshape(1, *row)])), places)


def _encoded(b: OpBuilder, queries: Value, keys: np.ndarray, values: np.ndarray, default: np.ndarray) -> Value:
    key_kind, value_kind = _kind(keys), _kind(values)
    attrs = {
        f"keys_{key_kind}s": _items(keys),
        f"values_{value_kind}s": _items(values),
        f"default_{value_kind}": _items(default)[0],
    }
    return b.LabelEncoder(b.cast(queries) if key_kind == "int64" else queries, **attrs)


def _items(array: np.ndarray) -> list[str] | list[float]:
    return decoded(array, "vocabulary") if array.dtype == object else array.ravel().tolist()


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
