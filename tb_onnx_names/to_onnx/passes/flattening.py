"""Flattens an image with its channels first, and reorders the rows of the dense kernel after it to match.

That spares the last transpose of a classifier. It costs the flattening scope its output, so it is done only where the
user asked for an input with its channels first.
"""

import math

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, inverse
from tb_onnx_names.to_onnx.ir.edit import absorbable, replace


def flatten_untransposed(draft: Draft, node: Node) -> None:
    if not draft.channels_first or node.op_type != "MatMul":
        return
    flat, kernel = node.inputs
    reshape = flat.made_by("Reshape")
    transpose = reshape and reshape.inputs[0].made_by("Transpose")
    if not reshape or not transpose or not kernel.constant or not absorbable(draft, flat, node):
        return
    perm, sizes = transpose.attr("perm"), transpose.output.known_dims[1:]
    count = math.prod(size or 0 for size in sizes)
    if not count or perm[0] != 0 or flat.known_dims[1:] != (count,) or kernel.rank != 2:
        return
    rows = Builder.beside(draft, reshape).Flatten(transpose.inputs[0])
    b = Builder.beside(draft, node)
    order = [axis - 1 for axis in inverse(perm)[1:]]
    by_position = b.transpose(b.Reshape(kernel, [*sizes, -1]), [*order, len(order)])
    replace(node.output, b.MatMul(rows, b.Reshape(by_position, [count, -1])))
