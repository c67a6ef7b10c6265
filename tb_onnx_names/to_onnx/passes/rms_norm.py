"""Finds RMS normalization over the last axis where a model spells it out, as the layers of language models do."""

from typing import Any

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import SINGLE_OR_HALF, Draft, Node
from tb_onnx_names.to_onnx.ir.edit import fuse
from tb_onnx_names.to_onnx.passes.layer_norm import has_plain_settings, mean
from tb_onnx_names.to_onnx.passes.patterns import match

_FIRST_OPSET = 23


def _forms(square: Any) -> list[Any]:
    root = ("Sqrt", ("Add", mean(square), "epsilon"))
    return [
        ("Mul", ("Mul", "x", ("Reciprocal", root)), "scale"),
        ("Mul", ("Div", "x", root), "scale"),
    ]


_PATTERNS = [*_forms(("Mul", "x", "x")), *_forms(("Pow", "x", 2))]


def fuse_rms_norm(draft: Draft, node: Node) -> None:
    if node.op_type != "Mul" or draft.opset < _FIRST_OPSET or node.output.elem not in SINGLE_OR_HALF:
        return
    for pattern in _PATTERNS:
        found = match(draft, pattern, node)
        if found and has_plain_settings(found, node, "scale"):
            x, scale, epsilon = (found.values[name] for name in ("x", "scale", "epsilon"))
            b = Builder.beside(draft, node)
            fuse(b.RMSNormalization(x, b.reshape(scale, x.known_dims[-1:]), epsilon=epsilon.scalar), node, *found.nodes)
            return
