"""What a run holds, as found on disk. These cross to the tab's worker, so they pickle."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

GraphKind = Literal["keras_json", "graph_def", "trace"]
"""A Keras model's JSON (2 or 3), a serialized `GraphDef`, or the `RunMetadata` of `tf.summary.trace_export`."""

FileKind = Literal[
    "logged_model",  # what log_model and Callback write
    "keras",  # a whole model: a .keras archive, or the folder that `zipped=False` gives
    "hdf5_model",  # a whole model in HDF5, from Keras 2 or 3
    "saved_model",  # a folder with saved_model.pb or saved_model.pbtxt
    "keras_weights",  # .weights.h5 in the layout of a .keras archive, or the .weights.json of its shards
    "hdf5_weights",  # weights by layer name, as Keras 2 saves them
    "tf_checkpoint",  # the prefix of an .index file and its data
    "orbax",  # a folder that Orbax wrote
    "old_tf_checkpoint",  # the single file that TensorFlow wrote before 0.12
]

WHOLE_MODELS: frozenset[FileKind] = frozenset({"logged_model", "keras", "hdf5_model", "saved_model"})
UNREADABLE: frozenset[FileKind] = frozenset({"orbax", "old_tf_checkpoint"})
"""Formats that are recognized only to be refused by name."""


class Stamp(NamedTuple):
    """One version of a file. Writing to the file, or replacing it, gives another."""

    path: str
    size: int
    modified_ns: int
    changed_ns: int
    inode: int


@dataclass(frozen=True)
class LoggedGraph:
    """A graph from an event file, or from a `.pb`, `.pbtxt` or `.meta` file, which is read into a `graph_def`."""

    name: str
    """What the option `signature` calls it."""
    kind: GraphKind
    data: bytes


@dataclass(frozen=True)
class Checkpoint:
    """Stored weights, alone or in a whole model."""

    kind: FileKind
    path: str
    label: str
    """Its path from the experiment's folder, with forward slashes: how messages and the mapping name it."""
    stamps: tuple[Stamp, ...] = field(default=(), compare=False, repr=False)
    """Its files, as they were when it was chosen."""


@dataclass(frozen=True)
class Stored:
    """The model and the weights that were chosen for one export. Every path in it is local."""

    label: str
    """The run or file, as messages name it."""
    graph: LoggedGraph | None
    """The logged graph, if there is one. A `checkpoint` that is a whole model takes precedence."""
    checkpoint: Checkpoint | None
    """None where the graph holds its own weights, or the run has none."""
    roots: tuple[str, ...]
    """The folders that a stored model may name files in."""
    used_signature: str | None = None
    """The option `signature`, if this choice used it up. Any other value is for the source to take or refuse."""
