"""Finds activations that TensorFlow spells out in arithmetic, and writes each as the opset's own node for it."""

import math
from collections.abc import Callable
from typing import Any

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import SINGLE_OR_HALF, Draft, Node, Value
from tb_onnx_names.to_onnx.ir.edit import fuse
from tb_onnx_names.to_onnx.passes.patterns import match

X = "x"
_HALF_X = ("Mul", 0.5, X)
_RAMP = ("Clip", ("Add", X, 3), 0, 6)
_CUBIC = ("Mul", math.sqrt(2 / math.pi), ("Add", X, ("Mul", 0.044715, ("Pow", X, 3))))


def _gelu(b: Builder, x: Value) -> Value:
    if b.opset >= 20:
        return b.Gelu(x)
    return b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, math.sqrt(2))), 1)), 0.5)  # The form that runtimes recognize.


def _hard_sigmoid(b: Builder, x: Value) -> Value:
    return b.HardSigmoid(x, alpha=1 / 6, beta=0.5)


def _is_hard_sigmoid(node: Node) -> bool:
    return math.isclose(node.attr("alpha", 0), 1 / 6, rel_tol=1e-6) and node.attr("beta") == 0.5


_RULES: list[tuple[Any, int, Callable[[Builder, Value], Value]]] = [
    (("Mul", _HALF_X, ("Sub", 1, ("Erf", ("Mul", ("Neg", X), math.sqrt(0.5))))), 13, _gelu),
    (("Mul", _HALF_X, ("Add", 1, ("Erf", ("Div", X, math.sqrt(2))))), 20, _gelu),
    (("Mul", _HALF_X, ("Add", 1, ("Tanh", _CUBIC))), 20, lambda b, x: b.Gelu(x, approximate="tanh")),
    (("Div", _RAMP, 6), 13, _hard_sigmoid),
    (("Mul", _RAMP, 1 / 6), 13, _hard_sigmoid),
    (("Div", ("Mul", X, _RAMP), 6), 14, lambda b, x: b.HardSwish(x)),
    (("Mul", X, (("HardSigmoid", _is_hard_sigmoid), X)), 14, lambda b, x: b.HardSwish(x)),
    (("Mul", X, ("Tanh", ("Softplus", X))), 18, lambda b, x: b.Mish(x)),
]
"""The pattern, the first opset in which to rewrite it, and how."""
_SWISH = (("Mul", X, ("Sigmoid", X)), 24, lambda b, x: b.Swish(x))
"""ONNX Runtime loads this node in opset 24, and in no later one."""


def fuse_activation(draft: Draft, node: Node) -> None:
    if node.op_type not in ("Mul", "Div") or node.output.elem not in SINGLE_OR_HALF:
        return
    rules = [*_RULES, _SWISH] if draft.opset == 24 else _RULES
    for pattern, opset, rewrite in rules:
        if draft.opset >= opset and (found := match(draft, pattern, node)):
            fuse(rewrite(Builder.beside(draft, node), found.values[X]), node, *found.nodes)
            return
