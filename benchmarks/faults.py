"""Makes ONNX files as they come from elsewhere: without names, and with one seeded fault."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tb_onnx_names.onnx_walk import all_graphs

KINDS = ("weight", "attribute", "op", "input")
_WITH_WEIGHTS = ("Conv", "MatMul", "Gemm", "LSTM", "GRU", "Gather", "Add", "Mul")
_OTHER_OP = {"Relu": "Tanh", "Sigmoid": "Tanh", "Add": "Sub", "Mul": "Add", "Softmax": "Sigmoid", "Sqrt": "Abs"}


class Fault(NamedTuple):
    model: onnx.ModelProto
    node: int
    """The place of the faulty node in the main graph."""
    what: str


def stripped(model: onnx.ModelProto, ports: bool = True) -> onnx.ModelProto:
    """A copy in which nodes have no names, and tensors have numbers."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    kept = [] if ports else [value.name for value in (*copy.graph.input, *copy.graph.output)]
    names = {name: name for name in ("", *kept)}

    def number(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

    for graph in all_graphs(copy.graph):
        graph.name = "graph"
        for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            named.name = number(named.name)
        for node in graph.node:
            node.name = node.doc_string = ""
            node.ClearField("metadata_props")
            node.input[:], node.output[:] = list(map(number, node.input)), list(map(number, node.output))
    return copy


def planted(model: onnx.ModelProto, kind: str, shapes: dict[str, tuple], random: np.random.Generator) -> Fault | None:
    """`shapes` has those of the float tensors that depend on the inputs. None if no node can take such a fault."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    plant = {"weight": _weight, "attribute": _attribute, "op": _op, "input": _input}[kind]
    for place in random.permutation(len(copy.graph.node)).tolist():
        node = copy.graph.node[place]
        if node.output[0] in shapes and (what := plant(copy.graph, node, shapes, random)):
            return Fault(copy, place, what)
    return None


def _weight(graph: onnx.GraphProto, node: onnx.NodeProto, shapes: dict, random: np.random.Generator) -> str | None:
    stored = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == tensor.FLOAT}
    for index, name in enumerate(node.input):
        if node.op_type in _WITH_WEIGHTS and name in stored and np.prod(stored[name].dims) > 1:
            array = numpy_helper.to_array(stored[name])
            strength = random.choice([0.02, 0.2, 2])
            noise = random.normal(0, strength * (array.std() or 1), array.shape).astype(np.float32)
            node.input[index] = f"{name}_changed"  # Other nodes may read the same weight.
            graph.initializer.append(numpy_helper.from_array(array + noise, node.input[index]))
            return f"noise of {strength} on a weight of {node.op_type}"
    return None


def _attribute(graph: onnx.GraphProto, node: onnx.NodeProto, shapes: dict, random: np.random.Generator) -> str | None:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    pads = attributes.get("pads", [0])
    if node.op_type == "Conv" and len(pads) == 4 and pads[0]:
        name, value = "pads", [0, 0, pads[0] + pads[2], pads[1] + pads[3]]
    elif node.op_type == "Conv" and attributes.get("strides") == [2, 2] and random.random() < 0.5:
        name, value = "strides", [1, 1]
    elif node.op_type == "Softmax":
        name, value = "axis", len(shapes[node.output[0]]) - 2
    elif node.op_type == "LSTM":
        name, value = "clip", 0.02
    else:
        return None
    others = [each for each in node.attribute if each.name != name]
    node.ClearField("attribute")
    node.attribute.extend([*others, helper.make_attribute(name, value)])
    return f"{name} of {node.op_type}"


def _op(graph: onnx.GraphProto, node: onnx.NodeProto, shapes: dict, random: np.random.Generator) -> str | None:
    if node.op_type not in _OTHER_OP:
        return None
    what = f"{_OTHER_OP[node.op_type]} for {node.op_type}"
    node.op_type = _OTHER_OP[node.op_type]
    node.ClearField("attribute")
    return what


def _input(graph: onnx.GraphProto, node: onnx.NodeProto, shapes: dict, random: np.random.Generator) -> str | None:
    """The node reads an earlier tensor of the same shape."""
    if node.op_type not in ("Conv", "MatMul", "Gemm", "Add", "Mul", "Relu") or node.input[0] not in shapes:
        return None
    names = list(shapes)
    earlier = [name for name in names[: names.index(node.input[0])] if shapes[name] == shapes[node.input[0]]]
    if not earlier:
        return None
    node.input[0] = earlier[-min(len(earlier), int(random.integers(1, 6)))]
    return f"another input for {node.op_type}"
