"""Counts of integers, which category encodings are made of."""

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("Bincount", "DenseBincount")
def bincount(b: OpBuilder, op: Op, x: Value, size: Value, weights: Value) -> Value:
    """Along the last axis. Values from `size` on go to one more bin, which is then dropped."""
    binary, elem = op.attr("binary_output"), weights.elem
    weighted = not binary and 0 not in weights.known_dims
    if op.type == "Bincount":
        x, weights = b.Reshape(x, [-1]), b.Reshape(weights, [-1]) if weighted else weights
    x, size = b.cast(x), b.Reshape(b.cast(pinned(b, size)), [1])
    if b.opset < 16 and not binary:  # ScatterElements cannot add yet.
        hits = b.cast(b.Equal(b.Unsqueeze(x, [-1]), b.range(size)), elem)
        return b.reduce("ReduceSum", b.Mul(hits, b.Unsqueeze(weights, [-1])) if weighted else hits, [-2])
    rows = [b.size(x, axis) for axis in range(x.rank - 1)]
    bins = b.full(b.Concat(*rows, b.Add(size, 1), axis=0), 0, elem)
    updates = weights if weighted else b.full(b.Shape(x), 1, elem)
    counts = b.ScatterElements(bins, b.Min(x, size), updates, axis=-1, reduction=None if binary else "add")
    counts = b.Slice(counts, [0], size, [-1])
    counts.dims = (*x.known_dims[:-1], None if size.array is None else size.array.item())
    return counts


def pinned(b: OpBuilder, size: Value) -> Value:
    """`tf.math.bincount` holds the size between two bounds. A category encoding makes them equal, and so does a ragged
    tensor that counts the values of its rows."""
    outer = size.made_by("Min")
    floor = outer and outer.inputs[-1].made_by("Max")
    if outer and floor and outer.inputs[0] in floor.inputs:
        return outer.inputs[0]

    def bound(value: Value, op_type: str) -> tuple[int | None, Value]:
        node = value.made_by(op_type)
        if node is None or len(node.inputs) != 2:
            return None, value
        fixed, other = sorted(node.inputs, key=lambda each: each.scalar is None)
        return fixed.scalar, other

    most, inner = bound(size, "Min")
    least, _ = bound(inner, "Max")
    return b.const(most, ir.DataType.INT64) if most is not None and most == least else size
