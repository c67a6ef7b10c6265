"""Builds the TensorFlow ops of a graph, node by node."""

import functools
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.definitions import Definition, Definitions, Opsets, defaults_of, opsets_of, schema_body
from tb_onnx_names.backend.folding import folded
from tb_onnx_names.backend.limits import MOST_NODES
from tb_onnx_names.backend.lineage import Lineage
from tb_onnx_names.backend.names import PlacedNode, allowed, called_sites
from tb_onnx_names.backend.node import HandlerNode, Subgraph
from tb_onnx_names.backend.ports import static_shape
from tb_onnx_names.backend.registry import Handler
from tb_onnx_names.backend.values import ImportedValue
from tb_onnx_names.errors import ExportError
from tb_onnx_names.onnx_walk import initializers_of, inputs_of


class Blocked(Exception):
    """A tensor is missing because a node that it comes from was refused."""


@dataclass(frozen=True)
class VisibleValues:
    """What the nodes of one graph or one call of a function can see."""

    opsets: Opsets
    values: ChainMap[str, ImportedValue | None] = field(default_factory=ChainMap)
    """None for the outputs of a node that was refused."""
    attributes: dict[str, onnx.AttributeProto] = field(default_factory=dict)
    absent: frozenset[str] = frozenset()
    """A function's inputs that the call leaves out."""

    def read(self, name: str) -> ImportedValue:
        if name not in self.values:
            raise ExportError(f"nothing makes the tensor '{name}'")
        if (value := self.values[name]) is None:
            raise Blocked
        return value


class OpBuilder:
    def __init__(self, model: onnx.ModelProto, strict: bool) -> None:
        self.lineage = Lineage()
        self.refused: dict[PlacedNode, Exception] = {}
        self._definitions = Definitions(model)
        self._definitions.survey(model.graph.node)
        self._strict = strict
        self._built = 0

    def build_graph(self, graph: onnx.GraphProto, sites: list[PlacedNode], frame: VisibleValues) -> None:
        """Fills `frame`, which holds the graph's inputs, with its other tensors."""
        for name, tensor in initializers_of(graph).items():
            frame.values[name] = _stored(tensor, name)
        declared = {info.name: info.type for info in [*graph.value_info, *graph.output]}
        self._build_all(sites, frame, declared)

    def _build_all(self, sites: list[PlacedNode], frame: VisibleValues, declared: dict[str, onnx.TypeProto]) -> None:
        """Goes on past a refusal, so that all can be reported together."""
        graph = tf.compat.v1.get_default_graph()
        for site in sites:
            home = functools.partial(self.lineage.at, site, graph)
            frame.values.update(dict.fromkeys(filter(None, site.proto.output)))
            try:
                with home():
                    outputs = self._build(site, frame)
                if any(site.proto.output[len(outputs) :]):
                    raise ExportError(f"only its first {len(outputs)} outputs are supported")
            except Exception as error:
                if not isinstance(error, Blocked):
                    self.refused.setdefault(site.caller or site, error)
                self._find_unsupported([inner for body in site.bodies.values() for inner in body], frame.opsets)
                continue
            for name, value in zip(site.proto.output, outputs, strict=False):
                if name and value:
                    value.home = value.home or home
                    frame.values[name] = value
                    if name in declared and not value.contents and value.shape.rank is None:
                        # Declared sizes are often stale, but a rank is all that later nodes need.
                        value.data.set_shape(tf.TensorShape(None).with_rank(static_shape(declared[name]).rank))

    def _find_unsupported(self, sites: list[PlacedNode], opsets: Opsets) -> None:
        """For subgraphs that could not be built."""
        for site in (inner for root in sites for inner in root.walk()):
            try:
                self._definitions.find(site.proto, opsets)
            except ExportError as error:
                self.refused.setdefault(site.caller or site, error)

    def _build(self, site: PlacedNode, frame: VisibleValues) -> Sequence[ImportedValue | None]:
        proto = site.proto
        definition = self._definitions.find(proto, frame.opsets)
        self._built += 1
        if self._built > MOST_NODES:
            raise Blocked if self.refused else ExportError(f"it expands the model past {MOST_NODES:,} nodes")
        inputs = [frame.read(name) if name and name not in frame.absent else None for name in proto.input]
        given = {
            each.name: frame.attributes.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in proto.attribute
        }
        attributes = {name: attribute for name, attribute in given.items() if attribute is not None}
        defaults = defaults_of(definition.schema) if definition.schema else {}
        if definition.handler is None:
            return self._call(site, frame, definition, inputs, attributes, defaults)
        attrs = {name: self._attribute(each, site, frame) for name, each in (defaults | attributes).items()}
        node = HandlerNode(site.name, proto.op_type, definition.opset, attrs, inputs, proto.output, self._strict)
        return folded(node, definition.handler.kind, functools.partial(_apply, definition.handler))

    def _call(
        self,
        site: PlacedNode,
        frame: VisibleValues,
        definition: Definition,
        inputs: list[ImportedValue | None],
        attributes: dict[str, onnx.AttributeProto],
        defaults: dict[str, onnx.AttributeProto],
    ) -> list[ImportedValue | None]:
        """Expands a function in place."""
        function = definition.function
        if function is None:
            names = [name if value else "" for name, value in zip(site.proto.input, inputs, strict=True)]
            call = helper.make_node(site.proto.op_type, names, site.proto.output)
            for name, attribute in attributes.items():
                call.attribute.append(attribute)
                call.attribute[-1].name = name
            function = schema_body(definition, call, inputs)
        bound = {name: value for name, value in zip(function.input, inputs, strict=False) if value}
        inner = VisibleValues(
            frame.opsets | opsets_of(function),
            ChainMap(dict(bound)),
            defaults | {each.name: each for each in function.attribute_proto} | attributes,
            frozenset(function.input) - set(bound),
        )
        self._build_all(called_sites(function.node, site, nest=definition.function is not None), inner, {})
        outputs = zip(function.output, site.proto.output, strict=False)
        return [inner.read(name) if wanted else None for name, wanted in outputs]

    def _attribute(self, attribute: onnx.AttributeProto, site: PlacedNode, frame: VisibleValues) -> Any:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, bytes):
            return value.decode(errors="surrogateescape")
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return _stored(value, "Const")
        if isinstance(value, onnx.GraphProto):
            sites = site.bodies.get(attribute.name) or called_sites(value.node, site, nest=False)
            return Subgraph(value, functools.partial(self._build_body, value, sites, frame))
        return value

    def _build_body(
        self, graph: onnx.GraphProto, sites: list[PlacedNode], outer: VisibleValues, inputs: Sequence[ImportedValue]
    ) -> list[ImportedValue]:
        names = [info.name for info in inputs_of(graph)]
        if len(names) != len(inputs):
            raise ExportError(f"its subgraph takes {len(names)} inputs, but gets {len(inputs)}")
        frame = replace(outer, values=outer.values.new_child(dict(zip(names, inputs, strict=True))))
        self.build_graph(graph, sites, frame)
        return [frame.read(info.name) for info in graph.output]


def _stored(tensor: onnx.TensorProto | onnx.SparseTensorProto, name: str) -> ImportedValue:
    code = (tensor if isinstance(tensor, onnx.TensorProto) else tensor.values).data_type
    try:
        array = dtypes.to_array(tensor)
    except (ValueError, IndexError, TypeError) as error:
        raise ExportError(f"the data of the tensor '{name}' is damaged ({error})") from error
    return ImportedValue(array, narrow=dtypes.narrow(code), name=allowed(name.rpartition("/")[2]))


def _as_value(result: object) -> ImportedValue:
    if isinstance(result, ImportedValue):
        return result
    return ImportedValue(result if isinstance(result, np.ndarray | np.generic) else tf.convert_to_tensor(result))


def _apply(handler: Handler, node: HandlerNode) -> list[ImportedValue]:
    """Calls a handler, and does for it what its traits ask."""
    given = [value for value in node.inputs if value]
    if not handler.containers and any(value.contents for value in given):
        raise ExportError("it takes no sequence or optional")
    if not handler.narrow and handler.kind != "moves" and any(value.narrow for value in given):
        raise ExportError("TensorFlow cannot compute with floats of 8 bits or fewer, or with integers of 4 or fewer")
    half = given[0].dtype if handler.widen and given and given[0].dtype in dtypes.HALVES else None
    if half:
        widened = [each.cast(tf.float32) if each and each.dtype == half else each for each in node.inputs]
        node = replace(node, inputs=widened)
    results = handler.convert(node)
    outputs = [_as_value(each) for each in (results if isinstance(results, list | tuple) else [results])]
    if half:
        return [output.cast(half) if output.dtype == tf.float32 else output for output in outputs]
    if handler.kind == "moves":
        for output in outputs:
            output.narrow = given[0].narrow
    return outputs
