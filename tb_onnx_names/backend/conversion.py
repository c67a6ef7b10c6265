"""Turns a whole model into a TensorFlow graph, or refuses it with every node that stands in the way."""

from collections import defaultdict
from dataclasses import dataclass

import onnx
import tensorflow as tf
from onnx import TensorProto

from tb_onnx_names.backend import ports
from tb_onnx_names.backend.builder import OpBuilder, VisibleValues
from tb_onnx_names.backend.definitions import opsets_of
from tb_onnx_names.backend.lineage import Lineage
from tb_onnx_names.backend.names import PlacedNode, allowed_path, name_sites
from tb_onnx_names.backend.values import ImportedValue
from tb_onnx_names.errors import ExportError, UnsupportedOpsError, listed
from tb_onnx_names.onnx_walk import inputs_of


@dataclass(frozen=True)
class Converted:
    model: onnx.ModelProto
    graph: tf.Graph
    values: dict[str, ImportedValue]
    """Every tensor of the main graph."""
    sites: list[PlacedNode]
    paths: dict[str, str]
    """TensorFlow's name scope for each scope."""
    lineage: Lineage

    def tensor(self, name: str) -> tf.Tensor:
        """In ONNX's layout. Adds the constant or the Transpose, if nothing has needed it so far."""
        value = self.values[name]
        with value.home() if value.home else self.graph.as_default():
            return value.tensor()

    def needed_ops(self) -> set[tf.Operation]:
        """The inputs, and the ops of the main graph that the outputs come from."""
        graph = self.model.graph
        return ops_behind([self.tensor(info.name) for info in [*inputs_of(graph), *graph.output]])

    def graph_def(self) -> tf.compat.v1.GraphDef:
        """With only the needed ops."""
        needed = {op.name for op in self.needed_ops()}
        graph_def = self.graph.as_graph_def(add_shapes=True)
        count = sum(op.name in needed for op in graph_def.node)
        graph_def.node.sort(key=lambda op: op.name not in needed)
        del graph_def.node[count:]
        return graph_def


def convert(model: onnx.ModelProto, strict: bool) -> Converted:
    builder = OpBuilder(model, strict)
    sites, paths = name_sites(model.graph)
    frame = VisibleValues(opsets_of(model))
    with tf.Graph().as_default() as graph:
        for info in inputs_of(model.graph):
            try:
                frame.values[info.name] = ports.placeholder(info.type, allowed_path(info.name))
            except (ExportError, ValueError) as error:
                raise ExportError(f"Input '{info.name}' cannot be imported: {error}.") from error
        try:
            builder.build_graph(model.graph, sites, frame)
        except ExportError as error:
            raise ExportError(f"The model cannot be imported: {error}.") from error
    if builder.refused:
        raise UnsupportedOpsError(_refusal(builder.refused)) from next(iter(builder.refused.values()))
    values = {name: value for name, value in frame.values.items() if value}
    converted = Converted(model, graph, values, sites, paths, builder.lineage)
    for info in model.graph.output:
        _check_output(info, values.get(info.name))
        converted.tensor(info.name)
    return converted


def ops_behind(tensors: list[tf.Tensor]) -> set[tf.Operation]:
    pending, found = [tensor.op for tensor in tensors], set()
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return found


def first_line(error: BaseException) -> str:
    """TensorFlow's messages go on with the whole op, and a stack."""
    text = error.message if isinstance(error, tf.errors.OpError) else str(error)
    return text.strip().partition("\n")[0].partition(" for '{{node")[0].rstrip(". ") or type(error).__name__


def _refusal(refused: dict[PlacedNode, Exception]) -> str:
    names = defaultdict(list)
    for site, error in refused.items():
        names[site.proto.op_type, first_line(error)].append(site.name)
    lines = [f"  {op_type} at {listed(nodes)}: {reason}." for (op_type, reason), nodes in names.items()]
    count = "1 node" if len(refused) == 1 else f"{len(refused)} nodes"
    remedy = "Export the model without them, or convert them yourself with tb_onnx_names.register_handler."
    return "\n".join([f"{count} cannot be converted to TensorFlow:", *lines, remedy])


def _check_output(info: onnx.ValueInfoProto, value: ImportedValue | None) -> None:
    if value is None:
        raise ExportError(f"The model is damaged: nothing makes its output '{info.name}'.")
    declared = info.type.tensor_type.elem_type
    if declared and not value.contents and declared != value.element_type:
        names = {code: name for name, code in TensorProto.DataType.items()}
        raise ExportError(
            f"The model declares its output '{info.name}' as {names.get(declared, declared)}, but its nodes make "
            f"{names[value.element_type]}. Correct the declaration."
        )
