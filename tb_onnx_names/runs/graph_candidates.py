"""A graph that a run offers, from an event file or a file of its own. Its bytes are read only when needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import graph_pb2, meta_graph_pb2

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs import events, files, keras_json
from tb_onnx_names.runs.graph_facts import GraphFacts, facts_of
from tb_onnx_names.runs.stored import GraphKind, LoggedGraph, Stamp

GRAPH_SUFFIXES = (".pb", ".pbtxt", ".meta", ".json")
LARGEST_TEXT_GRAPH = 64 << 20


class GraphFile(NamedTuple):
    """A `.pb`, `.pbtxt` or `.meta` file, or what `model.to_json()` gave."""

    stamp: Stamp
    name: str

    @property
    def kind(self) -> GraphKind:
        return "keras_json" if self.name.lower().endswith(".json") else "graph_def"

    def read(self) -> LoggedGraph:
        match self.name.lower().rpartition(".")[2]:
            case "json":
                return LoggedGraph(self.name, self.kind, files.read(self.stamp, keras_json.LARGEST_JSON))
            case "pbtxt":
                data = _parse_text(self.stamp)
            case "meta":
                meta_graph = meta_graph_pb2.MetaGraphDef.FromString(files.read(self.stamp, events.LARGEST_GRAPH))
                data = meta_graph.graph_def.SerializeToString(deterministic=True)
            case _:
                data = files.read(self.stamp, events.LARGEST_GRAPH)
        return LoggedGraph(self.name, self.kind, data)


@dataclass(frozen=True)
class Graph:
    place: events.GraphRecord | GraphFile

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def kind(self) -> GraphKind:
        return self.place.kind

    @property
    def damage(self) -> str | None:
        """The refusal, if it cannot be read."""
        facts = _facts(self)
        return facts if isinstance(facts, str) else None

    @property
    def facts(self) -> GraphFacts:
        facts = _facts(self)
        if isinstance(facts, str):
            raise ExportError(facts)
        return facts

    def read(self) -> LoggedGraph:
        with _reading(self.name):
            return self.place.read()


def logged_graphs(event_files: list[Stamp]) -> dict[str, Graph]:
    """The newest graph of each name."""
    records = [record for event_file in event_files for record in events.graph_records(event_file)]
    return {record.name: Graph(record) for record in sorted(records, key=lambda record: record.wall_time)}


@lru_cache(maxsize=1 << 14)
def _facts(graph: Graph) -> GraphFacts | str:
    try:
        with _reading(graph.name):
            return facts_of(graph.place.read())
    except ExportError as error:
        return str(error)


@lru_cache(maxsize=2)
def _parse_text(file: Stamp) -> bytes:
    text = files.read(file, LARGEST_TEXT_GRAPH).decode("utf-8-sig")
    try:
        graph_def = text_format.Parse(text, graph_pb2.GraphDef())
    except text_format.ParseError as error:
        try:
            graph_def = text_format.Parse(text, meta_graph_pb2.MetaGraphDef()).graph_def
        except text_format.ParseError:
            raise error from None
    return bytes(graph_def.SerializeToString(deterministic=True))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise ExportError(f"The graph '{name}' is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, ValueError, RecursionError, DecodeError, text_format.Error) as error:
        cause = getattr(error, "strerror", None) or str(error)[:300].rstrip(".")
        raise ExportError(f"The graph '{name}' cannot be read: {cause}. Save or log it again.") from error
