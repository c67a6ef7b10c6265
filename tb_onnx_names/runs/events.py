"""Finds the graphs in an event file, which may be huge and still growing, without parsing its other events."""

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


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.endswith(".profile-empty")


def graph_records(event_file: Stamp) -> list[GraphRecord]:
    """The last whole graph of each name. What follows a torn record is ignored, as TensorBoard ignores it."""
    return _reader_of(event_file.path).graph_records(event_file)


class _Reader:
    """Remembers how far one file was read. Event files only grow, so the next look starts there."""

    def __init__(self, path: str) -> None:
        self._path, self._lock = path, Lock()
        self._stamp: Stamp | None = None
        self._offset = 0
        self._last_bytes = b""
        self._graphs: dict[str, GraphRecord] = {}

    def graph_records(self, now: Stamp) -> list[GraphRecord]:
        with self._lock:
            if self._stamp != now:
                with suppress(OSError), files.opened(self._path) as file:
                    if not self._has_only_grown(file, now):
                        self._offset, self._graphs = 0, {}
                    self._read_on(file, now.size)
                    self._stamp, self._last_bytes = now, _bytes_before(file, self._offset)
            return list(self._graphs.values())

    def _has_only_grown(self, file: BinaryIO, now: Stamp) -> bool:
        if not self._stamp or now.inode != self._stamp.inode or now.size <= self._stamp.size:
            return False
        return _bytes_before(file, self._offset) == self._last_bytes

    def _read_on(self, file: BinaryIO, size: int) -> None:
        likely, self._offset = _skim(file, self._offset, size)
        for offset in likely:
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


def _skim(file: BinaryIO, offset: int, size: int) -> tuple[list[int], int]:
    """The offsets of the records that may hold a graph, and the end of the last whole record."""
    likely = []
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
            likely.append(offset)
        offset = end
    return likely, offset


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
