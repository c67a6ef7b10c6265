"""TensorFlow's ops to ONNX nodes, with their lineage."""

import onnx_ir as ir

from tb_onnx_names.program.edit import producers
from tb_onnx_names.program.port_forms import channels_first_of
from tb_onnx_names.program.program import Body, Program
from tb_onnx_names.to_onnx.ir.draft import Draft, Held, Origin, nodes_of
from tb_onnx_names.to_onnx.ir.edit import discard_unread
from tb_onnx_names.to_onnx.lowering import ops  # noqa: F401 - registers the handlers
from tb_onnx_names.to_onnx.lowering.builder import UNSUPPORTED, OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import value_for
from tb_onnx_names.to_onnx.lowering.exactness import Exactness
from tb_onnx_names.to_onnx.lowering.kernels import fit_to_kernels
from tb_onnx_names.to_onnx.lowering.nul_check import check_for_nul
from tb_onnx_names.to_onnx.lowering.ragged_loops import without_ragged_variants
from tb_onnx_names.to_onnx.lowering.uneven_lists import with_uneven_lists


def lower(program: Program, opset: int, kept: frozenset[str]) -> Draft:
    """Every output of `program` must be made by an op. What cannot be lowered is left for `unsupported` to find."""
    tensors = tuple(port.tensor for port in program.inputs)
    inputs = [value_for(tensor) for tensor in tensors]
    for tensor, value in zip(tensors, inputs, strict=True):
        value.holds.append(Held(tensor.name))
    draft = Draft(ir.Graph(inputs, [], nodes=[]), opset, kept, channels_first=bool(channels_first_of(program)))
    b = OpBuilder(draft, draft.graph, Exactness(program))
    names = tuple(port.tensor.name for port in program.outputs)
    body = with_uneven_lists(without_ragged_variants(Body(tensors, program.ops, names)))
    makers = producers(program.ops)
    for name, value in zip(names, b.lower(body, inputs), strict=True):
        b.origin = Origin(makers[name].name, makers[name].type, makers[name].scope)
        b.finish([value])
    discard_unread(draft)
    check_for_nul(draft)
    fit_to_kernels(draft)
    return draft


def unsupported(draft: Draft) -> dict[str, str]:
    """Why each op that the outputs need could not be lowered, by the op's name."""
    return {node.origin.op: node.attr("reason") for node in nodes_of(draft.graph) if node.op_type == UNSUPPORTED}
