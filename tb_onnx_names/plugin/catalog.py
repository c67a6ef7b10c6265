"""The runs that the tab offers. A request names one by an id, which only leads to a run that TensorBoard lists."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from tb_onnx_names import runs
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping import files as mapping_files
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.options import InputSpec, Options, parse_dims
from tb_onnx_names.plugin.protocol import CheckpointEntry, ExportRequest, RunDetails, RunState, RunSummary
from tb_onnx_names.plugin.settings import Settings
from tb_onnx_names.runs import files
from tb_onnx_names.runs.experiment import event_files
from tb_onnx_names.runs.graph_candidates import logged_graphs
from tb_onnx_names.runs.stored import WHOLE_MODELS, Stamp

_STATES: dict[str, RunState] = {
    "ready": "ready",
    "choice": "ready",
    "no_weights": "no_weights",
    "no_graph": "no_graph",
    "damaged": "unreadable",
    "unreachable": "unreadable",
    "foreign": "not_tensorflow",
}
_UNCERTAIN = "It may belong to another run, or to other layers than this run logged."


@dataclass
class RunView:
    """One look at a run."""

    name: str
    folder: str
    settings: Settings

    @cached_property
    def run(self) -> runs.Run:
        return runs.describe(self.folder, self.settings.roots, self.settings.model_dirs)

    @cached_property
    def imported(self) -> Stamp | None:
        """The mapping that `tb-onnx-names import` logged. Like any other file, it may not be a link to elsewhere."""
        path = files.join(self.folder, mapping_files.IMPORT_MAPPING)
        stamp = files.stamp(path)
        return stamp if stamp and files.parent(files.real(path)) == files.real(self.folder) else None

    @cached_property
    def graph_names(self) -> set[str]:
        """Of the graphs in this run's own events. Its experiment's other runs offer them too, unless they clash."""
        return set(logged_graphs(event_files(self.folder)))

    def summary(self) -> RunSummary:
        return RunSummary(run_id(self.name), self.name, "imported" if self.imported else _STATES[self.run.state])

    def details(self) -> RunDetails:
        remedy = None if self.imported else self.settings.redact(self.run.remedy) or None
        # In the tab, the user chooses from a list and not by a flag.
        note = remedy and re.sub(r"Choose one with --\w+\.$", "Check the one that is selected.", remedy)
        checkpoints = []
        for each in self._checkpoints:
            problem = each.damage or (None if each.certain else _UNCERTAIN)
            checkpoints.append(CheckpointEntry(each.id, each.label, problem and self.settings.redact(problem)))
        return RunDetails(
            **msgspec.structs.asdict(self.summary()),
            remedy=None if self.run.state == "choice" else remedy,
            checkpoints=checkpoints,
            checkpoint=None if self.imported else self.run.default_id,
            checkpoint_note=note if self.run.state == "choice" else None,
            signatures=self._signatures,
            signature=self._selected_signature,
            version=self.run.fingerprint(Options(signature=self._selected_signature), self.run.default_id, False),
        )

    def outline(self, signature: str | None) -> ModelMapping:
        if self.imported:
            try:
                data = files.read(self.imported, mapping_files.MAX_BYTES)
            except (OSError, ValueError) as error:
                raise ExportError(f"The mapping of '{self.name}' cannot be read: {error}.") from error
            return mapping_files.loads(data, mapping_files.IMPORT_MAPPING)
        if mapping := self.run.outline(signature if signature in self.run.graphs else None):
            return mapping
        raise ExportError(self.run.remedy or f"Only TensorFlow can read the scopes of '{self.name}'.")

    def resolve(self, request: ExportRequest) -> tuple[ExportRequest, Options, runs.CheckpointInfo | None]:
        """The request with the run's defaults filled in, and the options and the checkpoint that it stands for."""
        if self.imported:
            raise ExportError(f"'{self.name}' is an imported ONNX model, so there is nothing to export.")
        wanted = None if request.untrained else request.checkpoint or self.run.default_id
        checkpoint = next((each for each in self._checkpoints if each.id == wanted), None)
        if wanted and not checkpoint:
            raise ExportError(f"That checkpoint is no longer in '{self.name}'. Choose another.")
        signature = request.signature or self._selected_signature
        if signature and signature not in self._signatures:
            raise ExportError(f"'{self.name}' has no signature or graph '{signature}'. Choose another.")
        request = msgspec.structs.replace(request, checkpoint=wanted, signature=signature)
        options = _options(request, self.settings)
        # The selected signature is the default checkpoint's. Another that lacks it takes its own.
        own = checkpoint.signatures if checkpoint else ()
        implied = _implied_among(own) if signature in own else self._implied_signature
        return request, replace(options, signature=None) if signature == implied else options, checkpoint

    @cached_property
    def _checkpoints(self) -> list[runs.CheckpointInfo]:
        return [] if self.imported else self.run.checkpoints()

    @cached_property
    def _signatures(self) -> list[str]:
        stored = [name for each in self._checkpoints for name in each.signatures]
        # A whole model brings its own graph.
        all_whole = self.run.default_id and all(each.kind in WHOLE_MODELS for each in self._checkpoints)
        return list(dict.fromkeys([*stored, *(() if all_whole or self.imported else self.run.graphs)]))

    @cached_property
    def _implied_signature(self) -> str | None:
        """The one that an export takes when it is given none."""
        if stored := next((each.signatures for each in self._checkpoints if each.default), ()):
            return _implied_among(stored)
        return self.run.graph if self.run.graph in self._signatures else None

    @property
    def _selected_signature(self) -> str | None:
        return self._implied_signature or next(iter(self._signatures), None)


def _options(request: ExportRequest, settings: Settings) -> Options:
    # The request's other fields are named as the options are.
    given = msgspec.structs.asdict(request)
    del given["run"], given["checkpoint"], given["shapes"]
    specs = [InputSpec(name, parse_dims(text, name)) for name, text in request.shapes.items()]
    return Options.of(**given, input_signature=specs, imports=settings.imports, trust_code=settings.trust_code)


def _implied_among(signatures: tuple[str, ...]) -> str | None:
    if len(signatures) == 1:
        return signatures[0]
    return "serving_default" if "serving_default" in signatures else None


def run_id(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def find(names: Iterable[str], wanted: str, settings: Settings) -> RunView:
    name = next((name for name in names if run_id(name) == wanted), None)
    if name is None or not (folder := _folder(name, settings)):
        raise ExportError("That run is no longer in the log folder. Choose another.")
    return RunView(name, folder, settings)


def listed_runs(names: Iterable[str], settings: Settings) -> list[RunView]:
    """One run for each experiment, `train` before the others, and any other whose own graph that one hides."""
    entries = [RunView(name, folder, settings) for name in names if (folder := _folder(name, settings))]
    entries.sort(key=lambda entry: {"train": 0, "validation": 2}.get(files.name(entry.folder), 1))
    firsts: dict[str, RunView] = {}
    kept = []
    for entry in entries:
        first = entry if entry.imported else firsts.setdefault(entry.run.experiment, entry)
        if first is entry or (entry.graph_names & first.graph_names):
            kept.append(entry)
    return sorted(kept, key=lambda entry: entry.name)


def _folder(name: str, settings: Settings) -> str | None:
    """TensorBoard names a run by its path from the log folder, after the name that `--logdir_spec` gave to that."""
    folders = []
    for root, prefix in settings.logdirs:
        below = name if not prefix else name[len(prefix) + 1 :] if name.startswith(prefix + os.sep) else None
        if below is not None:
            folders.append(root if below == "." else files.join(root, below))
    # Of two runs with one name, TensorBoard shows the later.
    with_events = (folder for folder in reversed(folders) if len(folders) == 1 or event_files(folder))
    return next(with_events, None)
