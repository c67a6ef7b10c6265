"""Drops nodes that change nothing: Identity, and arithmetic with a scalar 0 or 1."""

from tb_onnx_names.to_onnx.ir.draft import Draft, Node
from tb_onnx_names.to_onnx.ir.edit import replace

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def drop_no_op(draft: Draft, node: Node) -> None:
    if node.op_type == "Identity" and not node.output.is_graph_output() and node.inputs[0].dims is not None:
        node.output.dims = None  # What a subgraph assumes of an outer value need not hold outside it.
        replace(node.output, node.inputs[0])
    elif node.op_type in _NEUTRAL:
        x, y = node.inputs
        if y.scalar == _NEUTRAL[node.op_type]:
            replace(node.output, x)
        elif x.scalar == _NEUTRAL[node.op_type] and node.op_type in ("Add", "Mul"):
            replace(node.output, y)
