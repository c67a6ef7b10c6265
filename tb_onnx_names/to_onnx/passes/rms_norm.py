"""Finds RMS normalization over the last axis where a model spells it out, as the layers of language models do."""

from typing import Any

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import SINGLE_OR_HALF, Draft, Node, reduced_axes
from tb_onnx_names.to_onnx.ir.edit import fuse
from tb_onnx_names.to_onnx.passes.patterns import Match, match

_FIRST_OPSET = 23


def _is_over_last_axis(mean: Node) -> bool:
    return bool(mean.attr("keepdims", 1)) and reduced_axes(mean) == [mean.inputs[0].rank - 1]


def _forms(square: Any) -> list[Any]:
    root = ("Sqrt", ("Add", (("ReduceMean", _is_over_last_axis), square), "epsilon"))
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
        if found and _fits(found, node):
            x, scale, epsilon = (found.values[name] for name in ("x", "scale", "epsilon"))
            b = Builder.beside(draft, node)
            fuse(b.RMSNormalization(x, b.reshape(scale, x.known_dims[-1:]), epsilon=epsilon.scalar), node, *found.nodes)
            return


def _fits(found: Match, last: Node) -> bool:
    x, scale = found.values["x"], found.values["scale"]
    size = x.known_dims[-1]
    if found.values["epsilon"].scalar is None or x.dims != last.output.dims or size is None:
        return False
    return bool(scale.constant) and scale.dims == (1,) * (scale.rank - 1) + (size,)
