"""Writes "pick some indices of an axis, and stack them on that axis again" as one Gather.

That is how Keras turns RGB into BGR. A transpose can move past the Gather, where it could not past the pieces.
"""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value
from tb_onnx_names.to_onnx.ir.edit import absorbable, fuse

_LEAST_RANK = 3
"""Vectors of sizes are picked and stacked too, and other passes read those piece by piece."""


def gather_stacked_picks(draft: Draft, node: Node) -> None:
    if node.op_type != "Concat" or node.output.rank < _LEAST_RANK:
        return
    axis = node.attr("axis") % node.output.rank
    picks: list[Node] = []
    for piece in node.inputs:
        pick = _pick_behind(draft, piece, node, axis)
        if pick is None or (picks and pick.inputs[0] is not picks[0].inputs[0]):
            return
        picks.append(pick)
    indices = [pick.inputs[1].scalar for pick in picks]
    fuse(Builder.beside(draft, node).Gather(picks[0].inputs[0], indices, axis=axis), node, *picks)


def _pick_behind(draft: Draft, piece: Value, concat: Node, axis: int) -> Node | None:
    """The Gather of one fixed index of `axis`, if `piece` is its result with that axis put back."""
    added = piece.made_by("Unsqueeze")
    pick = added and added.inputs[0].made_by("Gather")
    if not added or not pick or pick.inputs[1].scalar is None or added.inputs[1].array is None:
        return None
    is_on_axis = (added.inputs[1].array % piece.rank).tolist() == [pick.attr("axis", 0) % piece.rank] == [axis]
    if is_on_axis and absorbable(draft, piece, concat) and absorbable(draft, pick.output, added):
        return pick
    return None
