"""Fuses a Pad with zeros into the Conv after it, or into a MaxPool whose input cannot be negative."""

import numpy as np

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node
from tb_onnx_names.to_onnx.ir.edit import absorbable, fuse, replace


def fuse_padding(draft: Draft, node: Node) -> None:
    if node.op_type not in ("Conv", "MaxPool") or node.attr("auto_pad") or len(node.outputs) > 1:
        return
    pad = _zero_pad_before(node)
    if pad is None or not absorbable(draft, pad.output, node):
        return
    x, pads = pad.inputs[:2]
    if pads.array is None:
        return
    sides = pads.array.reshape(2, -1)
    if sides[:, :2].any() or (sides < 0).any():
        return
    total = sides[:, 2:] + np.reshape(node.attr("pads") or [0] * sides[:, 2:].size, (2, -1))
    if node.op_type == "MaxPool" and not (x.made_by("Relu") and (total < node.attr("kernel_shape")).all()):
        return
    attrs = node.attrs() | {"pads": total.ravel().tolist()}
    fuse(Builder.beside(draft, node).node(node.op_type, [x, *node.inputs[1:]], attrs)[0], node, pad)


def keep_padding(draft: Draft, node: Node) -> None:
    """ONNX Runtime 1.20 fuses a Pad with zeros into any pool, which then leaves the zeros out of its maximum or its
    mean. It leaves a Pad with -0 alone."""
    pad = _zero_pad_before(node) if node.op_type in ("MaxPool", "AveragePool") else None
    if pad is not None and pad.output.elem.is_floating_point():
        x, pads = pad.inputs[:2]
        replace(pad.output, Builder.beside(draft, pad).Pad(x, pads, -0.0))


def _zero_pad_before(node: Node) -> Node | None:
    """The Pad that `node` reads, if it fills in zeros and lists the pads of every axis."""
    pad = node.inputs[0].made_by("Pad")
    if pad is None or pad.attr("mode", "constant") != "constant":
        return None
    fills_in_zeros = len(pad.inputs) == 2 or (len(pad.inputs) == 3 and pad.inputs[2].scalar == 0)
    return pad if fills_in_zeros else None
