"""Names are given last, from the lineage. The result is an ONNX model that lacks only its weights' values."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import onnx
import onnx_ir as ir

from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.program import Program, Tensor
from tb_onnx_names.to_onnx.ir import schemas
from tb_onnx_names.to_onnx.ir.draft import Draft, Held, Value, nodes_of
from tb_onnx_names.to_onnx.ir.edit import replace
from tb_onnx_names.to_onnx.ir.skeleton import Initializer, Skeleton
from tb_onnx_names.to_onnx.naming.dimensions import NamedShape, name_dimensions
from tb_onnx_names.to_onnx.naming.names import give_names

_KEPT_IN_GRAPH = 1024
"""Constants up to this size may be shapes or axes, which ONNX's checker needs to see."""


@dataclass(frozen=True)
class Named:
    draft: Draft
    skeleton: Skeleton
    holders: Mapping[str, Held]
    """The ONNX tensor that holds each TensorFlow tensor, where the main graphs of both have one."""
    shapes: Mapping[Value, NamedShape]
    """As the file declares them."""


def name(draft: Draft, program: Program, scopes: Mapping[str, tuple[Tensor, ...]]) -> Named:
    graphs = [draft.graph, *(body for node in nodes_of(draft.graph) for body in node.bodies)]
    for graph in graphs:
        _drop_output_identities(graph)
    constants = give_names(draft, program, scopes)
    skeleton = _skeleton(draft, program, graphs, constants)
    return Named(draft, skeleton, _holders(draft, program), name_dimensions(draft, skeleton, program))


def _drop_output_identities(graph: Any) -> None:
    """An output keeps its Identity only where it is an input, a constant, an outer value, or another output too."""
    for index, output in enumerate(graph.outputs):
        value = output.producer().inputs[0]
        if value.producer() is not None and value.producer().graph is graph and not value.is_graph_output():
            graph.outputs[index] = value
            replace(output, value)


def _skeleton(draft: Draft, program: Program, graphs: list[Any], constants: list[Value]) -> Skeleton:
    for graph in graphs:
        for value in (*graph.inputs, *graph.outputs):
            value.type, value.shape = ir.TensorType(value.elem), None if value.dims is None else ir.Shape(value.dims)
    opsets = [onnx.helper.make_opsetid("", draft.opset)]
    for domain in sorted({node.domain for node in nodes_of(draft.graph)} - {""}):
        opsets.append(onnx.helper.make_opsetid(domain, schemas.OTHER_OPSETS[domain]))
    # Nodes' metadata came with IR version 10. Older readers pass over a field that they do not know.
    model = onnx.ModelProto(
        ir_version=onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True),
        producer_name="tb-onnx-names",
        producer_version=version("tb-onnx-names"),
        opset_import=opsets,
    )
    draft.graph.name = program.name or "model"
    ir.serde.serialize_graph_into(model.graph, draft.graph)
    initializers = []
    for value in constants:
        assert value.name and value.constant
        if value.array is not None and (value.array.size <= _KEPT_IN_GRAPH or value.elem == ir.DataType.STRING):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value.array, value.name))
        else:
            initializers.append(Initializer(value.name, value.elem, tuple(map(int, value.known_dims)), value.constant))  # type: ignore[arg-type]
    return Skeleton(model, tuple(initializers))


def _holders(draft: Draft, program: Program) -> dict[str, Held]:
    graph: Any = draft.graph
    tensors = {*producers(program.ops), *(port.tensor.name for port in program.inputs)}
    values = [*graph.inputs, *(value for node in graph for value in (*node.inputs, *node.outputs) if value is not None)]
    holders: dict[str, Held] = {}
    for value in dict.fromkeys(values):
        for tensor, perm in value.holds:
            if tensor in tensors and (tensor not in holders or (holders[tensor].perm and not perm)):
                holders[tensor] = Held(value.name, perm)
    return holders
