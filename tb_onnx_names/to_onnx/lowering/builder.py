"""Lowers ops one at a time, so that every node is made on behalf of exactly one op."""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from tb_onnx_names.program.edit import through_identities
from tb_onnx_names.program.program import Body, Op, Tensor
from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Draft, Held, Node, Origin, Unsupported, Value
from tb_onnx_names.to_onnx.lowering import constants, through_tf2onnx
from tb_onnx_names.to_onnx.lowering.dtypes import NOT_ON_COMPLEX, is_plain, kind_of, onnx_type, value_for
from tb_onnx_names.to_onnx.lowering.exactness import Exactness
from tb_onnx_names.to_onnx.lowering.registry import BY_KIND, HANDLERS, TAKE_COMPLEX

UNSUPPORTED = "Unsupported"
"""The type of a node that stands in for what could not be lowered. It is a refusal only if it is still read."""


def refuse(node: Node, reason: str) -> None:
    """Turns a node that will not do into such a stand-in."""
    node.op_type = UNSUPPORTED
    node.attributes["reason"] = ir.AttrString("reason", reason)


class OpBuilder(Builder):
    """The builder that a handler gets. It also knows the ops before this one."""

    def __init__(self, draft: Draft, graph: ir.Graph, exactness: Exactness) -> None:
        super().__init__(draft, graph, Origin("", "", ""))
        self.exactness = exactness
        self.values: dict[str, Value] = {}
        """By the name of TensorFlow's tensor, like the next two."""
        self.tensors: dict[str, Tensor] = {}
        self.makers: dict[str, Op] = {}
        self._in_definition = False

    def maker(self, tensor: str, *op_types: str) -> Op | None:
        """The op that makes a tensor, looking through Identity ops, if it has one of these types."""
        op = self.makers.get(through_identities(self.makers, tensor))
        return op if op is not None and op.type in op_types else None

    def absorb(self, *ops: Op) -> None:
        """Says that the nodes made from now on also do the work of these earlier ops."""
        if not self._in_definition:
            self.fused += tuple(op.name for op in ops)

    def stand_for(self, op: Op) -> None:
        """Says that the nodes made from now on stand for this earlier op, and absorb the present one."""
        if not self._in_definition:
            self.origin, self.fused = Origin(op.name, op.type, op.scope), (*self.fused, self.origin.op)

    def lower(self, body: Body, inputs: Sequence[Value], definition: bool = False) -> list[Value]:
        """Adds a body's nodes to this graph. Those of a composite's definition all stand for the composite."""
        outer = dict(self.__dict__)
        self.values = {tensor.name: value for tensor, value in zip(body.inputs, inputs, strict=True)}
        self.tensors = {tensor.name: tensor for tensor in body.inputs}
        self.makers = {}
        self._in_definition |= definition
        try:
            for op in body.ops:
                self._lower_op(op)
            return [self.values[name] for name in body.outputs]
        finally:
            self.__dict__.update(outer)

    def _lower_op(self, op: Op) -> None:
        if not self._in_definition:
            self.origin, self.fused = Origin(op.name, op.type, op.scope), ()
        inputs = [self.values[name] for name in op.inputs]
        reason = "the model reads one of its outputs that ONNX cannot compute"
        try:
            outputs = self._outputs(op, inputs)
        except Unsupported as error:
            outputs, reason = [], str(error)
        if outputs and not self._in_definition and all(value is not None and value.constant for value in outputs):
            self.draft.folded.add(op.name)
        for index, tensor in enumerate(op.outputs):
            value = outputs[index] if index < len(outputs) else None
            if value is None:
                why = f"its {op.type} op is refused, as {reason}" if self._in_definition else reason
                (value,) = self.add(UNSUPPORTED, inputs, [ir.AttrString("reason", why)], [value_for(tensor)])
            if is_plain(tensor.dtype):
                value = self.cast(value, onnx_type(tensor.dtype))
                value.dims = _merged(value, tensor)
                if not self._in_definition:
                    value.holds.append(Held(tensor.name))
            self.values[tensor.name], self.tensors[tensor.name], self.makers[tensor.name] = value, tensor, op

    def _outputs(self, op: Op, inputs: list[Value]) -> Sequence[Any]:
        outputs = constants.fold(self, op, inputs)
        tensors = (*op.outputs, *(self.tensors[name] for name in op.inputs))
        kind = max((kind_of(tensor.dtype) for tensor in tensors), default="")
        if outputs is NotImplemented and (kind, op.type) in BY_KIND:
            outputs = BY_KIND[kind, op.type](self, op, *inputs)
        if outputs is NotImplemented and op.type in HANDLERS:
            if kind == "complex" and op.type not in TAKE_COMPLEX:
                raise Unsupported(NOT_ON_COMPLEX)
            outputs = HANDLERS[op.type](self, op, *inputs)
        if outputs is NotImplemented and op.definition:
            outputs = self.lower(op.definition(), inputs, definition=True)
        if outputs is NotImplemented:
            outputs = through_tf2onnx.lower(self, op, inputs)
        return [outputs] if isinstance(outputs, Value) else outputs


def _merged(value: Value, tensor: Tensor) -> Any:
    if value.dims is None or tensor.shape is None or value.dims == tensor.shape:
        return tensor.shape if value.dims is None else value.dims
    pairs = list(zip(value.dims, tensor.shape, strict=False))
    if len(value.dims) != len(tensor.shape) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        return tensor.shape
    return tuple(ours if theirs is None else theirs for ours, theirs in pairs)
