"""Ops whose result does not depend on the model's inputs. TensorFlow computes them, so they need no lowering."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx_ir as ir
import tensorflow as tf

from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.program import execute, tf_private
from tb_onnx_names.program.program import Op
from tb_onnx_names.program.quantizers import QUANTIZERS
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Dims, Unsupported, Value
from tb_onnx_names.to_onnx.ir.folding import inflates, recipe_key
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_array, onnx_dims, onnx_type, tensorflow_array

if TYPE_CHECKING:
    from tb_onnx_names.to_onnx.lowering.builder import OpBuilder

_MOST_GROWTH = 1 << 16
"""Values. An op that makes this many more than it reads, as Fill or Tile can, stays a node to keep the file small."""
_MOST_VALUES = 1 << 29

_LEFT_TO_HANDLERS = {"Identity", "StopGradient", "Transpose", "Reshape", "ExpandDims", "Squeeze", *QUANTIZERS}
"""The builder folds these in NumPy, where they are views. A quantizer's handler stores a weight as integers."""
_IN_NUMPY = {"AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "Rsqrt": lambda x: 1 / np.sqrt(x)}
"""Batch norm's arithmetic, of which a deep network has thousands. A call into TensorFlow costs 20 times as much."""
_PICKING = {"StridedSlice", "Slice", "Unpack", "GatherV2"}
_MIXED_PRECISION = ((tf.float32, tf.float16), (tf.float32, tf.bfloat16), (tf.bfloat16, tf.float32))
"""The casts through which mixed precision reads a kernel. It reads a table of embeddings as it is."""


def fold(b: "OpBuilder", op: Op, inputs: Sequence[Value]) -> Any:
    """The op's outputs as constants, or NotImplemented."""
    if op.type == "Variable":
        return Value(onnx_type(op.outputs[0].dtype), onnx_dims(op.outputs[0]), _variable(op))
    if op.type == "Const" and op.outputs[0].dtype != tf.variant:
        if math.prod(dim.size for dim in op.attrs["value"].tensor.tensor_shape.dim) > _MOST_VALUES:
            raise Unsupported(f"it is a constant of more than {_MOST_VALUES:,} values. Make it a variable")
        array = onnx_array(op.attr("value"))
        return b.const(array, label=op.name if array.dtype.kind == "f" and array.size > 1 else None)
    if op.type in _PICKING and (sizes := _known_sizes(b, op, inputs)):
        return sizes
    if not inputs or op.type in _LEFT_TO_HANDLERS or not all(value.constant for value in inputs):
        return NotImplemented
    if op.type == "Pack" and len(inputs) == 1:  # A view too: GPT-2 multiplies by the list `embedding.weights`.
        return NotImplemented
    dtypes = [b.tensors[name].dtype for name in op.inputs]
    if op.bodies or not (op.definition or _is_pure(op.type)) or tf.variant in (*dtypes, *(t.dtype for t in op.outputs)):
        return NotImplemented

    sized = all(tensor.shape is not None and None not in tensor.shape for tensor in op.outputs)
    if sized and _count(op.outputs[0].shape) > sum(_count(value.dims) for value in inputs) + _MOST_GROWTH:
        return NotImplemented
    if all(value.array is not None for value in inputs):
        return _fold_now(b, op, inputs, dtypes, sized)
    if not sized or op.definition:
        return NotImplemented
    if op.type in ("Cast", "GatherV2") and inflates(inputs, onnx_type(op.outputs[0].dtype), op.outputs[0].shape):
        return NotImplemented
    key = (op.type, *(attr.SerializeToString() for _, attr in sorted(op.attrs.items())), *map(recipe_key, inputs))
    if key not in b.draft.shared:
        arguments: Any = [value.constant for value in inputs]
        b.draft.shared[key] = [Constant.derive(_function(op, dtypes, i), arguments) for i in range(len(op.outputs))]
    pairs = zip(op.outputs, b.draft.shared[key], strict=True)
    outputs = [Value(onnx_type(tensor.dtype), onnx_dims(tensor), constant) for tensor, constant in pairs]
    if op.type == "Cast" and (dtypes[0], op.outputs[0].dtype) in _MIXED_PRECISION and not op.attr("Truncate"):
        rounding = ir.DataType.BFLOAT16 if op.outputs[0].dtype == tf.bfloat16 else None
        b.note_view(outputs[0], inputs[0], rounding=rounding)
    return outputs


def _variable(op: Op) -> Constant:
    stored = Constant(variable=op.name)
    dtype = op.outputs[0].dtype
    is_held_otherwise = dtype.is_complex or dtype.name in execute.HELD_IN_FLOAT32
    return Constant.derive(onnx_array, [stored]) if is_held_otherwise else stored


def _count(dims: Dims | None) -> int:
    """The number of values, for a shape that is known."""
    return math.prod(size or 0 for size in dims or ())


@cache
def _is_pure(op_type: str) -> bool:
    definition = tf_private.op_definition(op_type)
    return op_type == "Lookup" or (definition is not None and not definition.is_stateful)


def _function(op: Op, dtypes: Sequence[tf.DType], index: int) -> Any:
    if op.type in _IN_NUMPY and dtypes[0] == tf.float32:
        return _IN_NUMPY[op.type]
    return lambda *arrays: _compute(op, arrays, dtypes)[index]


def _compute(op: Op, arrays: Sequence[Any], dtypes: Sequence[tf.DType]) -> list[np.ndarray]:
    return list(map(onnx_array, execute.compute(op, list(map(tensorflow_array, arrays, dtypes)), dtypes)))


def _fold_now(b: "OpBuilder", op: Op, inputs: Sequence[Value], dtypes: Sequence[tf.DType], sized: bool) -> Any:
    arrays: Any = [value.array for value in inputs]
    # With no static shape to go by, an integer input may be the size of what the op is about to allocate.
    if not sized and op.type in ("Fill", "Tile", "BroadcastTo", "Range", "OneHot"):
        sizes = [abs(array).astype(float).clip(1).prod() for array in arrays if array.dtype.kind == "i"]
        if math.prod(sizes) > _MOST_GROWTH:
            return NotImplemented
    try:
        results = _compute(op, arrays, dtypes)
    except Rejected as error:
        raise Unsupported("its window is larger than its input. Use a smaller window, or padding") from error
    except tf.errors.OpError as error:
        cause = re.sub(r"\{\{.*?\}\}|\[Op:.*", "", error.message).strip()  # Without the names of its own eager call.
        raise Unsupported(f"TensorFlow itself cannot compute it ({cause})") from error
    label = next((value.constant.label for value in inputs if value.constant and value.constant.label), None)
    return [b.const(array, label=label if array.dtype.kind == "f" else None) for array in results]


def _known_sizes(b: "OpBuilder", op: Op, inputs: Sequence[Value]) -> list[Value]:
    """Sizes that are picked from a shape, if all are known though the shape as a whole is not."""
    shape = b.maker(op.inputs[0], "Shape", "ShapeN")
    pairs = zip(shape.inputs, shape.outputs, strict=True) if shape else ()
    source = next((name for name, tensor in pairs if b.values[tensor.name] is inputs[0]), None)
    dims = b.values[source].dims if source and not b.tensors[source].dtype.is_complex else None
    if dims is None or any(value.array is None for value in inputs[1:]):
        return []
    arrays = [np.array([-1 if size is None else size for size in dims]), *(value.array for value in inputs[1:])]
    picked = _compute(op, arrays, [b.tensors[name].dtype for name in op.inputs])
    return [b.const(sizes) for sizes in picked] if all((sizes >= 0).all() for sizes in picked) else []
