"""Finds the lists whose elements may differ in length, and gives each two plain tensors in its place.

A list is usually held as its stacked elements, which must then have one shape. They need not in a list that is split,
concatenated, or only read one by one. Such a list is held as its `rows`, which are its elements concatenated, and the
`lengths` of those elements. Conditions and loops then carry the two like any other tensors. `ops/uneven_lists.py`
lowers the ops that use them.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.program.edit import arguments_of, rewritten, tensors_of
from tb_onnx_names.program.program import Body, Op, Tensor, walk

PREFIX = "Uneven"
"""Goes before the type of an op on such a list."""
_CONCATENATING = ("TensorListConcat", "TensorListConcatV2")
_WRITING = {
    "TensorListSetItem": (2, 0),
    "TensorListPushBack": (1, 0),
    "TensorListSplit": (0, 0),
    "TensorListFromTensor": (0, 1),
    "TensorListScatterIntoExistingList": (1, 1),
}
"""Which input of an op holds the elements that it writes, and how many axes that has before an element's."""

_Parts = Mapping[str, tuple[Tensor, Tensor]]
"""The rows and the lengths of each uneven list, by the name of its tensor."""


def with_uneven_lists(body: Body) -> Body:
    """The ops keep their names, so that nodes stand for them as usual."""
    ops = list(walk(body.ops))
    on_lists = [op for op in ops if op.type.startswith("TensorList")]
    if not on_lists:
        return body
    tensors, parts = tensors_of(body), {}
    for family in _families(ops, tensors):
        users = [op for op in on_lists if not family.isdisjoint([*op.inputs, *(tensor.name for tensor in op.outputs)])]
        if rows := _rows_if_uneven(users, tensors):
            for name in family:
                parts[name] = rows._replace(name=f"{name} (rows)"), Tensor(f"{name} (lengths)", tf.int64, (None,))
    return replace(body, ops=rewritten(body.ops, lambda op: _in_parts(op, parts))) if parts else body


def _families(ops: Sequence[Op], tensors: Mapping[str, Tensor]) -> Iterator[set[str]]:
    """Each set holds the tensors that are states of one list."""
    neighbours = defaultdict(set)
    for op in ops:
        for one, other in _handed_on(op):
            if tensors[one].dtype == tensors[other].dtype == tf.variant:
                neighbours[one].add(other)
                neighbours[other].add(one)
    left = {name for name, tensor in tensors.items() if tensor.dtype == tf.variant}
    while left:
        family, pending = set(), [left.pop()]
        while pending:
            family.add(name := pending.pop())
            pending += neighbours[name] - family
        left -= family
        yield family


def _handed_on(op: Op) -> list[tuple[str, str]]:
    """The pairs of tensors that are one list before and after the op, if they are lists at all."""
    outputs = [tensor.name for tensor in op.outputs]
    pairs = [] if op.type == "If" else list(zip(op.inputs, outputs, strict=False))
    for role, body in op.bodies.items():
        pairs += zip(arguments_of(op), (tensor.name for tensor in body.inputs), strict=True)
        if role != "cond":
            pairs += zip(body.outputs, outputs, strict=True)
    return pairs


def _rows_if_uneven(users: Sequence[Op], tensors: Mapping[str, Tensor]) -> Tensor | None:
    """The type and shape of the rows of the list that these ops use. None if it can be held stacked."""
    shapes, written = [], None
    for op in users:
        if op.type in _WRITING:
            index, outer = _WRITING[op.type]
            written = tensors[op.inputs[index]]
            if written.shape is not None:
                shapes.append(written.shape[outer:])
    if written is None or not shapes or () in shapes:  # Scalars have no length that could differ.
        return None
    lengths, *inner = (set(sizes) for sizes in zip(*shapes, strict=False))
    kinds = {op.type for op in users}
    is_read_one_by_one = {"TensorListSetItem", "TensorListGetItem"} <= kinds and "TensorListStack" not in kinds
    may_differ = is_read_one_by_one or not kinds.isdisjoint(_CONCATENATING)
    has_one_length = len(lengths) == 1 and None not in lengths
    if "TensorListSplit" not in kinds and (has_one_length or not may_differ):
        return None
    fixed = [next((size for size in sizes if size is not None), None) for sizes in inner]
    return written._replace(shape=(None, *fixed))


def _in_parts(op: Op, parts: _Parts) -> list[Op]:
    """The op, with the two parts wherever it had such a list."""

    def names(old: Sequence[str]) -> tuple[str, ...]:
        new: list[str] = []
        for name in old:
            new += [part.name for part in parts[name]] if name in parts else [name]
        return tuple(new)

    def tensors(old: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(new for tensor in old for new in parts.get(tensor.name, [tensor]))

    inputs, outputs = names(op.inputs), tensors(op.outputs)
    bodies = {role: Body(tensors(body.inputs), body.ops, names(body.outputs)) for role, body in op.bodies.items()}
    if (inputs, outputs) == (op.inputs, op.outputs):
        return [op]
    if op.type == "Identity":
        return [replace(op, inputs=(name,), outputs=(tensor,)) for name, tensor in zip(inputs, outputs, strict=True)]
    kind = op.type if op.bodies or op.type == "IdentityN" else PREFIX + op.type
    return [replace(op, type=kind, inputs=inputs, outputs=outputs, bodies=bodies)]
