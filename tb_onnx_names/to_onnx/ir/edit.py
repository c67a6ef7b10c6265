"""The ways in which a pass may change a graph. Each keeps the lineage true."""

from collections.abc import Sequence
from typing import Any

from tb_onnx_names.to_onnx.ir.draft import Draft, Held, Node, Value, nodes_of


def replace(old: Value, new: Value) -> None:
    """Puts `new`, which equals `old`, in its place, and removes what only `old` needed."""
    new.holds += old.holds
    old.holds = []
    if new.dims is None or (old.dims is not None and old.dims.count(None) < new.dims.count(None)):
        new.dims = old.dims
    for node, index in old.uses():
        node.replace_input_with(index, new)
    discard(old.producer())


def replace_outputs(node: Node, new: Sequence[Value]) -> None:
    """Puts equal values in the place of all outputs of a node. One that nothing reads is dropped only at the end,
    since it may share its node with the others."""
    for old, value in zip(node.outputs, new, strict=True):
        replace(old, value)
    for value in new:
        discard(value.producer())


def fuse(new: Value, last: Node, *others: Node) -> None:
    """Puts `new` in the place of a chain of nodes that ends with `last`, and credits its node with their ops."""
    node = new.producer()
    assert node is not None
    ops = [*node.fused, *(op for each in (*others, last) for op in (each.origin.op, *each.fused))]
    node.fused = tuple(op for op in dict.fromkeys(ops) if op != node.origin.op)
    replace(last.output, new)


def absorbable(draft: Draft, value: Value, reader: Node) -> bool:
    """Whether `value` may cease to exist, when the node that makes it is fused with `reader`."""
    maker = value.producer()
    if maker is None or maker.graph is not reader.graph or any(node is not reader for node, _ in value.uses()):
        return False
    return not any(held.tensor in draft.kept for held in value.holds)


def discard(node: Node | None) -> None:
    """Removes a node if nothing reads it, and then likewise the nodes that it read."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node is None or node.graph is None or any(out.uses() or out.is_graph_output() for out in node.outputs):
            continue
        if node.op_type == "Transpose":
            _pass_back(node)
        for each in [node, *(inner for body in node.bodies for inner in nodes_of(body))]:
            for index, value in enumerate(each.inputs):
                if value is not None:
                    each.replace_input_with(index, None)
                    pending.append(value.producer())
        node.graph.remove(node)


def discard_unread(draft: Draft) -> None:
    for node in reversed(list(nodes_of(draft.graph))):
        discard(node)


def transposed(held: Held, perm: Any) -> Held:
    """What `x` holds, if `Transpose(x, perm)` holds `held`."""
    total = tuple(perm[axis] for axis in held.perm) if held.perm else tuple(perm)
    return Held(held.tensor, None if total == tuple(range(len(total))) else total)


def _pass_back(transpose: Node) -> None:
    if (perm := transpose.attr("perm")) is not None:
        transpose.inputs[0].holds += [transposed(held, perm) for held in transpose.output.holds]
