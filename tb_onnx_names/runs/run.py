"""A run as the tab shows it: its state, its remedy, and the graphs and checkpoints to choose among."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from tb_onnx_names.errors import ChoiceError, ExportError
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.options import Options
from tb_onnx_names.runs import files, fitting, history, pairing, refusals, side_files
from tb_onnx_names.runs.candidates import Candidate, date_ahead
from tb_onnx_names.runs.contents import Contents
from tb_onnx_names.runs.failures import Unreachable
from tb_onnx_names.runs.graph_candidates import Graph
from tb_onnx_names.runs.inventory import Inventory
from tb_onnx_names.runs.outline import outline
from tb_onnx_names.runs.remote import one_look
from tb_onnx_names.runs.side_files import SideFile, SideKind
from tb_onnx_names.runs.stored import UNREADABLE, WHOLE_MODELS, FileKind, Stored

State = Literal["ready", "choice", "damaged", "no_weights", "no_graph", "foreign", "unreachable"]
_STATES: dict[type[ExportError], State] = {
    ChoiceError: "choice",
    refusals.NoWeights: "no_weights",
    refusals.NoGraph: "no_graph",
    refusals.Foreign: "foreign",
    Unreachable: "unreachable",
}


@dataclass(frozen=True)
class CheckpointInfo:
    id: str
    """Opaque, and the same for as long as the checkpoint stays where it is."""
    label: str
    path: str
    """What the option `weights` takes for it."""
    kind: FileKind
    damage: str | None
    certain: bool
    """False for one that is only offered: it may be another run's, or its layers are not those that were logged."""
    default: bool
    signatures: tuple[str, ...]
    """The values of the option `signature` that are its own, the likeliest first."""
    note: str | None = None
    """Why it may not be of the graph that was logged last. Only `Run.checkpoint` tells."""


class Run:
    """One look at a run's folder. Files are parsed once for each version of them, so a new look is cheap.

    Where the folder cannot be reached, `state`, `glance` and `remedy` say so, and all else raises `Unreachable`.
    """

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.experiment = inventory.experiment

    @property
    def state(self) -> State:
        return _STATES.get(type(self._refusal), "damaged") if self._refusal else "ready"

    @property
    def glance(self) -> State:
        """The state for a list of runs, in which a choice counts as ready. A remote run is judged by its names."""
        run = self
        try:
            with one_look():
                if files.is_remote(self.experiment):
                    run = Run(replace(self._inventory, is_brief=True))
                    if run._looks_ready():
                        return "ready"
                return "ready" if run.state == "choice" else run.state
        except Unreachable:
            return "unreachable"

    @property
    def remedy(self) -> str:
        return str(self._refusal or "")

    @cached_property
    def graphs(self) -> tuple[str, ...]:
        """The names that the option `signature` accepts, beside a SavedModel's own."""
        with _unless_refused():
            return tuple(self._inventory.graphs)
        return ()

    @property
    def graph(self) -> str | None:
        """The one of `graphs` that an export takes without `signature`. None where that is a choice."""
        graph = fitting.default_graph(self._inventory) if self.graphs else None
        return graph.name if graph else None

    @property
    def default_id(self) -> str | None:
        """The newest checkpoint, or the last written of those that may be."""
        return self._default.id if self._default else None

    @one_look()
    def checkpoints(self) -> list[CheckpointInfo]:
        """Every checkpoint that the user may pick, the last written first. Remote ones are told by their names."""
        date_ahead(self._candidates)
        ordered = sorted(self._candidates, key=lambda each: (each.modified, each.name.numbers), reverse=True)
        known = {each: each.contents if each is self._default else each.presumed for each in ordered}
        return [self._info(each, found) for each, found in known.items() if found.kind]

    def checkpoint(self, checkpoint_id: str) -> CheckpointInfo | None:
        """A close look at one. Weights that are older than a change of the graph have both graphs as signatures."""
        found = next((each for each in self._candidates if each.id == checkpoint_id), None)
        if not found:
            return None
        info = self._info(found, found.contents)
        if info.damage or not self.graphs:
            return info
        if found.is_whole:
            is_outdated = fitting.is_outdated(self._inventory, found)
            return replace(info, note=str(refusals.older_model(found))) if is_outdated else info
        signatures, note = [], None
        for name in [self.graph] if self.graph else self.graphs:
            versions = history.graphs_for(found, self._inventory.versions[name], self._inventory.trainings)
            signatures += [each.name for each in versions]
            if len(versions) > 1:
                note = note or str(refusals.older_weights(found, versions))
        return replace(info, signatures=tuple(signatures), note=note) if note else info

    def side_files(self, kind: SideKind) -> list[SideFile]:
        """The ONNX files or the samples that the user may pick. Finding them takes no request of its own."""
        with _unless_refused():
            return side_files.to_list(self._inventory.side_files, kind)
        return []

    def select(self, options: Options, checkpoint_id: str | None = None, need_weights: bool = True) -> Stored:
        given = self._by_id(checkpoint_id)
        return pairing.pair(self._inventory, options, given, need_weights).stored(self._inventory, options.signature)

    def others(self, options: Options, checkpoint_id: str | None) -> Iterator[tuple[str, Stored]]:
        """The run's own checkpoints but that one, by label, the last written first. Any that is refused is left out."""
        for checkpoint in self.checkpoints():
            if checkpoint.id != checkpoint_id and checkpoint.certain and not checkpoint.damage:
                try:
                    stored = self.select(replace(options, untrained=False), checkpoint.id)
                except ExportError:
                    continue
                yield checkpoint.label, stored

    def fingerprint(self, options: Options, checkpoint_id: str | None = None, need_weights: bool = True) -> str:
        """Changes when the graph or the checkpoint that `select` gives does. With no id, it follows the default one."""
        try:
            given = self._by_id(checkpoint_id) or (None if options.untrained or options.signature else self._default)
            pair = pairing.pair(self._inventory, options, given, need_weights)
            version = repr([_version(pair.graph), _version(pair.checkpoint)])
        except Unreachable:
            raise
        except ExportError as error:
            version = repr(str(error))
        return hashlib.sha256(version.encode()).hexdigest()

    def outline(self, signature: str | None = None) -> ModelMapping | None:
        """The scopes of the logged graph, or else of a stored Keras model. None if only TensorFlow can tell them."""
        with _unless_refused():
            name = signature or self.graph or next(iter(self.graphs), "")
            graph: Graph | Candidate | None = self._inventory.graph_named(name)
            if not graph and self._default and self._default.contents.architecture:
                graph = self._default
            if logged := pairing.Pair(graph or self._inventory.picture, None).read_graph():
                return outline(logged)
        return None

    def _looks_ready(self) -> bool:
        with _unless_refused():
            kinds = {each.named_kind for each in self._inventory.holdings.checkpoints if each.certain} - UNREADABLE
            has_graph = any(not graph.facts.framework for graph in self._inventory.graphs.values())
            return bool(kinds & WHOLE_MODELS or (kinds and has_graph))
        return False

    def _info(self, candidate: Candidate, found: Contents) -> CheckpointInfo:
        fits = not self.graphs or fitting.has_logged_layers(self._inventory, found.architecture)
        return CheckpointInfo(
            id=candidate.id,
            label=candidate.label,
            path=candidate.own_path,
            kind=found.kind or candidate.named_kind,
            damage=found.damage,
            certain=candidate.certain and fits,
            default=candidate is self._default,
            signatures=found.signatures,
        )

    @cached_property
    def _refusal(self) -> ExportError | None:
        """What an export without options would raise."""
        refusal = self._refusal_of(None)
        if isinstance(refusal, ChoiceError) and self.graphs and not self.graph:
            # A choice of graphs is none where each lacks weights.
            by_graph = [self._refusal_of(name) for name in self.graphs]
            if all(isinstance(each, refusals.NoWeights) for each in by_graph):
                return by_graph[0]
        return refusal

    @one_look()
    def _refusal_of(self, signature: str | None) -> ExportError | None:
        try:
            pairing.pair(self._inventory, Options(signature=signature))
        except ExportError as error:
            return error.with_traceback(None)
        return None

    @cached_property
    def _default(self) -> Candidate | None:
        with _unless_refused():
            if self.state == "ready":
                return pairing.pair(self._inventory, Options()).checkpoint
            newest = fitting.finalists(self._inventory)
            return next((each for each in newest if each.contents.damage), newest[0] if newest else None)
        return None

    @cached_property
    def _candidates(self) -> list[Candidate]:
        found: list[Candidate] = []
        with _unless_refused():
            found += self._inventory.holdings.checkpoints
            found += self._inventory.offered
        return found

    def _by_id(self, checkpoint_id: str | None) -> Candidate | None:
        if checkpoint_id is None:
            return None
        if found := next((each for each in self._candidates if each.id == checkpoint_id), None):
            return found
        raise ExportError(f"That checkpoint is no longer in '{self._inventory.label}'. Choose another.")


@contextmanager
def _unless_refused() -> Iterator[None]:
    """Skips the rest of a block if the run is refused, for which `state` and `remedy` give the reason."""
    try:
        with one_look():
            yield
    except Unreachable:
        raise
    except ExportError:
        pass


def _version(part: Graph | Candidate | None) -> object:
    return (part.label, part.stamps) if isinstance(part, Candidate) else part
