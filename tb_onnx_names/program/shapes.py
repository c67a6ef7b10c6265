"""Static shapes, from TensorFlow's own shape functions, for graphs that store none or whose inputs were narrowed."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.node_def_pb2 import NodeDef

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import REFUSAL, downstream, invariants, readers, rewritten
from tb_onnx_names.program.program import Body, Op, Shape, Tensor, walk
from tb_onnx_names.program.tf_private import op_definition, static_shape

_LARGEST_SHAPE_CONSTANT = 256


class _Items(NamedTuple):
    """What is known of a TensorList."""

    length: int | None
    shape: Shape = None
    is_written: bool = False


def common(first: Shape, second: Shape) -> Shape:
    """What holds of both shapes."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def is_vague(ops: Iterable[Op]) -> bool:
    """Whether inference might tell more than that the first dimension is free."""
    tensors = (tensor for op in walk(ops) for tensor in op.outputs if tensor.dtype != tf.variant)
    return any(tensor.shape is None or None in tensor.shape[1:] for tensor in tensors)


def with_shapes(ops: Iterable[Op], inputs: Iterable[Tensor], *, strict: bool = True) -> tuple[Op, ...]:
    """Adds to the shapes that the ops have. Unless `strict`, an op that cannot take its inputs keeps its own."""
    return _Inference(inputs, strict=strict).run(ops)


def without_sizes(ops: Sequence[Op], inputs: Iterable[str]) -> tuple[Op, ...]:
    """Keeps only the rank of what is computed from `inputs`, for when one of their sizes changes."""
    affected = {op.name for op in walk(downstream(readers(ops), inputs))}

    def ranked(tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        return tuple(tensor._replace(shape=tensor.shape and (None,) * len(tensor.shape)) for tensor in tensors)

    def forget(op: Op) -> list[Op]:
        if op.name not in affected or op.type == "Const":
            return [op]
        bodies = {key: replace(body, inputs=ranked(body.inputs)) for key, body in op.bodies.items()}
        return [replace(op, outputs=ranked(op.outputs), bodies=bodies)]

    return rewritten(ops, forget)


class _Inference:
    """Rebuilds ops in a scratch graph, without their weights. A loop's body is run again until its shapes hold."""

    def __init__(self, inputs: Iterable[Tensor], *, strict: bool) -> None:
        self._graph = tf.Graph()
        self._strict = strict
        self._lists: dict[str, _Items] = {}
        self._live = {tensor.name: self._placeholder(tensor) for tensor in inputs}

    def run(self, ops: Iterable[Op]) -> tuple[Op, ...]:
        result = []
        for op in ops:
            if op.bodies:
                op = self._run_if(op) if op.type == "If" else self._run_while(op)
            else:
                self._run_op(op)
            result.append(replace(op, outputs=self._found(op.outputs)))
        return tuple(result)

    def _run_op(self, op: Op) -> None:
        inputs = [self._live[name] for name in op.inputs]
        try:
            if _is_opaque(op):
                results = [self._placeholder(tensor) for tensor in op.outputs]
            else:
                results = self._build(op.type, {k: v for k, v in op.attrs.items() if k[0] != "_"}, inputs)
            if op.type == "Lookup":
                results[0].set_shape(inputs[0].shape.concatenate(inputs[2].shape[1:]))
            for tensor, result in zip(op.outputs, results, strict=False):
                self._bind(tensor, result)
            self._follow_list(op, inputs, results)
        except (ValueError, TypeError) as error:
            if self._strict:
                shapes = " and ".join(str(tensor.shape) for tensor in inputs)
                cause = str(error).partition(" for '{{")[0].rstrip(".")
                raise ExportError(
                    f"The op '{op.name}' ({op.type}) cannot take inputs of the shapes {shapes}: {cause}. "
                    "Check the shapes given with --shape, and that the weights belong to this graph."
                ) from error
            self._live |= {tensor.name: self._placeholder(tensor) for tensor in op.outputs}

    def _follow_list(self, op: Op, inputs: list[tf.Tensor], results: Sequence[tf.Tensor]) -> None:
        """TensorFlow does not carry the shape of what was written to a list on to what is read from it."""
        items = self._lists.get(op.inputs[0]) if op.inputs else None
        if op.type == "TensorListReserve":
            with self._graph.as_default():
                items = _Items(tf.raw_ops.Fill(dims=tf.raw_ops.Pack(values=[inputs[1]]), value=0).shape[0])
        elif op.type == "TensorListFromTensor":
            shape = static_shape(inputs[0])
            items = _Items(shape[0], shape[1:], True) if shape else _Items(None, None, True)
        elif items and op.type == "TensorListSetItem":
            length = None if op.attr("resize_if_index_out_of_bounds") else items.length
            items = _either(items, _Items(length, static_shape(inputs[2]), True))
        elif op.type != "Identity":
            if items and items.shape is not None and op.type in ("TensorListGetItem", "TensorListStack"):
                results[0].set_shape(items.shape if op.type == "TensorListGetItem" else (items.length, *items.shape))
            return
        self._set_list(op.outputs[0].name, items)

    def _run_if(self, op: Op) -> Op:
        # A branch that these shapes rule out need not be able to take them.
        strict, self._strict = self._strict, False
        bodies = {}
        for key, body in op.bodies.items():
            for tensor, name in zip(body.inputs, op.inputs[1:], strict=True):
                self._live[tensor.name] = self._live[name]
                self._set_list(tensor.name, self._lists.get(name))
            bodies[key] = Body(self._found(body.inputs), self.run(body.ops), body.outputs)
        self._strict = strict
        for tensor, first, second in zip(op.outputs, *(body.outputs for body in bodies.values()), strict=True):
            self._declare(tensor, common(self._shape(first), self._shape(second)))
            self._set_list(tensor.name, _either(self._lists.get(first), self._lists.get(second)))
        return replace(op, bodies=bodies)

    def _run_while(self, op: Op) -> Op:
        """Widens each loop variable's shape until the body keeps it."""
        unchanged = invariants(op)
        state = [(self._shape(name), self._lists.get(name)) for name in op.inputs]

        def enter(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
            for tensor, name, is_unchanged, (shape, items) in zip(tensors, op.inputs, unchanged, state, strict=True):
                if is_unchanged:
                    self._live[tensor.name] = self._live[name]
                else:
                    self._declare(tensor, shape)
                self._set_list(tensor.name, items)
            return self._found(tensors)

        def run(body: Body) -> Body:
            return Body(enter(body.inputs), self.run(body.ops), body.outputs)

        while True:
            body = run(op.bodies["body"])
            widened = [
                (common(shape, self._shape(name)), _either(items, self._lists.get(name)))
                for (shape, items), name in zip(state, body.outputs, strict=True)
            ]
            if widened == state:
                break
            state = widened
        cond = run(op.bodies["cond"])
        enter(op.outputs)
        return replace(op, bodies={"cond": cond, "body": body})

    def _declare(self, tensor: Tensor, shape: Shape) -> None:
        live = self._live[tensor.name] = self._placeholder(tensor)
        if live.shape.is_compatible_with(shape):
            live.set_shape(shape)

    def _bind(self, tensor: Tensor, live: tf.Tensor) -> None:
        if tensor.shape is not None:
            live.set_shape(tensor.shape)
        self._live[tensor.name] = live

    def _set_list(self, name: str, items: _Items | None) -> None:
        if items:
            self._lists[name] = items
        else:
            self._lists.pop(name, None)

    def _shape(self, name: str) -> Shape:
        return static_shape(self._live[name])

    def _found(self, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        return tuple(tensor._replace(shape=self._shape(tensor.name)) for tensor in tensors)

    def _placeholder(self, tensor: Tensor) -> tf.Tensor:
        attrs = {"dtype": AttrValue(type=tensor.dtype.as_datatype_enum)}
        attrs["shape"] = AttrValue(shape=tf.TensorShape(tensor.shape).as_proto())
        return self._build("Placeholder", attrs, [])[0]

    def _build(self, kind: str, attrs: dict[str, AttrValue], inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        node = NodeDef(name=self._graph.unique_name("op"), op=kind, attr=attrs)
        return tf.Operation.from_node_def(node, self._graph, inputs=inputs).outputs


def _either(first: _Items | None, second: _Items | None) -> _Items | None:
    """What holds of a list that may be either of two."""
    if not first or not second:
        return None
    written = [items.shape for items in (first, second) if items.is_written] or [None]
    length = first.length if first.length == second.length else None
    return _Items(length, common(written[0], written[-1]), first.is_written or second.is_written)


def _is_opaque(op: Op) -> bool:
    """Whether the op is not rebuilt, so that its outputs keep the shapes that they have."""
    if op.type == "Const":
        return math.prod(size or 0 for size in op.outputs[0].shape or ()) > _LARGEST_SHAPE_CONSTANT
    if op.type in ("Variable", "Placeholder") or op.definition or REFUSAL in op.attrs:
        return True
    op_def = op_definition(op.type)
    return not op_def or op_def.HasField("deprecation") or any("func" in attr.type for attr in op_def.attr)
