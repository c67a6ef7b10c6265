"""Reads a TensorFlow checkpoint, tensor by tensor."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from tb_onnx_names import isolation
from tb_onnx_names.errors import ExportError

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
KERAS_ATTRIBUTES = frozenset({"_all_variables", "_operations", "_kernel", "layer_with_weights-0", "keras_api"})
"""Only a Keras model or layer stores objects under these names."""

_LINKED = "weights"
_SHADOW = re.compile(r"(.+)/(?:ExponentialMovingAverage|EMA|ema)(?:_\d+)?")
"""How `tf.train.ExponentialMovingAverage` names the average of a variable."""
_OPTIMIZERS_AVERAGE = re.compile(r"(?:.+/)?average/(.+)")
"""How Keras 2's optimizers name it."""


class StoredTensor(NamedTuple):
    key: str
    name: str
    """The variable's own name, which a Saver uses as the key."""
    dtype: tf.DType
    shape: tuple[int, ...]
    is_optimizers: bool = False


class Reader:
    """TensorFlow's reader of a checkpoint, with its methods. Its files are closed when the export ends."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        """As TensorFlow can read it. It takes one with `[`, `*` or `?` for a pattern, so such a one gets links."""
        self._links = tempfile.TemporaryDirectory() if glob.has_magic(prefix) else None
        isolation.at_end(self._close)
        if self._links:
            self.prefix = os.path.join(self._links.name, _LINKED)
            link = shutil.copyfile if sys.platform == "win32" else os.symlink  # A link needs a privilege there.
            for path in glob.glob(glob.escape(prefix) + ".*"):
                link(os.path.abspath(path), self.prefix + path[len(prefix) :])
        self._reader = tf.compat.v1.train.NewCheckpointReader(self.prefix)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def _close(self) -> None:
        """The reader has no way to close its files but to be dropped."""
        self._reader = None
        if self._links:
            self._links.cleanup()


class TensorFile(Protocol):
    """Stored tensors, by key."""

    label: str

    @property
    def entries(self) -> Mapping[str, StoredTensor]: ...

    @property
    def is_keras(self) -> bool: ...

    @property
    def averages(self) -> Mapping[str, list[str]]:
        """For each tensor that has a moving average, the keys that may hold that. One, unless names repeat."""

    def read(self, key: str) -> np.ndarray: ...


class CheckpointFile:
    def __init__(self, prefix: str, label: str) -> None:
        self.label = label
        with self._reading():
            self._reader = Reader(prefix)
        self.prefix = self._reader.prefix

    @cached_property
    def entries(self) -> dict[str, StoredTensor]:
        shapes, dtypes = self._reader.get_variable_to_shape_map(), self._reader.get_variable_to_dtype_map()
        names = {each.checkpoint_key: each.full_name for node in self._objects.values() for each in node.attributes}
        optimizers = self._optimizers_keys()
        return {
            key: StoredTensor(key, names.get(key) or key, dtypes[key], tuple(shapes[key]), key in optimizers)
            for key in sorted(shapes)
            if key != OBJECT_GRAPH
        }

    @property
    def is_keras(self) -> bool:
        return any(name in KERAS_ATTRIBUTES for index in self._objects for name in self._children(index))

    @cached_property
    def averages(self) -> dict[str, list[str]]:
        by_name: dict[tuple[str, tuple[int, ...]], list[str]] = {}
        for entry in self.entries.values():
            by_name.setdefault((entry.name, entry.shape), []).append(entry.key)
        found: dict[str, list[str]] = {}
        for entry in self.entries.values():
            match = _SHADOW.fullmatch(entry.name)
            if not match and entry.is_optimizers:  # A layer of the user's may be called `average` too.
                match = _OPTIMIZERS_AVERAGE.fullmatch(entry.name)
            if match:
                owners = by_name.get((match[1], entry.shape), [])
                for owner in owners:
                    # Variables of one name and shape could each own it, so it is listed once for each of them.
                    found.setdefault(owner, []).extend([entry.key] * len(owners))
        return found | {raw: [average] for raw, average in self._optimizers_averages()}

    def read(self, key: str) -> np.ndarray:
        with self._reading():
            value = self._reader.get_tensor(key)
        return np.asarray(value, object if isinstance(value, bytes) else None)

    @cached_property
    def _objects(self) -> dict[int, TrackableObjectGraph.TrackableObject]:
        """What a `tf.train.Checkpoint` saved, by the number that others refer to each by. A Saver saves none."""
        if not self._reader.has_tensor(OBJECT_GRAPH):
            return {}
        with self._reading():
            return dict(enumerate(TrackableObjectGraph.FromString(self._reader.get_tensor(OBJECT_GRAPH)).nodes))

    def _children(self, index: int | None) -> dict[str, int]:
        """The objects that one refers to, by name."""
        if index is None or index not in self._objects:
            return {}
        return {child.local_name: child.node_id for child in self._objects[index].children}

    def _optimizers_keys(self) -> set[str]:
        """An optimizer's own variables, which have the shapes of the model's. It may list the model's as well."""
        objects = self._objects
        own: list[int] = []
        for index, node in objects.items():
            children = self._children(index)
            if "_iterations" in children or node.slot_variables:
                own += [slot.slot_variable_node_id for slot in node.slot_variables]
                own += [*children.values(), *self._children(children.get("_variables")).values()]
        return {stored.checkpoint_key for index in own if index in objects for stored in objects[index].attributes}

    def _optimizers_averages(self) -> Iterator[tuple[str, str]]:
        """Keras 3's optimizers list their variables and the averages side by side. Older ones have a slot for it."""
        keys = {index: stored.checkpoint_key for index, node in self._objects.items() for stored in node.attributes}
        for index, node in self._objects.items():
            slots = [slot for slot in node.slot_variables if slot.slot_name == "average"]
            pairs = [(slot.original_variable_node_id, slot.slot_variable_node_id) for slot in slots]
            lists = self._children(index)
            variables = self._children(lists.get("_trainable_variables"))
            averages = self._children(lists.get("_model_variables_moving_average"))
            pairs += [(variables[place], averages[place]) for place in variables if place in averages]
            for raw, average in pairs:
                if keys.get(raw) in self.entries and keys.get(average) in self.entries:
                    yield keys[raw], keys[average]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (tf.errors.OpError, OSError, RuntimeError, IndexError, TypeError, DecodeError) as error:
            raise ExportError(
                f"The checkpoint '{self.label}' is damaged or incomplete. Choose another one with --weights."
            ) from error
