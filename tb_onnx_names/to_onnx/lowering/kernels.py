"""ONNX allows many types for which ONNX Runtime has no CPU kernel. Such a node gets a wider type, or is refused."""

from collections import defaultdict
from functools import cache

import onnx
import onnx_ir as ir
from onnxruntime.capi import _pybind_state

from tb_onnx_names.to_onnx.ir import schemas
from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value, nodes_of
from tb_onnx_names.to_onnx.ir.edit import replace
from tb_onnx_names.to_onnx.lowering.builder import UNSUPPORTED

_T = ir.DataType
_WIDER = {
    **dict.fromkeys([_T.BOOL, _T.INT8, _T.UINT8, _T.INT16, _T.UINT16], (_T.INT32, _T.INT64, _T.FLOAT)),
    **dict.fromkeys([_T.INT32, _T.UINT32], (_T.INT64, _T.DOUBLE)),
    _T.FLOAT16: (_T.FLOAT,),
}
"""The types that hold every value of another."""
_BY_NAME = {f"tensor({elem.name.lower()})": elem for elem in _T}


@cache
def newest_opset() -> int:
    """The newest that both ONNX and ONNX Runtime know."""
    runtime = max(kernel.version_range[0] for kernel in _pybind_state.get_all_opkernel_def() if not kernel.domain)
    return min(runtime, onnx.defs.onnx_opset_version())


def allowed(b: Builder, op_type: str, x: Value) -> Value:
    """`x`, in a wider type if ONNX itself does not allow its own as the node's first input at this opset."""
    signature = schemas.signature(op_type, b.opset)
    types = _allowed_types(op_type, b.opset, signature.formal(0)[1])
    return b.cast(x, next((elem for elem in (x.elem, *_WIDER.get(x.elem, ())) if elem in types), x.elem))


def fit_to_kernels(draft: Draft) -> None:
    for node in nodes_of(draft.graph):
        if node.op_type == UNSUPPORTED or node.bodies:
            continue
        signature = schemas.signature(node.op_type, draft.opset)
        wider = {}
        for index, value in enumerate(node.inputs):
            variable = signature.formal(index)[1]
            runs = _kernels(draft.opset).get((node.op_type, variable))
            if value is None or not runs or value.elem in runs or (value.elem == _T.FLOAT16 and _T.FLOAT in runs):
                continue  # The runtime widens float16 by itself.
            if elem := next((elem for elem in _WIDER.get(value.elem, ()) if elem in runs), None):
                wider[variable] = elem
            else:
                name, remedy = value.elem.numpy().name, "int64" if value.elem.is_integer() else "float32"
                reason = f"ONNX Runtime has no {node.op_type} for {name}; compute it in {remedy}"
                node.op_type = UNSUPPORTED
                node.attributes["reason"] = ir.AttrString("reason", reason)
                break
        else:
            if wider:
                _widen(draft, node, wider)


def _widen(draft: Draft, node: Node, wider: dict[str, ir.DataType]) -> None:
    """`wider` holds the new types, by type variable."""
    b = Builder.beside(draft, node)
    signature = schemas.signature(node.op_type, draft.opset)
    inputs = [
        value and b.cast(value, wider.get(signature.formal(index)[1], value.elem))
        for index, value in enumerate(node.inputs)
    ]
    outputs: list[Value] = b.node(node.op_type, inputs, node.attrs(), len(node.outputs))
    for old, new in zip(node.outputs, outputs, strict=True):
        replace(old, b.cast(new, old.elem))


@cache
def _allowed_types(op_type: str, opset: int, variable: str) -> set[ir.DataType | None]:
    constraints = schemas.signature(op_type, opset).schema.type_constraints
    names = [name for each in constraints if each.type_param_str == variable for name in each.allowed_type_strs]
    return set(map(_BY_NAME.get, names))


@cache
def _kernels(opset: int) -> dict[tuple[str, str], set[ir.DataType]]:
    """The types that run, by node type and type variable."""
    kernels: dict[tuple[str, str], set[ir.DataType]] = defaultdict(set)
    for kernel in _pybind_state.get_all_opkernel_def():
        first, last = kernel.version_range
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain and first <= opset <= last:
            for variable, names in kernel.type_constraints.items():
                kernels[kernel.op_name, variable].update(_BY_NAME[name] for name in names if name in _BY_NAME)
    return kernels
