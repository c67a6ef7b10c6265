"""Rewrites `tf.map_fn` over ragged tensors, before lowering, so that its loop carries only plain tensors.

`map_fn` wraps each ragged row in a variant, and keeps those in lists. ONNX has no such value. So the loop is handed the
parts of each ragged input, and collects the parts of each ragged result. That takes four ops of our own, which
`ops/ragged.py` lowers. Each has the name of the op whose work it does. The ops on variants are left unread.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import names_beside, producers, tensor_like, tensors_of, through_identities
from tb_onnx_names.program.program import Body, Op, Tensor, walk


def without_ragged_variants(body: Body) -> Body:
    if not any(op.type == "RaggedTensorToVariant" for op in walk(body.ops)):
        return body
    return _rewritten(body, names_beside(body.ops))


def _rewritten(body: Body, names: Names) -> Body:
    for op in [op for op in body.ops if op.bodies]:
        changed = replace(op, bodies={role: _rewritten(inner, names) for role, inner in op.bodies.items()})
        body = _swapped(body, op, changed)
        for index in range(len(op.inputs) if op.type == "While" else 0):
            for rewrite in (_read_rows, _collect_rows):
                body = rewrite(body, producers(body.ops)[op.outputs[0].name], index, names)
    return body


def _read_rows(outer: Body, loop: Op, index: int, names: Names) -> Body:
    """If this variable of the loop is the list of a ragged tensor's rows, the body reads them from its parts."""
    encoder = _made_by(producers(outer.ops), loop.inputs[index], "TensorListFromTensor", "RaggedTensorToVariant")
    if encoder is None or not encoder.attr("batched_input"):
        return outer
    tensors, body = tensors_of(outer), loop.bodies["body"]
    parts = [tensor_like(tensors[name], names, encoder.name) for name in encoder.inputs]
    part_names, makers = [part.name for part in parts], producers(body.ops)
    for op in body.ops:
        read = _made_by(makers, op.inputs[0], "TensorListGetItem") if op.type == "RaggedTensorFromVariant" else None
        if read and through_identities(makers, read.inputs[0]) == body.inputs[index].name:
            body = _swapped(body, op, replace(op, type="RaggedRow", inputs=(read.inputs[1], *part_names)))
    return _swapped(outer, loop, _carrying(loop, body, encoder.inputs, parts, part_names, names))


def _collect_rows(outer: Body, loop: Op, index: int, names: Names) -> Body:
    """If this variable is the list of a ragged result's rows, the loop collects their lengths and values instead.

    Only `map_fn` makes such a list, and it writes the rows in order.
    """
    body, makers = loop.bodies["body"], producers(outer.ops)
    reserve = _made_by(makers, loop.inputs[index], "TensorListReserve")
    write = _made_by(producers(body.ops), body.outputs[index], "TensorListSetItem")
    encoder = write and _made_by(producers(body.ops), write.inputs[2], "RaggedTensorToVariant")
    if reserve is None or encoder is None or encoder.attr("batched_input"):
        return outer
    values = tensors_of(body)[encoder.inputs[-1]]
    if not values.shape:
        return outer
    like = [Tensor("", tf.int64, (None,))] * len(encoder.inputs) + [values._replace(shape=(None, *values.shape[1:]))]
    first, before, after = ([tensor_like(each, names, encoder.name) for each in like] for _ in range(3))

    inputs = (*(tensor.name for tensor in before), *encoder.inputs)
    body = _swapped(body, encoder, encoder, replace(encoder, type="RaggedAppend", inputs=inputs, outputs=tuple(after)))
    body = replace(body, outputs=(*body.outputs[:index], body.inputs[index].name, *body.outputs[index + 1 :]))
    changed = _carrying(loop, body, [each.name for each in first], before, [each.name for each in after], names)
    outer = _swapped(outer, loop, replace(reserve, type="RaggedNoRows", inputs=(), outputs=tuple(first)), changed)

    collected = tuple(tensor.name for tensor in changed.outputs[-len(like) :])
    for op in outer.ops:
        stack = _made_by(makers, op.inputs[0], "TensorListStack") if op.type == "RaggedTensorFromVariant" else None
        if stack and through_identities(makers, stack.inputs[0]) == loop.outputs[index].name:
            outputs = (*op.outputs[:-1], op.outputs[-1]._replace(shape=like[-1].shape))  # TensorFlow loses it.
            outer = _swapped(outer, op, replace(op, type="RaggedFromLengths", inputs=collected, outputs=outputs))
    return outer


def _carrying(
    loop: Op, body: Body, first: Sequence[str], before: Sequence[Tensor], after: Sequence[str], names: Names
) -> Op:
    """The loop with more variables: their first values, and what the body takes and gives for them."""
    test = loop.bodies["cond"]
    unread, last = ([tensor_like(each, names, loop.name) for each in before] for _ in range(2))
    bodies = {
        "cond": replace(test, inputs=(*test.inputs, *unread)),
        "body": Body((*body.inputs, *before), body.ops, (*body.outputs, *after)),
    }
    return replace(loop, inputs=(*loop.inputs, *first), outputs=(*loop.outputs, *last), bodies=bodies)


def _made_by(makers: Mapping[str, Op], tensor: str, *op_types: str) -> Op | None:
    """Goes back from a tensor through ops of these types, each by its first input, and gives the last of them."""
    op = makers.get(through_identities(makers, tensor))
    if op is None or op.type != op_types[0]:
        return None
    return _made_by(makers, op.inputs[0], *op_types[1:]) if op_types[1:] else op


def _swapped(body: Body, old: Op, *new: Op) -> Body:
    index = body.ops.index(old)
    return replace(body, ops=(*body.ops[:index], *new, *body.ops[index + 1 :]))
