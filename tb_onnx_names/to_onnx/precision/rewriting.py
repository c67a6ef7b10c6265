"""Builds a new draft from the float one, node by node, so that each keeps its lineage."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.builder import Builder, element_type
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value
from tb_onnx_names.to_onnx.precision.choices import Plan, Unit
from tb_onnx_names.to_onnx.precision.float_model import FloatModel, reads_of


class Rewriter:
    """Copies the nodes that a plan leaves alone. A subclass writes the units, and converts between the precisions."""

    def __init__(self, model: FloatModel, plan: Plan) -> None:
        self.model, self.plan = model, plan
        self.new: dict[Value, Value] = {}
        """For each tensor of the float graph, the one that holds its value, in whichever float type."""
        self._floats: dict[Value | Constant, Value] = {}
        self._graph = ir.Graph([self._same(value) for value in model.inputs], [], nodes=[])
        self.draft: Draft = replace(model.draft, graph=self._graph, shared={})
        self.unit_of = {node: unit for unit in plan.units for node in unit.nodes}

    def run(self) -> None:
        for node in self.model.nodes:
            if node not in self.unit_of:
                self.write_float(node)
            elif node is self.unit_of[node].nodes[0]:
                self.write_unit(self.unit_of[node])
        for output in self.model.outputs:
            maker = output.producer()
            assert maker is not None
            port = self.as_float(output, maker)
            if port is not self.new[output]:
                port.holds, self.new[output].holds = self.new[output].holds, []
            self.builder(maker).finish([port])

    def write_unit(self, unit: Unit) -> None:
        raise NotImplementedError

    def restore_weight(self, b: Builder, weight: Constant) -> Value:
        """A stored weight in its own float type. Runtimes compute that once, when they load the file."""
        raise NotImplementedError

    def restore_tensor(self, b: Builder, tensor: Value) -> Value:
        """A tensor that a unit makes, in float32."""
        raise NotImplementedError

    def write_float(self, node: Node) -> None:
        outer = {value: self.as_float(value, node) for value in reads_of(node)}
        self._copy(self.builder(node), node, outer)

    def as_float(self, value: Value, reader: Node) -> Value:
        """What a node that computes in float reads in the place of `value`."""
        key, maker = value.constant or value, value.producer()
        if key in self._floats:
            return self._floats[key]
        if value.constant and value.constant in self.plan.weights:
            self._floats[key] = self.restore_weight(self.builder(reader), value.constant)
        elif maker and maker in self.unit_of and value in self.unit_of[maker].makes:
            self._floats[key] = self.restore_tensor(self.builder(maker), value)
        else:
            return self.new[value] if value in self.new else self._same(value)
        return self._floats[key]

    def builder(self, node: Node, graph: ir.Graph | None = None) -> Builder:
        """Adds nodes with the lineage of `node`."""
        b = Builder(self.draft, self._graph if graph is None else graph, node.origin)
        b.fused = node.fused
        return b

    def add_like(self, node: Node, inputs: Sequence[Value | None], attributes: Sequence[ir.Attr] | None = None) -> None:
        """Adds `node` with other inputs. It must have no subgraph."""
        attributes = list(node.attributes.values()) if attributes is None else attributes
        self.builder(node).add(node.op_type, inputs, attributes, [self._same(value) for value in node.outputs])

    def _copy(self, b: Builder, node: Node, outer: Mapping[Value, Value]) -> None:
        inputs = [value and (outer[value] if value in outer else self.new[value]) for value in node.inputs]
        attributes = [
            ir.AttrGraph(each.name, self._copy_body(each.value, outer)) if each.type == ir.AttributeType.GRAPH else each
            for each in node.attributes.values()
        ]
        b.add(node.op_type, inputs, attributes, [self._same(value) for value in node.outputs])

    def _copy_body(self, body: Any, outer: Mapping[Value, Value]) -> ir.Graph:
        graph = ir.Graph([self._same(value) for value in body.inputs], [], nodes=[])
        for node in body:
            self._copy(self.builder(node, graph), node, outer)
        for output in body.outputs:
            self.builder(output.producer(), graph).finish([self.new[output]])
        return graph

    def _same(self, value: Value) -> Value:
        self.new[value] = Value(value.elem, value.dims, value.constant)
        self.new[value].holds = list(value.holds)
        return self.new[value]


class _Stored(Constant):
    """The values that are stored in the place of a weight. They keep its name and its place in the mapping."""

    def __init__(self, original: Constant, values: np.ndarray) -> None:
        super().__init__(None if original.variables else values, label=original.label)
        self.variables, self._values = original.variables, values

    def evaluate(self, weights: Mapping[str, np.ndarray], kept: dict[Constant, np.ndarray]) -> np.ndarray:
        return self._values


def stored_as(original: Constant, values: np.ndarray) -> Value:
    return Value(element_type(values.dtype), values.shape, _Stored(original, values))


def step(b: Builder, op_type: str, inputs: Sequence[Value], elem: ir.DataType, **attributes: int) -> Value:
    """Adds a node whose output has the shape of its first input. Unlike the builder's own, it is never folded."""
    attrs = [ir.AttrInt64(name, int(value)) for name, value in attributes.items()]
    return b.add(op_type, inputs, attrs, [Value(elem, inputs[0].dims)])[0]


def cast(b: Builder, value: Value, elem: ir.DataType) -> Value:
    return value if value.elem == elem else step(b, "Cast", [value], elem, to=elem)
