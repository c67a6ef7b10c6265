"""Ops that cut out or reorder whole ranges of an axis."""

from typing import Any, NamedTuple

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.axes import AroundAxis, each_of
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, is_size, length, reshaped, shape_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


class _Range(NamedTuple):
    """Bounds are int64 vectors of one element, or None where Python would leave them out."""

    axis: int
    first: Value | None
    last: Value | None
    step: int | Value


@lowers("StridedSlice")
def strided_slice(b: OpBuilder, op: Op, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    """Python's indexing: a Slice for the ranges, a Gather for each single index, an Unsqueeze for the new axes."""

    def marked(mask: str, entry: int) -> bool:
        return bool(op.attr(f"{mask}_mask") >> entry & 1)

    def bound(index: int, entry: int) -> Value:
        """A scalar. Reading it from before the Pack keeps it constant when another entry is not."""
        pack = b.maker(op.inputs[index], "Pack")
        return b.cast(b.values[pack.inputs[entry]] if pack else b.Gather((begin, end, strides)[index - 1], entry))

    if strides.array is not None:
        steps = strides.array.tolist()
    else:
        found = [bound(3, entry) for entry in range(len(each_of(b, strides)))]
        steps = [b.Unsqueeze(step, [0]) if step.array is None else step.scalar for step in found]

    ranges: list[_Range] = []
    picks: list[tuple[int, Value]] = []
    added: list[int] = []
    axis = 0
    for entry, step in enumerate(steps):
        if marked("ellipsis", entry):
            axis = x.rank - sum(not marked("new_axis", later) for later in range(entry + 1, len(steps)))
            continue
        if marked("new_axis", entry):
            added.append(axis - len(picks) + len(added))
            continue
        if marked("shrink_axis", entry):
            picks.append((axis, bound(1, entry)))
        elif not (marked("begin", entry) and marked("end", entry) and isinstance(step, int) and step == 1):
            first = None if marked("begin", entry) else b.Unsqueeze(bound(1, entry), [0])
            last = None if marked("end", entry) else b.Unsqueeze(bound(2, entry), [0])
            ranges.append(_Range(axis, first, last, step))
        axis += 1

    x = _sliced(b, x, ranges)
    for axis, index in reversed(picks):
        x = b.Gather(x, index, axis=axis or None)
    return b.Unsqueeze(x, added) if added else x


def _sliced(b: OpBuilder, x: Value, ranges: list[_Range]) -> Value:
    starts, ends, axes, steps = [], [], [], []
    for axis, first, last, step in ranges:
        if isinstance(step, Value):
            x = _with_computed_step(b, x, axis, first, last, step)
            continue
        if step < 0 and (first or last):
            # Going backwards, ONNX moves a start before the first element onto it, where Python gives nothing.
            x = _sliced(b, x, [_Range(axis, None, None, -1)])
            first, last, step = first and b.Sub(-1, first), last and b.Sub(-1, last), -step
        starts.append(first or b.const([0 if step > 0 else -1]))
        ends.append(last or b.const([END if step > 0 else -END]))
        axes.append(axis)
        steps.append(step)
    if not axes:
        return x
    bounds = (b.Concat(*each, axis=0) if len(each) > 1 else each[0] for each in (starts, ends))
    return b.Slice(x, *bounds, axes, steps if set(steps) != {1} else None)


def _with_computed_step(
    b: OpBuilder, x: Value, axis: int, first: Value | None, last: Value | None, step: Value
) -> Value:
    """Reverses the axis if the step is negative, and then goes forwards, as `_sliced` does with a constant step."""
    is_backwards = b.Less(step, 0)
    sign = b.Where(is_backwards, -1, b.const([1]))
    y = b.Slice(x, b.Min(sign, 0), b.Mul(sign, END), [axis], sign)
    first, last = (each and b.Where(is_backwards, b.Sub(-1, each), each) for each in (first, last))
    y = b.Slice(y, first or [0], last or [END], [axis], b.Abs(step))
    y.dims = x.dims and tuple(None if index == axis else size for index, size in enumerate(x.dims))
    return y


@lowers("Slice")
def slice_by_size(b: OpBuilder, op: Op, x: Value, begin: Value, size: Value) -> Value:
    if x.dims == ():
        return x
    begin, size = b.cast(begin), b.cast(size)
    end = b.Add(begin, size) if is_size(size) else b.Where(b.Less(size, 0), END, b.Add(begin, size))
    return b.Slice(x, begin, end, None if x.dims is None else list(range(x.rank)))


@lowers("TensorStridedSliceUpdate")
def update_slice(b: OpBuilder, op: Op, x: Value, begin: Value, end: Value, strides: Value, update: Value) -> Value:
    """The same slice of the elements' positions says where to write."""
    flat, shape = b.Reshape(x, [-1]), shape_of(b, x)
    places = strided_slice(b, op, reshaped(b, b.Range(0, length(b, flat, 0), 1), shape), begin, end, strides)
    values = b.Reshape(b.Expand(update, b.Shape(places)), [-1])
    return reshaped(b, b.ScatterElements(flat, b.Reshape(places, [-1]), values), shape)


@lowers("StridedSliceGrad")
def slice_in_zeros(b: OpBuilder, op: Op, shape: Value, begin: Value, end: Value, strides: Value, part: Value) -> Value:
    zeros = b.full(b.cast(shape), 0, part.elem)
    return update_slice(b, op, zeros, begin, end, strides, part)


@lowers("XlaDynamicUpdateSlice")
def update_block(b: OpBuilder, op: Op, x: Value, update: Value, start: Value) -> Value:
    """A block that would stick out is moved back inside."""
    room = b.Sub(shape_of(b, x), shape_of(b, update))
    before = b.Min(b.Max(b.cast(start), 0), room)
    pads = b.Concat(before, b.Sub(room, before), axis=0)
    return b.Where(b.Pad(b.full(shape_of(b, update), True, ir.DataType.BOOL), pads), b.Pad(update, pads), x)


@lowers("ReverseV2")
def reverse(b: OpBuilder, op: Op, x: Value, axes: Value) -> Value:
    if axes.array is not None:
        return _sliced(b, x, [_Range(axis, None, None, -1) for axis in axes.array.tolist()])
    for axis in each_of(b, axes):
        x = b.Slice(x, [-1], [-END], b.Unsqueeze(axis, [0]), [-1])
    return x


@lowers("ReverseSequence")
def reverse_sequence(b: OpBuilder, op: Op, x: Value, lengths: Value) -> Value:
    """By positions, since ONNX Runtime's own node gives zeros for a sequence of length 0."""
    batch, time = op.attr("batch_dim") % x.rank, op.attr("seq_dim") % x.rank
    steps, lengths = b.range(length(b, x, time)), b.Unsqueeze(b.cast(lengths), [1])
    places = b.Where(b.Less(steps, lengths), b.Sub(b.Sub(lengths, 1), steps), steps)
    others = [axis for axis in range(x.rank) if axis not in (batch, time)]
    places = b.transpose(places, [0, 1] if batch < time else [1, 0])
    return b.GatherElements(x, b.Expand(b.Unsqueeze(places, others) if others else places, shape_of(b, x)), axis=time)


@lowers("Roll")
def roll(b: OpBuilder, op: Op, x: Value, shifts: Value, axes: Value) -> Any:
    shifts = b.Reshape(b.cast(shifts), [-1])
    for index, axis in enumerate(each_of(b, axes)):
        shift = b.Gather(shifts, [index])
        if axis.array is None:
            around = AroundAxis(b, x, axis)
            x = around.leave(_rolled(b, around.enter(x), shift, 1))
        else:
            x = _rolled(b, x, shift, axis.scalar)
    return x


def _rolled(b: OpBuilder, x: Value, shift: Value, axis: int) -> Value:
    cut = b.Mod(b.Neg(shift), b.Max(b.size(x, axis), 1))
    return b.Concat(b.Slice(x, cut, [END], [axis]), b.Slice(x, [0], cut, [axis]), axis=axis)
