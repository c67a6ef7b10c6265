"""Replaces handles by values: a variable's handle becomes its value, and a read of a table becomes a `Lookup`."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tb_onnx_names.names import Names
from tb_onnx_names.program import edit
from tb_onnx_names.program.draws import drawn_seed
from tb_onnx_names.program.edit import REFUSAL, attributes, constant, refused
from tb_onnx_names.program.program import Body, Op, Tensor, walk

PASSING = frozenset({"Identity", "Enter", "Switch"})
_WRITES = re.compile(
    r"(Resource)?(Assign|(Sparse)?Apply|StridedSliceAssign|CountUpTo|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max))\w*"
    r"|RngReadAndSkip|LookupTable(Insert|Remove)\w*"
)


class Table(NamedTuple):
    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray) -> "Table":
        """Sorted, since a hash table gives its entries in an order that differs from one process to the next."""
        order = np.argsort(keys, kind="stable")
        return cls(keys[order], values[order])


def origins(ops: Iterable[Op], handles: Iterable[str]) -> dict[str, str]:
    """For each tensor that is one of `handles`, or a copy of one, which one that is."""
    found = {name: name for name in handles}
    for op in walk(ops):
        if op.type in PASSING and op.inputs[0] in found:
            # The Identity of a reference variable is a read of it.
            if op.type != "Identity" or op.outputs[0].dtype == tf.resource:
                found |= {tensor.name: found[op.inputs[0]] for tensor in op.outputs}
        elif op.bodies:
            copies = [body.inputs for body in op.bodies.values()]
            if op.type == "While":
                copies.append(op.outputs)
            for name, *tensors in zip(edit.arguments_of(op), *copies, strict=True):
                if name in found and tensors[0].dtype == tf.resource:
                    found |= {tensor.name: found[name] for tensor in tensors}
    return found


def is_write(op: Op) -> bool:
    """Whether the op changes the variable or table that is its first input."""
    return _WRITES.fullmatch(op.type) is not None


def state_refusal(name: str, writer: Op) -> str:
    return (
        f"The result depends on '{name}', which the op '{writer.name}' ({writer.type}) changes at every call. An "
        "ONNX model keeps no state. Pass that value in and out as an argument, or cut with --input or --output."
    )


def to_values(
    ops: Sequence[Op], origin: Mapping[str, str], table_of: Callable[[str], Table | str | None]
) -> tuple[Op, ...]:
    """`origin` comes from `origins`. A variable's handle is the output of its `Variable` op, typed as the value.

    `table_of` gives the contents of a table by its handle, or why it cannot.
    """
    values = {op.outputs[0].name: op.outputs[0] for op in ops if op.type == "Variable"}
    names = edit.names_beside(ops)

    def retyped(tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        return tuple(
            values[origin[t.name]]._replace(name=t.name) if origin.get(t.name) in values else t for t in tensors
        )

    def convert(level: Iterable[Op]) -> tuple[Op, ...]:
        result: list[Op] = []
        contents: dict[str, list[Op]] = {}
        for op in level:
            handle = origin.get(op.inputs[0]) if op.inputs else None
            if op.bodies:
                bodies = {key: Body(retyped(b.inputs), convert(b.ops), b.outputs) for key, b in op.bodies.items()}
                result.append(replace(op, outputs=retyped(op.outputs), bodies=bodies))
            elif handle in values and REFUSAL not in op.attrs:
                result += _read(replace(op, outputs=retyped(op.outputs)), values[handle], names)
            elif handle and op.type.startswith(("LookupTableFind", "LookupTableSize")):
                result += _lookup(op, table_of(handle), contents.setdefault(handle, []), names)
            else:
                result.append(op)
        return tuple(result)

    return convert(ops)


def _read(op: Op, value: Tensor, names: Names) -> list[Op]:
    dtype, attrs = value.dtype, op.attrs
    match op.type:
        case "ReadVariableOp":
            return [edit.identity(op.name, op.scope, op.inputs[0], op.outputs[0])]
        case "ResourceGather":
            axis = constant(names.take(op.name + "/axis"), op.scope, op.attr("batch_dims"), tf.int32)
            attrs = {key: attrs[key] for key in ("batch_dims", "Tindices")} | attributes(Tparams=dtype, Taxis=tf.int32)
            return [axis, replace(op, type="GatherV2", inputs=(*op.inputs, axis.outputs[0].name), attrs=attrs)]
        case "ResourceGatherNd":
            attrs = attributes(Tparams=dtype, Tindices=op.attr("Tindices"), bad_indices_policy="")
            return [replace(op, type="GatherNd", attrs=attrs)]
        case "VariableShape":
            return [replace(op, type="Shape", attrs={**attrs, **attributes(T=dtype)})]
        case "VarIsInitializedOp" | "IsVariableInitialized":
            return [constant(op.name, op.scope, True)]
        case "RngReadAndSkip":  # The state of a tf.random.Generator: a counter of two numbers, and a key.
            return drawn_seed(op, [3], names)
    if op.type in PASSING:
        return [replace(op, attrs={**attrs, **attributes(T=dtype)})]
    return [refused(op, state_refusal(edit.op_of(value.name), op)) if is_write(op) else op]


def _lookup(op: Op, table: Table | str | None, contents: list[Op], names: Names) -> list[Op]:
    """`contents` keeps the table's constants for its other reads in the same body."""
    if not isinstance(table, Table):
        return [refused(op, table) if table else op]
    if op.type.startswith("LookupTableSize"):
        return [constant(op.name, op.scope, len(table.keys), tf.int64)]
    added = []
    if not contents:
        added = [
            constant(names.take(f"{op.name}/{part}"), op.scope, array, op.attr(attr))
            for part, array, attr in (("keys", table.keys, "Tin"), ("values", table.values, "Tout"))
        ]
        contents += added
    inputs = (op.inputs[1], *(part.outputs[0].name for part in contents), op.inputs[2])
    return [*added, replace(op, type="Lookup", inputs=inputs)]
