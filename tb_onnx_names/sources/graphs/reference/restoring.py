"""Fills the variables and tables of a stored graph in a Session, by the graph's own ops where it has them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import tensorflow as tf
from tensorflow.core.framework.node_def_pb2 import NodeDef

from tb_onnx_names.program.program import NoReference, Weights
from tb_onnx_names.runs.graph_facts import VARIABLE_OPS
from tb_onnx_names.sources.graphs.binding import Slot, is_warm_start
from tb_onnx_names.sources.graphs.reference.nodes import StoredNodes
from tb_onnx_names.sources.tf_checkpoint import CheckpointFile

_FILLING = ("Assign", "AssignVariableOp", "LookupTableImport", "LookupTableImportV2")
_INITIALIZING = ("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
_FROM_A_FILE = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")


@dataclass(frozen=True)
class State:
    """Where the values of variables and tables come from. All is by the name of the op that makes the handle."""

    checkpoint: CheckpointFile | None
    slots: Mapping[str, Slot]
    """Where variables are stored that the graph cannot tell: those of a trace, and those with a moving average."""
    values: Weights
    """The values that TensorFlow has no file to read from."""
    vocabularies: Mapping[str, str]
    """The files that tables may be read from."""


class Restorer:
    """Made before the graph is imported, since `ops` must be in it."""

    def __init__(self, nodes: StoredNodes, needed: Sequence[NodeDef], state: State, given: Weights) -> None:
        """`given` has values for layers' states, and for the variables that only training reads, as a Session does."""
        self._nodes, self._state, self._given = nodes, state, {**given, **state.values}
        self._variables = {node.name: node for node in needed if node.op in VARIABLE_OPS}
        self._tables = {node.name for node in needed if "HashTable" in node.op}
        self._keys = {each.name: each.key for each in state.checkpoint.entries.values()} if state.checkpoint else {}
        self._initializers: list[str] = []
        self._savers = self._find_savers()

    @property
    def ops(self) -> list[str]:
        return [*self._initializers, *(name for saver in self._savers for name in saver.values())]

    def restore(self, session: tf.compat.v1.Session) -> None:
        session.run(self._initializers)
        left = set(self._variables)
        for saver in self._savers:
            # A graph may hold savers for other checkpoints, whose keys are not in this one.
            with suppress(tf.errors.NotFoundError, tf.errors.InvalidArgumentError):
                session.run([session.graph.get_operation_by_name(name) for name in saver.values()])
                left -= saver.keys()
        self._assign(session, left)

    def _find_savers(self) -> list[dict[str, str]]:
        """For each saver, the op that restores each variable or table. The one that restores the most comes last.

        That is the one that wrote the checkpoint. A smaller one loads a part of it under other names.
        """
        state = self._state
        wanted = self._tables.union(self._variables).difference(state.slots, self._given)
        savers: dict[str, dict[str, str]] = defaultdict(dict)
        for node in list(self._nodes.by_name.values()):
            if node.op not in (*_FILLING, *_INITIALIZING, *_FROM_A_FILE):
                continue
            holder, value = (self._nodes.source(tensor) for tensor in node.input[:2])
            if value.op == "RestoreV2" and state.checkpoint and not is_warm_start(value.input[0]):
                self._nodes.set_path(value, 0, state.checkpoint.prefix)
                savers[value.name.rpartition("/")[0]][holder.name] = node.name
            elif holder.name in self._tables and node.op in _FROM_A_FILE and holder.name in state.vocabularies:
                self._nodes.set_path(node, 1, state.vocabularies[holder.name])
                self._initializers.append(node.name)
            elif holder.name in self._tables and node.op in _INITIALIZING and value.op != "RestoreV2":
                self._initializers.append(node.name)
        by_size = sorted(savers.values(), key=len)
        return [{holder: op for holder, op in saver.items() if holder in wanted} for saver in by_size]

    def _assign(self, session: tf.compat.v1.Session, names: Collection[str]) -> None:
        """Gives their values to the variables that no saver restored."""
        assignments, feeds = [], {}
        with session.graph.as_default():
            for name in names:
                node, handle = self._variables[name], session.graph.get_tensor_by_name(name + ":0")
                if name in self._given:
                    value = tf.compat.v1.placeholder(node.attr["dtype"].type)
                    feeds[value] = self._given[name]
                else:
                    value = self._stored_value(node)
                if node.op == "VarHandleOp":
                    assignments.append(tf.raw_ops.AssignVariableOp(resource=handle, value=value))
                else:
                    assignments.append(tf.raw_ops.Assign(ref=handle, value=value, validate_shape=False).op)
        try:
            session.run(assignments, feeds)
        except tf.errors.OpError as error:
            # TensorFlow's message holds the checkpoint's whole path.
            raise NoReference("The graph's own saver cannot restore this checkpoint.") from error

    def _stored_value(self, variable: NodeDef) -> tf.Tensor:
        """A variable that the graph's savers leave out is stored under its name, or a key that has that name."""
        assert self._state.checkpoint
        shared_name = variable.attr["shared_name"].s.decode() if "shared_name" in variable.attr else ""
        name = shared_name or variable.name
        key, part = self._state.slots.get(variable.name) or Slot(self._keys.get(name, name))
        prefix, dtype = self._state.checkpoint.prefix, variable.attr["dtype"].type
        return tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=[key], shape_and_slices=[part], dtypes=[dtype])[0]
