"""Matrix products. Einsum becomes MatMul, which runtimes run faster and more of them have."""

import math
import string
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.ops.pieces import moved
from tb_onnx_names.to_onnx.lowering.ops.reduction import reduced
from tb_onnx_names.to_onnx.lowering.registry import lowers

_BYTES = (ir.DataType.INT8, ir.DataType.UINT8)


@lowers("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "SparseMatMul")
def matmul(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    """SparseMatMul takes dense matrices too. It only hints that one is mostly zeros."""
    if op.attr("transpose_a") or op.attr("adj_x"):
        x = moved(b, x, -1, -2)
    if op.attr("transpose_b") or op.attr("adj_y"):
        y = moved(b, y, -1, -2)
    return _product(b, op, x, y)


@lowers("Einsum")
def einsum(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    equation = op.attr("equation").replace(" ", "")
    if all(value.dims is not None for value in inputs):
        *terms, result = _spelled_out(equation, inputs)
        operands = [_summed_alone(b, *pair, "".join(terms) + result) for pair in zip(inputs, terms, strict=True)]
        if len(terms) == 1 and sorted(operands[0][1]) == sorted(set(result)) == sorted(result):
            return _arranged(b, *operands[0], result)
        if len(terms) == 2 and (product := _as_product(b, op, operands, result)):
            return product
    return b.Einsum(*inputs, equation=equation)


def _summed_alone(b: OpBuilder, x: Value, term: str, letters: str) -> tuple[Value, str]:
    """Sums over the axes whose letter appears nowhere else. ONNX Runtime's Einsum crashes on those if it is empty."""
    axes = [axis for axis, letter in enumerate(term) if letters.count(letter) == 1]
    rest = "".join(letter for letter in term if letters.count(letter) > 1)
    return b.cast(reduced(b, "Sum", x, axes, keep=False), x.elem), rest


def _product(b: OpBuilder, op: Op, x: Value, y: Value) -> Value:
    elem = onnx_type(op.outputs[0].dtype)
    if x.elem in _BYTES and y.elem in _BYTES:
        return b.MatMulInteger(x, y)
    return b.MatMul(b.cast(x, elem), b.cast(y, elem))


def _spelled_out(equation: str, inputs: Sequence[Value]) -> list[str]:
    """The equation's terms and its result, with letters for each `...`."""
    terms = equation.replace("->", ",").split(",")
    counts = [value.rank - len(term) + 3 if "..." in term else 0 for value, term in zip(inputs, terms, strict=False)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(counts)]
    return [
        term.replace("...", spare[len(spare) - count :])
        for term, count in zip(terms, [*counts, len(spare)], strict=True)
    ]


def _arranged(b: OpBuilder, x: Value, has: str, wanted: str) -> Value:
    return b.transpose(x, [has.index(letter) for letter in wanted])


def _as_product(b: OpBuilder, op: Op, operands: list[tuple[Value, str]], result: str) -> Value | None:
    """[batch, rows, summed] x [batch, summed, columns], or None where that takes sizes that are not known."""
    (x, left), (y, right) = operands
    if any(len(set(term)) < len(term) for term in (left, right, result)) or (set(left) ^ set(right)) - set(result):
        return None
    last = next((letter for letter in reversed(result) if (letter in left) != (letter in right)), None)
    if not y.constant and (x.constant or (last is not None and last in left)):
        (y, right), (x, left) = operands
    batch = "".join(letter for letter in result if letter in left and letter in right)
    rows = "".join(letter for letter in result if letter not in right)
    columns = "".join(letter for letter in result if letter not in left)
    summed = "".join(letter for letter in left if letter not in result)
    sizes: dict[str, Any] = dict(zip(right, y.known_dims, strict=True))
    if any({x.known_dims[left.index(letter)], sizes[letter]} > {1} for letter in summed):
        return None  # MatMul does not broadcast the axis that it sums over.
    if any(len(group) > 1 and None in map(sizes.get, group) for group in (summed, columns)):
        return None

    def merged(value: Value, start: int, group: str) -> Value:
        """Makes one axis of the group of axes that begins at `start`."""
        if len(group) == 1:
            return value
        if not group:
            return b.Unsqueeze(value, [start])
        rest = [-1] * (value.rank - start - len(group))
        return b.Reshape(value, [0] * start + [math.prod(sizes[letter] for letter in group)] + rest)

    x = merged(_arranged(b, x, left, batch + rows + summed), len(batch + rows), summed)
    y = merged(_arranged(b, y, right, batch + summed + columns), len(batch + summed), columns)
    y = merged(y, len(batch), summed)
    if not rows:
        x = b.Unsqueeze(x, [len(batch)])
    elif batch and len(rows) > 1:
        y = b.Unsqueeze(y, list(range(len(batch), len(batch + rows) - 1)))
    z = _product(b, op, x, y)
    if not columns:
        z = b.Squeeze(z, [-1])
    elif len(columns) > 1:
        z = b.Reshape(z, [0] * (z.rank - 1) + [sizes[letter] for letter in columns])
    if not rows:
        z = b.Squeeze(z, [len(batch)])
    return _arranged(b, z, batch + rows + columns, result)
