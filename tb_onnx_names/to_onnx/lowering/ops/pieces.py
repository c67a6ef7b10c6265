"""Small steps that several families of lowerings share."""

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import PICKING, Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder

END = np.iinfo(np.int64).max
"""A slice's bound that lies past any axis."""
_KEEPING_SIGN = ("Concat", "Add", "Mul", "Div", "Min", "Max")


def known(value: Value, what: str) -> np.ndarray:
    """The array of an input that decides which nodes to make, such as an axis."""
    if value.array is None:
        raise Unsupported(f"its {what} is computed while the model runs. Make it a constant")
    return value.array


def length(b: Builder, x: Value, axis: int) -> Value:
    """The size of one axis as an int64 scalar: a constant where it is known."""
    if x.dims is not None and x.dims[axis] is not None:
        return b.const(x.dims[axis])
    return b.Gather(b.Shape(x), axis)


def shape_of(b: Builder, x: Value) -> Value:
    return b.Shape(x) if x.dims is None or None in x.dims else b.const(x.dims)


def reshaped(b: Builder, x: Value, shape: Value) -> Value:
    """To a shape in which 0 means an empty axis.

    In opset 13 a 0 copies the input's size. That suits an empty batch, and on a later axis a -1 can stand in for it.
    """
    if b.opset >= 14:
        return b.Reshape(x, shape, allowzero=1)
    rank = shape.known_dims[0] if shape.dims else None
    if not rank:
        return b.Reshape(x, shape)
    y = b.Reshape(x, b.Where(b.Equal(shape, [-1] + [0] * (rank - 1)), -1, shape))
    y.dims = y.dims or (None,) * rank
    return y


def first_axes_merged(b: Builder, stacked: Value) -> Value:
    count = b.Mul(b.size(stacked, 0), b.size(stacked, 1))
    rows = reshaped(b, stacked, b.Concat(count, b.Slice(shape_of(b, stacked), [2], [END]), axis=0))
    rows.dims = (None, *stacked.known_dims[2:])
    return rows


def zero_of(elem: ir.DataType) -> np.ndarray:
    return np.array(b"", object) if elem == ir.DataType.STRING else np.zeros((), elem.numpy())


def moved(b: Builder, x: Value, source: int, destination: int) -> Value:
    """Like NumPy's moveaxis."""
    perm = list(range(x.rank))
    perm.insert(destination % x.rank, perm.pop(source))
    return b.transpose(x, perm)


def backwards(b: Builder, x: Value) -> Value:
    """With the first axis reversed."""
    return b.Slice(x, [-1], [-END], [0], [-1])


def flat(b: Builder, x: Value) -> Value:
    return x if x.dims is not None and x.rank == 1 else b.Reshape(x, [-1])


def widened(b: Builder, x: Value) -> Value:
    """In float32, unless it is in float64."""
    return x if x.elem == ir.DataType.DOUBLE else b.cast(x, ir.DataType.FLOAT)


def as_index(b: Builder, indices: Value) -> Value:
    return indices if indices.elem == ir.DataType.INT32 else b.cast(indices)


def signed(b: Builder, x: Value) -> Value:
    """A float with the sign of `x` that is never zero: -0 gives minus infinity."""
    return b.Add(x, b.Reciprocal(x))


def is_size(value: Value, depth: int = 8) -> bool:
    """Whether an integer is surely made of sizes, and so is neither negative nor near overflow."""
    if value.array is not None:
        return value.elem.is_integer() and bool(((value.array >= 0) & (value.array < 2**31)).all())
    node = value.producer()
    if node is None or not depth:
        return False
    if node.op_type in PICKING or (node.op_type == "Cast" and value.elem.bitwidth >= 32):
        return is_size(node.inputs[0], depth - 1)
    if node.op_type in _KEEPING_SIGN and value.elem.is_integer():
        return all(is_size(each, depth - 1) for each in node.inputs)
    return node.op_type in ("Shape", "Size")


def sibling(b: OpBuilder, op: Op | None, index: int, *op_types: str) -> Op | None:
    """The op that makes an input of `op`, if it has one of these types and lies in the same scope. A handler may see
    through such an op, since no scope loses its output by that."""
    maker = op and b.maker(op.inputs[index], *op_types)
    return maker if op and maker and maker.scope == op.scope else None


def operand(b: OpBuilder, op: Op, index: int) -> Value:
    return b.values[op.inputs[index]]
