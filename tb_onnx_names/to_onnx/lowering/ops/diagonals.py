"""Ops on the diagonals and bands of matrices."""

from typing import Any

import numpy as np

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.bands import Band
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, length, reshaped, shape_of, zero_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


def _offsets(b: OpBuilder, rows: Value, columns: Value) -> Value:
    """Which diagonal each element of a matrix lies on."""
    return b.Sub(b.range(columns), b.Unsqueeze(b.range(rows), [1]))


@lowers("MatrixBandPart")
def band_part(b: OpBuilder, op: Op, x: Value, lower: Value, upper: Value) -> Value:
    for width, is_upper in ((b.cast(lower), False), (b.cast(upper), True)):
        if width.scalar is not None and width.scalar < 0:
            continue
        width = b.Where(b.Less(width, 0), END // 2, width)
        edge = width if is_upper else b.Neg(width)
        if b.opset >= 14:
            x = b.Trilu(x, None if edge.scalar == 0 else edge, upper=int(not is_upper))
        else:
            offsets = _offsets(b, length(b, x, -2), length(b, x, -1))
            x = b.Where(b.Greater(offsets, edge) if is_upper else b.Less(offsets, edge), zero_of(x.elem), x)
    return x


def _may_be_several(k: Value) -> bool:
    """`k` is one diagonal, or the lowest and the highest of a band."""
    return k.dims not in ((), (1,)) and (k.array is None or np.ptp(k.array) > 0)


def _which(b: OpBuilder, k: Value | None) -> Value:
    if k is None:
        return b.const(0)
    return b.cast(b.Gather(k, 0) if k.rank else k)


@lowers("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def diagonal(b: OpBuilder, op: Op, x: Value, k: Value | None = None, padding: Value | None = None) -> Value:
    if k and padding and _may_be_several(k):
        return Band(b, op, k).read(x, padding)
    offset = _which(b, k)
    rows, columns = length(b, x, -2), length(b, x, -1)
    top, left = b.Max(b.Neg(offset), 0), b.Max(offset, 0)
    steps = b.range(b.Max(b.Min(b.Sub(rows, top), b.Sub(columns, left)), 0))
    places = b.Add(b.Mul(b.Add(steps, top), columns), b.Add(steps, left))
    flat = b.Concat(b.Slice(shape_of(b, x), [0], [-2]), b.Unsqueeze(b.Mul(rows, columns), [0]), axis=0)
    return b.Gather(reshaped(b, x, flat), places, axis=-1)


def _with_diagonal(b: OpBuilder, values: Value, offset: Value, rows: Value, columns: Value, others: Any) -> Value:
    """A diagonal's element at row i is `values[i]`, or `values[i + offset]` below the main one."""
    last = b.Sub(length(b, values, -1), 1)
    places = b.Min(b.Max(b.Add(b.range(rows), b.Min(offset, 0)), 0), last)
    column = b.Unsqueeze(b.Gather(values, places, axis=-1), [-1])
    return b.Where(b.Equal(_offsets(b, rows, columns), offset), column, others)


@lowers("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def set_diagonal(b: OpBuilder, op: Op, x: Value, values: Value, k: Value | None = None) -> Value:
    rows, columns = length(b, x, -2), length(b, x, -1)
    if k and _may_be_several(k):
        return Band(b, op, k).written(values, rows, columns, x)
    return _with_diagonal(b, values, _which(b, k), rows, columns, x)


@lowers("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", "Diag")
def from_diagonal(b: OpBuilder, op: Op, values: Value, *options: Value) -> Value:
    if op.type == "Diag" and values.rank != 1:
        raise Unsupported("its diagonal has more than one axis. Use tf.linalg.diag")
    k, rows, columns, padding = options or (None, b.const(-1), b.const(-1), b.const(zero_of(values.elem)))
    band = Band(b, op, k) if k and _may_be_several(k) else None
    low, high = (band.low, band.high) if band else [_which(b, k)] * 2
    count, rows, columns = length(b, values, -1), b.cast(rows), b.cast(columns)
    # A size that is not given is the smallest that holds the diagonals. If neither is, the matrix is square.
    more_rows, more_columns = b.Max(b.Neg(high), 0), b.Max(low, 0)
    square = b.Mul(b.cast(b.Less(b.Max(rows, columns), 0)), b.Max(more_rows, more_columns))
    rows = b.Max(rows, b.Add(count, b.Max(square, more_rows)))
    columns = b.Max(columns, b.Add(count, b.Max(square, more_columns)))
    if band:
        return band.written(values, rows, columns, padding)
    return _with_diagonal(b, values, low, rows, columns, padding)


@lowers("DiagPart")
def tensor_diagonal(b: OpBuilder, op: Op, x: Value) -> Value:
    values = diagonal(b, op, b.Flatten(x, axis=x.rank // 2))
    return reshaped(b, values, b.Slice(shape_of(b, x), [0], [x.rank // 2]))
