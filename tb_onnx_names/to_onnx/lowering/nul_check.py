"""onnxruntime-extensions reads a text only up to its first NUL character, and says nothing of the rest.

No node can hide a NUL from it. So a file checks each text on its way there, and the run fails if one would be cut.
"""

from collections.abc import Iterable

from tb_onnx_names.to_onnx.ir import extensions
from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value, nodes_of
from tb_onnx_names.to_onnx.lowering.builder import refuse
from tb_onnx_names.to_onnx.lowering.ops.pieces import flat, length
from tb_onnx_names.to_onnx.lowering.ops.text_nodes import STRING, are_equal, replaced, shaped_like

_CONSTANT_WITH_NUL = (
    "it reads a constant text with the character NUL, at which onnxruntime-extensions would cut it. "
    "Use another character"
)


def check_for_nul(draft: Draft) -> None:
    checked: dict[tuple[Value, int], Value] = {}  # By the text and the graph that reads it.
    for node in [node for node in nodes_of(draft.graph) if node.domain == extensions.DOMAIN]:
        sources = _sources(node.inputs)
        if any(map(_has_nul, sources)):
            refuse(node, _CONSTANT_WITH_NUL)
        elif any(map(_may_get_nul, sources)):
            x = node.inputs[0]
            key = x, id(node.graph)
            if key not in checked:
                checked[key] = _checked(Builder.beside(draft, node), x)
            node.replace_input_with(0, checked[key])


def _checked(b: Builder, x: Value) -> Value:
    """The same texts. If one comes back changed from a node that replaces nothing, the Gather reads past their end."""
    vector = flat(b, x)
    echo = replaced(b, vector, r"\A", "", everywhere=False)
    cut_texts = b.reduce("ReduceSum", b.cast(b.Not(are_equal(b, vector, echo))), None)
    same = b.Gather(vector, b.Add(b.range(length(b, vector, 0)), cut_texts))
    return same if vector is x else shaped_like(b, same, x)


def _sources(values: Iterable[Value]) -> set[Value]:
    """The texts that these are made of, found by going back through the nodes that only move, join or change them."""
    seen: set[Value] = set()
    sources = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value is None or value.elem != STRING or value in seen:
            continue
        seen.add(value)
        node = value.producer()
        if node is None or node.bodies or node.domain:
            sources.add(value)
        else:
            pending += node.inputs
    return sources


def _has_nul(source: Value) -> bool:
    return source.array is not None and any(b"\0" in text for text in source.array.flat)


def _may_get_nul(source: Value) -> bool:
    """Whether it may hold one when the model runs. What the extensions made never does."""
    node = source.producer()
    if node is None:
        return source.array is None
    if node.op_type == "LabelEncoder":
        return any("\0" in text for text in _vocabulary(node))
    return node.domain != extensions.DOMAIN


def _vocabulary(encoder: Node) -> list[str]:
    return [*encoder.attr("values_strings"), encoder.attr("default_string")]
