"""Binds each variable of a stored graph to exactly one tensor of a checkpoint."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.program.edit import through_identities
from tb_onnx_names.program.program import Op, Program, Weights, fits
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.lazy_weights import LazyWeights
from tb_onnx_names.sources.tf_checkpoint import TensorFile


class Slot(NamedTuple):
    """A stored tensor, or the slice of one that a partitioned variable holds."""

    key: str
    part: str = ""
    """As a Saver writes it: the whole shape, then each axis as `start,length` or `-`. `10 4 0,5:-`"""


def bound_slots(graph: StoredGraph, program: Program, checkpoint: TensorFile) -> dict[str, Slot]:
    """By the name of the `Variable` op."""
    variables = [op for op in program.ops if op.type == "Variable"]
    slots = _candidates(variables, graph, checkpoint)
    if missing := [program.variables[name].name for name, found in slots.items() if not found]:
        used = {slot.key for found in slots.values() for slot in found}
        others = [entry.name for entry in checkpoint.entries.values() if entry.key not in used]
        held = f" It holds {listed(others)}." if others else ""
        remedy = "Choose the checkpoint of this graph with --weights."
        if not any(_restored(graph, name) for name in slots):
            remedy += " If a Saver renamed or joined the variables, export the .meta file that it wrote."
        raise ExportError(f"The checkpoint '{checkpoint.label}' has no value for {listed(missing)}.{held} {remedy}")
    for op in variables:
        _check(op, program.variables[op.name].name, slots[op.name], checkpoint)
    return {name: found[0] for name, found in slots.items()}


def refuse_borrowed(graph: StoredGraph, slots: Mapping[str, Slot], checkpoint: TensorFile) -> None:
    """Refuses a variable that a saver loads from another variable's key, though the checkpoint has its own.

    Such a saver may only start the training, as it does when it gives a student its teacher's weights. That is ruled
    out if a saver of the graph reads the variable's own key too: then that saver could have written the checkpoint.
    """
    borrowed = {
        name: slot.key
        for name, slot in slots.items()
        if slot.key != name and slot.key in graph.variables and name in checkpoint.entries
    }
    if not borrowed:
        return
    restored = {slot.key for name in graph.variables for slot in _restored(graph, name)}
    for name, key in borrowed.items():
        if name not in restored:
            raise ExportError(
                f"The variable '{name}' could be either of two tensors in '{checkpoint.label}'. One has its name, but "
                f"a Saver in the graph loads '{key}' into it. That Saver did not write this checkpoint. Export the "
                ".meta file that was saved with the checkpoint, or log the graph after making the Saver that writes it."
            )


def with_stored_shapes(graph: StoredGraph, checkpoint: TensorFile) -> StoredGraph:
    """A variable may be declared with free sizes, or with no shape. It gets the shape of its stored value."""
    shaped = {}
    for name, slots in _candidates(graph.vague_variables, graph, checkpoint).items():
        op = graph.variables[name]
        if len(slots) == 1 and fits(op.outputs[0].shape, shape := _stored_shape(slots[0], checkpoint)):
            shaped[op] = replace(op, outputs=(op.outputs[0]._replace(shape=shape),))
    return graph.with_ops([shaped.get(op, op) for op in graph.ops])


def stored_weights(checkpoint: TensorFile, slots: Mapping[str, Slot]) -> Weights:
    return LazyWeights({name: partial(_read, checkpoint, slot) for name, slot in slots.items()})


def restored_from(tensor: str, made_by: Mapping[str, Op]) -> Slot | None:
    """Where a tensor of a graph's own restoring ops is read from."""
    tensor = through_identities(made_by, tensor)
    restore = made_by.get(tensor)
    if not restore or restore.type != "RestoreV2" or is_warm_start(restore.inputs[0]):
        return None
    index = [output.name for output in restore.outputs].index(tensor)
    lists = [made_by[through_identities(made_by, name)].attrs.get("value") for name in restore.inputs[1:]]
    key, part = (_string(value.tensor.string_val, index) if value else "" for value in lists)
    return Slot(key, part)


def is_warm_start(prefix: str) -> bool:
    """Whether a restore op that reads this tensor is no saver's: it has the path of another checkpoint built in.

    `init_from_checkpoint` makes such initializers. Their keys are those of that other checkpoint.
    """
    return prefix.removesuffix(":0").endswith("/prefix")


def _candidates(variables: Sequence[Op], graph: StoredGraph, checkpoint: TensorFile) -> dict[str, list[Slot]]:
    """The graph's own savers say where each variable is stored. Without one, it is stored under its name."""
    if graph.keys is not None:
        return {op.name: [Slot(graph.keys[op.name])] for op in variables}
    by_name: dict[str, list[Slot]] = {}
    for entry in checkpoint.entries.values():
        by_name.setdefault(entry.name, []).append(Slot(entry.key))
    found = {}
    for op in variables:
        saved = [slot for slot in _restored(graph, op.name) if slot.key in checkpoint.entries]
        # A second saver that loads moving averages into the model does not make them the model's weights.
        own = [slot for slot in saved if slot.key == op.name]
        found[op.name] = own or saved or by_name.get(op.attr("shared_name") or op.name, [])
    return found


def _restored(graph: StoredGraph, variable: str) -> list[Slot]:
    """What the graph's savers load into a variable."""
    slots = [restored_from(value, graph.setup_made_by) for value in graph.assigned_to(variable)]
    return list(dict.fromkeys(slot for slot in slots if slot))


def _check(op: Op, name: str, slots: list[Slot], checkpoint: TensorFile) -> None:
    if len(slots) > 1:
        raise ExportError(
            f"The variable '{name}' could be any of {listed(slot.key for slot in slots)} in '{checkpoint.label}'. "
            "Give each variable a name of its own, and save again."
        )
    entry, (tensor,) = checkpoint.entries[slots[0].key], op.outputs
    shape = _stored_shape(slots[0], checkpoint)
    if tensor.dtype != entry.dtype:
        needed, held = f"the type {tensor.dtype.name}", entry.dtype.name
    elif not fits(op.outputs[0].shape, shape):
        needed, held = f"the shape {tensor.shape}", str(shape)
    else:
        return
    raise ExportError(
        f"The variable '{name}' needs {needed}, but '{checkpoint.label}' holds {held}. "
        "Choose another checkpoint with --weights."
    )


def _stored_shape(slot: Slot, checkpoint: TensorFile) -> tuple[int, ...]:
    whole = checkpoint.entries[slot.key].shape
    return np.broadcast_to(0, whole)[_slices(slot.part)].shape if slot.part else whole


def _read(checkpoint: TensorFile, slot: Slot) -> np.ndarray:
    value = checkpoint.read(slot.key)
    return np.ascontiguousarray(value[_slices(slot.part)]) if slot.part else value


def _slices(part: str) -> tuple[slice, ...]:
    extents = [axis.partition(",") for axis in part.rpartition(" ")[2].split(":")]
    return tuple(slice(int(start), int(start) + int(length)) if length else slice(None) for start, _, length in extents)


def _string(values: list[bytes], index: int) -> str:
    """A stored tensor repeats its last value."""
    return values[min(index, len(values) - 1)].decode(errors="replace") if values else ""
