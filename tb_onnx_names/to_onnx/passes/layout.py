"""Moves transposes down the graph until they meet their inverse, so a convolutional network stays channels first.

A node that reads transposed inputs reads the untransposed ones instead, with its axes renumbered, and its output is
transposed. That is done only where it adds no transpose.
"""

from typing import Any

import numpy as np

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import ELEMENTWISE, SINGLE_OR_HALF, Draft, Node, Perm, Value, inverse, moves_nothing
from tb_onnx_names.to_onnx.ir.edit import fuse, replace, replace_outputs, transposed

_ALONG_ONE_AXIS = {"Softmax": -1, "LogSoftmax": -1, "ArgMax": 0, "ArgMin": 0}
"""With their default axis. They are fastest on the last one, so they move only where the user wants no transpose."""


def sink_transposes(draft: Draft, node: Node) -> None:
    if node.op_type == "Transpose":
        _simplify(draft, node)
        return
    # Most nodes have one input that holds data, and then sizes or axes.
    count = len(node.inputs) if node.op_type in ELEMENTWISE or node.op_type == "Concat" else 1
    data = [value for value in node.inputs[:count] if value is not None]
    transposes = [transpose for value in data if (transpose := _transpose_of(value, node))]
    if not transposes or any(value.dims is None for value in data):
        return
    if node.op_type == "Shape" and not node.attributes:
        _read_sizes_before(draft, node, transposes[0])
    elif draft.channels_first and _is_dense_on_channels(node, transposes[0]):
        _as_convolution(draft, node, transposes[0])
    elif _adds_no_transpose(node, data, tuple(transposes[0].attr("perm"))):
        _move_above(draft, node, transposes[0], count)


def _move_above(draft: Draft, node: Node, transpose: Node, count: int) -> None:
    """Makes the node anew on its first `count` inputs as they are before `transpose`, and transposes its outputs."""
    b, perm = Builder.beside(draft, node), tuple(transpose.attr("perm"))
    inputs, attrs = list(node.inputs), node.attrs()
    after = perm if node.op_type in ELEMENTWISE else _renumber(b, node.op_type, inputs, attrs, perm)
    if after is None:
        return
    inputs[:count] = [value and _untransposed(b, value, node, perm) for value in inputs[:count]]
    outputs = b.node(node.op_type, inputs, attrs, len(node.outputs))
    if transpose.origin.type == "Transpose":  # The user's own transpose remains the reason for the node.
        b.origin, b.fused = transpose.origin, transpose.fused
    replacements = []
    for old, new in zip(node.outputs, outputs, strict=True):
        if old.dims is not None:
            new.dims = tuple(old.dims[axis] for axis in inverse(after))
        moved = b.transpose(new, after)
        if moved is not new:
            moved.producer().meta["reached"] = True  # type: ignore[union-attr]
        replacements.append(moved)
    replace_outputs(node, replacements)


def _is_dense_on_channels(node: Node, transpose: Node) -> bool:
    rank = transpose.output.rank
    if node.op_type != "MatMul" or rank < 3 or list(transpose.attr("perm")) != [0, *range(2, rank), 1]:
        return False
    kernel = node.inputs[1]
    return kernel.constant is not None and kernel.rank == 2 and kernel.elem in SINGLE_OR_HALF


def _as_convolution(draft: Draft, node: Node, transpose: Node) -> None:
    """A dense layer on an image's channels is a convolution with a window of one pixel."""
    b, rank = Builder.beside(draft, node), transpose.output.rank
    kernel = b.Unsqueeze(b.transpose(node.inputs[1], [1, 0]), list(range(2, rank)))
    convolved = b.Conv(transpose.inputs[0], kernel, kernel_shape=[1] * (rank - 2))
    replace(node.output, b.transpose(convolved, transpose.attr("perm")))


def _read_sizes_before(draft: Draft, shape: Node, transpose: Node) -> None:
    """The shape of a transposed tensor is its input's, reordered. A constant pick from that needs no reordering."""
    b = Builder.beside(draft, shape)
    sizes, perm = b.Shape(transpose.inputs[0]), b.const(list(transpose.attr("perm")))
    permuted = b.Gather(sizes, perm)
    replace(shape.output, permuted)
    for reader in permuted.consumers():
        is_constant = all(each is None or each.array is not None for each in reader.inputs[1:])
        if reader.op_type in ("Gather", "Slice") and is_constant:
            b = Builder.beside(draft, reader)
            (axes,) = b.node(reader.op_type, [perm, *reader.inputs[1:]], reader.attrs())
            replace(reader.output, b.Gather(sizes, axes))


def _transpose_of(value: Value, reader: Node, perm: Perm | None = None) -> Node | None:
    """The Transpose in the reader's own graph that makes `value`. With `perm`, only one of that order."""
    node = value.made_by("Transpose")
    if node is None or node.graph is not reader.graph or node.attr("perm") is None:
        return None
    return node if perm is None or tuple(node.attr("perm")) == perm else None


def _twin(x: Value, perm: Perm, before: Node) -> Node | None:
    """An earlier node that transposes `x` likewise. Nodes that this pass has reached are marked."""
    twins = (each for each in x.consumers() if each is not before and each.op_type == "Transpose")
    return next((each for each in twins if each.meta.get("reached") and _transpose_of(each.output, before, perm)), None)


def _adds_no_transpose(node: Node, data: list[Value], perm: Perm) -> bool:
    """An input in the old layout needs a new transpose, and a transpose that only this node reads is saved."""
    added = saved = 0
    for value in dict.fromkeys(data):
        if value.rank > len(perm):
            return False
        if _transpose_of(value, node, perm):
            saved += all(reader is node for reader in value.consumers())
        elif not (value.constant or set(value.known_dims) <= {1}):
            if value.rank < len(perm):
                return False
            # A Reshape can absorb a transpose that moves nothing.
            free = value.made_by("Reshape") and moves_nothing(value.known_dims, inverse(perm))
            added += not (free or _twin(value, inverse(perm), node))
    return added <= saved


def _untransposed(b: Builder, value: Value, reader: Node, perm: Perm) -> Value:
    """What gives `value` when it is transposed by `perm`. A single value broadcasts in any layout."""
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
        elif earlier.origin.type == "Transpose":  # The user's own is credited to the merged node.
            fuse(merged, node, earlier)
        else:
            fuse(merged, node)
    elif twin := _twin(x, tuple(perm), node):
        replace(node.output, twin.output)
    elif node.origin.type != "Transpose" and len(x.uses()) == 1:
        pad = x.made_by("Pad")
        if pad is None or pad.graph is not node.graph:
            return
        inputs, attrs = list(pad.inputs), pad.attrs()
        if _renumber(b, "Pad", inputs, attrs, inverse(perm)):
            inputs[0] = b.transpose(inputs[0], perm)
            b.origin, b.fused = pad.origin, pad.fused
            padded = b.Pad(*inputs, **attrs)
            padded.holds += [transposed(held, inverse(perm)) for held in x.holds]
            replace(node.output, padded)


def _renumber(b: Builder, op_type: str, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    """Changes a node's `inputs` and `attrs` to suit data that is not yet transposed by `perm`.

    Returns how to transpose the node's output, or None if the node cannot be changed so.
    """
    before = list(inverse(perm))
    if op_type in ("Concat", "Split") or (op_type == "Gather" and len(inputs[1].dims or ()) == 1):
        attrs["axis"] = perm[attrs.get("axis", 0)]
    elif op_type == "Pad" and len(inputs) <= 3:
        inputs[1] = b.Gather(inputs[1], [half + axis for half in (0, len(perm)) for axis in before])
    elif op_type in ("QuantizeLinear", "DequantizeLinear"):
        attrs["axis"] = perm[attrs.get("axis", 1)] if inputs[1].rank else None
    elif op_type == "Tile":
        inputs[1] = b.Gather(inputs[1], before)
    elif op_type == "Resize" and attrs.get("mode") == "nearest" and len(inputs) == 3:
        inputs[2] = b.Gather(inputs[2], before)
    elif op_type == "Slice" and len(inputs) > 3 and inputs[3] is not None and inputs[3].array is not None:
        inputs[3] = b.const(np.array(perm, inputs[3].array.dtype)[inputs[3].array])
    elif op_type == "Gather" and inputs[1].dims == () and b.draft.channels_first:
        attrs["axis"] = perm[attrs.get("axis", 0)]
        return _without(perm, [attrs["axis"]])
    elif op_type in _ALONG_ONE_AXIS and b.draft.channels_first:
        attrs["axis"] = perm[attrs.get("axis", _ALONG_ONE_AXIS[op_type])]
        return perm if attrs.get("keepdims", 1) else _without(perm, [attrs["axis"]])
    elif op_type.startswith("Reduce"):
        return _renumber_reduction(b, inputs, attrs, perm)
    else:
        return None
    return perm


def _renumber_reduction(b: Builder, inputs: list[Value], attrs: dict[str, Any], perm: Perm) -> Perm | None:
    given = inputs[1].array if len(inputs) > 1 else attrs.get("axes")
    if given is None or not len(given):
        return None
    axes = sorted(perm[axis] for axis in given)
    if len(inputs) > 1:
        inputs[1] = b.const(axes)
    else:
        attrs["axes"] = axes
    return perm if attrs.get("keepdims", 1) else _without(perm, axes)


def _without(perm: Perm, axes: list[int]) -> Perm:
    """The same order for a tensor that has lost these axes."""
    left = [axis for axis in perm if axis not in axes]
    return tuple(sorted(left).index(axis) for axis in left)
