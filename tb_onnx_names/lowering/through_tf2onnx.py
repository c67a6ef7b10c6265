"""The only door to tf2onnx. Its handler for an op is run on a graph of that op alone, and the result is copied.

One op at a time gives exact lineage, keeps weights out of its reach, and turns the errors that it would log and pass
over into refusals. Its global name counter never reaches our file, because the copy is made from the outputs.
"""

import logging
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import onnx
import onnx_ir as ir
import tensorflow as tf
import tf2onnx.onnx_opset  # noqa: F401 - registers the handlers
from tf2onnx import handler, tf_utils, utils
from tf2onnx.graph import Graph

from tb_onnx_names.graph.builder import Builder
from tb_onnx_names.graph.model import Unsupported, Value
from tb_onnx_names.lowering.dtypes import is_plain, onnx_type
from tb_onnx_names.program.model import Op

if TYPE_CHECKING:
    from tb_onnx_names.lowering.builder import OpBuilder

_NEWEST_OPSET = 18
"""tf2onnx's newest. The nodes that it makes mean the same in later opsets."""
_SHOWN_VALUES = 4096
"""Its handlers want shapes, axes and the like as constants. Anything larger is shown to them as an input."""
_NOT_FOR_TF2ONNX = ("Iterator", "Queue", "FIFOQueue", "Placeholder", "DenseToDenseSetOperation")
"""It turns the first four into inputs, and its set operations fail on a row that comes out empty."""

logging.getLogger("tf2onnx").addHandler(logging.NullHandler())


def lower(b: "OpBuilder", op: Op, inputs: Sequence[Value]) -> list[Value]:
    opset = min(b.opset, _NEWEST_OPSET)
    if "Random" in op.type or op.type.endswith("Multinomial") or "SampleDistorted" in op.type:
        raise Unsupported("it draws random numbers, which is training's work and cannot be checked")
    if op.type not in _handlers(opset) or op.type.startswith(_NOT_FOR_TF2ONNX):
        raise Unsupported("ONNX has no counterpart to it")
    if not all(is_plain(tensor.dtype) for tensor in (*op.outputs, *(b.tensors[name] for name in op.inputs))):
        raise Unsupported("ONNX has no counterpart to it for complex numbers or lists")
    try:
        converted = _convert(op, inputs, opset)
    except Exception as error:  # Its handlers refuse with whatever exception is at hand.
        raise Unsupported(
            f"tf2onnx cannot convert this form of it ({str(error).removeprefix('make_sure failure: ')})"
        ) from error
    copy = _Copy(b, converted, {f"in{i}:0": value for i, value in enumerate(inputs)})
    return [copy.value(output.name) for output in converted.output]


@cache
def _handlers(opset: int) -> dict[str, Any]:
    return handler.tf_op.create_mapping(opset, None)


def _convert(op: Op, inputs: Sequence[Value], opset: int) -> onnx.GraphProto:
    nodes, shapes, dtypes = [], {}, {}
    for i, value in enumerate(inputs):
        name = f"in{i}:0"
        shapes[name], dtypes[name] = _shape(value.dims), int(value.elem)
        if value.array is not None and value.array.size <= _SHOWN_VALUES:
            tensor = onnx.numpy_helper.from_array(value.array, name)
            nodes.append(onnx.helper.make_node("Const", [], [name], f"in{i}", value=tensor))
        else:
            nodes.append(onnx.helper.make_node("Placeholder", [], [name], f"in{i}"))
    names = list(shapes)
    outputs = [f"op:{i}" for i in range(len(op.outputs))]
    for name, output in zip(outputs, op.outputs, strict=True):
        shapes[name], dtypes[name] = _shape(output.shape), int(onnx_type(output.dtype))
    nodes.append(utils.make_onnx_node_with_attr(op.type, names, outputs, name="op", **_attributes(op)))

    graph = Graph(nodes, shapes, dtypes, opset=opset, output_names=outputs)
    node = graph.get_node_by_name("op")
    function, arguments = _handlers(opset)[op.type]
    if "onnx_op" in arguments:
        node.type, arguments = arguments["onnx_op"], {**arguments, "tf_op": op.type}
    function(graph, node, **arguments, initialized_tables={}, dequantize=False)
    return graph.make_graph("")


def _shape(dims: Any) -> list[int] | None:
    return None if dims is None else [-1 if size is None else size for size in dims]


def _attributes(op: Op) -> dict[str, Any]:
    attributes = {}
    for name in op.attrs:
        value = op.attr(name)
        if name not in tf_utils.TF_IGNORED_NODE_ATTRS and not name.startswith("_") and value is not None:
            attributes["to" if name == "DstT" else name] = (
                int(onnx_type(value)) if isinstance(value, tf.DType) else value
            )
    return attributes


class _Copy:
    """Copies the nodes that a value of tf2onnx's graph needs, each after its inputs."""

    def __init__(self, b: Builder, graph: onnx.GraphProto, values: dict[str, Value], outer: "_Copy | None" = None):
        self._b, self._values, self._outer = b, values, outer
        self._makers = {name: node for node in graph.node for name in node.output}
        for tensor in graph.initializer:
            values.setdefault(tensor.name, b.const(onnx.numpy_helper.to_array(tensor)))

    def value(self, name: str) -> Any:
        if name and name not in self._values:
            if name not in self._makers:
                if self._outer is None:
                    raise Unsupported("tf2onnx left its conversion incomplete")
                return self._outer.value(name)
            node = self._makers[name]
            self._values.update(zip(node.output, self._node(node), strict=True))
        return self._values.get(name)

    def _node(self, node: onnx.NodeProto) -> list[Value]:
        inputs = [self.value(name) for name in node.input]
        attrs = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        match node.op_type:
            case "Identity":
                return inputs
            case "Constant":
                return [self._b.const(onnx.numpy_helper.to_array(attrs["value"]))]
            case "If":
                return self._b.branch(inputs[0], self._body(attrs["then_branch"]), self._body(attrs["else_branch"]))
            case "Loop":
                return self._b.loop(inputs[0], inputs[1], inputs[2:], self._body(attrs["body"]))
        if node.domain:
            raise Unsupported("ONNX has no counterpart to it")
        attrs = {k: onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for k, v in attrs.items()}
        return self._b.node(node.op_type, inputs, attrs, len(node.output))

    def _body(self, graph: onnx.GraphProto) -> ir.Graph:
        inputs = {}
        for each in graph.input:
            tensor = each.type.tensor_type
            dims = tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim)
            inputs[each.name] = Value(ir.DataType(tensor.elem_type), dims if tensor.HasField("shape") else None)
        inner = self._b.body(list(inputs.values()))
        copy = _Copy(inner, graph, inputs, self)
        return inner.finish([copy.value(output.name) for output in graph.output])
