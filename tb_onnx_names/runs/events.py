"""Finds the graphs in an event file, which may be huge and still growing, without parsing its other events."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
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
_GRAPH_FIELDS = b"\x22\x4a"  # the keys of Event.graph_def and Event.meta_graph_def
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


@dataclass
class _Progress:
    """How far a file was read. Event files only grow, so the next look starts there."""

    stamp: Stamp | None = None
    offset: int = 0
    last_bytes: bytes = b""
    graphs: dict[str, GraphRecord] = field(default_factory=dict)
    lock: Lock = field(default_factory=Lock)


def is_event_file(name: str) -> bool:
    return "tfevents" in name and not name.endswith(".profile-empty")


def graph_records(event_file: Stamp) -> list[GraphRecord]:
    """The last whole graph of each name. What follows a torn record is ignored, as TensorBoard ignores it."""
    progress = _progress(event_file.path)
    with progress.lock:
        if progress.stamp != event_file:
            with suppress(OSError), files.opened(event_file.path) as file:
                if not _has_only_grown(file, event_file, progress):
                    progress.offset, progress.graphs = 0, {}
                _advance(file, event_file, progress)
                progress.stamp, progress.last_bytes = event_file, _bytes_before(file, progress.offset)
        return list(progress.graphs.values())


@lru_cache(maxsize=1 << 16)
def _progress(path: str) -> _Progress:
    return _Progress()


def _has_only_grown(file: BinaryIO, now: Stamp, progress: _Progress) -> bool:
    then = progress.stamp
    if not then or now.inode != then.inode or now.size <= then.size:
        return False
    return _bytes_before(file, progress.offset) == progress.last_bytes


def _bytes_before(file: BinaryIO, offset: int) -> bytes:
    file.seek(max(offset - _EDGE, 0))
    return file.read(min(offset, _EDGE))


def _advance(file: BinaryIO, event_file: Stamp, progress: _Progress) -> None:
    likely, progress.offset = _skim(file, progress.offset, event_file.size)
    for offset in likely:
        with suppress(ValueError, DecodeError):
            checksum, event = _read_event(file, offset)
            for graph in _graphs_in(event):
                if event.meta_graph_def and graph.name in progress.graphs:
                    continue  # FileWriter logs each graph again in this form
                record = GraphRecord(event_file.path, offset, checksum, graph.name, graph.kind, event.wall_time)
                progress.graphs[graph.name] = record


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
        if b"graph" in data or _is_graph_event(data):
            likely.append(offset)
        offset = end
    return likely, offset


def _is_graph_event(data: bytes) -> bool:
    """Looks at the key that follows the event's time and its step, either of which may be absent."""
    try:
        at = 9 if data[0] == 0x09 else 0
        if data[at] == 0x10:
            at += 1
            while data[at] & 0x80:
                at += 1
            at += 1
        return data[at] in _GRAPH_FIELDS
    except IndexError:
        return False


def _read_event(file: BinaryIO, offset: int) -> tuple[int, event_pb2.Event]:
    file.seek(offset)
    length = int.from_bytes(file.read(_HEADER)[:8], "little")
    if length > LARGEST_GRAPH:
        raise ValueError("the event is larger than any graph")
    data = file.read(length)
    checksum = google_crc32c.value(data)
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
