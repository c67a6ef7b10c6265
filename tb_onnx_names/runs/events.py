"""Finds the graphs and the timeline of an event file, which may be huge and still growing. Few events are parsed."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from threading import Lock
from typing import BinaryIO, NamedTuple

import google_crc32c
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import event_pb2, meta_graph_pb2

from tb_onnx_names.runs import files
from tb_onnx_names.runs.stored import GraphKind, LoggedGraph, Stamp

RUN_GRAPH = "graph"
"""The name of the graph that `FileWriter` and `tf.summary.graph` log, which has no tag."""
LARGEST_GRAPH = 2**31 - 1

# A record is its length (8 bytes), a checksum of that (4), an Event, and a checksum of the Event (4).
_HEADER = 12
_CHECKSUM = 4
_EDGE = 256
"""How much of a large event is read, at either end, to tell whether it holds a graph."""
_GRAPH_EVENT = re.compile(rb"(\x09.{8})?+(\x10[\x80-\xff]*.)?+[\x22\x4a]", re.DOTALL)
"""How a serialized Event with a graph begins: its time (key 09) and its step (key 10), either of which may be absent,
and then the key of `graph_def` (22) or `meta_graph_def` (4a)."""
_PLUGINS: dict[str, GraphKind] = {"graph_keras_model": "keras_json", "graph_run_metadata_graph": "trace"}
_EPOCH_TAG = b"epoch_"
"""How the tags begin that Keras logs at the end of an epoch."""
_length_at = struct.Struct("<Q").unpack_from


class GraphRecord(NamedTuple):
    """Where an event file holds a graph."""

    path: str
    offset: int
    checksum: int
    name: str
    kind: GraphKind
    wall_time: float

    def read(self) -> LoggedGraph:
        with files.opened(self.path) as file:
            checksum, event = _read_event(file, self.offset)
        graphs = {graph.name: graph for graph in _graphs_in(event)}
        if checksum != self.checksum or self.name not in graphs:
            raise ValueError("the event file was replaced")
        return graphs[self.name]


class Epoch(NamedTuple):
    number: int
    """Counted from 1, as `ModelCheckpoint` counts."""
    wall_time: float


class Timeline(NamedTuple):
    first_time: float = 0.0
    """When the first thing was logged, or 0 if nothing was."""
    last_epoch: Epoch | None = None
    """The last one that `fit()` logged."""


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.endswith(".profile-empty")


def graph_records(event_file: Stamp) -> list[GraphRecord]:
    """The last whole graph of each name. What follows a torn record is ignored, as TensorBoard ignores it."""
    return _reader_of(event_file.path).look(event_file)[0]


def timeline(event_file: Stamp) -> Timeline:
    return _reader_of(event_file.path).look(event_file)[1]


class _Reader:
    """Remembers how far one file was read. Event files only grow, so the next look starts there."""

    def __init__(self, path: str) -> None:
        self._path, self._lock = path, Lock()
        self._stamp: Stamp | None = None
        self._offset = 0
        self._last_bytes = b""
        self._graphs: dict[str, GraphRecord] = {}
        self._timeline = Timeline()

    def look(self, now: Stamp) -> tuple[list[GraphRecord], Timeline]:
        with self._lock:
            if self._stamp != now:
                with suppress(OSError), files.opened(self._path) as file:
                    if not self._has_only_grown(file, now):
                        self._offset, self._graphs, self._timeline = 0, {}, Timeline()
                    self._read_on(file, now.size)
                    self._stamp, self._last_bytes = now, _bytes_before(file, self._offset)
            return list(self._graphs.values()), self._timeline

    def _has_only_grown(self, file: BinaryIO, now: Stamp) -> bool:
        if not self._stamp or now.inode != self._stamp.inode or now.size <= self._stamp.size:
            return False
        return _bytes_before(file, self._offset) == self._last_bytes

    def _read_on(self, file: BinaryIO, size: int) -> None:
        skimmed = _skim(file, self._offset, size)
        self._offset = skimmed.end
        self._timeline = Timeline(
            self._timeline.first_time or _first_time(file, skimmed.end),
            _epoch_at(file, skimmed.last_epoch) or self._timeline.last_epoch,
        )
        for offset in skimmed.graphs:
            with suppress(ValueError, DecodeError):
                checksum, event = _read_event(file, offset)
                for graph in _graphs_in(event):
                    if event.meta_graph_def and graph.name in self._graphs:
                        continue  # FileWriter logs each graph again in this form
                    record = GraphRecord(self._path, offset, checksum, graph.name, graph.kind, event.wall_time)
                    self._graphs[graph.name] = record


_reader_of = lru_cache(maxsize=1 << 16)(_Reader)


def _bytes_before(file: BinaryIO, offset: int) -> bytes:
    file.seek(max(offset - _EDGE, 0))
    return file.read(min(offset, _EDGE))


class _Skimmed(NamedTuple):
    """Offsets in an event file."""

    graphs: list[int]
    """Of the records that may hold a graph."""
    last_epoch: int | None
    """Of the last record that may be the end of an epoch."""
    end: int
    """Of the end of the last whole record."""


def _skim(file: BinaryIO, offset: int, size: int) -> _Skimmed:
    graphs, last_epoch = [], None
    file.seek(offset)
    data = file.read(min(_HEADER, size - offset))
    while offset + _HEADER < size and len(data) >= _HEADER:
        (length,) = _length_at(data, len(data) - _HEADER)
        end = offset + _HEADER + length + _CHECKSUM
        if not length or end > size:
            break
        # Each read takes the next record's header along.
        if length <= 2 * _EDGE:
            data = file.read(length + _CHECKSUM + _HEADER)
        else:
            data = file.read(_EDGE)
            file.seek(end - _EDGE)
            data += file.read(_EDGE + _HEADER)
        # A summary that holds a graph has "graph" in the name of its plugin.
        if b"graph" in data or _GRAPH_EVENT.match(data):
            graphs.append(offset)
        elif _EPOCH_TAG in data:
            last_epoch = offset
        offset = end
    return _Skimmed(graphs, last_epoch, offset)


def _first_time(file: BinaryIO, end: int) -> float:
    """The time of the second event. The first only holds the file's version, and has its time in whole seconds."""
    if not end:
        return 0.0
    file.seek(0)
    second = _HEADER + int.from_bytes(file.read(8), "little") + _CHECKSUM
    if second >= end:
        return 0.0
    # The event may be a large graph, so only its start is parsed: the key of its time, and 8 bytes.
    file.seek(second + _HEADER)
    with suppress(DecodeError):
        return float(event_pb2.Event.FromString(file.read(9)).wall_time)
    return 0.0


def _epoch_at(file: BinaryIO, offset: int | None) -> Epoch | None:
    if offset is not None:
        with suppress(ValueError, DecodeError):
            _, event = _read_event(file, offset)
            if any(value.tag.encode().startswith(_EPOCH_TAG) for value in event.summary.value):
                return Epoch(event.step + 1, event.wall_time)
    return None


def _read_event(file: BinaryIO, offset: int) -> tuple[int, event_pb2.Event]:
    """The record at an offset, as its checksum and its event. Raises ValueError or DecodeError if it is damaged."""
    file.seek(offset)
    length = int.from_bytes(file.read(_HEADER)[:8], "little")
    if length > LARGEST_GRAPH:
        raise ValueError("the event is larger than any graph")
    data = file.read(length)
    checksum = google_crc32c.value(data)
    # The record holds the checksum rotated and shifted, which TensorFlow calls "masked".
    masked = ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF
    if file.read(_CHECKSUM) != masked.to_bytes(_CHECKSUM, "little"):
        raise ValueError("the event's checksum is wrong")
    return checksum, event_pb2.Event.FromString(data)


def _graphs_in(event: event_pb2.Event) -> Iterator[LoggedGraph]:
    match event.WhichOneof("what"):
        case "graph_def":
            yield LoggedGraph(RUN_GRAPH, "graph_def", event.graph_def)
        case "meta_graph_def":
            graph_def = meta_graph_pb2.MetaGraphDef.FromString(event.meta_graph_def).graph_def
            yield LoggedGraph(RUN_GRAPH, "graph_def", graph_def.SerializeToString(deterministic=True))
        case "summary":
            for value in event.summary.value:
                kind = _PLUGINS.get(value.metadata.plugin_data.plugin_name)
                if kind and value.tensor.string_val:
                    name = f"{value.tag} (trace)" if value.tag == RUN_GRAPH else value.tag
                    yield LoggedGraph(name, kind, value.tensor.string_val[0])
