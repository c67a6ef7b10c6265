"""Which values an input may take, judged by the nodes that read it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from tb_onnx_names.onnx_walk import all_graphs, inputs_of

_MOVING = {
    "Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile",
    "Transpose", "Unsqueeze",
}  # fmt: skip
_ON_INDICES = {"Add", "Sub", "Where", "Clip", "Max", "Min", "Abs"}
_ON_TEXT = {
    "RegexFullMatch", "StringConcat", "StringJoin", "StringLength", "StringNormalizer", "StringRegexReplace",
    "StringRegexSplitWithOffsets", "StringSplit",
}  # fmt: skip
_INTEGERS = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)

Readers = dict[str, list[tuple[onnx.NodeProto, int]]]
"""The nodes that read each tensor, and as which of their inputs."""


@dataclass
class Domain:
    bound: int | None = None
    """The values are indices below this."""
    keys: list[Any] = field(default_factory=list)
    """The values are looked up among these."""
    marks: list[float] = field(default_factory=list)
    """The values are tested for being one of these, as for a mask."""
    thresholds: list[float] = field(default_factory=list)
    """The values are tested for lying above or below these, as for buckets."""
    is_divisor: bool = False
    """Integers are divided by the values."""
    is_prose: bool = False
    """The values are texts that are changed, split or hashed. `keys` then has the words of their pieces."""


def domains(model: onnx.ModelProto) -> dict[str, Domain]:
    readers: Readers = defaultdict(list)
    tensors: dict[str, onnx.TensorProto] = {}
    for graph in all_graphs(model.graph):
        tensors |= {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                tensors[node.output[0]] = node.attribute[0].t
            for index, name in enumerate(node.input):
                readers[name].append((node, index))
    inputs = inputs_of(model.graph)
    return {value.name: _as_prose(value, readers) or _follow(value, readers, tensors) for value in inputs}


def _as_prose(start: onnx.ValueInfoProto, readers: Readers) -> Domain | None:
    """None unless the input is text that a node looks into. It is followed through every node, and into loops."""
    if start.type.tensor_type.elem_type != onnx.TensorProto.STRING:
        return None
    domain, pending, seen = Domain(), [start.name], {start.name}
    for name in pending:
        for node, _ in readers.get(name, ()):
            domain.is_prose |= node.op_type in _ON_TEXT
            keys = [key for each in node.attribute if each.name == "keys_strings" for key in each.strings]
            domain.keys += keys
            made = [*node.output, *(value.name for each in node.attribute for value in each.g.input)]
            pending += [each for each in made if each not in seen]
            seen.update(made)
    domain.keys = list(dict.fromkeys(domain.keys))
    return domain if domain.is_prose else None


def _follow(start: onnx.ValueInfoProto, readers: Readers, tensors: dict[str, onnx.TensorProto]) -> Domain:
    """Follows an input through the nodes that pass its values on, and notes what the others ask of them."""

    def known(name: str) -> list[Any]:
        tensor = tensors.get(name)
        small = tensor is not None and tensor.data_location != tensor.EXTERNAL and np.prod(tensor.dims) <= 4096
        return onnx.numpy_helper.to_array(tensor).ravel().tolist() if tensor is not None and small else []

    domain, bounds = Domain(), []
    is_integer = {start.name: start.type.tensor_type.elem_type in _INTEGERS}
    pending = [start.name]
    for name in pending:
        for node, index in readers.get(name, ()):
            attrs = {attribute.name: attribute for attribute in node.attribute}
            if node.op_type == "Gather" and index == 1:
                if node.input[0] in tensors:
                    bounds.append(tensors[node.input[0]].dims[attrs["axis"].i if "axis" in attrs else 0])
            elif node.op_type == "OneHot" and index == 0:
                bounds += known(node.input[1])
            elif node.op_type == "LabelEncoder":
                for kind in attrs.keys() & {"keys_strings", "keys_int64s"}:
                    domain.keys += onnx.helper.get_attribute_value(attrs[kind])
            elif node.op_type == "Equal":
                domain.marks += known(node.input[1 - index])[:1]
            elif node.op_type in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
                domain.thresholds += [each for each in known(node.input[1 - index]) if np.isfinite(each)]
            elif node.op_type in ("Div", "Mod") and index == 1 and is_integer[name]:
                domain.is_divisor = True
            elif _passes_on(node, index, is_integer[name]):
                for output in node.output:
                    if output not in is_integer:
                        is_integer[output] = attrs["to"].i in _INTEGERS if node.op_type == "Cast" else is_integer[name]
                        pending.append(output)
    domain.bound = int(min(bounds)) if bounds else None
    return domain


def _passes_on(node: onnx.NodeProto, index: int, is_integer: bool) -> bool:
    """Whether what is asked of the node's outputs is asked of its input `index` too."""
    moves = node.op_type in _MOVING and (index == 0 or node.op_type == "Concat")
    return moves or (is_integer and node.op_type in _ON_INDICES)
