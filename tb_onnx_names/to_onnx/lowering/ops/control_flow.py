"""Conditions and loops. ONNX subgraphs can read outer values, so only what a loop changes is carried through it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import onnx_ir as ir
import tensorflow as tf

from tb_onnx_names.program.edit import arguments_of, producers, tensors_of, through_identities
from tb_onnx_names.program.program import Body, Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import value_for
from tb_onnx_names.to_onnx.lowering.ops import lists
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("If", complex_too=True)
def condition(b: OpBuilder, op: Op, predicate: Value, *arguments: Value) -> Any:
    predicate = b.cast(predicate, ir.DataType.BOOL)
    if predicate.array is not None:
        return b.lower(op.bodies["then_branch" if predicate.array.item() else "else_branch"], arguments)
    graphs = []
    for name in ("then_branch", "else_branch"):
        inner = b.body()
        graphs.append(inner.finish(inner.lower(op.bodies[name], [_alias(inner, each) for each in arguments])))
    return b.branch(predicate, *graphs)


@lowers("While", complex_too=True)
def loop(b: OpBuilder, op: Op, *initial: Value) -> Any:
    body = _LoopBody(op.bodies["body"])
    writes = {i: body.write_in_order(i, initial) for i in range(len(initial))}
    stacked = {i: write for i, write in writes.items() if write and _is_fresh(b, op, i)}
    carried = [i for i in range(len(initial)) if i not in stacked and not body.leaves_alone(i)]

    starts, state = list(initial), list(initial)
    for i in carried:
        tensor = body.body.inputs[i]
        state[i] = value_for(tensor)
        if tensor.dtype == tf.variant:
            starts[i] = lists.with_rank(b, initial[i], body.element_rank(i))
            state[i] = Value(starts[i].elem, (None,) * starts[i].rank)
    inner, _, _ = b.loop_body(*(state[i] for i in carried))
    state = [value if i in carried else _alias(inner, value) for i, value in enumerate(state)]
    # The item that is written stands in for its list, and the Loop node for the write.
    outputs = tuple(stacked[i].inputs[2] if i in stacked else name for i, name in enumerate(body.body.outputs))
    after = inner.lower(replace(body.body, outputs=outputs), state)
    again = _test(inner, op, [state[i] if i in stacked else value for i, value in enumerate(after)])
    graph = inner.finish([again, *(after[i] for i in [*carried, *stacked])])

    first = _test(b, op, starts)
    b.absorb(*stacked.values())
    made = b.loop(None, first, [starts[i] for i in carried], graph)
    b.fused = ()
    results = dict(zip([*carried, *stacked], made, strict=True))
    for i in carried:
        if body.body.inputs[i].dtype == tf.variant:
            results[i].dims = after[i].dims
    for i, write in stacked.items():  # A loop may stop before its list is full.
        count = b.size(initial[i], 0)
        grows = write.attr("resize_if_index_out_of_bounds")
        results[i] = lists.padded(b, results[i], b.Max(count, b.size(results[i], 0)) if grows else count)
    return [results.get(i, value) for i, value in enumerate(initial)]


def _alias(inner: OpBuilder, outer: Value) -> Value:
    """An outer value under another identity, since what a body assumes of its shape need not hold outside."""
    if outer.constant:
        return Value(outer.elem, outer.dims, outer.constant)
    return inner.Identity(outer)


def _test(b: OpBuilder, op: Op, state: Sequence[Value]) -> Value:
    (result,) = b.lower(op.bodies["cond"], state)
    return b.cast(result if result.dims == () else b.Reshape(result, []), ir.DataType.BOOL)


def _is_fresh(b: OpBuilder, op: Op, index: int) -> bool:
    """Whether a list enters the loop unwritten, and the loop's condition does not read it."""
    test = op.bodies["cond"]
    unread = all(test.inputs[index].name not in each.inputs for each in test.ops)
    return unread and b.maker(op.inputs[index], "TensorListReserve") is not None


class _LoopBody:
    """What a body does with each loop variable."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self._makers = producers(body.ops)
        self._positions = {tensor.name: i for i, tensor in enumerate(body.inputs)}
        read = [*body.outputs, *(name for op in body.ops if op.type != "Identity" for name in op.inputs)]
        self._readers = Counter(map(self._source, read))

    def leaves_alone(self, index: int) -> bool:
        return self._variable(self.body.outputs[index]) == index

    def write_in_order(self, index: int, initial: Sequence[Value]) -> Op | None:
        """The op that writes a list at 0, 1, 2 and so on, if nothing else in the body touches that list."""
        write = self._makers.get(self._source(self.body.outputs[index]))
        if write is None or write.type != "TensorListSetItem" or self._variable(write.inputs[0]) != index:
            return None
        if write.attr("element_dtype") == tf.string:  # ONNX Runtime 1.20 crashes where a Loop stacks texts.
            return None
        counter = self._variable(write.inputs[1])
        if counter is None or self._readers[self.body.inputs[index].name] + self._readers[write.outputs[0].name] != 2:
            return None
        start, step = initial[counter].array, self._makers.get(self._source(self.body.outputs[counter]))
        if start is None or start != 0 or step is None or step.type not in ("Add", "AddV2"):
            return None
        one = self._makers.get(self._source(step.inputs[1]))
        counts = self._variable(step.inputs[0]) == counter and one and one.type == "Const" and one.attr("value") == 1
        return write if counts else None

    def element_rank(self, index: int) -> int:
        """The rank of what the body writes to a list, however deep in its own conditions and loops."""
        return _element_rank(self.body, self.body.inputs[index].name)

    def _source(self, tensor: str) -> str:
        return through_identities(self._makers, tensor)

    def _variable(self, tensor: str) -> int | None:
        return self._positions.get(self._source(tensor))


def _element_rank(body: Body, items: str) -> int:
    tensors = tensors_of(body)
    names, rank = {items}, 0
    for op in body.ops:
        if names.isdisjoint(op.inputs):
            continue
        if op.type in ("TensorListSetItem", "TensorListPushBack"):
            return len(tensors[op.inputs[-1]].shape or ())
        if op.type == "Identity":
            names.add(op.outputs[0].name)
        for inner in op.bodies.values():
            for name, tensor in zip(arguments_of(op), inner.inputs, strict=True):
                rank = max(rank, _element_rank(inner, tensor.name) if name in names else 0)
    return rank
