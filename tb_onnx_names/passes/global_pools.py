"""Writes a mean or maximum over all spatial axes as a global pool, which runtimes run in their own layout."""

from tb_onnx_names.graph.builder import Builder
from tb_onnx_names.graph.edit import replace
from tb_onnx_names.graph.model import SINGLE_OR_HALF, Draft, Node

_POOLS = {"ReduceMean": "GlobalAveragePool", "ReduceMax": "GlobalMaxPool"}


def use_global_pool(draft: Draft, node: Node) -> None:
    if node.op_type not in _POOLS:
        return
    x = node.inputs[0]
    axes = node.inputs[1].array if len(node.inputs) > 1 else node.attr("axes")
    if axes is None or x.dims is None or x.rank < 4 or x.elem not in SINGLE_OR_HALF:
        return
    if sorted(axis % x.rank for axis in axes) == list(range(2, x.rank)):
        b = Builder.beside(draft, node)
        (pooled,) = b.node(_POOLS[node.op_type], [x])
        replace(node.output, pooled if node.attr("keepdims", 1) else b.Flatten(pooled))
