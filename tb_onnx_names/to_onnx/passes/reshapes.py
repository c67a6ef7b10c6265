"""Merges consecutive changes of shape into one Reshape. A Transpose that only moves axes of size 1 is one too."""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, inverse, moves_nothing
from tb_onnx_names.to_onnx.ir.edit import absorbable, fuse, replace, transposed


def merge_reshapes(draft: Draft, node: Node) -> None:
    if not _only_reshapes(node):
        return
    middle, dims = node.inputs[0], node.output.dims
    earlier = middle.producer()
    if earlier is None or not _only_reshapes(earlier) or dims is None or dims.count(None) > 1 or 0 in dims:
        return
    if not absorbable(draft, middle, node):
        return
    x = earlier.inputs[0]
    merged = Builder.beside(draft, node).reshape(x, dims)
    if node.op_type == "Transpose":
        merged.holds += [transposed(held, inverse(node.attr("perm"))) for held in middle.holds]
    if merged is x:
        replace(node.output, x)
    else:
        fuse(merged, node, earlier)


def _only_reshapes(node: Node) -> bool:
    if node.op_type == "Transpose":
        dims, perm = node.inputs[0].dims, node.attr("perm")
        return dims is not None and perm is not None and moves_nothing(dims, perm)
    return node.op_type in ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
