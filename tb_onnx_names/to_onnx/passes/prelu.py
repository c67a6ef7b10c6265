"""Writes `relu(x) + c * relu(-x)`, which is how Keras computes a parametric ReLU, as one PRelu node."""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import SINGLE_OR_HALF, Draft, Node
from tb_onnx_names.to_onnx.ir.edit import absorbable, fuse


def use_prelu(draft: Draft, node: Node) -> None:
    if node.op_type != "Add" or node.output.elem not in SINGLE_OR_HALF:
        return
    positive, scaled = node.inputs[0].made_by("Relu"), node.inputs[1].made_by("Mul")
    negative = scaled and scaled.inputs[1].made_by("Relu")
    negated = negative and negative.inputs[0].made_by("Neg")
    if not positive or not scaled or not negative or not negated or negated.inputs[0] is not positive.inputs[0]:
        return
    x, factor = positive.inputs[0], scaled.inputs[0]
    chain = [(positive, node), (scaled, node), (negative, scaled), (negated, negative)]
    if not factor.constant or x.dims is None or x.dims != node.output.dims:
        return
    if all(absorbable(draft, maker.output, reader) for maker, reader in chain):
        b = Builder.beside(draft, node)
        fuse(b.PRelu(x, b.Neg(factor)), node, *(maker for maker, _ in chain))
