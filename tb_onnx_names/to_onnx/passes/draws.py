"""Keeps random nodes of different subgraphs from drawing the same numbers.

ONNX Runtime seeds a random node with the process's seed plus the node's position in its own graph. So the nodes of two
loops that are built alike would draw alike. A seed of our own would repeat at every start of a program. Instead, such a
node is moved on by Identity nodes, which the runtime drops after it has counted them.
"""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, nodes_of

_RANDOM = frozenset({"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial"})


def keep_draws_apart(draft: Draft) -> None:
    """It must be the last to add or remove nodes. A random node of a subgraph always has an input."""
    drawing = [node for node in nodes_of(draft.graph) if node.op_type in _RANDOM]
    taken: set[int] = set()
    for node in sorted(drawing, key=lambda node: node.graph is not draft.graph):
        position = list(node.graph or ()).index(node)
        while position in taken:
            node.replace_input_with(0, Builder.beside(draft, node).Identity(node.inputs[0]))
            position += 1
        taken.add(position)
