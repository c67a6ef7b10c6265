"""Copies of a model that are changed for a measurement. None is ever written."""

import copy
from collections.abc import Collection

import onnx
from onnx import helper

from tb_onnx_names.names import Names
from tb_onnx_names.onnx_walk import all_graphs


class Probe:
    """A copy of a model, whose main graph is then changed."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = copy.deepcopy(model)
        self._graph = self.model.graph
        graphs = all_graphs(self._graph)
        taken = [each.name for graph in graphs for each in (*graph.input, *graph.initializer)]
        self._names = Names([*taken, *(name for graph in graphs for node in graph.node for name in node.output)])

    def add_noise(self, tensors: Collection[str]) -> dict[str, str]:
        """Adds a new input to each of these float32 tensors, and returns the inputs' names."""
        inputs = {tensor: self._names.take(f"{tensor} noise") for tensor in tensors}
        self._graph.input.extend(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in inputs.values()
        )
        for tensor, own in self._detach(tensors).items():
            self._graph.node.append(helper.make_node("Add", [own, inputs[tensor]], [tensor]))
        return inputs

    def feed_weights(self, weights: Collection[str]) -> None:
        """Makes inputs of these initializers."""
        fed = [each for each in self._graph.initializer if each.name in weights]
        self._graph.input.extend(helper.make_tensor_value_info(each.name, each.data_type, each.dims) for each in fed)
        for index in reversed(range(len(self._graph.initializer))):
            if self._graph.initializer[index].name in weights:
                del self._graph.initializer[index]

    def cut(self, tensors: Collection[str]) -> dict[str, str]:
        """Makes inputs of these tensors. Returns the names of the new outputs, which hold what their nodes compute."""
        declared = {each.name: each for each in (*self._graph.value_info, *self._graph.output)}
        outputs = self._detach(tensors)
        self._graph.input.extend(declared[tensor] for tensor in tensors)
        others = [each for each in self._graph.value_info if each.name not in outputs]
        self._graph.ClearField("value_info")
        self._graph.value_info.extend(others)
        self._graph.ClearField("output")
        self._graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.values())
        return outputs

    def round_halves(self) -> list[str]:
        """On a CPU, ONNX Runtime computes float16 nodes in float32, and does not round between them as a GPU does.

        It must where a tensor passes through an Identity and is an output. Returns the tensors to make outputs of.
        """
        halves = [
            each.name for each in self._graph.value_info if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
        ]
        for tensor, own in self._detach(halves).items():
            self._graph.node.append(helper.make_node("Identity", [own], [tensor]))
        return halves

    def _detach(self, tensors: Collection[str]) -> dict[str, str]:
        """Gives the nodes that make these tensors new names for them, so that something else can make the old ones."""
        renamed = {tensor: self._names.take(f"{tensor} itself") for tensor in tensors}
        for node in self._graph.node:
            node.output[:] = [renamed.get(name, name) for name in node.output]
        return renamed
