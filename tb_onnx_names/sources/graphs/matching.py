"""Finds the variables of a traced function, which have no names, in a checkpoint: by scope, type and shape.

A variable is matched only when one stored tensor is left for it. The others are marked, with their candidates.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.errors import listed
from tb_onnx_names.mapping.scope_rules import stem
from tb_onnx_names.program.edit import downstream, folder_of, inputs_of, readers, refused, upstream
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.program.resources import to_values
from tb_onnx_names.sources.graphs.call_numbers import is_all_numbered, without_any_number
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.training import forward_ops
from tb_onnx_names.sources.tf_checkpoint import StoredTensor, TensorFile

_NORMALIZATION = ("gamma", "beta", "moving_mean", "moving_variance")
_BATCHNORM_OPS = dict(zip(("mul", "sub", "mul_2", "add"), _NORMALIZATION, strict=True))
"""The op of `tf.nn.batch_normalization` that reads each of Keras's variables."""


def matched(graph: StoredGraph, checkpoint: TensorFile) -> StoredGraph:
    averages = {key for keys in checkpoint.averages.values() for key in keys}
    entries = [entry for entry in checkpoint.entries.values() if not entry.is_optimizers and entry.key not in averages]
    if checkpoint.is_keras and is_all_numbered(graph):
        # The numbers are either the layers' own, or all added by an early Keras 3. The stored names tell which.
        graph = max(graph, without_any_number(graph), key=lambda each: _count_in_scope(each, entries))
    matcher = _Matcher(graph, forward_ops(to_values(graph.ops, graph.origin, lambda handle: None)), entries)
    found = {name: left[0] for name, left in matcher.left.items() if matcher.is_settled(name)}

    def bound(op: Op) -> Op:
        if op.name in found:
            return replace(op, outputs=(op.outputs[0]._replace(shape=found[op.name].shape),))
        return refused(op, matcher.refusal(op, checkpoint.label))

    return graph.with_ops(
        [bound(op) if op.type == "Variable" else op for op in graph.ops],
        keys={name: entry.key for name, entry in found.items()},
        variable_names={name: entry.name for name, entry in found.items()},
        is_keras=checkpoint.is_keras,
    )


class _Matcher:
    def __init__(self, graph: StoredGraph, ops: Sequence[Op], entries: list[StoredTensor]) -> None:
        self._graph = graph
        self._read_by = readers(walk(ops))
        self._scopes = {name: graph.uses[name][0].scope for name in graph.variables}
        self._plausible = self._find_plausible(_variables_of_the_model(graph, ops), entries)
        """For each variable, the stored tensors of its type, scope and role."""
        self._fitting = {name: _of_shape(graph.variables[name], found) for name, found in self._plausible.items()}
        """Those of them that have its shape too."""
        self.left = dict(self._fitting)
        """The stored tensors that each variable may still be."""
        self._eliminate()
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
        fitting, plausible = self._fitting[op.name], self._plausible[op.name]
        if not fitting:
            shape = "" if tensor.shape is None else f" of the shape {tensor.shape}"
            held = ", ".join(f"'{entry.name}' {entry.shape}" for entry in plausible[:12]) or "nothing of its type"
            return (
                f"Nothing in '{label}' fits {what}, a {tensor.dtype.name} tensor{shape}. It holds {held}. "
                "Choose another checkpoint with --weights."
            )
        candidates = self.left[op.name] if len(self.left[op.name]) > 1 else fitting
        repeats = len({entry.name for entry in candidates}) < len(candidates)
        names = listed(entry.key.partition("/.ATTRIBUTES")[0] if repeats else entry.name for entry in candidates)
        return (
            f"A traced graph does not name its variables, so {what} is looked for by its scope, type and shape. "
            f"These do not settle it. Its candidates in '{label}' are {names}. Make and use each variable in a "
            "tf.name_scope of its own, or save the model with tf.saved_model.save or tb_onnx_names.log_model."
        )

    def _find_plausible(self, variables: Sequence[Op], entries: list[StoredTensor]) -> dict[str, list[StoredTensor]]:
        """A scope counts only if it has a stored tensor for each variable that it reads."""
        wanted = Counter((self._scopes[op.name], op.outputs[0].dtype) for op in variables)
        found: dict[str, list[StoredTensor]] = {name: [] for name in self._graph.variables}
        for op in variables:
            scope, dtype = self._scopes[op.name], op.outputs[0].dtype
            typed = [entry for entry in entries if entry.dtype == dtype]
            in_scope = [entry for entry in typed if _is_in_scope(entry, scope)]
            found[op.name] = self._in_role(op.name, in_scope if len(in_scope) >= wanted[scope, dtype] else typed)
        return found

    def _eliminate(self) -> None:
        """A tensor that is the only one for a variable is no other's."""
        while True:
            taken = {entries[0] for entries in self.left.values() if len(entries) == 1}
            open_ones = {name: entries for name, entries in self.left.items() if len(entries) > 1}
            narrowed = {name: [e for e in entries if e not in taken] for name, entries in open_ones.items()}
            if narrowed == open_ones:
                return
            self.left |= narrowed

    def _in_role(self, name: str, entries: list[StoredTensor]) -> list[StoredTensor]:
        """The variables of Keras's normalization layers share a shape, but each has its own place in the formula."""
        read = self._graph.uses[name][0]
        tensor = read.outputs[0].name if read.outputs else ""
        while len(users := self._read_by.get(tensor, [])) == 1 and users[0].type in ("Identity", "Cast", "Reshape"):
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


def _variables_of_the_model(graph: StoredGraph, forward: Sequence[Op]) -> list[Op]:
    """An optimizer's variables meet only gradients, and must not compete for the model's tensors."""
    data = downstream(readers(forward), [port.tensor.name for port in graph.inputs or ()])
    ends = inputs_of(data).union(port.tensor.name for port in graph.outputs or ())
    return [op for op in upstream(graph.made_by, ends) if op.type == "Variable"]


def _is_in_scope(entry: StoredTensor, scope: str) -> bool:
    """A variable may have been made with more or fewer scopes around it than it is read in."""
    folder = folder_of(entry.name)
    return bool(folder and scope) and (f"/{scope}".endswith(f"/{folder}") or folder.endswith(f"/{scope}"))


def _count_in_scope(graph: StoredGraph, entries: list[StoredTensor]) -> int:
    """How many of the scopes that read variables have stored tensors under their names."""
    scopes = {graph.uses[name][0].scope for name in graph.variables}
    return sum(any(_is_in_scope(entry, scope) for entry in entries) for scope in scopes)


def _of_shape(variable: Op, entries: list[StoredTensor]) -> list[StoredTensor]:
    shape = tf.TensorShape(variable.outputs[0].shape)
    return [entry for entry in entries if shape.is_compatible_with(entry.shape)]
