"""Holds a run's checkpoints against its graphs: which can serve an export, and which a later training has outdated."""

from tb_onnx_names.runs import choice, history
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.graph_candidates import Graph
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.stored import UNREADABLE

DEFAULT_SIGNATURE = "serving_default"


def finalists(inventory: Inventory, signature: str | None = None) -> list[Candidate]:
    """The checkpoints that may each be the newest of those that can serve the run's graph."""
    asked = inventory.graph_named(signature) or inventory.given_graph
    holdings = inventory.holdings
    logged = [each for each in holdings.checkpoints if each.is_logged]
    names_a_logged_model = signature and any(signature in each.contents.signatures for each in logged)

    def has_a_graph(weights: Candidate) -> bool:
        # A logged model cannot take weights, but they may show that it is out of date.
        return bool(inventory.graphs or logged or inventory.meta_graph(weights) or inventory.keras_model)

    def fits(candidate: Candidate) -> bool:
        if names_a_logged_model and not candidate.is_logged:
            return False
        if candidate.is_only_weights and not has_a_graph(candidate):
            return False  # and a remote one stays unopened
        found = candidate.contents
        if not found.kind:
            return False
        if names_a_logged_model:
            return signature in found.signatures or bool(found.damage)
        if not candidate.is_whole:
            return found.kind in UNREADABLE or has_a_graph(candidate)
        if not asked:
            return has_logged_layers(inventory, found.architecture)
        if asked.kind == "keras_json" and asked.name in inventory.graphs:
            return bool(found.damage or (found.architecture and has_logged_layers(inventory, found.architecture)))
        return signature in found.signatures

    evidence = choice.Evidence(holdings.state_files, inventory.restarts, len(inventory.pictures) == 1, fits)
    newest = choice.finalists(holdings.checkpoints, evidence)
    # Weights that no graph can take come last, so that the first is one that can be exported.
    return sorted(newest, key=lambda each: not (each.is_whole or inventory.graphs))


def has_logged_layers(inventory: Inventory, architecture: int | None) -> bool:
    """False for a stored Keras model whose layers are not those of the Keras model that the run logged."""
    logged = next((each for each in inventory.versions.values() if each[-1].facts.architecture), None)
    return not logged or not architecture or history.has_architecture(logged, architecture)


def is_outdated(inventory: Inventory, whole: Candidate) -> bool:
    """Whether a later training than that of a whole model logged another graph."""
    default = default_graph(inventory)
    names = [default.name] if default else list(inventory.graphs)
    return any(history.is_outdated(whole, inventory.versions[name]) for name in names)


def default_graph(inventory: Inventory) -> Graph | None:
    """Keras logs its training function and traces beside the model's JSON, which is the better source."""
    graphs = list(inventory.graphs.values())
    best = [graph for graph in graphs if graph.kind == "keras_json" or graph.name == DEFAULT_SIGNATURE] or graphs
    return best[0] if len(best) == 1 else None
