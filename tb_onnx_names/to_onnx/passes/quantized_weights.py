"""Transposes, reshapes and gathers a quantized weight while it still is integers.

Its DequantizeLinear then leads straight into the product, which is where runtimes look for it.
"""

import numpy as np

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value
from tb_onnx_names.to_onnx.ir.edit import fuse, replace
from tb_onnx_names.to_onnx.ir.folding import FOLDERS


def arrange_quantized_weights(draft: Draft, node: Node) -> None:
    if node.op_type in ("Transpose", "Reshape", "Squeeze", "Unsqueeze"):
        _move_above(draft, node)
    elif node.op_type == "MatMul":
        _keep_input_in_floats(draft, node)
    elif node.op_type == "Gather":
        _gather_integers(draft, node)


def _dequantizer_of(weight: Value) -> Node | None:
    maker = weight.made_by("DequantizeLinear")
    return maker if maker and all(value.constant for value in maker.inputs) else None


def _keep_input_in_floats(draft: Draft, node: Node) -> None:
    """Where only a MatMul's weight is quantized, ONNX Runtime rounds its input to 8 bits as well, though the model does
    not. It leaves a Gemm with a transposed weight alone."""
    x, weight = node.inputs
    if not _dequantizer_of(weight) or weight.rank != 2 or x.made_by("DequantizeLinear"):
        return
    b, rank = Builder.beside(draft, node), x.rank
    turned = b.transpose(weight, [1, 0])
    product = b.Gemm(x if rank == 2 else b.Flatten(x, axis=rank - 1), turned, transB=1)
    if rank != 2:
        shape = b.Concat(b.Slice(b.Shape(x), [0], [-1]), b.size(weight, 1), axis=0)
        product = b.Reshape(product, shape, allowzero=1 if b.opset >= 14 else None)
    replace(node.output, product)
    if transpose := turned.producer():
        _move_above(draft, transpose)


def _gather_integers(draft: Draft, node: Node) -> None:
    """Else each run would turn the whole table of an embedding into floats."""
    table, indices = node.inputs
    maker = _dequantizer_of(table)
    if maker is None or node.attr("axis", 0) != 0:
        return
    integers, step, zero = maker.inputs
    if step.rank and maker.attr("axis", 1) == 0:
        return
    axis = maker.attr("axis", 1) + indices.rank - 1 if step.rank else None
    b = Builder.beside(draft, node)
    rows = b.Gather(integers, indices)
    b.origin, b.fused = maker.origin, maker.fused
    replace(node.output, b.DequantizeLinear(rows, step, zero, axis=axis))


def _move_above(draft: Draft, node: Node) -> None:
    """Rearranges the integers instead of the floats. With a step for each channel, those must stay on one axis."""
    maker = _dequantizer_of(node.inputs[0])
    settings = [value.array for value in node.inputs[1:]]
    if maker is None or any(each is None for each in settings):
        return
    integers, step, zero = maker.inputs
    b, axis = Builder.beside(draft, node), None
    if step.rank:
        # Each value is given the number of its channel, to see where the node puts the channels.
        shape = [size or 0 for size in integers.known_dims]
        channels = np.broadcast_to(np.indices(shape, np.int32, sparse=True)[maker.attr("axis", 1)], shape)
        arranged = FOLDERS[node.op_type](channels, *settings, **node.attrs())
        varying = [each for each in range(arranged.ndim) if np.diff(arranged, axis=each).any()]
        if len(varying) > 1:
            return
        axis = varying[0] if varying else None
        picks = arranged[tuple(slice(None) if each == axis else 0 for each in range(arranged.ndim))]
        step, zero = b.Gather(step, picks.astype(np.int64)), b.Gather(zero, picks.astype(np.int64))
    (integers,) = b.node(node.op_type, [integers, *node.inputs[1:]], node.attrs())
    b.origin, b.fused = maker.origin, maker.fused
    fuse(b.DequantizeLinear(integers, step, zero, axis=axis), node)
