"""Ops on the diagonals and bands of matrices."""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, length, reshaped, shape_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


def _offsets(b: OpBuilder, rows: Value, columns: Value) -> Value:
    """Which diagonal each element of a matrix lies on."""
    return b.Sub(b.range(columns), b.Unsqueeze(b.range(rows), [1]))


def _zero(x: Value) -> np.ndarray:
    return np.array(b"", object) if x.elem == ir.DataType.STRING else np.zeros((), x.elem.numpy())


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
            x = b.Where(b.Greater(offsets, edge) if is_upper else b.Less(offsets, edge), _zero(x), x)
    return x


def _which(b: OpBuilder, k: Value | None) -> Value:
    if k is None:
        return b.const(0)
    if k.dims not in ((), (1,)) and (k.array is None or np.ptp(k.array)):
        raise Unsupported("it works on several diagonals at once; take them one at a time")
    return b.cast(b.Gather(k, 0) if k.rank else k)


@lowers("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def diagonal(b: OpBuilder, op: Op, x: Value, k: Value | None = None, padding: Value | None = None) -> Value:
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
    return _with_diagonal(b, values, _which(b, k), length(b, x, -2), length(b, x, -1), x)


@lowers("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", "Diag")
def from_diagonal(b: OpBuilder, op: Op, values: Value, *options: Value) -> Value:
    if op.type == "Diag" and values.rank != 1:
        raise Unsupported("its diagonal has more than one axis; use tf.linalg.diag")
    k, rows, columns, padding = options or (None, b.const(-1), b.const(-1), _zero(values))
    offset, count = _which(b, k), length(b, values, -1)
    rows, columns = b.cast(rows), b.cast(columns)
    # A size that is not given is the smallest that holds the diagonal. If neither is, the matrix is square.
    square = b.cast(b.Less(b.Max(rows, columns), 0))
    rows = b.Max(rows, b.Add(count, b.Max(b.Mul(square, b.Abs(offset)), b.Neg(offset))))
    columns = b.Max(columns, b.Add(count, b.Max(b.Mul(square, b.Abs(offset)), offset)))
    return _with_diagonal(b, values, offset, rows, columns, padding)


@lowers("DiagPart")
def tensor_diagonal(b: OpBuilder, op: Op, x: Value) -> Value:
    values = diagonal(b, op, b.Flatten(x, axis=x.rank // 2))
    return reshaped(b, values, b.Slice(shape_of(b, x), [0], [x.rank // 2]))
