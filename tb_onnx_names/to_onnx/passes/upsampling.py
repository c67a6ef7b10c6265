"""Writes upsampling by repetition, which TensorFlow spells as a Tile between two reshapes, as one Resize."""

import numpy as np

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import REPEATING, SINGLE_OR_HALF, Draft, Node, Value
from tb_onnx_names.to_onnx.ir.edit import absorbable, fuse
from tb_onnx_names.to_onnx.ir.probing import Probe, invariant, is_sizes


def use_resize(draft: Draft, node: Node) -> None:
    tile = node.inputs[0].made_by("Tile") if node.op_type == "Reshape" else None
    added = tile and tile.inputs[0].made_by("Unsqueeze")
    if not tile or not added or tile.graph is not node.graph or not absorbable(draft, tile.output, node):
        return
    x, axes, repeats = added.inputs[0], added.inputs[1].array, tile.inputs[1].array
    if x.dims is None or x.elem not in SINGLE_OR_HALF or axes is None or axes.size != 1 or repeats is None:
        return
    axis = axes.item() % len(repeats) - 1  # The copies lie along a new axis, just after the one that they repeat.
    scales = np.where(np.arange(x.rank) == axis, repeats[axis + 1], 1)
    earlier = x.made_by("Resize")
    if axis < 1 or not 0 < repeats.prod() == scales.prod() or not _is_scaled(node, x, scales):
        return
    if x.dims[axis] == 1:
        fuse(Builder.beside(draft, tile).Tile(x, scales.tolist()), node, added)
        return
    if axis > 1 and x.rank < 5 and not earlier:  # Attention repeats its heads, which Tile does faster.
        return
    resized = Builder.beside(draft, tile).Resize(x, None, scales.astype(np.float32), **REPEATING)
    fuse(resized, node, added)
    if earlier:
        _merge(draft, earlier, resized, scales)


def _merge(draft: Draft, earlier: Node, resized: Value, scales: np.ndarray) -> None:
    """Each axis is repeated in turn. Two such Resize nodes in a row become one."""
    last: Node = resized.producer()  # type: ignore[assignment]
    if earlier.attrs() != last.attrs() or not absorbable(draft, earlier.output, last):
        return
    before = earlier.inputs[2].array
    if before is not None and before.size and (before % 1 == 0).all():
        b = Builder.beside(draft, earlier)
        fuse(b.Resize(earlier.inputs[0], None, (before * scales).astype(np.float32), **REPEATING), last)


def _is_scaled(reshape: Node, x: Value, scales: np.ndarray) -> bool:
    """Whether the Reshape merges the repeats with the axis that they repeat."""
    target = reshape.inputs[1]
    if not is_sizes(target) or target.dims != scales.shape:
        return False

    def wrong(probe: Probe) -> np.ndarray:
        sizes, shape = probe.value(target), probe.shape(x)
        # A 0 in the target copies the size of that axis, which is right only before the axis that was added.
        copied = np.where(scales.cumprod() == 1, shape, 0) * (not reshape.attr("allowzero"))
        return (np.where(sizes == 0, copied, sizes) != shape * scales) & (sizes != -1)

    found = invariant(wrong)
    return found is not None and not found.any()
