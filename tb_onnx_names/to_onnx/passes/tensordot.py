"""Writes "flatten to rows, multiply, restore the shape" as one MatMul, which takes any number of leading axes.

That is how `tf.tensordot`, and so a dense layer on more than two axes, is traced.
"""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value, target_of
from tb_onnx_names.to_onnx.ir.edit import absorbable, fuse


def collapse_tensordot(draft: Draft, node: Node) -> None:
    matmul = node.inputs[0].made_by("MatMul") if node.op_type == "Reshape" else None
    flatten = matmul and matmul.inputs[0].made_by("Reshape")
    if not matmul or not flatten or not absorbable(draft, matmul.output, node):
        return
    x, kernel, dims = flatten.inputs[0], matmul.inputs[1], node.output.dims
    is_of_matrices = len(kernel.dims or ()) == len(flatten.output.dims or ()) == 2
    if not x.dims or not dims or not is_of_matrices:
        return
    inputs, outputs = kernel.known_dims
    if None in (inputs, outputs) or x.dims[-1] != inputs or dims != (*x.dims[:-1], outputs):
        return
    if dims.count(None) <= 1 or _has_leading_sizes_of(target_of(node), x):
        flattening = [flatten] if absorbable(draft, flatten.output, matmul) else []
        fuse(Builder.beside(draft, matmul).MatMul(x, kernel), node, matmul, *flattening)


def _has_leading_sizes_of(shape: Value, x: Value) -> bool:
    concat = shape.made_by("Concat")
    gather = concat and concat.inputs[0].made_by("Gather")
    source = gather and gather.inputs[0].made_by("Shape")
    if not gather or not source or source.inputs[0] is not x or gather.inputs[1].array is None:
        return False
    return gather.inputs[1].array.tolist() == list(range(x.rank - 1))
