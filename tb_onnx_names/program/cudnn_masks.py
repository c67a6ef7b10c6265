"""Makes a stored cuDNN op right for any mask.

The op knows only each row's length, so Keras counts the mask and asserts that all padding is at the end. ONNX has no
assertion. Instead, the steps that count are moved to the front of their row before the op, and moved back after it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.names import Names
from tb_onnx_names.program import edit
from tb_onnx_names.program.flatten import definition_from
from tb_onnx_names.program.program import Op, Program, Tensor, walk


def with_any_mask(program: Program) -> Program:
    ops = list(walk(program.ops))
    if not any(op.type == "CudnnRNNV3" for op in ops):
        return program
    made_by, read_by, names = edit.producers(ops), edit.readers(ops), edit.names_beside(program.ops)
    tensors = edit.tensors_of(program.body)
    # By the name of the op that each goes before or after.
    packs: dict[str, Op] = {}
    unpacks: dict[str, Op] = {}

    def maker(tensor: str, op_type: str) -> Op | None:
        op = made_by.get(edit.through_identities(made_by, tensor))
        return op if op and op.type == op_type else None

    for op in ops:
        if op.type != "CudnnRNNV3" or op.attr("time_major"):
            continue
        count = maker(op.inputs[4], "Sum")  # The lengths of the rows.
        cast = count and maker(count.inputs[0], "Cast")
        if not cast or cast.attr("SrcT") != tf.bool:
            continue
        # Going backwards, Keras reverses each row up to its length, before the op and after it.
        mask, first = tensors[cast.inputs[0]], maker(op.inputs[0], "ReverseSequence") or op
        packs[first.name] = _composite(names, op, "PackSteps", _pack, [tensors[first.inputs[0]], mask])
        readers = read_by.get(op.outputs[0].name, [])
        ends = [reader for reader in readers if reader.type == "ReverseSequence"]
        if readers and first is op:
            ends = [op]
        for last in ends:
            unpacks[last.name] = _composite(names, op, "UnpackSteps", _unpack, [last.outputs[0], mask])
    instead = {unpack.inputs[0]: unpack.outputs[0].name for unpack in unpacks.values()}

    def rewrite(op: Op) -> list[Op]:
        steps = [op]
        if pack := packs.get(op.name):
            steps = [pack, replace(op, inputs=(pack.outputs[0].name, *op.inputs[1:]))]
        steps = edit.rewired(steps, instead)
        return [*steps, unpacks[op.name]] if op.name in unpacks else steps

    return replace(program, ops=edit.rewritten(program.ops, rewrite))


def _pack(steps: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    length = tf.shape(mask)[1]
    order = tf.argsort(tf.range(length) + tf.cast(~mask, tf.int32) * length, axis=1)
    return tf.gather(steps, order, batch_dims=1)


def _unpack(steps: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    places = tf.maximum(tf.cumsum(tf.cast(mask, tf.int32), axis=1) - 1, 0)
    return tf.where(mask[:, :, None], tf.gather(steps, places, batch_dims=1), tf.zeros([], steps.dtype))


def _composite(names: Names, beside: Op, kind: str, function: Callable[..., tf.Tensor], inputs: Sequence[Tensor]) -> Op:
    name = names.take(f"{beside.name}/{kind}")
    definition = definition_from(function, inputs, name)
    output = inputs[0]._replace(name=name + ":0")
    return Op(name, kind, beside.scope, tuple(each.name for each in inputs), (output,), definition=definition)
