"""Ops that pick elements."""

from typing import Any

import numpy as np

from tb_onnx_names.graph.model import Value
from tb_onnx_names.lowering.builder import OpBuilder
from tb_onnx_names.lowering.registry import lowers
from tb_onnx_names.program.model import Op

_END = np.iinfo(np.int64).max


@lowers("StridedSlice")
def strided_slice(b: OpBuilder, op: Op, x: Value, begin: Value, end: Value, strides: Value) -> Any:
    """Python's indexing: a Slice for the ranges, a Gather for each single index, an Unsqueeze for the new axes."""
    if strides.array is None or (op.attr("ellipsis_mask") and x.dims is None):
        return NotImplemented
    count = strides.array.size

    def marked(mask: str, entry: int) -> bool:
        return bool(op.attr(f"{mask}_mask") >> entry & 1)

    ranges, picks, added = [], [], []
    axis = 0
    for entry, step in enumerate(strides.array.tolist()):
        if marked("ellipsis", entry):
            axis = x.rank - sum(not marked("new_axis", later) for later in range(entry + 1, count))
            continue
        if marked("new_axis", entry):
            added.append(axis - len(picks) + len(added))
            continue
        if marked("shrink_axis", entry):
            picks.append((axis, b.Gather(b.cast(begin), entry)))
        elif not (marked("begin", entry) and marked("end", entry) and step == 1):
            first = b.const([0 if step > 0 else _END]) if marked("begin", entry) else b.Gather(b.cast(begin), [entry])
            last = b.const([_END if step > 0 else -_END]) if marked("end", entry) else b.Gather(b.cast(end), [entry])
            ranges.append((first, last, axis, step))
        axis += 1

    if ranges:
        firsts, lasts, axes, steps = zip(*ranges, strict=True)
        starts, ends = (b.Concat(*each, axis=0) if len(each) > 1 else each[0] for each in (firsts, lasts))
        x = b.Slice(x, starts, ends, list(axes), list(steps) if set(steps) != {1} else None)
    for axis, index in reversed(picks):
        x = b.Gather(x, index, axis=axis or None)
    return b.Unsqueeze(x, added) if added else x


@lowers("GatherV2")
def gather(b: OpBuilder, op: Op, x: Value, indices: Value, axis: Value) -> Any:
    if axis.array is None or op.attr("batch_dims"):
        return NotImplemented
    return b.Gather(
        x, indices if indices.elem.name in ("INT32", "INT64") else b.cast(indices), axis=axis.array.item() or None
    )
