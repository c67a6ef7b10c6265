"""ONNX allows many types for which ONNX Runtime has no CPU kernel. Such a node gets a wider type, or is refused."""

from collections import defaultdict
from functools import cache

import onnx
import onnx_ir as ir
from onnxruntime.capi import _pybind_state

from tb_onnx_names.graph import schemas
from tb_onnx_names.graph.builder import Builder
from tb_onnx_names.graph.edit import replace
from tb_onnx_names.graph.model import Draft, Node, Value, nodes_of
from tb_onnx_names.lowering.builder import UNSUPPORTED

_T = ir.DataType
_WIDER = {
    **dict.fromkeys([_T.BOOL, _T.INT8, _T.UINT8, _T.INT16, _T.UINT16], (_T.INT32, _T.INT64, _T.FLOAT)),
    **dict.fromkeys([_T.INT32, _T.UINT32], (_T.INT64, _T.DOUBLE)),
}
"""The types that hold every value of another."""


@cache
def newest_opset() -> int:
    """The newest that both ONNX and ONNX Runtime know."""
    runtime = max(kernel.version_range[0] for kernel in _pybind_state.get_all_opkernel_def() if not kernel.domain)
    return min(runtime, onnx.defs.onnx_opset_version())


def fit_to_kernels(draft: Draft) -> None:
    for node in nodes_of(draft.graph):
        if node.op_type == UNSUPPORTED or node.bodies:
            continue
        signature = schemas.signature(node.op_type, draft.opset)
        for index, value in enumerate(node.inputs):
            variable = signature.formal(index)[1]
            runs = _kernels(draft.opset).get((node.op_type, variable))
            if value is None or not runs or value.elem in runs or (value.elem == _T.FLOAT16 and _T.FLOAT in runs):
                continue  # The runtime widens float16 by itself.
            if wider := next((elem for elem in _WIDER.get(value.elem, ()) if elem in runs), None):
                _widen(draft, node, variable, wider)
            else:
                reason = f"ONNX Runtime has no {node.op_type} for {value.elem.numpy().name}; compute it in float32"
                node.op_type = UNSUPPORTED
                node.attributes["reason"] = ir.AttrString("reason", reason)
            break


def _widen(draft: Draft, node: Node, variable: str, wider: ir.DataType) -> None:
    b = Builder.beside(draft, node)
    signature = schemas.signature(node.op_type, draft.opset)
    inputs = [
        b.cast(value, wider) if value is not None and signature.formal(index)[1] == variable else value
        for index, value in enumerate(node.inputs)
    ]
    outputs: list[Value] = b.node(node.op_type, inputs, node.attrs(), len(node.outputs))
    for old, new in zip(node.outputs, outputs, strict=True):
        replace(old, b.cast(new, old.elem))


@cache
def _kernels(opset: int) -> dict[tuple[str, str], set[ir.DataType]]:
    """The types that run, by node type and type variable."""
    by_name = {f"tensor({elem.name.lower()})": elem for elem in _T}
    kernels = defaultdict(set)
    for kernel in _pybind_state.get_all_opkernel_def():
        first, last = kernel.version_range
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain and first <= opset <= last:
            for variable, names in kernel.type_constraints.items():
                kernels[kernel.op_name, variable].update(by_name[name] for name in names if name in by_name)
    return kernels
