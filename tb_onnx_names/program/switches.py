"""Folds away what constant switches turn off: the other side of a conditional, and dropout at the rate 0."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tb_onnx_names.program.edit import (
    arguments_of,
    identity,
    invariants,
    producers,
    rewired,
    tensors_of,
    through_identities,
)
from tb_onnx_names.program.program import Body, Op, Shape, walk

SCALAR_OPS: dict[str, Callable[..., ArrayLike]] = {
    **dict.fromkeys(["Identity", "Squeeze", "StopGradient", "Cast"], lambda x: x),
    **dict.fromkeys(["Add", "AddV2"], operator.add),
    **dict.fromkeys(["Select", "SelectV2"], np.where),
    "Sub": operator.sub,
    "Mul": operator.mul,
    "RealDiv": np.divide,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "LogicalNot": np.logical_not,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
}


class Mask(NamedTuple):
    """Dropout's random choice of values to keep."""

    op: Op
    setting: str
    """The tensor that holds the rate, or in the oldest form the share to keep."""
    off: float
    """The value of `setting` at which nothing is dropped."""


def mask_of(op: Op, made_by: Mapping[str, Op]) -> Mask | None:
    """`tf.nn.dropout` has been written as `uniform >= rate`, and before that as `floor(keep + uniform)`."""
    if op.type == "GreaterEqual" and _is_uniform(op.inputs[0], made_by):
        return Mask(op, op.inputs[1], 0.0)
    total = made_by.get(op.inputs[0]) if op.type == "Floor" else None
    if total and total.type in ("Add", "AddV2") and _is_uniform(total.inputs[1], made_by):
        return Mask(op, total.inputs[0], 1.0)
    return None


def masks_in(ops: Sequence[Op]) -> list[Mask]:
    everything = list(walk(ops))
    if not any("RandomUniform" in op.type for op in everything):
        return []
    made_by = producers(everything)
    return [mask for op in everything if (mask := mask_of(op, made_by))]


def folded(body: Body) -> Body:
    """What is no longer needed is left for pruning."""
    return _Folder(body).fold(body)


class _Folder:
    def __init__(self, body: Body) -> None:
        self._made_by = producers(walk(body.ops))
        self._tensors = tensors_of(body)
        self._scalars: dict[str, np.ndarray] = {}
        self._all_kept: set[str] = set()
        """The masks of dropout that keep every value."""

    def fold(self, body: Body) -> Body:
        ops: list[Op] = []
        instead: dict[str, str] = {}
        self._fold(body.ops, instead, ops)
        return Body(body.inputs, tuple(ops), tuple(instead.get(name, name) for name in body.outputs))

    def _fold(self, level: Iterable[Op], instead: dict[str, str], ops: list[Op]) -> None:
        for op in level:
            (op,) = rewired([op], instead)
            if op.type == "If" and op.inputs[0] in self._scalars:
                taken = op.bodies["then_branch" if self._scalars[op.inputs[0]] else "else_branch"]
                instead |= {tensor.name: name for tensor, name in zip(taken.inputs, op.inputs[1:], strict=True)}
                self._fold(taken.ops, instead, ops)
                instead |= {t.name: instead.get(name, name) for t, name in zip(op.outputs, taken.outputs, strict=True)}
            elif op.bodies:
                ops.append(self._fold_bodies(op))
                instead |= _unaffected_results(ops[-1])
            else:
                self._evaluate(op)
                ops.append(self._selected(op) or self._without_dropout(op))
            self._made_by |= producers(ops[-1:])

    def _fold_bodies(self, op: Op) -> Op:
        unchanged = invariants(op) if op.type == "While" else [True] * len(arguments_of(op))
        for body in op.bodies.values():
            for tensor, name, is_unchanged in zip(body.inputs, arguments_of(op), unchanged, strict=True):
                if is_unchanged and name in self._scalars:
                    self._scalars[tensor.name] = self._scalars[name]
        return replace(op, bodies={key: self.fold(body) for key, body in op.bodies.items()})

    def _evaluate(self, op: Op) -> None:
        if not op.outputs or not ((dtype := op.outputs[0].dtype).is_floating or dtype.is_integer or dtype.is_bool):
            return
        if op.type == "Const" and op.outputs[0].shape == ():
            self._scalars[op.outputs[0].name] = op.attr("value")
        elif op.type in SCALAR_OPS and all(name in self._scalars for name in op.inputs):
            with np.errstate(all="ignore"):
                value = SCALAR_OPS[op.type](*(self._scalars[name] for name in op.inputs))
                self._scalars[op.outputs[0].name] = np.asarray(value).astype(dtype.as_numpy_dtype)
        elif op.type in ("LogicalAnd", "LogicalOr"):
            decisive = op.type == "LogicalOr"
            if any(self._scalars.get(name) == decisive for name in op.inputs) and self._are_flags(op.inputs):
                self._scalars[op.outputs[0].name] = np.asarray(decisive)

    def _are_flags(self, tensors: Iterable[str]) -> bool:
        """Whether all are known to be single booleans."""
        return all(name in self._scalars or self._shape(name) == () for name in tensors)

    def _selected(self, op: Op) -> Op | None:
        """`tf.where` on a constant flag hands on one side, unless the other may broadcast it to a larger shape."""
        if op.type not in ("Select", "SelectV2") or op.inputs[0] not in self._scalars:
            return None
        side = op.inputs[1 if self._scalars[op.inputs[0]] else 2]
        shapes = {self._shape(name) for name in op.inputs[1:]}
        if op.type == "SelectV2" and (len(shapes) > 1 or None in shapes):
            return None
        return identity(op.name, op.scope, side, op.outputs[0])

    def _shape(self, name: str) -> Shape:
        return self._tensors[name].shape if name in self._tensors else None

    def _without_dropout(self, op: Op) -> Op:
        mask, kept = mask_of(op, self._made_by), [name in self._all_kept for name in op.inputs]
        if (mask and self._scalars.get(mask.setting) == mask.off) or (op.type == "Cast" and kept[0]):
            self._all_kept.add(op.outputs[0].name)
        elif (op.type in ("Select", "SelectV2") and kept[0]) or (op.type == "Mul" and kept[1]):
            scaled = op.inputs[0 if op.type == "Mul" else 1]
            scaling = self._made_by.get(scaled)
            if scaling and scaling.type in ("Mul", "RealDiv", "Div") and self._scalars.get(scaling.inputs[1]) == 1:
                scaled = scaling.inputs[0]
            return identity(op.name, op.scope, scaled, op.outputs[0])
        return op


def _unaffected_results(op: Op) -> dict[str, str]:
    """The results of an `If` that both branches only hand on, as they do once their dropout is gone."""
    if op.type != "If":
        return {}
    sides = []
    for body in op.bodies.values():
        made_by = producers(body.ops)
        given = {tensor.name: name for tensor, name in zip(body.inputs, arguments_of(op), strict=True)}
        sides.append([given.get(through_identities(made_by, name)) for name in body.outputs])
    return {tensor.name: one for tensor, one, other in zip(op.outputs, *sides, strict=True) if one and one == other}


def _is_uniform(name: str, made_by: Mapping[str, Op]) -> bool:
    """Whether the tensor is drawn from [0, 1). `tf.random.uniform` may spell that out as `draw * (1 - 0) + 0`."""
    op = made_by.get(through_identities(made_by, name))
    if op and op.type in ("Add", "AddV2") and _is_constant(op.inputs[1], 0, made_by):
        scaled = made_by.get(op.inputs[0])
        width = made_by.get(scaled.inputs[1]) if scaled and scaled.type == "Mul" else None
        if scaled and width and width.type == "Sub" and width.inputs[1] == op.inputs[1]:
            op = made_by.get(scaled.inputs[0]) if _is_constant(width.inputs[0], 1, made_by) else None
    elif op and op.type == "Mul" and _is_constant(op.inputs[1], 1, made_by):
        op = made_by.get(op.inputs[0])
    return op is not None and op.type in ("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2")


def _is_constant(name: str, value: float, made_by: Mapping[str, Op]) -> bool:
    op = made_by.get(name)
    return op is not None and op.type == "Const" and op.outputs[0].shape == () and op.attr("value") == value
