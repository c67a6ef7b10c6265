"""Whose rows a tensor has, where ONNX's inference lost that in a loop or a computed shape.

A tensor that comes from inputs with one first dimension still has it, unless a node on the way changed it.
"""

from collections.abc import Collection, Mapping
from typing import Any

import onnx

from tb_onnx_names.onnx_walk import all_nodes

Shapes = dict[str, list[int | str | None]]

_RESIZING = {"Reshape", "Concat", "Tile", "Slice", "Gather", "GatherND", "Pad", "TopK"}
_SELECTING = {"NonZero", "Unique", "Compress", "NonMaxSuppression"}
_RESIZED = ""
"""Stands among a tensor's origins for a node that changed the number of rows."""


def first_dimensions(graph: onnx.GraphProto, shapes: Shapes) -> dict[str, str]:
    """For each tensor whose first dimension is that of an input, or is taken to be, its name."""
    firsts = {value.name: dim.dim_param for value in graph.input for dim in value.type.tensor_type.shape.dim[:1]}
    origins = {name: {first} for name, first in firsts.items() if first}
    leading = set(firsts.values()) - {""}
    named = {dim for name in firsts for dim in shapes[name] if isinstance(dim, str)}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    found = {name: first for name, first in firsts.items() if first}
    # These had their first axis resized after the batch was lost. That axis may be time, which a later node shows.
    doubtful: set[str] = set()
    for node in graph.node:
        came = set().union(*(origins.get(name, ()) for each in all_nodes([node]) for name in each.input))
        if node.op_type in _SELECTING or _resizes(node, shapes, leading, constants):
            came.add(_RESIZED)
        stays_doubtful = not doubtful.isdisjoint(node.input) and not _replaces_first_axis(node, shapes, constants)
        is_doubtful = stays_doubtful or _changes_first_axis(node, shapes, constants)
        for name in node.output:
            first = (shapes.get(name) or [None])[0]
            origins[name] = came
            if first in leading:
                found[name] = str(first)
            elif first in named or isinstance(first, int):
                continue
            elif is_doubtful:
                doubtful.add(name)
            elif len(came) == 1 and _RESIZED not in came:
                found[name] = min(came)
    return found


def _resizes(node: onnx.NodeProto, shapes: Shapes, leading: Collection[str], constants: Mapping[str, Any]) -> bool:
    if node.op_type not in _RESIZING or (node.op_type in ("Reshape", "Pad") and node.input[1] not in constants):
        return False
    before, after = shapes.get(node.input[0], []), shapes.get(node.output[0], [])
    lost = [axis for axis, dim in enumerate(before) if dim in leading and dim not in after]
    return not all(_spares(node, axis, len(before), constants) for axis in lost)


def _spares(node: onnx.NodeProto, axis: int, rank: int | None, constants: Mapping[str, Any]) -> bool:
    """Whether a node that resizes is seen to leave this axis alone."""
    values = [
        onnx.numpy_helper.to_array(constants[name]).tolist() if name in constants else None for name in node.input
    ]
    along = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), None)
    same = (axis, axis - rank) if rank else (axis,)
    match node.op_type, *values[1:]:
        case "Slice", _, _, list(axes), *_:
            return not any(each in same for each in axes)
        case "Tile", list(repeats):
            return repeats[axis] == 1
        case ("Pad", list(pads)) | ("Pad", list(pads), _):
            return pads[axis] == pads[axis + len(pads) // 2] == 0
        case "Reshape", list(sizes):
            return sizes[axis : axis + 1] == [0]
        case "Concat" | "Gather", *_:
            return (along or 0) not in same
        case "TopK", *_:
            return (-1 if along is None else along) not in same
    return False


def _changes_first_axis(node: onnx.NodeProto, shapes: Shapes, constants: Mapping[str, Any]) -> bool:
    if node.op_type not in ("Concat", "Slice", "Tile", "Gather"):
        return False
    if node.op_type == "Gather" and isinstance((shapes.get(node.input[0]) or [0])[0], int):  # A look-up in a table.
        return False
    rank = len(shapes.get(node.input[0], ()))
    return not _spares(node, 0, rank, constants) and not _replaces_first_axis(node, shapes, constants)


def _replaces_first_axis(node: onnx.NodeProto, shapes: Shapes, constants: Mapping[str, Any]) -> bool:
    match node.op_type:
        case "Transpose":
            return any(attribute.ints[0] for attribute in node.attribute)
        case "Gather":
            indices = node.input[1]
            is_scalar = not constants[indices].dims if indices in constants else shapes.get(indices) == []
            return is_scalar and not _spares(node, 0, None, constants)
        case "Reshape":
            return node.input[1] not in constants
    return node.op_type in ("Loop", "LSTM", "GRU", "RNN")
