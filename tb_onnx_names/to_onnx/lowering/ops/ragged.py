"""Ragged tensors inside a model. A graph holds one as its values, and the splits or row ids of each ragged axis."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.ops.pieces import length, reshaped, shape_of
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import counts_of, longest, places, splits_of, starts_and_lengths
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("RaggedTensorToTensor")
def pad_rows(b: OpBuilder, op: Op, shape: Value, values: Value, default: Value, *partitions: Value) -> Value:
    """Finds, axis by axis, which value each place of the result reads. -1 stands for the default."""
    axes = list(_ragged_axes(b, op.attr("row_partition_types"), partitions))
    count = length(b, axes[0][1], 0)
    size = _wanted(b, shape, 0, count)
    picks = b.range(size)
    if size is not count:
        picks = b.Where(b.Less(picks, count), picks, -1)
    for axis, (starts, lengths) in enumerate(axes, 1):
        columns = b.range(_wanted(b, shape, axis, longest(b, lengths)))
        rows = b.Unsqueeze(picks, [-1])
        starts, lengths = (b.Gather(b.Concat(each, [0], axis=0), rows) for each in (starts, lengths))
        picks = b.Where(b.Less(columns, lengths), b.Add(starts, columns), -1)
    filler = b.Expand(default, b.Concat([1], b.Slice(shape_of(b, values), [1], [values.rank]), axis=0))
    return b.Gather(b.Concat(values, filler, axis=0), picks)


def _ragged_axes(b: OpBuilder, kinds: Sequence[str], partitions: Sequence[Value]) -> Iterator[tuple[Value, Value]]:
    """For each, where its rows start and how long they are. Row ids do not tell how many rows there are."""
    count = partitions[0]
    for kind, partition in zip(kinds, partitions, strict=True):
        if kind == "ROW_SPLITS":
            yield starts_and_lengths(b, partition)
            count = b.Gather(partition, -1)
        elif kind == "VALUE_ROWIDS":
            lengths = counts_of(b, partition, count)
            yield b.CumSum(lengths, 0, exclusive=1), lengths
            count = length(b, partition, 0)


def _wanted(b: OpBuilder, shape: Value, axis: int, own: Value) -> Value:
    """The size that `shape` asks for. It is `own` itself where that is sure."""
    if not shape.rank:
        return own
    size = b.Gather(b.cast(shape), axis)
    if size.scalar is None:
        return b.Where(b.Less(size, 0), own, size)
    return own if size.scalar in (-1, own.scalar) else size


@lowers("RaggedTensorToSparse")
def to_sparse(b: OpBuilder, op: Op, *parts: Value) -> list[Value]:
    """Each axis repeats the coordinates so far for the values of their rows, and adds one."""
    *nested, values = parts
    axes = [starts_and_lengths(b, splits)[1] for splits in nested]
    sizes = [length(b, axes[0], 0), *(longest(b, lengths) for lengths in axes)]
    sizes += [length(b, values, axis) for axis in range(1, values.rank)]
    indices = b.Unsqueeze(b.range(sizes[0]), [1])
    for axis, size in enumerate(sizes[1:]):
        rows, columns = places(b, axes[axis] if axis < len(axes) else b.Expand(size, b.size(indices, 0)))
        indices = b.Concat(b.Gather(indices, rows), b.Unsqueeze(columns, [1]), axis=1)
    return [indices, b.Reshape(values, [-1]), b.Concat(*(b.Unsqueeze(size, [0]) for size in sizes), axis=0)]


@lowers("RaggedRange")
def ranges(b: OpBuilder, op: Op, *bounds: Value) -> Any:
    """One row for each start, limit and step. Adding zeros broadcasts the three to one length."""
    zeros = b.Reshape(b.Mul(b.Add(b.Add(*bounds[:2]), bounds[2]), 0), [-1])
    starts, limits, steps = (b.Add(each, zeros) for each in bounds)
    # 0.3 / 0.1 is just over 3 in float64, and 3 in float32. TensorFlow divides floats in their own type.
    elem = steps.elem if steps.elem.is_floating_point() else ir.DataType.DOUBLE
    counts = b.Div(b.cast(b.Sub(limits, starts), elem), b.cast(steps, elem))
    counts = b.Max(b.cast(b.Ceil(counts)), 0)
    rows, columns = places(b, counts)
    values = b.Add(b.Gather(starts, rows), b.Mul(b.Gather(steps, rows), b.cast(columns, steps.elem)))
    return [splits_of(b, counts), values]


@lowers("RaggedGather")
def gather_rows(b: OpBuilder, op: Op, *inputs: Value) -> Any:
    """Each axis of the indices after the first becomes a ragged axis whose rows are all of one length."""
    *nested, values, indices = inputs
    results, count = [], b.const(1)
    for axis in range(indices.rank - 1):
        count = b.Mul(count, length(b, indices, axis))
        results.append(b.Mul(b.range(b.Add(count, 1)), length(b, indices, axis + 1)))
    picks = b.Reshape(indices, [-1])
    for splits in nested:
        starts, lengths = (b.Gather(each, picks) for each in starts_and_lengths(b, splits))
        rows, columns = places(b, lengths)
        picks = b.Add(b.Gather(starts, rows), columns)
        results.append(splits_of(b, lengths))
    return [*(results if indices.rank else results[1:]), b.Gather(values, picks)]


@lowers("RaggedTensorToVariant")
def wrap_rows(b: OpBuilder, op: Op, *parts: Value) -> Value:
    """Only how many there are, which `map_fn` asks. Whatever would unwrap one is rewritten, or refused."""
    if not op.attr("batched_input"):
        raise Unsupported("ONNX has no value that holds a ragged tensor. Pad it with to_tensor()")
    count = length(b, parts[0], 0)
    return b.range(b.Sub(count, 1) if parts[1:] else count)


@lowers("RaggedRow")
def row(b: OpBuilder, op: Op, index: Value, *parts: Value) -> list[Value]:
    """One row of a ragged tensor. `ragged_loops.py` makes this op and the next three."""
    *nested, values = parts
    start = b.Reshape(b.cast(index), [1])
    end, results = b.Add(start, 1), []
    for splits in nested:
        own = b.cast(b.Slice(splits, start, b.Add(end, 1)))
        start, end = b.Gather(own, [0]), b.Gather(own, [-1])
        results.append(b.Sub(own, start))
    return [*results[1:], b.Slice(values, start, end, [0])]


@lowers("RaggedNoRows")
def no_rows(b: OpBuilder, op: Op) -> list[Value]:
    """The row lengths of each ragged axis, and the values. Their sizes are left open, since a loop changes them."""
    results = []
    for tensor in op.outputs:
        shape = tensor.shape or ()
        results.append(b.Identity(np.empty([size or 0 for size in shape], onnx_type(tensor.dtype).numpy())))
        results[-1].dims = shape
    return results


@lowers("RaggedAppend")
def append_row(b: OpBuilder, op: Op, *inputs: Value) -> list[Value]:
    """Takes what was collected so far, and then the splits and the values of one more row."""
    *lengths, collected = inputs[: len(op.outputs)]
    *nested, values = inputs[len(op.outputs) :]
    added = [starts_and_lengths(b, splits)[1] for splits in nested]
    added.insert(0, b.size(added[0] if added else values, 0))
    if None in values.known_dims[1:]:  # The first row shows these sizes.
        inner_sizes = b.Slice(b.Shape(values), [1], [values.rank])
        collected = reshaped(b, collected, b.Concat(b.size(collected, 0), inner_sizes, axis=0))
    return [b.Concat(old, new, axis=0) for old, new in zip([*lengths, collected], [*added, values], strict=True)]


@lowers("RaggedFromLengths")
def from_lengths(b: OpBuilder, op: Op, *parts: Value) -> list[Value]:
    return [*(splits_of(b, lengths) for lengths in parts[:-1]), parts[-1]]
