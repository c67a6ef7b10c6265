"""ONNX allows many types for which ONNX Runtime has no CPU kernel. Such a node gets another type, or is refused.

The table is that of ONNX Runtime 1.20, the oldest that is supported, so a file does not depend on the one installed.
"""

from functools import cache

import onnx
import onnx_ir as ir
from onnxruntime.capi import _pybind_state

from tb_onnx_names.to_onnx.ir import schemas
from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Node, Value, nodes_of
from tb_onnx_names.to_onnx.ir.edit import replace, replace_outputs
from tb_onnx_names.to_onnx.lowering.builder import refuse

_NODES_BY_TYPES = {
    "float": """Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh Det Elu Erf Gelu
        GlobalAveragePool GlobalMaxPool HardSigmoid InstanceNormalization LRN LeakyRelu PRelu RNN
        Selu Sinh Softplus Softsign Tan""",
    "float double": "DepthToSpace Gemm SpaceToDepth",
    "uint8 uint32 uint64": "BitShift",
    "bool int64 float double": "Trilu",
    "int32 int64 float double": """Add CumSum Div Einsum Greater GreaterOrEqual Less LessOrEqual Mul ReduceL2
        ReduceMean ReduceProd ReduceSum ReduceSumSquare Sub TopK""",
    "int8 int32 float double": "Relu",
    "uint8 int8 int32 float": "Resize",
    "bool uint8 int32 int64 float": "NonZero",
    "int8 int32 int64 float double": "Neg",
    "int8 int64 float double string": "Unique",
    "bool int32 int64 float double string": "Equal",
    "uint32 int32 uint64 int64 float double": "Max Min",
    "uint8 int32 int64 float double string": "Where",
    "uint8 int8 int32 int64 float double": "ArgMax ArgMin ReduceMax ReduceMin",
    "uint8 int8 uint32 int32 uint64 int64 float double": "Clip",
    "bool uint8 int8 uint32 int32 uint64 int64 float double": "Pad",
}
"""The types that run, for each node that lacks some that ONNX allows. The runtime computes float16 as float."""
_T = ir.DataType
RUNS = {
    node: {ir.DataType[name.upper()] for name in names.split()}
    for names, nodes in _NODES_BY_TYPES.items()
    for node in nodes.split()
}
_ORDERING = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_ON_BITS = ("Add", "Sub", "Mul", "Equal", "Where", "CumSum", "Trilu", "NonZero")
"""They give the same bits for uint64 as for int64."""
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
    """Rewrites each node that the runtime has no kernel for, or a wrong one."""
    for node in nodes_of(draft.graph):
        if _mishandles_text(node):
            replace(node.output, _on_numbers_of_texts(Builder.beside(draft, node), node))
            continue
        if node.op_type not in RUNS:
            continue
        runs, elem = RUNS[node.op_type], node.inputs[1 if node.op_type == "Where" else 0].elem
        if elem in runs or (elem == _T.FLOAT16 and _T.FLOAT in runs):
            continue
        b = Builder.beside(draft, node)
        if wider := next((each for each in _WIDER.get(elem, ()) if each in runs), None):
            _compute_in(b, node, elem, wider)
        elif elem == _T.UINT64 and node.op_type in (*_ON_BITS, *_ORDERING):
            _compute_in(b, node, elem, _T.INT64)
        elif elem == _T.UINT64 and node.op_type == "Div":
            replace(node.output, _unsigned_quotient(b, *node.inputs))
        elif node.op_type == "Cos":
            sine = b.Sin(b.Mul(node.inputs[0], 0.5))
            replace(node.output, b.Sub(1, b.Mul(b.Mul(sine, sine), 2)))
        else:
            remedy = "int64" if elem.is_integer() else "float32"
            refuse(node, f"ONNX Runtime 1.20 has no {node.op_type} for {elem.numpy().name}. Compute it in {remedy}")


def _compute_in(b: Builder, node: Node, elem: ir.DataType, other: ir.DataType) -> None:
    """Casts the inputs that ONNX ties to the data, whose type is `elem`, and casts the outputs back."""
    signature = schemas.signature(node.op_type, b.opset)
    data = signature.formal(1 if node.op_type == "Where" else 0)[1]
    inputs = list(node.inputs)
    for index, value in enumerate(inputs):
        if value is not None and signature.formal(index)[1] == data:
            inputs[index] = b.cast(value, other)
            if elem == _T.UINT64 and node.op_type in _ORDERING:  # Flipping the sign bit keeps the order.
                inputs[index] = b.Add(inputs[index], -(2**63))
    outputs = b.node(node.op_type, inputs, node.attrs(), len(node.outputs))
    replace_outputs(node, [b.cast(new, old.elem) for old, new in zip(node.outputs, outputs, strict=True)])


def _unsigned_quotient(b: Builder, x: Value, y: Value) -> Value:
    """In int64, which holds half of any uint64. A divisor that it does not hold goes into `x` once at most."""
    multiple, divisor = b.Sub(b.cast(x), b.cast(b.Mod(x, y))), b.cast(y)
    half = b.cast(b.BitShift(b.cast(multiple, _T.UINT64), 1, direction="RIGHT"))
    even = b.Where(b.Less(divisor, 0), 0, b.Mul(b.Div(half, divisor), 2))
    return b.cast(b.Where(b.Equal(b.Mul(even, divisor), multiple), even, b.Add(even, 1)), _T.UINT64)


def _mishandles_text(node: Node) -> bool:
    """ONNX Runtime cannot pad texts, and where it gathers whole rows of them, it copies only the first of each."""
    if node.op_type not in ("Pad", "Gather") or node.inputs[0].elem != _T.STRING:
        return False
    dims = node.inputs[0].dims
    return node.op_type == "Pad" or dims is None or node.attr("axis", 0) not in (-1, len(dims) - 1)


def _on_numbers_of_texts(b: Builder, node: Node) -> Value:
    """The node moves the texts' numbers instead. Padding has the number -1, and is put after the last text."""
    x, setting, *padding = node.inputs
    texts = b.Reshape(x, [-1])
    numbers = b.Reshape(b.range(b.Size(x)), b.Shape(x), allowzero=1 if b.opset >= 14 else None)
    numbers.dims = x.dims
    if node.op_type == "Gather":
        return b.Gather(texts, b.Gather(numbers, setting, **node.attrs()))
    last = b.Reshape(padding[0], [1]) if padding else b.full([1], 0, _T.STRING)
    return b.Gather(b.Concat(texts, last, axis=0), b.Pad(numbers, setting, -1, **node.attrs()))


@cache
def _allowed_types(op_type: str, opset: int, variable: str) -> set[ir.DataType | None]:
    constraints = schemas.signature(op_type, opset).schema.type_constraints
    names = [name for each in constraints if each.type_param_str == variable for name in each.allowed_type_strs]
    return set(map(_BY_NAME.get, names))
