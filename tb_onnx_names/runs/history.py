"""Notices a checkpoint that an earlier training left, in a folder where a later training logged another graph.

Each training logs its graph into an event file of its own, so one name may have several *versions*. The option
`signature` calls them `keras@1`, `keras@2` and so on, in the order in which they were logged.
"""

from tb_onnx_names.runs import logged_models
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.graph_candidates import Graph, numbered
from tb_onnx_names.runs.trainings import Trainings

_ONE_SCRIPT = 1.0
"""Seconds. Weights that were saved this shortly before a graph was logged are likelier its own than not."""


def graphs_for(weights: Candidate, versions: list[Graph], trainings: Trainings) -> list[Graph]:
    """The versions that weights may be meant for, the likelier first: that of their time, and the newest.

    Where those do not differ it gives only the former, whose numbered names are the ones in the checkpoint.
    """
    newest = versions[-1]
    if len(versions) == 1:
        return [newest]
    saved_at = trainings.saved_at(weights)
    if not _is_before(saved_at, newest):
        return [newest]
    own = _current_at(saved_at, versions) or versions[0]
    if own.digest == newest.digest:
        return [own]
    rivals = [numbered(versions, versions.index(own) + 1), numbered(versions, len(versions))]
    return rivals[::-1] if 0 < newest.logged_at - weights.modified < _ONE_SCRIPT else rivals


def is_outdated(whole: Candidate, versions: list[Graph], trainings: Trainings) -> bool:
    """Whether a whole model was written before the newest version was logged, and is another model."""
    newest, saved_at = versions[-1], trainings.saved_at(whole)
    if not _is_before(saved_at, newest):
        return False
    has_layers = newest.facts.architecture is not None
    if whole.is_logged and has_layers and (digest := logged_models.keras_digest(whole.path)):
        return digest != newest.digest
    is_comparable = whole.contents.kind == "keras" and has_layers
    if is_comparable and whole.keras_digest == newest.digest:
        return False
    if earlier := _current_at(saved_at, versions):
        return earlier.digest != newest.digest
    # A logged model with no digest is a subclass or a function, and so is not the model that lists these layers.
    return is_comparable or (whole.is_logged and has_layers)


def has_architecture(versions: list[Graph], architecture: int) -> bool:
    """Whether stored layers are those of the newest version, under the names that it or an equal version gave them."""
    newest = versions[-1]
    namesakes = (each for each in reversed(versions) if each.facts.architecture == architecture)
    return any(each is newest or each.digest == newest.digest for each in namesakes)


def _is_before(time: float, graph: Graph) -> bool:
    """A time of 0 means that the file system keeps none."""
    return 0 < time < graph.logged_at


def _current_at(time: float, versions: list[Graph]) -> Graph | None:
    return next((each for each in reversed(versions) if each.logged_at <= time), None)
