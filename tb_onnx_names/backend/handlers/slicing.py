"""Ops that cut a tensor, or pad it."""

from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.handlers.common import (
    as_size,
    count_to,
    cropped,
    is_zero,
    larger,
    pad_or_crop,
    sliced,
    spread,
    vector,
)
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, Size, is_static, size_of

_FAR = 1 << 62
"""Beyond any axis, with room to add its size."""


@handles("Slice", kind="moves")
def slice_(node: HandlerNode) -> ImportedValue:
    x, starts, ends = node.value(0), node.value(1, "starts").items(), node.value(2, "ends").items()
    given_axes, given_steps = node.get(3, "axes"), node.get(4)
    axes = given_axes.items() if given_axes else list(range(len(starts)))
    steps = given_steps.items() if given_steps else [1] * len(starts)
    goes_forwards = all(is_static(step) and step > 0 for step in steps)
    if x.shape.rank is None and goes_forwards and is_static(*axes) and min(axes) >= 0:
        ranges = [slice(*map(as_size, part)) for part in zip(starts, ends, steps, strict=True)]
        parts = spread(ranges, axes, [slice(None)] * (max(axes) + 1))
        return ImportedValue(x.tensor()[tuple(parts)])
    fixed = is_static(*axes)
    starts = spread([_near(start) for start in starts], axes, [None if fixed else 0] * x.rank)
    ends = spread([_near(end) for end in ends], axes, [None if fixed else _FAR] * x.rank)
    steps = spread([_near(step) for step in steps], axes, [1] * x.rank)
    for axis, (start, step) in enumerate(zip(starts, steps, strict=True)):
        # Going backwards from before the first element, ONNX starts at the first, where Python takes nothing.
        if not (is_static(step) and step > 0) and not (is_static(start) and start >= -1):
            starts[axis] = larger(start, -x.size(axis))
    starts, ends, steps = ([bounds[axis] for axis in x.axes] for bounds in (starts, ends, steps))
    return x.like(sliced(x.held(), starts, ends, steps))


def _near(bound: Size) -> Size:
    return max(-_FAR, min(bound, _FAR)) if is_static(bound) else bound


@handles("Split", kind="moves")
def split(node: HandlerNode) -> list[ImportedValue]:
    x, given, count = node.value(0), node.get(1, "split"), len(node.outputs)
    axis = node.attrs.get("axis", 0)
    if given and given.shape != [0]:
        sizes = given.cast(tf.int64).tensor()
    else:
        total = x.size(axis)
        each = (total + count - 1) // count
        sizes = vector([each] * (count - 1) + [total - each * (count - 1)])
    parts = tf.raw_ops.SplitV(value=x.held(), size_splits=sizes, axis=x.axis(axis), num_split=count)
    for part in parts if x.shape.rank else []:
        part.set_shape([None if at == x.axis(axis) else size for at, size in enumerate(x.data.shape)])
    return [x.like(part) for part in parts]


@handles("Pad")
def pad(node: HandlerNode) -> ImportedValue:
    x, given_axes = node.value(0), node.get(3)
    amounts = node.value(1, "paddings" if node.opset == 1 else "pads").items()
    half = len(amounts) // 2
    if x.shape.rank is None and not given_axes:
        x.data.set_shape([None] * half)
    axes = given_axes.items() if given_axes else list(range(x.rank))
    before, after = (spread(side, axes, [0] * x.rank) for side in (amounts[:half], amounts[half:]))
    pads = [(before[axis], after[axis]) for axis in x.axes]
    source = node.choice("mode", {"constant": None, "edge": _edge, "reflect": _reflect, "wrap": _wrap})
    if source is None:
        result = pad_or_crop(x.held(), pads, _fill(node.get(2, "value"), x.dtype))
    else:
        result = cropped(x.held(), pads)
        for axis, (first, last) in enumerate(pads):
            if not is_zero(larger(larger(first, last), 0)):
                size, first = size_of(result, axis), larger(first, 0)
                places = count_to(first + size + larger(last, 0)) - first
                result = tf.gather(result, source(places, as_size(size)), axis=axis)
    sizes = zip(x.data.shape, pads, strict=True)
    result.set_shape([size + sum(pair) if size is not None and is_static(*pair) else None for size, pair in sizes])
    return x.like(result)


def _fill(value: ImportedValue | None, dtype: tf.DType) -> Any:
    if value is None or value.shape == [0] or (value.constant is not None and not np.any(value.constant)):
        return None
    return tf.reshape(value.cast(dtype).tensor(), [])


def _edge(positions: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(positions, 0, size - 1)


def _reflect(positions: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return size - 1 - tf.abs(positions % tf.maximum(2 * size - 2, 1) - (size - 1))


def _wrap(positions: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return positions % tf.maximum(size, 1)


@handles("Trilu")
def triangle(node: HandlerNode) -> tf.Tensor:
    x, diagonal = node.value(0), node.item(1, 0)
    offsets = count_to(x.size(-1)) - count_to(x.size(-2))[:, None]
    kept = offsets >= diagonal if node.attrs["upper"] else offsets <= diagonal
    return tf.where(kept, x.tensor(), tf.zeros([], x.dtype))


@handles("Compress", kind="pure")
def compress(node: HandlerNode) -> tf.Tensor:
    x, axis = node.tensor(0), node.attrs.get("axis")
    return tf.gather(tf.reshape(x, [-1]) if axis is None else x, tf.where(node.tensor(1))[:, 0], axis=axis or 0)


@handles("ReverseSequence")
def reverse_sequence(node: HandlerNode) -> tf.Tensor:
    return tf.reverse_sequence(node.tensor(0), node.tensor(1), node.attrs["time_axis"], node.attrs["batch_axis"])
