"""Inverses, solutions and factors of matrices. ONNX has none of them, so each is a Loop over the columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.diagonals import band_part, diagonal
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, length, moved, shape_of
from tb_onnx_names.to_onnx.lowering.registry import lowers


def _by_column(b: OpBuilder, matrix: Value, step: Callable[..., list[Value]], *carried: Value) -> list[Value]:
    """Calls `step(builder, column's index, rows' indices as a column, matrix, *carried)` once for each row."""
    count = length(b, matrix, -2)
    rows = b.Unsqueeze(b.range(count), [1])
    states = [Value(each.elem, each.dims) for each in (matrix, *carried)]
    inner, turn, going = b.loop_body(*states)
    body = inner.finish([going, *step(inner, inner.Unsqueeze(turn, [0]), rows, *states)])
    results = b.loop(count, b.const(np.True_), [matrix, *carried], body)
    for result, state in zip(results, states, strict=True):
        result.dims = state.dims
    return results


def _eliminate(b: OpBuilder, k: Value, rows: Value, matrix: Value, pivots: Value) -> list[Value]:
    """One step of Gauss-Jordan elimination with partial pivoting. `pivots` keeps each, negated where rows swapped."""
    sizes = b.Where(b.Less(rows, k), -1, b.Abs(b.Gather(matrix, k, axis=-1)))
    best = b.ArgMax(sizes, axis=-2)
    chosen = b.GatherElements(matrix, b.Expand(best, b.size(matrix, -1)), axis=-2)
    matrix = b.Where(b.Equal(rows, best), b.Gather(matrix, k, axis=-2), matrix)
    pivot = b.Gather(chosen, k, axis=-1)
    chosen = b.Div(chosen, b.Where(b.Equal(pivot, 0), 1, pivot))
    matrix = b.Where(b.Equal(rows, k), chosen, b.Sub(matrix, b.Mul(b.Gather(matrix, k, axis=-1), chosen)))
    return [matrix, b.Where(b.Equal(rows, k), b.Where(b.Equal(best, k), pivot, b.Neg(pivot)), pivots)]


def _reduced(b: OpBuilder, matrix: Value) -> list[Value]:
    return _by_column(b, matrix, _eliminate, b.Gather(matrix, [0], axis=-1))


def _solved(b: OpBuilder, op: Op, matrix: Value, right: Value) -> Value:
    if op.attr("adjoint"):
        matrix = moved(b, matrix, -1, -2)
    solved, pivots = _reduced(b, b.Concat(matrix, right, axis=-1))
    solution = b.Slice(solved, b.size(matrix, -1), [END], [-1])
    # TensorFlow fails on a singular matrix. A file cannot, so it gives NaN rather than numbers that look right.
    one_or_nan = b.reduce("ReduceProd", b.Div(pivots, pivots), [-2], keepdims=True)
    return b.Mul(solution, one_or_nan)


@lowers("MatrixSolve")
def solve(b: OpBuilder, op: Op, matrix: Value, right: Value) -> Value:
    return _solved(b, op, matrix, right)


@lowers("MatrixInverse")
def invert(b: OpBuilder, op: Op, matrix: Value) -> Value:
    places = b.range(length(b, matrix, -1))
    identity = b.Expand(b.cast(b.Equal(b.Unsqueeze(places, [1]), places), matrix.elem), shape_of(b, matrix))
    identity.dims = matrix.dims
    return _solved(b, op, matrix, identity)


@lowers("MatrixDeterminant")
def determinant(b: OpBuilder, op: Op, matrix: Value) -> Value:
    if matrix.elem == ir.DataType.DOUBLE:  # ONNX Runtime has no Det for it.
        return b.reduce("ReduceProd", _reduced(b, matrix)[1], [-2, -1])
    return b.Det(matrix)


@lowers("LogMatrixDeterminant")
def log_determinant(b: OpBuilder, op: Op, matrix: Value) -> Any:
    pivots = _reduced(b, matrix)[1]
    return [b.reduce("ReduceProd", b.Sign(pivots), [-2, -1]), b.reduce("ReduceSum", b.Log(b.Abs(pivots)), [-2, -1])]


@lowers("MatrixTriangularSolve")
def solve_triangular(b: OpBuilder, op: Op, matrix: Value, right: Value) -> Value:
    """Substitution, from the first row down or from the last one up."""
    downwards = op.attr("lower") != op.attr("adjoint")
    matrix = moved(b, matrix, -1, -2) if op.attr("adjoint") else matrix
    last = b.Sub(b.size(matrix, -1), 1)

    def substitute(b: OpBuilder, k: Value, rows: Value, rest: Value) -> list[Value]:
        k = k if downwards else b.Sub(last, k)
        column = b.Gather(matrix, k, axis=-1)
        found = b.Div(b.Gather(rest, k, axis=-2), b.Gather(column, k, axis=-2))
        later = b.Greater(rows, k) if downwards else b.Less(rows, k)
        return [b.Where(b.Equal(rows, k), found, b.Where(later, b.Sub(rest, b.Mul(column, found)), rest))]

    right = b.Expand(right, b.Shape(b.Gather(matrix, [0], axis=-1)))  # The two batches broadcast.
    right.dims = op.outputs[0].shape
    return _by_column(b, right, substitute)[0]


@lowers("Cholesky")
def cholesky(b: OpBuilder, op: Op, matrix: Value) -> Value:
    def factor(b: OpBuilder, k: Value, rows: Value, rest: Value) -> list[Value]:
        column = b.Gather(rest, k, axis=-1)
        column = b.Where(b.Less(rows, k), 0, b.Div(column, b.Sqrt(b.Gather(column, k, axis=-2))))
        updated = b.Sub(rest, b.Mul(column, moved(b, column, -1, -2)))
        return [b.Where(b.Equal(b.Squeeze(rows, [1]), k), column, updated)]

    lower = _by_column(b, matrix, factor)[0]
    # Like TensorFlow, this fills the triangle with NaN if the matrix is not positive definite.
    check = b.reduce("ReduceSum", b.Mul(diagonal(b, op, lower), 0), [-1], keepdims=True)
    return band_part(b, op, b.Add(lower, b.Unsqueeze(check, [-1])), b.const(-1), b.const(0))


@lowers("Cross")
def cross(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    def product(first: list[int], second: list[int]) -> Value:
        return b.Mul(b.Gather(x, first, axis=-1), b.Gather(y, second, axis=-1))

    return b.Sub(product([1, 2, 0], [2, 0, 1]), product([2, 0, 1], [1, 2, 0]))
