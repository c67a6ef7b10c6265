"""Pairs one graph with one checkpoint, or refuses. Nothing large is read until a `Pair` is made a `Stored`."""

from dataclasses import dataclass

from tb_onnx_names.errors import ExportError
from tb_onnx_names.options import Options
from tb_onnx_names.runs import contents, history, refusals, snapshot
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.fitting import DEFAULT_SIGNATURE, default_graph, finalists, is_outdated
from tb_onnx_names.runs.graph_candidates import Graph
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.stored import UNREADABLE, LoggedGraph, Stored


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

    def stored(self, inventory: Inventory, signature: str | None) -> Stored:
        graph = self.read_graph()
        checkpoint, roots = snapshot.pin(self.checkpoint) if self.checkpoint else (None, ())
        roots = tuple(dict.fromkeys([*roots, *inventory.boundary.local_folders]))
        used = signature if self._uses(signature, inventory) else None
        return Stored(inventory.label, graph, checkpoint, roots, used)

    def _uses(self, signature: str | None, inventory: Inventory) -> bool:
        """Whether a signature names this pair as a whole, and so leaves the source nothing to choose."""
        if self.checkpoint and self.checkpoint.named_kind == "saved_model":
            return False
        graph = inventory.graph_named(signature)
        model_names = self.checkpoint.contents.signatures if self.checkpoint else ()
        names = [DEFAULT_SIGNATURE, *model_names]
        if graph:
            names.append(graph.name)
        return signature in names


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


def _with_newest(inventory: Inventory, options: Options, newest: list[Candidate]) -> Pair:
    """For an export with weights, where the user chose none: there must be one newest checkpoint, or no need of any."""
    if not inventory.graphs and newest and newest[0].named_kind in UNREADABLE:
        raise _damaged(inventory, newest[0])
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
    (only,) = newest
    if only.is_whole and options.signature not in only.contents.signatures and is_outdated(inventory, only):
        raise refusals.older_model(only)
    return _with_checkpoint(inventory, options, only, True)


def _without_weights(inventory: Inventory, options: Options, newest: list[Candidate], need_weights: bool) -> Pair:
    """For a preview or an untrained export, which need only a graph. Any of the newest checkpoints will do."""
    usable = [each for each in newest if not each.contents.damage]
    whole = [each for each in usable if each.is_whole]
    if options.untrained and inventory.graphs:
        # A SavedModel keeps no initializers, and the graph that was logged last needs no older model.
        whole = [each for each in whole if each.named_kind != "saved_model" and not is_outdated(inventory, each)]
    if len({each.contents.signatures for each in whole if each.is_logged}) > 1:
        raise refusals.several_checkpoints(inventory.label, whole)
    if whole:
        return _with_checkpoint(inventory, options, whole[0], need_weights)
    if newest and not usable and not inventory.graphs:
        raise _damaged(inventory, newest[0])
    if weights := next((each for each in usable if not each.is_whole), None):
        return _with_checkpoint(inventory, options, weights, need_weights)
    return Pair(_graph(inventory, options.signature, None), None)


def _with_checkpoint(inventory: Inventory, options: Options, checkpoint: Candidate, need_weights: bool) -> Pair:
    """Finds the graph for a checkpoint that was chosen. A damaged one does no harm where no weights are needed."""
    found, signature = checkpoint.contents, options.signature
    if found.damage:
        if (need_weights and not options.untrained) or not inventory.graphs:
            raise _damaged(inventory, checkpoint)
        return Pair(_graph(inventory, signature, None), None)
    if not found.kind:
        raise ExportError(f"'{checkpoint.label}' is an HDF5 file, but holds no Keras model or weights. Choose another.")
    if checkpoint.is_whole:
        _refuse_other_graph(inventory, signature, checkpoint)
        return Pair(None, checkpoint)
    graph = _graph(inventory, signature, checkpoint)
    if options.untrained:
        return Pair(graph, None)
    if isinstance(graph, Graph) and graph.name in inventory.versions and graph.facts.needs_weights:
        versions = history.graphs_for(checkpoint, inventory.versions[graph.name], inventory.trainings)
        if len(versions) > 1 and need_weights:
            raise refusals.older_weights(checkpoint, versions)
        graph = versions[0]
    return Pair(graph, checkpoint)


def _refuse_other_graph(inventory: Inventory, signature: str | None, whole: Candidate) -> None:
    """A whole model stands for the run's default graph, and for no other. A SavedModel judges signatures itself."""
    asked = inventory.graph_named(signature)
    if not asked or asked is default_graph(inventory):
        return
    if whole.named_kind != "saved_model" and signature not in whole.contents.signatures:
        raise ExportError(
            f"'{whole.label}' is a whole model, so it cannot give weights to the graph '{signature}'. "
            "Leave --signature out to export that model, or choose a checkpoint of the graph."
        )


def _graph(inventory: Inventory, signature: str | None, weights: Candidate | None) -> Graph | Candidate:
    """The graph for weights that come without one. A signature that names no graph is left to the source."""
    graph = inventory.graph_named(signature) or default_graph(inventory)
    if not graph and inventory.graphs:
        unknown = None if signature == DEFAULT_SIGNATURE else signature
        raise refusals.several_graphs(inventory.label, list(inventory.graphs), unknown)
    graph = graph or (inventory.meta_graph(weights) if weights else None)
    if not graph:
        if inventory.keras_model:
            return inventory.keras_model
        whole = [each for each in inventory.checkpoints if not each.is_only_weights and each.is_whole]
        if weights and whole:
            raise refusals.no_graph_for(weights, whole)
        if not inventory.has_events and (weights or inventory.checkpoints):
            raise refusals.weights_outside_a_run(inventory.label)
        raise refusals.no_graph(inventory.label, [weights] if weights else inventory.checkpoints)
    if graph.facts.damage:
        raise ExportError(graph.facts.damage)
    if graph.facts.framework:
        raise refusals.foreign(inventory.label, graph.facts.framework)
    return graph


def _damaged(inventory: Inventory, checkpoint: Candidate) -> ExportError:
    """The refusal of a damaged checkpoint. It offers the newest complete one, of the same pattern if there is one."""

    def closeness(other: Candidate) -> tuple[bool, int, float]:
        return other.name.pattern == checkpoint.name.pattern, other.name.step or 0, other.modified

    others = sorted(inventory.holdings.checkpoints, key=closeness, reverse=True)
    complete = (each for each in others if each.certain and each.contents.kind and not each.contents.damage)
    return refusals.damaged(checkpoint, next(complete, None))
