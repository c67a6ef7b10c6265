"""Finds the variables of a traced function, which have no names, in a checkpoint: by scope, type and shape.

A variable is matched only when one stored tensor is left for it. The others are marked, with their candidates.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.errors import listed
from tb_onnx_names.program.edit import downstream, folder_of, ordered, producers, readers, refused, stem
from tb_onnx_names.program.model import Op, walk
from tb_onnx_names.program.resources import to_values
from tb_onnx_names.program.shapes import Inference, ShapeError
from tb_onnx_names.sources.stored_graph.checkpoint import Entry, TensorFile
from tb_onnx_names.sources.stored_graph.graph import StoredGraph
from tb_onnx_names.sources.stored_graph.training import forward_ops

_MOST_PASSES = 8
_NORMALIZATION = ("gamma", "beta", "moving_mean", "moving_variance")
_BATCHNORM_OPS = dict(zip(("mul", "sub", "mul_2", "add"), _NORMALIZATION, strict=True))
"""The op of `tf.nn.batch_normalization` that reads each of Keras's variables."""


def matched(graph: StoredGraph, checkpoint: TensorFile) -> StoredGraph:
    ops = forward_ops(to_values(graph.ops, graph.origin, lambda handle: None))
    matcher = _Matcher(graph, ops, [entry for entry in checkpoint.entries.values() if not entry.is_optimizers])
    matcher.run()
    found = {name: entries[0] for name, entries in matcher.left.items() if matcher.is_settled(name)}

    def bound(op: Op) -> Op:
        if op.name in found:
            return _shaped(op, found[op.name].shape)
        return refused(op, matcher.refusal(op, checkpoint.label))

    return graph.with_ops(
        [bound(op) if op.type == "Variable" else op for op in graph.ops],
        keys={name: entry.key for name, entry in found.items()},
        variable_names={name: entry.name for name, entry in found.items()},
        is_keras=checkpoint.is_keras,
    )


class _Matcher:
    def __init__(self, graph: StoredGraph, ops: Sequence[Op], entries: list[Entry]) -> None:
        self._graph, self._ops = graph, ops
        self._read_by = readers(walk(ops))
        self._scopes = {name: graph.uses[name][0].scope for name in graph.variables}
        used = {op.name for op in ops if any(t.name in self._read_by for t in op.outputs)}
        crowd = Counter(
            (scope, graph.variables[name].outputs[0].dtype) for name, scope in self._scopes.items() if name in used
        )
        self._first: dict[str, list[Entry]] = {}
        for name, op in graph.variables.items():
            scope, dtype = self._scopes[name], op.outputs[0].dtype
            typed = [entry for entry in entries if entry.dtype == dtype]
            own = [entry for entry in typed if _is_in_scope(entry, scope)]
            self._first[name] = (
                self._in_role(name, own if len(own) >= crowd[scope, dtype] else typed) if name in used else []
            )
        self._fitting = {name: _of_shape(graph.variables[name], entries) for name, entries in self._first.items()}
        self.left = dict(self._fitting)
        """The stored tensors that each variable may still be."""

    def run(self) -> None:
        for _ in range(_MOST_PASSES):
            before = dict(self.left)
            self._eliminate()
            if any(op.outputs[0].shape is None for op in self._graph.variables.values()):
                self._fit()
                self._eliminate()
            if self.left == before or all(len(entries) < 2 for entries in self.left.values()):
                break
        self._claims = Counter(entries[0] for entries in self.left.values() if len(entries) == 1)

    def is_settled(self, name: str) -> bool:
        """A tensor that is named for another scope counts only if no other would fit."""
        if len(self.left[name]) != 1 or self._claims[entry := self.left[name][0]] > 1:
            return False
        is_elsewhere = folder_of(entry.name) and not _is_in_scope(entry, self._scopes[name])
        return not is_elsewhere or len(self._fitting[name]) == 1

    def refusal(self, op: Op, label: str) -> str:
        (tensor,), use = op.outputs, self._graph.uses[op.name][0]
        what = f"the variable that '{folder_of(use.name) or use.name}' reads"
        fitting, first = self._fitting[op.name], self._first[op.name]
        if not fitting:
            shape = "" if tensor.shape is None else f" of the shape {tensor.shape}"
            held = ", ".join(f"'{entry.name}' {entry.shape}" for entry in first[:12]) or "nothing of its type"
            return (
                f"Nothing in '{label}' fits {what}, a {tensor.dtype.name} tensor{shape}. It holds {held}. "
                "Choose another checkpoint with --weights."
            )
        candidates = self.left[op.name] if len(self.left[op.name]) > 1 else fitting
        repeats = len({entry.name for entry in candidates}) < len(candidates)
        names = listed(entry.key.partition("/.ATTRIBUTES")[0] if repeats else entry.name for entry in candidates)
        return (
            f"A traced graph does not name its variables, and scope, type and shape do not settle {what}: its "
            f"candidates in '{label}' are {names}. Make and use each variable in a tf.name_scope of its own, or "
            "save the model with tf.saved_model.save or tb_onnx_names.log_model."
        )

    def _eliminate(self) -> None:
        """A tensor that is the only one for a variable is no other's."""
        while True:
            taken = {entries[0] for entries in self.left.values() if len(entries) == 1}
            open_ones = {name: entries for name, entries in self.left.items() if len(entries) > 1}
            narrowed = {name: [e for e in entries if e not in taken] for name, entries in open_ones.items()}
            if narrowed == open_ones:
                return
            self.left |= narrowed

    def _fit(self) -> None:
        """Where the trace stores no shapes, tries each candidate's on the first op that joins it with data."""
        made_by = producers(self._ops)
        inputs = [op.outputs[0] for op in self._ops if op.type == "Placeholder"]
        data = downstream(readers(self._ops), [tensor.name for tensor in inputs])
        inference = Inference(inputs, every_branch=True)
        done = {tensor.name for tensor in inputs}
        for op in [op for op in self._ops if op in data and op.outputs]:
            group = ordered(made_by, [op.outputs[0].name], done)
            for name in [each.name for each in group if each.type == "Variable"]:
                shapes = {entry.shape for entry in self._fitting[name]}
                shapes = {shape for shape in shapes if self._accepts(inference, group, {name: shape})}
                for candidates in (self._fitting, self.left):
                    candidates[name] = [entry for entry in candidates[name] if entry.shape in shapes]
            if not self._accepts(inference, group, {}):
                inference.run(replace(each, type="Placeholder", bodies={}) for each in group)
            done.update(tensor.name for each in group for tensor in each.outputs)

    def _accepts(self, inference: Inference, group: list[Op], tried: dict[str, tuple[int, ...]]) -> bool:
        def shaped(op: Op) -> Op:
            shapes = {tried[op.name]} if op.name in tried else {entry.shape for entry in self.left[op.name]}
            return _shaped(op, shapes.pop()) if len(shapes) == 1 else op

        try:
            inference.run([shaped(op) if op.type == "Variable" else op for op in group])
        except ShapeError:
            return False
        return True

    def _in_role(self, name: str, entries: list[Entry]) -> list[Entry]:
        """The variables of Keras's normalization layers share a shape, but each has its own place in the formula."""
        tensor = self._graph.uses[name][0].outputs[0].name if self._graph.uses[name][0].outputs else ""
        while len(users := self._read_by.get(tensor, ())) == 1 and users[0].type in ("Identity", "Cast", "Reshape"):
            tensor = users[0].outputs[0].name
        roles = {entry.name.rpartition("/")[2] for entry in entries}
        if len(users) != 1 or not roles <= set(_NORMALIZATION):
            return entries
        user, role = users[0], None
        if user.type.startswith("FusedBatchNorm"):
            role = _NORMALIZATION[user.inputs.index(tensor) - 1]
        elif stem(folder_of(user.name)) == "batchnorm" and "moving_mean" in roles:
            role = _BATCHNORM_OPS.get(user.name.rpartition("/")[2])
        elif roles <= {"gamma", "beta"}:
            role = {"Mul": "gamma", "AddV2": "beta", "Sub": "beta"}.get(user.type)
        return [entry for entry in entries if role in (None, entry.name.rpartition("/")[2])]


def _is_in_scope(entry: Entry, scope: str) -> bool:
    """A variable may have been made with more or fewer scopes around it than it is read in."""
    folder = folder_of(entry.name)
    return bool(folder and scope) and (f"/{scope}".endswith(f"/{folder}") or folder.endswith(f"/{scope}"))


def _of_shape(variable: Op, entries: list[Entry]) -> list[Entry]:
    shape = tf.TensorShape(variable.outputs[0].shape)
    return [entry for entry in entries if shape.is_compatible_with(entry.shape)]


def _shaped(op: Op, shape: tuple[int, ...]) -> Op:
    return replace(op, outputs=(op.outputs[0]._replace(shape=shape),))
