"""Moves transposes down the graph until they meet their inverse, so a convolutional network stays channels first.

A node that reads transposed inputs reads the untransposed ones instead, with its axes renumbered, and its output is
transposed. That is done only where it adds no transpose.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Perm, Value, inverse, moves_nothing
from tb_onnx_names.to_onnx.ir.edit import discard, fuse, replace, transposed

_ELEMENTWISE = frozenset(
    """Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu
    GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Min Mish Mod Mul Neg Not Or Pow
    PRelu Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu
    Greater Where Xor""".split()  # noqa: SIM905
)


def sink_transposes(draft: Draft, node: Node) -> None:
    if node.op_type == "Transpose":
        _simplify(draft, node)
        return
    broadcasts = node.op_type in _ELEMENTWISE or node.op_type == "Concat"
    data = [value for value in (node.inputs if broadcasts else node.inputs[:1]) if value is not None]
    first = next(filter(None, (_transpose_of(value, node) for value in data)), None)
    if first is None or any(value.dims is None for value in data):
        return
    perm = tuple(first.attr("perm"))
    b = Builder.beside(draft, node)
    if node.op_type == "Shape" and not node.attributes:
        _read_sizes_before(draft, node, first)
        return
    renumber = _RENUMBER.get("Reduce" if node.op_type.startswith("Reduce") else node.op_type)
    if not (broadcasts or renumber) or not _worthwhile(node, data, perm):
        return

    inputs, attrs = list(node.inputs), node.attrs()
    after = renumber(b, inputs, attrs, perm) if renumber else perm
    if after is None:
        return
    for index in range(len(inputs) if broadcasts else 1):
        if inputs[index] is not None:
            inputs[index] = _untransposed(b, inputs[index], node, perm)
    outputs = b.node(node.op_type, inputs, attrs, len(node.outputs))
    if first.origin.type == "Transpose":  # The user's own transpose remains the reason for the node.
        b.origin, b.fused = first.origin, first.fused
    for old, new in zip(node.outputs, outputs, strict=True):
        if old.dims is not None:
            new.dims = tuple(old.dims[axis] for axis in inverse(after))
        moved = b.transpose(new, after)
        replace(old, moved)
        if moved is not new:
            moved.producer().meta["reached"] = True  # type: ignore[union-attr]
            discard(moved.producer())


def _read_sizes_before(draft: Draft, shape: Node, transpose: Node) -> None:
    b = Builder.beside(draft, shape)
    sizes, perm = b.Shape(transpose.inputs[0]), b.const(list(transpose.attr("perm")))
    permuted = b.Gather(sizes, perm)
    replace(shape.output, permuted)
    for reader in permuted.consumers():
        if reader.op_type in ("Gather", "Slice") and all(
            each is None or each.array is not None for each in reader.inputs[1:]
        ):
            b = Builder.beside(draft, reader)
            (axes,) = b.node(reader.op_type, [perm, *reader.inputs[1:]], reader.attrs())
            replace(reader.output, b.Gather(sizes, axes))


def _transpose_of(value: Value, reader: Node, perm: Perm | None = None) -> Node | None:
    node = value.made_by("Transpose")
    if node is None or node.graph is not reader.graph or node.attr("perm") is None:
        return None
    return node if perm is None or tuple(node.attr("perm")) == perm else None


def _twin(x: Value, perm: Perm, before: Node) -> Node | None:
    """An earlier node that transposes `x` likewise. Nodes that this pass has reached are marked."""
    twins = (each for each in x.consumers() if each is not before and each.op_type == "Transpose")
    return next((each for each in twins if each.meta.get("reached") and _transpose_of(each.output, before, perm)), None)


def _worthwhile(node: Node, data: list[Value], perm: Perm) -> bool:
    added = saved = 0
    for value in dict.fromkeys(data):
        if value.rank > len(perm):
            return False
        if _transpose_of(value, node, perm):
            saved += all(reader is node for reader in value.consumers())
        elif not (value.constant or set(value.known_dims) <= {1}):
            if value.rank < len(perm):
                return False
            free = value.made_by("Reshape") and moves_nothing(value.known_dims, inverse(perm))
            added += not (free or _twin(value, inverse(perm), node))
    return added <= saved


def _untransposed(b: Builder, value: Value, reader: Node, perm: Perm) -> Value:
    if transpose := _transpose_of(value, reader, perm):
        return transpose.inputs[0]
    if set(value.known_dims) <= {1} and reader.op_type != "Concat":
        return value
    if twin := _twin(value, inverse(perm), reader):
        return twin.output
    if value.rank < len(perm):
        value = b.Unsqueeze(value, list(range(len(perm) - value.rank)))
    return b.transpose(value, inverse(perm))


def _simplify(draft: Draft, node: Node) -> None:
    """Merges a transpose with one that it reads or repeats, and moves it above a Pad, which a Conv may then absorb."""
    node.meta["reached"] = True
    x, perm = node.inputs[0], node.attr("perm")
    if perm is None:
        return
    b = Builder.beside(draft, node)
    if earlier := _transpose_of(x, node):
        merged = b.transpose(earlier.inputs[0], [earlier.attr("perm")[axis] for axis in perm])
        if merged is earlier.inputs[0]:
            replace(node.output, merged)
        else:
            fuse(merged, node, *[earlier] * (earlier.origin.type == "Transpose"))
    elif twin := _twin(x, tuple(perm), node):
        replace(node.output, twin.output)
    elif (
        node.origin.type != "Transpose" and (pad := x.made_by("Pad")) and pad.graph is node.graph and len(x.uses()) == 1
    ):
        inputs, attrs = list(pad.inputs), pad.attrs()
        if _pad(b, inputs, attrs, inverse(perm)):
            inputs[0] = b.transpose(inputs[0], perm)
            b.origin, b.fused = pad.origin, pad.fused
            padded = b.Pad(*inputs, **attrs)
            padded.holds += [transposed(held, inverse(perm)) for held in x.holds]
            replace(node.output, padded)


# Each of these renumbers a node's axes in place, and returns how to transpose its output, or None if it cannot.


def _axis(b: Builder, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    attrs["axis"] = perm[attrs.get("axis", 0)]
    return perm


def _gather(b: Builder, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    return _axis(b, inputs, attrs, perm) if inputs[1].dims is not None and inputs[1].rank == 1 else None


def _pad(b: Builder, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    if len(inputs) > 3:
        return None
    inputs[1] = b.Gather(inputs[1], [half + axis for half in (0, len(perm)) for axis in inverse(perm)])
    return perm


def _tile(b: Builder, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    inputs[1] = b.Gather(inputs[1], list(inverse(perm)))
    return perm


def _resize(b: Builder, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    if attrs.get("mode") != "nearest" or len(inputs) != 3:
        return None
    inputs[2] = b.Gather(inputs[2], list(inverse(perm)))
    return perm


def _slice(b: Builder, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    if len(inputs) < 4 or inputs[3] is None or inputs[3].array is None:
        return None
    inputs[3] = b.const(np.array(perm, inputs[3].array.dtype)[inputs[3].array])
    return perm


def _reduce(b: Builder, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    given = inputs[1].array if len(inputs) > 1 else attrs.get("axes")
    if given is None or not len(given):
        return None
    axes = sorted(perm[axis] for axis in given)
    if len(inputs) > 1:
        inputs[1] = b.const(axes)
    else:
        attrs["axes"] = axes
    left = [axis for axis in perm if attrs.get("keepdims", 1) or axis not in axes]
    return tuple(sorted(left).index(axis) for axis in left)


_RENUMBER: dict[str, Callable[[Builder, list[Value], dict[str, Any], Perm], Perm | None]] = {
    "Concat": _axis,
    "Split": _axis,
    "Gather": _gather,
    "Pad": _pad,
    "Tile": _tile,
    "Resize": _resize,
    "Slice": _slice,
    "Reduce": _reduce,
}
