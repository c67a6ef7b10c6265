"""The contents of a stored graph's lookup tables: from its constants, its checkpoint, or a vocabulary file."""

import os

import numpy as np
import tensorflow as tf

from tb_onnx_names.program.edit import op_of
from tb_onnx_names.program.program import Op
from tb_onnx_names.program.resources import Table
from tb_onnx_names.runs.candidates import Boundary
from tb_onnx_names.sources.graphs.binding import restored_from
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.initializers import computed, self_contained
from tb_onnx_names.sources.tf_checkpoint import TensorFile

LARGEST_VOCABULARY = 1 << 30


class Tables:
    def __init__(self, graph: StoredGraph, checkpoint: TensorFile | None, roots: tuple[str, ...]) -> None:
        self._graph, self._checkpoint, self._roots = graph, checkpoint, roots
        self.read: dict[str, Table | str] = {}
        self.files: dict[str, str] = {}
        """The vocabulary that each table was read from, by the name of its op."""

    def contents(self, handle: str) -> Table | str:
        """The table, or why it cannot be had."""
        if handle not in self.read:
            self.read[handle] = self._find(op_of(handle))
        return self.read[handle]

    def _find(self, name: str) -> Table | str:
        uses = self._graph.setup_uses.get(name, ())
        fillers = [op for op in uses if op.type.startswith(("LookupTableImport", "InitializeTable"))]
        # A dense table stores its empty slots as well.
        if "Dense" not in self._graph.made_by[name + ":0"].type:
            restoring = [op for op in fillers if restored_from(op.inputs[1], self._graph.setup_made_by)]
            for op in (*restoring, *(op for op in fillers if op not in restoring)):
                if op.type.startswith("InitializeTableFromTextFile"):
                    return self._from_file(op)
                arrays = [array for array in map(self._value, op.inputs[1:]) if array is not None]
                if len(arrays) == 2 and arrays[0].ndim == 1 and arrays[0].shape == arrays[1].shape[:1]:
                    return Table.of(*arrays)
        reader = self._graph.uses[name][0]
        return (
            f"'{self._graph.label}' does not hold the contents of the table that '{reader.scope or reader.name}' "
            "reads. Save a SavedModel with a tf.lookup.StaticHashTable, or cut after the lookup with --input."
        )

    def _value(self, tensor: str) -> np.ndarray | None:
        if slot := restored_from(tensor, self._graph.setup_made_by):
            if self._checkpoint and slot.key in self._checkpoint.entries:
                return self._checkpoint.read(slot.key)
            return None
        ops = self_contained(self._graph.setup_made_by, tensor)
        if ops and all(op.type in ("Const", "Identity") for op in ops):
            return ops[0].attr("value")
        values = computed(ops, [tensor]) if ops else []
        return values[0] if values else None

    def _from_file(self, op: Op) -> Table | str:
        named = self._file_name(op.inputs[1])
        paths = [] if "\0" in named else [os.path.join(root, named) for root in self._roots]
        inside = list(filter(Boundary(self._roots).holds, paths))
        name = named.replace("\\", "/").rpartition("/")[2]
        if not inside:
            return (
                f"The vocabulary '{name}' lies outside the folders of '{self._graph.label}', so it is not read. Save "
                "the model as a SavedModel, which takes a copy along, or cut after the lookup with --input."
            )
        path = next((path for path in inside if os.path.isfile(path)), None)
        if path is None:
            return f"The vocabulary '{name}' of '{self._graph.label}' is missing. Copy the model with its assets."
        if os.path.getsize(path) > LARGEST_VOCABULARY:
            return f"The vocabulary '{name}' is over {LARGEST_VOCABULARY >> 30} GB. Cut after the lookup with --input."
        table = self._graph.made_by[self._graph.origin.get(op.inputs[0], op.inputs[0])]
        key_dtype, value_dtype = table.attr("key_dtype"), table.attr("value_dtype")
        settings = {key: op.attr(key) for key in ("key_index", "value_index", "vocab_size", "delimiter", "offset")}
        try:
            handle = tf.raw_ops.AnonymousHashTable(key_dtype=key_dtype, value_dtype=value_dtype)
            tf.raw_ops.InitializeTableFromTextFileV2(table_handle=handle, filename=path, **settings)
            keys, values = tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key_dtype, Tvalues=value_dtype)
        except tf.errors.OpError:
            # TensorFlow's message quotes the file.
            return f"The vocabulary '{name}' does not have the lines that its table expects. Save the model again."
        self.files[table.name] = path
        return Table.of(keys.numpy(), values.numpy())

    def _file_name(self, tensor: str) -> str:
        """TensorFlow 2 keeps an asset's path in a variable, which a placeholder initializes."""
        seen = set()
        while tensor not in self._graph.assets and tensor not in seen and (op := self._graph.setup_made_by.get(tensor)):
            seen.add(tensor)
            if op.type == "Const":
                return os.fsdecode(b"".join(op.attrs["value"].tensor.string_val))
            sources = [*self._graph.assigned_to(op.name), *op.inputs]
            tensor = sources[0] if sources else tensor
        return self._graph.assets.get(tensor, "")
