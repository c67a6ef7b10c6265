"""What a trace read from outside: variables, under their users' names, the contents of tables, and constants."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import constant, folder_of, join
from tb_onnx_names.program.program import Op, Variable
from tb_onnx_names.program.resources import Table
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.patches.tracer import Tracer

_TABLE_TYPES = (tf.string, tf.int64, tf.int32, tf.float32, tf.float64, tf.bool)


class Captures:
    """Each of these is by the name of the placeholder's tensor."""

    def __init__(self, graph: Any, captured: Iterable[tuple[Any, Any]], tracer: Tracer | None = None) -> None:
        """`captured` pairs each tensor from outside with its placeholder."""
        self._graph = graph
        self.variables: dict[str, Any] = {}
        self._constants: dict[str, np.ndarray] = {}
        self.tables: dict[str, Table] = {}
        self.empty_tables: set[str] = set()
        if tracer:
            self.variables = {tensor.name: variable for variable, tensor in tracer.reads.values()}
        read = {generations.key_of(variable): variable for variable in (*graph._watched_variables, *graph.variables)}
        for outside, placeholder in captured:
            if outside.dtype != tf.resource:
                self._constants[placeholder.name] = outside.numpy()
            elif id(outside) in read:
                self.variables[placeholder.name] = read[id(outside)]
            elif table := _contents(outside, placeholder):
                self.tables[placeholder.name] = table
            else:
                self.empty_tables.add(placeholder.name)
                self.tables[placeholder.name] = _stand_in(placeholder)

    def named(self, tracer: Tracer | None = None) -> dict[str, Variable]:
        """A layer's variable has the layer's path. Any other has its own name, or that of the scope that reads it."""
        owners = {}
        for path, layer in _layers(tracer):
            for variable in generations.own_variables(layer):
                owners[generations.key_of(variable)] = path, generations.name_of(variable)
        names = Names()
        found = {}
        for tensor, variable in self.variables.items():
            if owner := owners.get(generations.key_of(variable)):
                scope, own_name = owner
                name = join(scope, own_name)
            else:
                name = getattr(variable, "path", variable.name).removesuffix(":0")
                scope = _reader_scope(tracer, tensor) if tracer else folder_of(name)
                if "/" not in name and self._repeats(name):
                    name = join(scope, name)
            found[tensor] = Variable(names.take(name), scope)
        return found

    def constant_for(self, live: tf.Operation, op: Op) -> Op | None:
        """A large tensor that the code read is a placeholder in the graph."""
        if op.type == "Placeholder" and live.graph is self._graph and f"{live.name}:0" in self._constants:
            return constant(op.name, op.scope, self._constants[f"{live.name}:0"], op.outputs[0].dtype)
        return None

    def _repeats(self, name: str) -> bool:
        return sum(variable.name.removesuffix(":0") == name for variable in self.variables.values()) > 1


def _layers(tracer: Tracer | None) -> Iterator[tuple[str, Any]]:
    """Every layer with the path of its first call or, if it was never called, with its path below its parent.

    Where several hold one variable, the one that was called first comes last.
    """
    paths: dict[int, tuple[str, Any]] = {}
    for path, layer in tracer.layers.items() if tracer else ():
        paths.setdefault(id(layer), (path, layer))
    pending = list(paths.values())
    for path, layer in pending:  # The list grows meanwhile.
        for child in generations.sublayers(layer):
            if id(child) not in paths:
                paths[id(child)] = join(path, child.name), child
                pending.append(paths[id(child)])
    return reversed(pending)


def _reader_scope(tracer: Tracer, tensor: str) -> str:
    return tracer.frames[tracer.graph.get_tensor_by_name(tensor).op].scope


def _types(placeholder: tf.Tensor) -> list[tuple[tf.DType, tf.DType]]:
    """A handle does not tell its table's types. An op that reads it does, unless that lies in a function."""
    finds = [op for op in placeholder.consumers() if op.type.startswith("LookupTableFind")]
    types = [(op.get_attr("Tin"), op.get_attr("Tout")) for op in finds[:1]]
    return types or list(itertools.product(_TABLE_TYPES[:3], _TABLE_TYPES))


def _stand_in(placeholder: tf.Tensor) -> Table:
    """For a preview, or untrained weights. TensorFlow has no empty tables."""
    return Table(*(tf.zeros([1], dtype).numpy() for dtype in _types(placeholder)[0]))


def _contents(handle: tf.Tensor, placeholder: tf.Tensor) -> Table | None:
    for key_type, value_type in _types(placeholder):
        with suppress(tf.errors.OpError):
            keys, values = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key_type, Tvalues=value_type)
            return Table.of(keys.numpy(), values.numpy()) if len(keys) else None
    return None
