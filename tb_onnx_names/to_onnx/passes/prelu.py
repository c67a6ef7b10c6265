"""Writes `relu(x) + c * relu(-x)`, which is how Keras computes a parametric ReLU, as one PRelu node."""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import SINGLE_OR_HALF, Draft, Node
from tb_onnx_names.to_onnx.ir.edit import fuse
from tb_onnx_names.to_onnx.passes.patterns import match

_PATTERN = ("Add", ("Relu", "x"), ("Mul", "factor", ("Relu", ("Neg", "x"))))


def use_prelu(draft: Draft, node: Node) -> None:
    if node.op_type != "Add" or node.output.elem not in SINGLE_OR_HALF:
        return
    if found := match(draft, _PATTERN, node):
        x, factor = found.values["x"], found.values["factor"]
        if factor.constant and x.dims is not None and x.dims == node.output.dims:
            b = Builder.beside(draft, node)
            fuse(b.PRelu(x, b.Neg(factor)), node, *found.nodes)
