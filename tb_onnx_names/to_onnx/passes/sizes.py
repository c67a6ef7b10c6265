"""Computes sizes in int64, as ONNX does, where TensorFlow's int32 would take a Cast on the way in and one out."""

import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import PICKING, Draft, Node, Value
from tb_onnx_names.to_onnx.ir.edit import replace

_FIRST_INPUT = (*PICKING, "Neg")
_ALL_INPUTS = ("Concat", "Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
"""The nodes that a Cast can move past, by which of their inputs hold the sizes."""
_MOST_VALUES = 16
"""Longer vectors are data, whose arithmetic may count on int32's overflow."""


def simplify_sizes(draft: Draft, node: Node) -> None:
    """Moves each Cast to int32 down past the nodes that read it, until it meets a Cast back."""
    if node.op_type == "Cast" and node.output.elem == ir.DataType.INT64 and (wide := _wide(node.inputs[0])):
        replace(node.output, wide)
        return
    if node.op_type in _FIRST_INPUT:
        count = 1
    elif node.op_type in _ALL_INPUTS:
        count = len(node.inputs)
    else:
        return
    data = node.inputs[:count]
    if any(map(_wide, data)) and all(_wide(value) or _is_small(value) for value in data):
        b = Builder.beside(draft, node)
        inputs = [*(_wide(value) or b.cast(value) for value in data), *node.inputs[count:]]
        (result,) = b.node(node.op_type, inputs, node.attrs())
        result.meta["size"] = True
        replace(node.output, b.cast(result, ir.DataType.INT32))


def _is_small(value: Value) -> bool:
    return value.array is not None and value.array.size <= _MOST_VALUES


def _wide(value: Value) -> Value | None:
    """The int64 sizes that an int32 value was cast from."""
    cast = value.made_by("Cast") if value.elem == ir.DataType.INT32 else None
    if cast is None:
        return None
    wide = cast.inputs[0]
    return wide if wide.meta.get("size") or wide.made_by("Shape") else None
