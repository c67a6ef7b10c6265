"""The only door to tf2onnx. Its handler for an op is run on a graph of that op alone, and the result is copied.

One op at a time gives exact lineage, keeps weights out of its reach, and turns the errors that it would log and pass
over into refusals. Its global name counter never reaches our file, because the copy takes no names.
"""

import logging
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import onnx
import tensorflow as tf

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.dtypes import is_plain, onnx_type

if TYPE_CHECKING:
    from tb_onnx_names.to_onnx.lowering.builder import OpBuilder

_NEWEST_OPSET = 18
"""tf2onnx's newest. The nodes that it makes mean the same in later opsets."""
_SHOWN_VALUES = 4096
"""Its handlers want shapes, axes and the like as constants. Anything larger is shown to them as an input."""
OPS = {
    "AdjustContrastv2",
    "LSTMBlockCell",
    "MaxPoolWithArgmax",
}
"""The ops whose handlers in tf2onnx the function sweep holds against TensorFlow. No other is trusted."""

logging.getLogger("tf2onnx").addHandler(logging.NullHandler())


def lower(b: "OpBuilder", op: Op, inputs: Sequence[Value]) -> list[Value]:
    opset = min(b.opset, _NEWEST_OPSET)
    if op.type not in OPS:
        raise Unsupported("ONNX has no counterpart to it")
    if not all(is_plain(tensor.dtype) for tensor in (*op.outputs, *(b.tensors[name] for name in op.inputs))):
        raise Unsupported("ONNX has no counterpart to it for complex numbers or lists")
    try:
        converted = _convert(op, inputs, opset)
    except Exception as error:  # Its handlers refuse with whatever exception is at hand.
        raise Unsupported(
            f"tf2onnx cannot convert this form of it ({str(error).removeprefix('make_sure failure: ')})"
        ) from error
    return _copied(b, converted, {f"in{i}:0": value for i, value in enumerate(inputs)})


@cache
def _handlers(opset: int) -> dict[str, Any]:
    from tf2onnx import handler, onnx_opset  # noqa: F401 - the second registers the handlers

    return handler.tf_op.create_mapping(opset, None)


def _convert(op: Op, inputs: Sequence[Value], opset: int) -> onnx.GraphProto:
    from tf2onnx import utils  # Most models need nothing of tf2onnx, and are spared its import.
    from tf2onnx.graph import Graph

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
    from tf2onnx import tf_utils

    attributes = {}
    for name in op.attrs:
        value = op.attr(name)
        if name not in tf_utils.TF_IGNORED_NODE_ATTRS and not name.startswith("_") and value is not None:
            attributes[name] = int(onnx_type(value)) if isinstance(value, tf.DType) else value
    return attributes


def _copied(b: Builder, graph: onnx.GraphProto, values: dict[str, Any]) -> list[Value]:
    """The outputs of tf2onnx's graph, given its inputs. The nodes that they do not need are dropped later."""
    for tensor in graph.initializer:
        values.setdefault(tensor.name, b.const(onnx.numpy_helper.to_array(tensor)))
    for node in graph.node:
        inputs = [values[name] if name else None for name in node.input]
        attrs = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        attrs = {k: onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for k, v in attrs.items()}
        outputs = inputs if node.op_type == "Identity" else b.node(node.op_type, inputs, attrs, len(node.output))
        values.update(zip(node.output, outputs, strict=True))
    return [values[output.name] for output in graph.output]
