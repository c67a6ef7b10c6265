"""Writes a mean or maximum over all spatial axes as a global pool, which runtimes run in their own layout."""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import SINGLE_OR_HALF, Draft, Node, reduced_axes
from tb_onnx_names.to_onnx.ir.edit import replace

_POOLS = {"ReduceMean": "GlobalAveragePool", "ReduceMax": "GlobalMaxPool"}


def use_global_pool(draft: Draft, node: Node) -> None:
    if node.op_type not in _POOLS:
        return
    x = node.inputs[0]
    if x.rank >= 4 and x.elem in SINGLE_OR_HALF and reduced_axes(node) == list(range(2, x.rank)):
        b = Builder.beside(draft, node)
        (pooled,) = b.node(_POOLS[node.op_type], [x])
        replace(node.output, pooled if node.attr("keepdims", 1) else b.Flatten(pooled))
