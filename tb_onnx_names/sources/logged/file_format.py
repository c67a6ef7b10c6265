"""The format of a logged model: Programs in `model.json`, and their weights in `weights.bin`. See docs/logging.md.

Every later release must read what `encode` writes, so a change of meaning needs a new `FORMAT` beside this one.
"""

import base64
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.program import tf_private
from tb_onnx_names.program.inline import DEEPEST_NESTING, MOST_OPS
from tb_onnx_names.program.program import Body, Op, Port, Program, Tensor, Variable, walk
from tb_onnx_names.program.refusals import danger_of

FORMAT = 2
"""Format 1 has no `predict`, and no recorded call beside it. Else the two are the same."""
MODEL = "model.json"
WEIGHTS = "weights.bin"
CHECKSUM_BYTES = 4

_OWN_OPS = {"Variable": (0, 1), "Lookup": (4, 1), "Identity": (1, 1)}
"""Their numbers of inputs and outputs. An Identity that we made has no attributes."""
_RECURRENT = "units use_bias reset_after activation go_backwards return_sequences masked has_state"
_COMPOSITES = {
    **dict.fromkeys(["KerasLSTM", "KerasGRU", "KerasSimpleRNN"], _RECURRENT),
    "KerasLayerNormalization": "axis epsilon scale center",
    "KerasRMSNormalization": "axis epsilon",
    "KerasGroupNormalization": "axis groups epsilon scale center",
    "KerasAttention": "scale causal zero_masked",
}
"""The attributes that each must have."""
_BODIES = {"If": {"then_branch", "else_branch"}, "While": {"cond", "body"}}


class NewerFormat(ValueError):
    pass


@dataclass(frozen=True)
class LoggedModel:
    kind: str
    methods: Mapping[str, Program | None]
    """`call`, after `predict` where that computes something else. None if `predict` could not be traced."""
    shared: Mapping[str, str]
    """For each `Variable` op of `predict` whose variable `call` reads too, the op of `call`."""
    format: int = FORMAT

    @property
    def call(self) -> Program:
        assert self.methods["call"] is not None
        return self.methods["call"]


class Slot(NamedTuple):
    """One variable's place in `weights.bin`."""

    method: str
    op: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def encode(model: LoggedModel) -> bytes:
    document = {"format": FORMAT, "kind": model.kind, **_from_program(model.call)}
    if "predict" in model.methods:
        predict = model.methods["predict"]
        document |= {"predict": predict and _from_program(predict), "shared": model.shared}
    return json.dumps(document, separators=(",", ":")).encode()


def decode(data: bytes) -> LoggedModel:
    """Raises for anything but a well-formed one."""
    document = json.loads(data)
    if document["format"] not in (1, FORMAT):
        raise (NewerFormat if document["format"] > FORMAT else ValueError)(f"its format is {document['format']}")
    methods: dict[str, Program | None] = {}
    if "predict" in document:
        methods["predict"] = None if document["predict"] is None else _program(document["predict"])
    methods["call"] = _program(document)
    shared = {op: _text(other) for op, other in document.get("shared", {}).items()}
    return LoggedModel(_text(document["kind"]), methods, shared, document["format"])


def layout(model: LoggedModel) -> Iterator[Slot]:
    """The variables of `call` in the order of its ops, and then those that only `predict` reads."""
    for method in "call", "predict":
        program = model.methods.get(method)
        for op in program.ops if program else ():
            if op.type != "Variable" or (method == "predict" and op.name in model.shared):
                continue
            (tensor,) = op.outputs
            dtype = np.dtype(tensor.dtype.as_numpy_dtype)
            if tensor.shape is None or None in tensor.shape or dtype.hasobject:
                raise ValueError(f"the variable '{op.name}' holds text or has no fixed shape")
            yield Slot(method, op.name, tuple(size or 0 for size in tensor.shape), dtype)


def _from_program(program: Program) -> dict[str, Any]:
    return {
        "name": program.name,
        "inputs": [_from_port(port) for port in program.inputs],
        "outputs": [_from_port(port) for port in program.outputs],
        "ops": [_from_op(op) for op in program.ops],
        "variables": [[op, variable.name, variable.scope] for op, variable in program.variables.items()],
        "scope_outputs": program.scope_outputs,
        "scope_types": program.scope_types,
    }


def _program(document: dict[str, Any]) -> Program:
    inputs, outputs = (tuple(map(_port, document[key])) for key in ("inputs", "outputs"))
    body = _Reader().body([port.tensor for port in inputs], document["ops"], [port.tensor.name for port in outputs], 0)
    variables = {_text(op): Variable(_text(name), _text(scope)) for op, name, scope in document["variables"]}
    if variables.keys() != {op.name for op in walk(body.ops) if op.type == "Variable"}:
        raise ValueError("its list of variables does not match its ops")
    return Program(
        name=_text(document["name"]),
        inputs=inputs,
        outputs=outputs,
        ops=body.ops,
        variables=variables,
        scope_outputs={path: tuple(map(_text, names)) for path, names in document["scope_outputs"].items()},
        scope_types={path: _text(name) for path, name in document["scope_types"].items()},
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
        name, op_type = _text(entry["name"]), _text(entry["type"])
        inputs, outputs = tuple(map(_text, entry["inputs"])), tuple(map(_tensor, entry["outputs"]))
        bodies = {key: self._nested(body, depth) for key, body in entry.get("bodies", {}).items()}
        definition = self._nested(entry["definition"], depth) if "definition" in entry else None
        fits = all(len(body.inputs) == len(inputs) - (op_type == "If") for body in bodies.values())
        if definition:
            fits = (len(definition.inputs), len(definition.outputs)) == (len(inputs), len(outputs))
        if not fits or name in self._names or bodies.keys() != _BODIES.get(op_type, set()):
            raise ValueError(f"the op '{name}' is malformed")
        if op_type == "Variable" and depth:
            raise ValueError(f"the variable '{name}' lies inside another op")
        self._names.add(name)
        attrs = {key: AttrValue.FromString(base64.b64decode(value)) for key, value in entry["attrs"].items()}
        scope = _text(entry["scope"])
        op = Op(name, op_type, scope, inputs, outputs, attrs, bodies, (lambda: definition) if definition else None)
        if not bodies and not danger_of(op):  # That has a refusal of its own.
            _check_against_definition(op)
        return op

    def _nested(self, entry: Any, depth: int) -> Body:
        return self.body(list(map(_tensor, entry["inputs"])), entry["ops"], entry["outputs"], depth + 1)


def _check_against_definition(op: Op) -> None:
    """Against TensorFlow's, of its type. An op of a type that is not known here is refused later, by name."""
    if op.definition:
        _require(op, _COMPOSITES.get(op.type, "").split())
        return
    if op.type in _OWN_OPS:
        counts = _OWN_OPS[op.type]
    elif definition := tf_private.op_definition(op.type):
        _require(op, [each.name for each in definition.attr if not each.HasField("default_value")])
        counts = _count(op, definition.input_arg), _count(op, definition.output_arg)
    else:
        return
    if counts != (len(op.inputs), len(op.outputs)):
        raise ValueError(f"the op '{op.name}' needs {counts[0]} inputs and {counts[1]} outputs")


def _require(op: Op, attributes: list[str]) -> None:
    if missing := [name for name in attributes if name not in op.attrs]:
        raise ValueError(f"the op '{op.name}' lacks its attribute '{missing[0]}'")


def _count(op: Op, arguments: Iterable[Any]) -> int:
    """An argument is one tensor, or as many as an attribute says."""
    count = 0
    for argument in arguments:
        if argument.number_attr:
            count += op.attr(argument.number_attr)
        elif argument.type_list_attr:
            count += len(op.attr(argument.type_list_attr, ()))
        else:
            count += 1
    return count


def _port(entry: Any) -> Port:
    return Port(_text(entry["name"]), _tensor(entry["tensor"]), _dims(entry["dims"], str))


def _tensor(entry: Any) -> Tensor:
    name, dtype, shape = entry
    return Tensor(_text(name), tf.as_dtype(_text(dtype)), _dims(shape))


def _dims(entry: Any, *others: type) -> Any:
    if entry is not None and not all(
        dim is None or isinstance(dim, others) or (type(dim) is int and dim >= 0) for dim in entry
    ):
        raise ValueError(f"{entry!r:.80} is no shape")
    return None if entry is None else tuple(entry)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.80} is no text")
    return value
