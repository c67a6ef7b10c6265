"""A Program as JSON, in the form that a logged model's `model.json` holds it."""

import base64
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.program.inline import DEEPEST_NESTING, MOST_OPS
from tb_onnx_names.program.program import Body, Op, Port, Program, Tensor, Variable, walk
from tb_onnx_names.program.refusals import danger_of
from tb_onnx_names.sources.logged.op_check import check_op

_BODIES = {"If": {"then_branch", "else_branch"}, "While": {"cond", "body"}}


def encode(program: Program) -> dict[str, Any]:
    return {
        "name": program.name,
        "inputs": [_from_port(port) for port in program.inputs],
        "outputs": [_from_port(port) for port in program.outputs],
        "ops": [_from_op(op) for op in program.ops],
        "variables": [[op, variable.name, variable.scope] for op, variable in program.variables.items()],
        "scope_outputs": program.scope_outputs,
        "scope_types": program.scope_types,
    }


def decode(document: dict[str, Any]) -> Program:
    """Raises for anything but a well-formed one."""
    inputs, outputs = (tuple(map(_port, document[key])) for key in ("inputs", "outputs"))
    body = _Reader().body([port.tensor for port in inputs], document["ops"], [port.tensor.name for port in outputs], 0)
    variables = {as_text(op): Variable(as_text(name), as_text(scope)) for op, name, scope in document["variables"]}
    if variables.keys() != {op.name for op in walk(body.ops) if op.type == "Variable"}:
        raise ValueError("its list of variables does not match its ops")
    return Program(
        name=as_text(document["name"]),
        inputs=inputs,
        outputs=outputs,
        ops=body.ops,
        variables=variables,
        scope_outputs={path: tuple(map(as_text, names)) for path, names in document["scope_outputs"].items()},
        scope_types={path: as_text(name) for path, name in document["scope_types"].items()},
    )


def _from_tensor(tensor: Tensor) -> list[Any]:
    return [tensor.name, tensor.dtype.name, tensor.shape]


def _from_port(port: Port) -> dict[str, Any]:
    return {"name": port.name, "tensor": _from_tensor(port.tensor), "dims": port.dims}


def _from_body(body: Body) -> dict[str, Any]:
    ops = [_from_op(op) for op in body.ops]
    return {"inputs": [_from_tensor(tensor) for tensor in body.inputs], "ops": ops, "outputs": body.outputs}


def _from_op(op: Op) -> dict[str, Any]:
    attrs = {key: base64.b64encode(op.attrs[key].SerializeToString(deterministic=True)) for key in sorted(op.attrs)}
    entry = {
        "name": op.name,
        "type": op.type,
        "scope": op.scope,
        "inputs": op.inputs,
        "outputs": [_from_tensor(tensor) for tensor in op.outputs],
        "attrs": {key: value.decode() for key, value in attrs.items()},
    }
    if op.bodies:
        entry["bodies"] = {key: _from_body(body) for key, body in op.bodies.items()}
    if op.definition:
        entry["definition"] = _from_body(op.definition())
    return entry


class _Reader:
    """Holds the ops to what the rest of the pipeline takes for granted."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def body(self, inputs: list[Tensor], entries: list[Any], outputs: list[str], depth: int) -> Body:
        if depth > DEEPEST_NESTING or len(self._names) + len(entries) > MOST_OPS:
            raise ValueError(f"it is over the limit of {MOST_OPS:,} ops, nested {DEEPEST_NESTING} deep")
        known, ops = {tensor.name for tensor in inputs}, []
        for entry in entries:
            op = self._op(entry, depth)
            if not known.issuperset(op.inputs) or not known.isdisjoint(tensor.name for tensor in op.outputs):
                raise ValueError(f"the op '{op.name}' does not follow from those before it")
            known.update(tensor.name for tensor in op.outputs)
            ops.append(op)
        if not known.issuperset(outputs):
            raise ValueError("no op makes one of its outputs")
        return Body(tuple(inputs), tuple(ops), tuple(outputs))

    def _op(self, entry: Any, depth: int) -> Op:
        name, op_type = as_text(entry["name"]), as_text(entry["type"])
        inputs, outputs = tuple(map(as_text, entry["inputs"])), tuple(map(_tensor, entry["outputs"]))
        bodies = {key: self._nested(body, depth) for key, body in entry.get("bodies", {}).items()}
        definition = self._nested(entry["definition"], depth) if "definition" in entry else None
        arguments = inputs[1:] if op_type == "If" else inputs  # The first is the condition.
        fits = all(len(body.inputs) == len(arguments) for body in bodies.values())
        if definition:
            fits = (len(definition.inputs), len(definition.outputs)) == (len(inputs), len(outputs))
        if not fits or name in self._names or bodies.keys() != _BODIES.get(op_type, set()):
            raise ValueError(f"the op '{name}' is malformed")
        if op_type == "Variable" and depth:
            raise ValueError(f"the variable '{name}' lies inside another op")
        self._names.add(name)
        attrs = {key: AttrValue.FromString(base64.b64decode(value)) for key, value in entry["attrs"].items()}
        scope = as_text(entry["scope"])
        op = Op(name, op_type, scope, inputs, outputs, attrs, bodies, (lambda: definition) if definition else None)
        if not bodies and not danger_of(op):  # That has a refusal of its own.
            check_op(op)
        return op

    def _nested(self, entry: Any, depth: int) -> Body:
        return self.body(list(map(_tensor, entry["inputs"])), entry["ops"], entry["outputs"], depth + 1)


def _port(entry: Any) -> Port:
    port = Port(as_text(entry["name"]), _tensor(entry["tensor"]), _dims(entry["dims"], may_be_named=True))
    if port.dims is not None and port.tensor.shape is not None and len(port.dims) != len(port.tensor.shape):
        raise ValueError(f"'{port.name}' has two shapes that differ")
    return port


def _tensor(entry: Any) -> Tensor:
    name, dtype, shape = entry
    return Tensor(as_text(name), tf.as_dtype(as_text(dtype)), _dims(shape))


def _dims(entry: Any, may_be_named: bool = False) -> Any:
    if entry is None:
        return None
    for dim in entry:
        is_size = dim is None or (type(dim) is int and dim >= 0)
        if not is_size and not (may_be_named and isinstance(dim, str)):
            raise ValueError(f"{entry!r:.80} is no shape")
    return tuple(entry)


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.80} is no text")
    return value
