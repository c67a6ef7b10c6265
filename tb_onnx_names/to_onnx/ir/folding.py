"""The nodes that lowerings and passes apply to weights, in NumPy. Any other node stays a node."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.draft import Value

_SMALL = 1 << 16
"""Bytes."""


def _slice(x: np.ndarray, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> np.ndarray:
    index = [slice(None)] * x.ndim
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):
        index[i if axes is None else axes[i]] = slice(start, end, 1 if steps is None else steps[i])
    return x[tuple(index)]


def _reshape(x: np.ndarray, shape: np.ndarray, allowzero: int = 0) -> np.ndarray:
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape)])


def _divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _split(x: np.ndarray, sizes: Any = None, *, count: int, axis: int = 0, num_outputs: int = 0) -> list[np.ndarray]:
    return np.split(x, count if sizes is None else np.cumsum(sizes)[:-1], axis)


def _sum(x: np.ndarray, axes: Any = (), keepdims: int = 1, noop_with_empty_axes: int = 0) -> np.ndarray:
    return x.sum(tuple(axes) if len(axes) or noop_with_empty_axes else None, x.dtype, keepdims=bool(keepdims))


FOLDERS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Neg": np.negative,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Abs": np.abs,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sin": np.sin,
    "Cos": np.cos,
    "Exp": np.exp,
    "Mod": lambda x, y, fmod=0: np.fmod(x, y) if fmod else np.mod(x, y),
    "Less": np.less,
    "Greater": np.greater,
    "Equal": np.equal,
    "Where": np.where,
    "ReduceSum": _sum,
    "Not": np.logical_not,
    "Max": lambda *xs: reduce(np.maximum, xs),
    "Min": lambda *xs: reduce(np.minimum, xs),
    "Cast": lambda x, to: x.astype(ir.DataType(to).numpy()),
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Reshape": _reshape,
    "Squeeze": lambda x, axes=None: x.squeeze(None if axes is None else tuple(axes)),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(np.ravel(axes))),
    "Concat": lambda *xs, axis: np.concatenate(xs, axis),
    "Slice": _slice,
    "Split": _split,
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
}


def inflates(inputs: Sequence[Value], elem: ir.DataType, dims: Any) -> bool:
    """Whether a result would take far more room than the weights that it comes from, as floats do beside quantized
    weights. It is left to the runtime, which computes it once, when it loads the file."""
    if not any(value.constant and value.constant.variables for value in inputs):
        return False
    return _bytes(elem, dims) > 2 * sum(_bytes(value.elem, value.dims) for value in inputs) + _SMALL


def _bytes(elem: ir.DataType, dims: Any) -> int:
    return math.prod(dims) * elem.numpy().itemsize


def recipe_key(value: Value) -> Any:
    """Equal for two constants that are surely equal."""
    array = value.array
    if array is not None and array.size <= 64 and array.dtype != object:
        return array.dtype, array.shape, array.tobytes()
    return value.constant
