"""A graph that a run offers, from an event file or a file of its own. Its bytes are read only when needed."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import graph_pb2, meta_graph_pb2

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs import digests, events, files, keras_json
from tb_onnx_names.runs.graph_facts import GraphFacts, facts_of
from tb_onnx_names.runs.stored import GraphKind, LoggedGraph, Stamp

GRAPH_SUFFIXES = (".pb", ".pbtxt", ".meta", ".json")
LARGEST_TEXT_GRAPH = 64 << 20
_DAMAGE = ValueError, RecursionError, DecodeError, text_format.Error


@dataclass(frozen=True)
class Graph:
    name: str
    """What the option `signature` calls it."""
    kind: GraphKind
    place: events.GraphRecord | Stamp
    """A record of an event file, or a file of its own."""

    @property
    def facts(self) -> GraphFacts:
        try:
            return _facts(self)
        except OSError as error:  # It may be gone at the next look, so it is not remembered.
            return GraphFacts(damage=_unreadable(self.name, error))

    @property
    def digest(self) -> str:
        """Equal for graphs that differ at most in their numbered names. See `digests`."""
        return _digest(self)

    @property
    def logged_at(self) -> float:
        """0 for a file of its own, which no training logged."""
        return self.place.wall_time if isinstance(self.place, events.GraphRecord) else 0.0

    def read(self) -> LoggedGraph:
        try:
            return _read(self)
        except (OSError, *_DAMAGE) as error:
            raise ExportError(_unreadable(self.name, error)) from error


def graph_file(file: Stamp, name: str) -> Graph:
    """A `.pb`, `.pbtxt` or `.meta` file, or what `model.to_json()` gave."""
    return Graph(name, "keras_json" if name.lower().endswith(".json") else "graph_def", file)


def logged_graphs(event_files: list[Stamp]) -> dict[str, list[Graph]]:
    """The versions of each graph, the oldest first: the last of its name in each event file."""
    records = [record for event_file in event_files for record in events.graph_records(event_file)]
    versions = defaultdict(list)
    for record in sorted(records, key=lambda record: record.wall_time):
        versions[record.name].append(Graph(record.name, record.kind, record))
    return dict(versions)


def numbered(versions: list[Graph], number: int) -> Graph:
    """One version, counted from 1, under the name that tells it from the others."""
    return replace(versions[number - 1], name=f"{versions[-1].name}@{number}")


@lru_cache(maxsize=1 << 10)
def _digest(graph: Graph) -> str:
    try:
        return graph.facts.damage or digests.of_graph(graph.read())
    except RecursionError:
        return repr(graph)


@lru_cache(maxsize=1 << 14)
def _facts(graph: Graph) -> GraphFacts:
    try:
        return facts_of(_read(graph))
    except _DAMAGE as error:
        return GraphFacts(damage=_unreadable(graph.name, error))


def _read(graph: Graph) -> LoggedGraph:
    data = graph.place.read().data if isinstance(graph.place, events.GraphRecord) else _read_file(graph.place)
    return LoggedGraph(graph.name, graph.kind, data)


def _read_file(file: Stamp) -> bytes:
    """A Keras model's JSON, or a serialized `GraphDef`."""
    suffix = file.path.lower().rpartition(".")[2]
    if suffix == "pbtxt":
        return _parse_text(file)
    data = files.read(file, keras_json.LARGEST_JSON if suffix == "json" else events.LARGEST_GRAPH)
    if suffix == "meta":
        return bytes(meta_graph_pb2.MetaGraphDef.FromString(data).graph_def.SerializeToString(deterministic=True))
    return data


@lru_cache(maxsize=2)
def _parse_text(file: Stamp) -> bytes:
    """A `.pbtxt` file may hold a `GraphDef` or a `MetaGraphDef`. If it is neither, the first error says more."""
    text = files.read(file, LARGEST_TEXT_GRAPH).decode("utf-8-sig")
    try:
        graph_def = text_format.Parse(text, graph_pb2.GraphDef())
    except text_format.ParseError as error:
        try:
            graph_def = text_format.Parse(text, meta_graph_pb2.MetaGraphDef()).graph_def
        except text_format.ParseError:
            raise error from None
    return bytes(graph_def.SerializeToString(deterministic=True))


def _unreadable(name: str, error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"The graph '{name}' is not UTF-8 text. Save it as UTF-8."
    cause = getattr(error, "strerror", None) or str(error)[:300].rstrip(".")
    return f"The graph '{name}' cannot be read: {cause}. Save or log it again."
