"""Small tools for making, renaming and walking the ops of a Program."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.names import Names
from tb_onnx_names.program.program import Body, Op, Port, Program, Tensor, walk

REFUSAL = "_refusal"
"""An attribute that says why an op cannot be exported. It counts only if the op is still there after the cut."""


def names_beside(ops: Iterable[Op]) -> Names:
    """Hands out names that none of these ops has, nor any op or argument of their bodies."""
    everything = list(walk(ops))
    arguments = [op_of(tensor.name) for op in everything for body in op.bodies.values() for tensor in body.inputs]
    return Names([*(op.name for op in everything), *arguments])


def tensor_like(tensor: Tensor, names: Names, wanted: str) -> Tensor:
    """A new tensor of the same type and shape."""
    return tensor._replace(name=names.take(wanted) + ":0")


def as_outputs_of(name: str, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """Tensors of the same types and shapes, named as the outputs of the op `name`."""
    return tuple([tensor._replace(name=f"{name}:{index}") for index, tensor in enumerate(tensors)])


def op_of(tensor: str) -> str:
    return tensor.rpartition(":")[0]


def port_name(tensor: str) -> str:
    """`split` for `split:0`, and `split_1` for `split:1`."""
    return tensor.removesuffix(":0").replace(":", "_")


def port_for(tensor: Tensor) -> Port:
    return Port(port_name(tensor.name), tensor)


def with_tensor(port: Port, name: str) -> Port:
    """The same port, on another tensor of the same type and shape."""
    return replace(port, tensor=port.tensor._replace(name=name))


def with_ops(program: Program, ops: tuple[Op, ...]) -> Program:
    """The program with other ops, whose shapes its outputs take on."""
    tensors = tensors_of(replace(program.body, ops=ops))
    outputs = []
    for port in program.outputs:
        tensor = tensors[port.tensor.name]
        outputs.append(port if tensor == port.tensor else Port(port.name, tensor))
    variables = {op.name: program.variables[op.name] for op in ops if op.name in program.variables}
    return replace(program, ops=ops, outputs=tuple(outputs), variables=variables)


def state_names(path: str, count: int) -> list[tuple[str, str]]:
    """The input and the output for each state of a layer, such as `memory/state_h` and `memory/next_state_h`."""
    suffixes = {1: [""], 2: ["_h", "_c"]}.get(count) or [f"_{index}" for index in range(count)]
    return [(join(path, f"state{suffix}"), join(path, f"next_state{suffix}")) for suffix in suffixes]


def is_state_name(name: str) -> bool:
    """Whether `state_names` gives such a name to an input."""
    return re.fullmatch(r".+/state(_h|_c|_\d+)?", name) is not None


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))


def attributes(**values: tf.DType | str | bool | int) -> dict[str, AttrValue]:
    """Encodes dtypes, text, switches and whole numbers."""
    encoded = {}
    for key, value in values.items():
        if isinstance(value, tf.DType):
            encoded[key] = AttrValue(type=value.as_datatype_enum)
        elif isinstance(value, str):
            encoded[key] = AttrValue(s=value.encode())
        else:
            encoded[key] = AttrValue(b=value) if isinstance(value, bool) else AttrValue(i=value)
    return encoded


def constant(name: str, scope: str, value: ArrayLike, dtype: tf.DType | None = None) -> Op:
    proto = tf.make_tensor_proto(value, dtype)
    output = Tensor(name + ":0", tf.as_dtype(proto.dtype), np.shape(value))
    return Op(name, "Const", scope, (), (output,), {"value": AttrValue(tensor=proto), **attributes(dtype=output.dtype)})


def identity(name: str, scope: str, source: str, output: Tensor) -> Op:
    return Op(name, "Identity", scope, (source,), (output,), attributes(T=output.dtype))


def refused(op: Op, reason: str) -> Op:
    return replace(op, attrs={**op.attrs, **attributes(**{REFUSAL: reason})})


def producers(ops: Iterable[Op]) -> dict[str, Op]:
    return {tensor.name: op for op in ops for tensor in op.outputs}


def inputs_of(ops: Iterable[Op]) -> set[str]:
    return {name for op in ops for name in op.inputs}


def outputs_of(ops: Iterable[Op]) -> list[str]:
    return [tensor.name for op in ops for tensor in op.outputs]


def readers(ops: Iterable[Op]) -> dict[str, list[Op]]:
    found: dict[str, list[Op]] = {}
    for op in ops:
        for name in op.inputs:
            found.setdefault(name, []).append(op)
    return found


def upstream(made_by: Mapping[str, Op], tensors: Iterable[str], stop: Container[str] = ()) -> set[Op]:
    """The ops that `tensors` are computed by, looking no further than the tensors in `stop`."""
    return set(ordered(made_by, tensors, stop))


def downstream(read_by: Mapping[str, Sequence[Op]], tensors: Iterable[str], stop: Container[str] = ()) -> set[Op]:
    """The ops that are computed from `tensors`, short of ops whose type is in `stop`."""
    found: set[Op] = set()
    pending = list(tensors)
    while pending:
        for op in read_by.get(pending.pop(), ()):
            if op not in found and op.type not in stop:
                found.add(op)
                pending += [tensor.name for tensor in op.outputs]
    return found


def rewired(ops: Iterable[Op], instead: Mapping[str, str]) -> list[Op]:
    """The same ops, reading other tensors."""
    return [
        replace(op, inputs=tuple(instead.get(name, name) for name in op.inputs))
        if any(name in instead for name in op.inputs)
        else op
        for op in ops
    ]


def rewritten(ops: Iterable[Op], rewrite: Callable[[Op], Iterable[Op]]) -> tuple[Op, ...]:
    """Replaces each op, in bodies too, by what `rewrite` gives for it."""
    result: list[Op] = []
    for op in ops:
        if op.bodies:
            bodies = {key: Body(b.inputs, rewritten(b.ops, rewrite), b.outputs) for key, b in op.bodies.items()}
            op = replace(op, bodies=bodies)
        result += rewrite(op)
    return tuple(result)


def arguments_of(op: Op) -> tuple[str, ...]:
    """The inputs that an `If` or a `While` hands to its bodies."""
    return op.inputs[1:] if op.type == "If" else op.inputs


def ordered(made_by: Mapping[str, Op], tensors: Iterable[str], stop: Container[str] = ()) -> list[Op]:
    """Like `upstream`, with each op after those that it reads."""
    found: list[Op] = []
    seen: set[Op] = set()
    # A name is a tensor to look into. An op has had its inputs looked into, and is next.
    pending: list[str | Op] = [*reversed(list(tensors))]
    while pending:
        item = pending.pop()
        if isinstance(item, Op):
            found.append(item)
        elif item not in stop and (op := made_by.get(item)) and op not in seen:
            seen.add(op)
            pending += [op, *op.inputs[::-1]]
    return found


def tensors_of(body: Body) -> dict[str, Tensor]:
    """Every tensor by its name, in inner bodies too."""
    ops = list(walk(body.ops))
    arguments = [tensor for op in ops for inner in op.bodies.values() for tensor in inner.inputs]
    results = [tensor for op in ops for tensor in op.outputs]
    return {tensor.name: tensor for tensor in (*body.inputs, *arguments, *results)}


def through_identities(made_by: Mapping[str, Op], name: str) -> str:
    while (op := made_by.get(name)) and op.type == "Identity":
        name = op.inputs[0]
    return name


def invariants(loop: Op) -> list[bool]:
    """For each loop variable of a `While`, whether the body hands it on unchanged."""
    body = loop.bodies["body"]
    made_by = producers(body.ops)
    return [through_identities(made_by, out) == t.name for t, out in zip(body.inputs, body.outputs, strict=True)]
