"""What several families of handlers share: layouts, and arithmetic on sizes that may or may not be known."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.values import ImportedValue, Order, Size, is_static, positive_axis, rank_of, sizes_of

RARE_INTEGERS = (tf.int8, tf.int16, tf.uint8, tf.uint16, tf.uint32)
"""int64 holds them all, and has kernels that they lack."""


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def shared_order(values: Sequence[ImportedValue]) -> Order | None:
    """The layout in which to combine values: that of the first that has one of its own and the highest rank."""
    ranks = [value.shape.rank for value in values]
    if None in ranks:
        return None
    return next((value.order for value in values if value.order and value.rank == max(ranks)), None)


def broadcastable(value: ImportedValue, order: Order | None) -> tf.Tensor:
    """The value as an operand beside tensors that are laid out in `order`."""
    if order is None or value.rank == len(order):
        return value.tensor(order)
    if value.rank == 0 or value.shape.num_elements() == 1:
        return value.tensor()
    missing = len(order) - value.rank
    if value.constant is not None:
        return ImportedValue(value.constant[(None,) * missing], name=value.name).tensor(order)
    if value.rank == 1 and order[-1] == missing:
        return value.tensor()
    return tf.transpose(value.tensor()[(None,) * missing], order)


def elementwise(function: Callable[..., tf.Tensor], values: Sequence[ImportedValue]) -> ImportedValue:
    order = shared_order(values)
    return ImportedValue(function(*(broadcastable(value, order) for value in values)), order)


def via(dtype: tf.DType, function: Callable[..., tf.Tensor], *tensors: tf.Tensor) -> tf.Tensor:
    """Computes in another type, for which TensorFlow has a kernel, and returns to the first tensor's."""
    return tf.cast(function(*(tf.cast(tensor, dtype) for tensor in tensors)), tensors[0].dtype)


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if is_static(a, b) else tf.maximum(as_size(a), as_size(b))


def smaller(a: Size, b: Size) -> Size:
    return min(a, b) if is_static(a, b) else tf.minimum(as_size(a), as_size(b))


def as_size(size: Size) -> tf.Tensor:
    return tf.convert_to_tensor(size, tf.int64)


def vector(sizes: Sequence[Any]) -> tf.Tensor:
    """Also of nested lists."""
    return tf.convert_to_tensor(list(sizes), tf.int64)


def is_zero(size: Size) -> bool:
    return is_static(size) and size == 0


def count_to(size: Size) -> tf.Tensor:
    return tf.range(as_size(size), dtype=tf.int64)


def with_trailing_axes(data: Any, count: int) -> Any:
    """A tensor or an array, with that many more axes of size 1 at its end."""
    return data[(..., *[None] * count)] if count else data


def along(tensor: tf.Tensor, axis: int, rank: int) -> tf.Tensor:
    """A vector, shaped to broadcast along one axis."""
    return with_trailing_axes(tensor, rank - 1 - axis)


def from_axis(value: ImportedValue, axis: int, rank: int) -> ImportedValue:
    """The value, shaped so that its axes begin at `axis` when it broadcasts to that rank. A constant stays one."""
    data = value.tensor() if value.constant is None else value.constant
    return ImportedValue(with_trailing_axes(data, rank - axis - value.rank), name=value.name)


def elu(x: tf.Tensor, alpha: float) -> tf.Tensor:
    return tf.nn.elu(x) if alpha == 1 else tf.where(x < 0, alpha * tf.math.expm1(x), x)


def spread(entries: Sequence[Any], axes: Sequence[Size], defaults: Sequence[Any]) -> list[Any]:
    """One entry for each axis of a tensor, from entries for some axes, which may be known only when the model runs."""
    result = list(defaults)
    rank = len(result)
    for entry, axis in zip(entries, axes, strict=True):
        if is_static(axis):
            result[positive_axis(axis, rank)] = entry
        else:
            result = [
                tf.where(tf.equal(axis % rank, at), as_size(entry), as_size(old)) for at, old in enumerate(result)
            ]
    return result


def from_start(indices: ImportedValue, size: Callable[[], Any], strict: bool) -> tf.Tensor:
    """Indices as int64, with those that count from the end counted from the start."""
    known = indices.constant
    if (known is not None and (known >= 0).all()) or (known is None and not strict):
        return indices.cast(tf.int64).tensor()
    sizes = size()
    if known is not None and is_static(*(sizes if isinstance(sizes, list) else [sizes])):
        return tf.constant(np.where(known < 0, known + np.asarray(sizes), known), tf.int64)
    tensor = indices.cast(tf.int64).tensor()
    return tf.where(tensor < 0, tensor + as_size(sizes), tensor)


def pad_or_crop(x: tf.Tensor, pads: Sequence[tuple[Size, Size]], fill: Any = None) -> tf.Tensor:
    """Pads with a constant. A negative pad takes elements away."""
    growth = [(larger(before, 0), larger(after, 0)) for before, after in pads]
    if not all(is_zero(size) for pair in growth for size in pair):
        fill = "" if fill is None and x.dtype == tf.string else fill
        if fill is None:
            x = tf.raw_ops.Pad(input=x, paddings=vector(growth))
        else:
            x = tf.pad(x, vector(growth), constant_values=fill)
    return cropped(x, pads)


def cropped(x: tf.Tensor, pads: Sequence[tuple[Size, Size]]) -> tf.Tensor:
    """Applies only the negative pads."""
    cuts = [(larger(-before, 0), larger(-after, 0)) for before, after in pads]
    if all(is_zero(size) for pair in cuts for size in pair):
        return x
    ends = [None if is_zero(after) else size - after for size, (_, after) in zip(sizes_of(x), cuts, strict=True)]
    return sliced(x, [None if is_zero(before) else before for before, _ in cuts], ends, [1] * len(cuts))


def sliced(x: tf.Tensor, starts: Sequence[Size], ends: Sequence[Size], steps: Sequence[Size]) -> tf.Tensor:
    """Python's slices of each axis, with None for an open end."""
    begin, begin_mask = _bounds_and_mask(starts)
    end, end_mask = _bounds_and_mask(ends)
    result = tf.strided_slice(x, begin, end, vector(steps), begin_mask, end_mask)
    whole = [
        start is None and stop is None and is_static(step) and step == 1
        for start, stop, step in zip(starts, ends, steps, strict=True)
    ]
    result.set_shape([size if kept else None for size, kept in zip(x.shape, whole, strict=True)])
    return result


def _bounds_and_mask(bounds: Sequence[Size]) -> tuple[tf.Tensor, int]:
    """TensorFlow marks an open bound by a bit of a mask."""
    mask = sum(1 << axis for axis, bound in enumerate(bounds) if bound is None)
    return vector([0 if bound is None else bound for bound in bounds]), mask


def move_axis(x: tf.Tensor, source: int, target: int) -> tf.Tensor:
    if source == target:  # Then the rank need not be known.
        return x
    rank = rank_of(x)
    perm = list(range(rank))
    perm.insert(positive_axis(target, rank), perm.pop(positive_axis(source, rank)))
    return x if perm == sorted(perm) else tf.transpose(x, perm)


def log_sum_exp(x: tf.Tensor, axes: Any, keep: bool) -> tf.Tensor:
    """The largest term is left out of the sum, where it would swamp the others."""
    top = tf.reduce_max(x, axes, keepdims=True)
    is_top = tf.equal(x, top)
    ties = tf.reduce_sum(tf.cast(is_top, x.dtype), axes, keepdims=True) - 1
    rest = tf.reduce_sum(tf.where(is_top, tf.zeros([], x.dtype), tf.exp(x - top)), axes, keepdims=True)
    result = top + tf.math.log1p(rest + ties)
    return result if keep else tf.reduce_sum(result, axes)


def lowest(dtype: tf.DType) -> Any:
    return np.array(-np.inf if dtype.is_floating else dtype.min, dtype.as_numpy_dtype)
