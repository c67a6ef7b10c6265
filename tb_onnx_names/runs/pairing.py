"""Pairs one graph with one checkpoint, or refuses. Nothing large is read until a `Pair` is made a `Stored`."""

from dataclasses import dataclass

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import Options
from tb_onnx_names.runs import choice, contents, refusals, snapshot
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.graph_candidates import Graph
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.stored import LoggedGraph, Stored


@dataclass(frozen=True)
class Pair:
    graph: Graph | Candidate | None
    """A stored Keras model stands here when it lends its architecture to other weights."""
    checkpoint: Candidate | None

    def read_graph(self) -> LoggedGraph | None:
        if not isinstance(self.graph, Candidate):
            return self.graph.read() if self.graph else None
        with snapshot.watching(self.graph.label, self.graph.stamps):
            _, config = contents.keras_config(self.graph.path, self.graph.stamps)
        return LoggedGraph(self.graph.label, "keras_json", config or b"")

    def stored(self, inventory: Inventory) -> Stored:
        graph = self.read_graph()
        checkpoint, roots = snapshot.pin(self.checkpoint) if self.checkpoint else (None, ())
        roots = tuple(dict.fromkeys([*roots, *inventory.boundary.local_folders]))
        return Stored(inventory.label, graph, checkpoint, roots)


def pair(inventory: Inventory, options: Options, given: Candidate | None = None, need_weights: bool = True) -> Pair:
    """`given` is the checkpoint that the user chose."""
    if given:
        return _with_checkpoint(inventory, options, given, need_weights)
    if inventory.given_graph and (options.untrained or not inventory.given_graph.facts.needs_weights):
        return Pair(_graph(inventory, options.signature, None), None)
    newest = finalists(inventory, options.signature)
    newest = [each for each in newest if options.signature in each.contents.signatures] or newest
    if need_weights and not options.untrained:
        return _with_newest(inventory, options, newest)
    return _without_weights(inventory, options, newest, need_weights)


def finalists(inventory: Inventory, signature: str | None = None) -> list[Candidate]:
    """The checkpoints that may each be the newest of those that can serve the run's graph."""
    graphs = inventory.graphs
    asked = graphs.get(signature or "") or inventory.given_graph
    logged = logged_architecture(inventory)
    holdings = inventory.holdings
    has_logged_model = any(each.named_kind == "logged_model" for each in holdings.checkpoints)

    def fits(candidate: Candidate) -> bool:
        found = candidate.contents
        if not found.kind:
            return False
        if not candidate.is_whole:
            # Weights need a graph. A logged model cannot take them, but they may show that it is out of date.
            return bool(graphs or has_logged_model or inventory.meta_graph(candidate) or inventory.keras_model)
        if asked and asked.kind == "keras_json":
            return found.architecture == logged or bool(found.damage)
        if asked:
            return signature in found.signatures
        return not logged or found.architecture in (None, logged)

    return choice.finalists(holdings.checkpoints, choice.Evidence(holdings.state_files, inventory.restarts, fits))


def logged_architecture(inventory: Inventory) -> int | None:
    return next((graph.facts.architecture for graph in inventory.graphs.values() if graph.kind == "keras_json"), None)


def default_graph(inventory: Inventory) -> Graph | None:
    """Keras logs its training function and traces beside the model's JSON, which is the better source."""
    graphs = list(inventory.graphs.values())
    best = [graph for graph in graphs if graph.kind == "keras_json" or graph.name == "serving_default"] or graphs
    return best[0] if len(best) == 1 else None


def _with_newest(inventory: Inventory, options: Options, newest: list[Candidate]) -> Pair:
    """For an export with weights, where the user chose none: there must be one newest checkpoint, or no need of any."""
    if not any(each.is_whole for each in newest):
        graph = _graph(inventory, options.signature, newest[0] if newest else None)
        if isinstance(graph, Graph) and not graph.facts.needs_weights:
            return Pair(graph, None)
    if not newest:
        frozen = [graph for graph in inventory.graph_files((".pb",)) if not graph.facts.needs_weights]
        if len(frozen) == 1 and not options.signature and not inventory.given_graph:
            return Pair(frozen[0], None)
        raise refusals.no_weights(inventory.label, inventory.holdings.checkpoints, inventory.holdings.outside)
    if damaged := next((each for each in newest if each.contents.damage), None):
        raise _damaged(inventory, damaged)
    if len(newest) > 1:
        raise refusals.several_checkpoints(inventory.label, newest)
    return _with_checkpoint(inventory, options, newest[0], True)


def _without_weights(inventory: Inventory, options: Options, newest: list[Candidate], need_weights: bool) -> Pair:
    """For a preview or an untrained export, which need only a graph. Any of the newest checkpoints will do."""
    usable = [each for each in newest if not each.contents.damage]
    whole = [each for each in usable if each.is_whole]
    if options.untrained and inventory.graphs:
        # A SavedModel keeps no initializers.
        whole = [each for each in whole if each.named_kind != "saved_model"]
    if whole:
        return _with_checkpoint(inventory, options, whole[0], need_weights)
    if newest and not usable and not inventory.graphs:
        raise _damaged(inventory, newest[0])
    weights = usable[0] if usable else None
    return Pair(_graph(inventory, options.signature, weights), None if options.untrained else weights)


def _with_checkpoint(inventory: Inventory, options: Options, checkpoint: Candidate, need_weights: bool) -> Pair:
    """Finds the graph for a checkpoint that was chosen. A preview does without one that is damaged."""
    found, signature = checkpoint.contents, options.signature
    if found.damage:
        if need_weights or not inventory.graphs:
            raise _damaged(inventory, checkpoint)
        return Pair(_graph(inventory, signature, None), None)
    if not found.kind:
        raise ExportError(f"'{checkpoint.label}' is an HDF5 file, but holds no Keras model or weights. Choose another.")
    if not checkpoint.is_whole:
        return Pair(_graph(inventory, signature, checkpoint), None if options.untrained else checkpoint)
    if found.architecture and signature and signature not in ("serving_default", *inventory.graphs):
        raise refusals.unknown_graph(inventory.label, signature, list(inventory.graphs))
    asked = inventory.graphs.get(signature or "")
    if found.architecture and asked and asked.kind != "keras_json" and asked is not default_graph(inventory):
        raise ExportError(
            f"'{checkpoint.label}' is a whole Keras model, so it cannot give weights to the graph '{signature}'. "
            "Leave --signature out to export that model, or choose a checkpoint of the graph."
        )
    return Pair(None, checkpoint)


def _graph(inventory: Inventory, signature: str | None, weights: Candidate | None) -> Graph | Candidate:
    """The graph for weights that come without one."""
    graphs = inventory.graphs
    if graphs and signature not in (None, "serving_default", *graphs):
        raise refusals.unknown_graph(inventory.label, signature or "", list(graphs))
    graph = graphs.get(signature or "") or default_graph(inventory)
    if not graph and graphs:
        raise refusals.several_graphs(inventory.label, graphs)
    graph = graph or (inventory.meta_graph(weights) if weights else None)
    if not graph:
        if inventory.keras_model:
            return inventory.keras_model
        if weights and (whole := [each for each in inventory.checkpoints if each.is_whole]):
            raise refusals.no_graph_for(weights, whole)
        raise refusals.no_graph(inventory.label, [weights] if weights else inventory.checkpoints)
    if graph.facts.damage:
        raise ExportError(graph.facts.damage)
    if graph.facts.framework:
        raise refusals.foreign(inventory.label, graph.facts.framework)
    return graph


def _damaged(inventory: Inventory, checkpoint: Candidate) -> ExportError:
    """The refusal of a damaged checkpoint. It offers the newest whole one, of the same pattern if there is one."""

    def closeness(other: Candidate) -> tuple[bool, int, float]:
        return other.name.pattern == checkpoint.name.pattern, other.name.step or 0, other.modified

    others = sorted(inventory.holdings.checkpoints, key=closeness, reverse=True)
    whole = next((each for each in others if each.certain and each.contents.kind and not each.contents.damage), None)
    return refusals.damaged(checkpoint, whole)
