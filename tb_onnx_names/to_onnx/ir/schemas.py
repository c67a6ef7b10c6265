"""What ONNX's own schemas say of a node: the types that its inputs share, and the types and shapes of its outputs."""

import re
from collections.abc import Mapping, MutableSequence, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir import extensions
from tb_onnx_names.to_onnx.ir.draft import Dims, Unsupported, Value

ML_DOMAIN = "ai.onnx.ml"
ML_OPSET = 3
OTHER_OPSETS = {ML_DOMAIN: ML_OPSET, extensions.DOMAIN: extensions.OPSET}
"""The version of each domain but the standard one."""
_READ_BY_INFERENCE = 32
"""Constants up to this size are shapes, axes and pads, which decide an output's shape."""


class Signature(NamedTuple):
    domain: str
    inputs: tuple[tuple[str, str], ...]
    """The name and the type variable of each formal input. The last may repeat."""
    schema: onnx.defs.OpSchema

    def formal(self, index: int) -> tuple[str, str]:
        return self.inputs[min(index, len(self.inputs) - 1)]


class Inferred(NamedTuple):
    attributes: tuple[ir.Attr, ...]
    outputs: tuple[tuple[ir.DataType, Dims | None], ...]


@cache
def signature(op_type: str, opset: int) -> Signature:
    domain = ML_DOMAIN if onnx.defs.has(op_type, ML_DOMAIN) else ""
    try:
        schema = onnx.defs.get_schema(op_type, ML_OPSET if domain else opset, domain)
    except onnx.defs.SchemaError:
        raise Unsupported(_too_old(op_type, opset)) from None
    return Signature(domain, tuple((formal.name, formal.type_str) for formal in schema.inputs), schema)


def _too_old(op_type: str, opset: int) -> str:
    cause = f"it needs ONNX's {op_type}, which opset {opset} does not have"
    versions = [each.since_version for each in onnx.defs.get_all_schemas_with_history() if each.name == op_type]
    return f"{cause}. Use --opset {min(versions)} or later" if versions else f"{cause}. Upgrade the package onnx"


def domain_of(op_type: str) -> str:
    if op_type in extensions.INPUTS:
        return extensions.DOMAIN
    return ML_DOMAIN if op_type == "LabelEncoder" else ""


def input_name(op_type: str, opset: int, index: int) -> str:
    if op_type in extensions.INPUTS:
        return extensions.INPUTS[op_type][index]
    return signature(op_type, opset).formal(index)[0]


def infer(op_type: str, opset: int, inputs: Sequence[Value | None], attrs: Mapping[str, Any], count: int) -> Inferred:
    """The node's attributes in onnx-ir's form, and its outputs. Networks repeat themselves, so this is memoized."""
    return _infer(op_type, opset, tuple(map(_input_key, inputs)), attribute_key(attrs), count)


def attribute_key(attrs: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, _hashable(value)) for name, value in sorted(attrs.items()))


class _Array(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    data: bytes

    def proto(self) -> onnx.TensorProto:
        return onnx.numpy_helper.from_array(np.frombuffer(self.data, self.dtype).reshape(self.shape))


def _in_ir(proto: onnx.AttributeProto) -> ir.Attr:
    """Early releases of onnx-ir leave a list in the protocol buffer's own container, which equals no tuple."""
    attribute = ir.serde.deserialize_attribute(proto)
    if isinstance(attribute.value, MutableSequence):
        return ir.Attr(attribute.name, attribute.type, tuple(attribute.value))
    return attribute


def _hashable(value: Any) -> Any:
    if isinstance(value, ir.TensorProtocol if hasattr(value, "numpy") else ()):
        value = value.numpy()
    if isinstance(value, np.ndarray):
        return _Array(value.dtype, value.shape, value.tobytes())
    return tuple(value) if isinstance(value, list) else value


def _input_key(value: Value | None) -> Any:
    if value is None:
        return None
    array = value.array
    read = array is not None and array.size <= _READ_BY_INFERENCE and array.ndim <= 1 and array.dtype.kind in "if"
    return value.elem, value.dims, _hashable(array) if read else None


_INFERRED_LIKE = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}
"""Older releases of onnx infer nothing for these, not even that they give booleans."""


@lru_cache(maxsize=8192)
def _infer(op_type: str, opset: int, inputs: tuple[Any, ...], attrs: tuple[Any, ...], count: int) -> Inferred:
    domain, _, schema = signature(_INFERRED_LIKE.get(op_type, op_type), opset)
    node = onnx.NodeProto(op_type=schema.name, domain=domain, output=[f"out{i}" for i in range(count)])
    node.attribute.extend(_attribute(schema, name, value) for name, value in attrs)
    types, data = {}, {}
    for i, key in enumerate(inputs):
        node.input.append(f"in{i}" if key else "")
        if key:
            types[f"in{i}"] = onnx.helper.make_tensor_type_proto(key[0], key[1])
            if key[2]:
                data[f"in{i}"] = key[2].proto()
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Unsupported(_rejection(op_type, str(error))) from error
    outputs = []
    for name in node.output:
        tensor = found[name].tensor_type if name in found else onnx.TypeProto.Tensor(elem_type=inputs[0][0])
        dims = tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim)
        outputs.append((ir.DataType(tensor.elem_type), dims if tensor.HasField("shape") else None))
    return Inferred(tuple(map(_in_ir, node.attribute)), tuple(outputs))


def _rejection(op_type: str, message: str) -> str:
    if found := re.search(r"unsupported type: tensor\((\w+)\)", message):
        return f"ONNX's {op_type} does not take {found[1]} at this opset. Compute it in another type, such as float32"
    return f"ONNX's {op_type} does not take its inputs ({message.removeprefix('[ShapeInferenceError] ').rstrip('.')})"


def _attribute(schema: onnx.defs.OpSchema, name: str, value: Any) -> onnx.AttributeProto:
    if name not in schema.attributes:
        raise Unsupported(f"ONNX's {schema.name} has no attribute '{name}' at this opset. Use a later --opset")
    kind: Any = int(schema.attributes[name].type)  # type: ignore[call-overload]
    if isinstance(value, _Array):
        value = value.proto()
    elif kind == onnx.AttributeProto.FLOAT:
        value = float(value)
    return onnx.helper.make_attribute(name, value, attr_type=kind)
