"""Holds a run's checkpoints against its graphs: which can serve an export, and which a later training has outdated."""

from tb_onnx_names.runs import choice, history
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.graph_candidates import Graph
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.stored import UNREADABLE

DEFAULT_SIGNATURE = "serving_default"


def finalists(inventory: Inventory, signature: str | None = None) -> list[Candidate]:
    """The checkpoints that may each be the newest of those that can serve the run's graph."""
    request = _Request(inventory, signature)
    evidence = choice.Evidence(
        state_files=inventory.holdings.state_files,
        trainings=inventory.trainings,
        logged_one_model=len(inventory.pictures) == 1,
        fits=request.fits,
        lacks_a_graph=request.lacks_a_graph,
    )
    newest = choice.finalists(inventory.holdings.checkpoints, evidence)
    # Weights that no graph can take come last, so that the first is one that can be exported.
    return sorted(newest, key=lambda each: not (each.is_whole or inventory.graphs))


class _Request:
    """What one export asks of a checkpoint. Names are judged first, so that few remote files are opened."""

    def __init__(self, inventory: Inventory, signature: str | None) -> None:
        self._inventory, self._signature = inventory, signature
        self._graph = inventory.graph_named(signature) or inventory.given_graph
        self._logged = [each for each in inventory.holdings.checkpoints if each.is_logged]
        self._names_a_logged_model = bool(signature) and any(map(self._has_the_signature, self._logged))

    def fits(self, candidate: Candidate) -> bool:
        """Whether a checkpoint can serve. A damaged one fits if it might have served, so that it is reported."""
        if self._names_a_logged_model:
            return candidate.is_logged and (self._has_the_signature(candidate) or bool(candidate.contents.damage))
        if self.lacks_a_graph(candidate) or not candidate.contents.kind:
            return False
        return self._fits_as_a_whole(candidate) if candidate.is_whole else True

    def lacks_a_graph(self, candidate: Candidate) -> bool:
        """Whether it holds only weights, and the run has nothing to put them into.

        A logged model cannot take weights either, but `choice` has its own rules for those that lie beside one.
        """
        if self._inventory.graphs or self._logged:
            return False
        if not candidate.is_only_weights and (candidate.is_whole or candidate.contents.kind in (None, *UNREADABLE)):
            return False
        return not self._inventory.meta_graph(candidate) and not self._inventory.keras_model

    def _fits_as_a_whole(self, whole: Candidate) -> bool:
        found = whole.contents
        if not self._graph:
            return has_logged_layers(self._inventory, found.architecture)
        if self._graph.kind == "keras_json" and self._graph.name in self._inventory.graphs:
            is_that_model = bool(found.architecture) and has_logged_layers(self._inventory, found.architecture)
            return is_that_model or bool(found.damage)
        return self._has_the_signature(whole)

    def _has_the_signature(self, candidate: Candidate) -> bool:
        return self._signature in candidate.contents.signatures


def has_logged_layers(inventory: Inventory, architecture: int | None) -> bool:
    """False for a stored Keras model whose layers are not those of the Keras model that the run logged."""
    logged = next((each for each in inventory.versions.values() if each[-1].facts.architecture), None)
    return not logged or not architecture or history.has_architecture(logged, architecture)


def is_outdated(inventory: Inventory, whole: Candidate) -> bool:
    """Whether a later training than that of a whole model logged another graph."""
    default = default_graph(inventory)
    names = [default.name] if default else list(inventory.graphs)
    return any(history.is_outdated(whole, inventory.versions[name], inventory.trainings) for name in names)


def default_graph(inventory: Inventory) -> Graph | None:
    """Keras logs its training function and traces beside the model's JSON, which is the better source."""
    graphs = list(inventory.graphs.values())
    best = [graph for graph in graphs if graph.kind == "keras_json" or graph.name == DEFAULT_SIGNATURE] or graphs
    return best[0] if len(best) == 1 else None
