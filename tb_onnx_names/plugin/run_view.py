"""One run as the tab shows it, and the files that a request picks from it by their ids."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import msgspec

from tb_onnx_names import runs
from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping import files as mapping_files
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.options import Options
from tb_onnx_names.plugin.messages import for_the_tab
from tb_onnx_names.plugin.protocol import CheckpointEntry, ExportRequest, FileEntry, RunDetails, RunState, RunSummary
from tb_onnx_names.plugin.settings import Settings
from tb_onnx_names.runs import files
from tb_onnx_names.runs.experiment import event_files
from tb_onnx_names.runs.graph_candidates import logged_graphs
from tb_onnx_names.runs.side_files import SideKind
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
    """A run as one request sees it. Its folders are searched once, so a later request needs a new view."""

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
        """The graphs in this run's own events. Its experiment's other runs offer them too, unless they clash."""
        return set(logged_graphs(event_files(self.folder)))

    def summary(self) -> RunSummary:
        """The run's entry in the list of runs. It opens no checkpoint of a remote run."""
        return RunSummary(run_id(self.name), self.name, "imported" if self.imported else _STATES[self.run.glance])

    def details(self, asked: ExportRequest) -> RunDetails:
        """The run for the checkpoint, signature and other files that `asked` picks. Its options play no part."""
        checkpoint = self.checkpoint(asked)
        if checkpoint and checkpoint.signatures and asked.signature not in checkpoint.signatures:
            asked = msgspec.structs.replace(asked, signature=None)
        pinned = self.pin(asked)
        remedy = None if self.imported else self._worded(self.run.remedy)
        is_choice = self.run.state == "choice"
        return RunDetails(
            id=run_id(self.name),
            name=self.name,
            state="imported" if self.imported else _STATES[self.run.state],
            remedy=None if is_choice else remedy,
            checkpoints=[self._entry(each, checkpoint) for each in ([] if self.imported else self.run.checkpoints())],
            newest=None if self.imported else self.run.default_id,
            doubt=remedy if is_choice else None,
            note=self._worded(checkpoint.note or "") if checkpoint else None,
            checkpoint=pinned.checkpoint,
            signatures=self._signatures(checkpoint),
            signature=pinned.signature,
            version=pinned.version or "",
            onnx_files=self._file_entries("onnx"),
            samples=self._file_entries("sample"),
            side_version=pinned.side_version,
        )

    def outline(self, signature: str | None) -> ModelMapping:
        if self.imported:
            try:
                data = files.read(self.imported, mapping_files.MAX_BYTES)
            except (OSError, ValueError) as error:
                raise ExportError(f"The mapping of '{self.name}' cannot be read: {error}.") from error
            return mapping_files.loads(data, mapping_files.IMPORT_MAPPING)
        if mapping := self.run.outline(signature) or self.run.outline():
            return mapping
        raise ExportError(self.run.remedy or f"Only TensorFlow can read the scopes of '{self.name}'.")

    def pin(self, request: ExportRequest) -> ExportRequest:
        """Fills in the checkpoint, the signature and the versions that a request stands for at this moment."""
        checkpoint = self.checkpoint(request)
        checkpoint_id = None if request.untrained else request.checkpoint or self.run.default_id
        signature = request.signature or self._implied_signature(checkpoint)
        signature = signature or next(iter(self._signatures(checkpoint)), None)
        options = Options(signature=signature, untrained=request.untrained)
        # An export and a preview may take different parts of a run, as where it has no weights.
        parts = [self.run.fingerprint(options, checkpoint_id, need_weights) for need_weights in (True, False)]
        code = [self.settings.trust_code, self.settings.imports, self.settings.import_stamps()]
        side_stamps = [file.stamps for file in (self.compared(request), self.sample(request)) if file]
        return msgspec.structs.replace(
            request,
            checkpoint=checkpoint_id,
            signature=signature,
            version=_digest([parts, code]),
            side_version=_digest(side_stamps) if side_stamps else "",
        )

    def check(self, pinned: ExportRequest) -> None:
        """Refuses an export that the run's files, as they are now, cannot give."""
        if self.imported:
            raise ExportError(f"'{self.name}' is an imported ONNX model, so there is nothing to export.")
        checkpoint = self.checkpoint(pinned)
        if pinned.checkpoint and not pinned.untrained and not checkpoint:
            raise ExportError(f"That checkpoint is no longer in '{self.name}'. Choose another.")
        compared, sample = self.compared(pinned), self.sample(pinned)
        if pinned.compared and not compared:
            raise ExportError(f"That ONNX file is no longer in '{self.name}'. Choose another.")
        if pinned.sample and not sample:
            raise ExportError(f"That sample is no longer in '{self.name}'. Choose another.")
        now = self.pin(pinned)
        if now.side_version != pinned.side_version:
            labels = " or ".join(f"'{file.label}'" for file in (compared, sample) if file)
            raise ExportError(f"{labels or 'A file'} has changed since the tab last looked at it. Try again.")
        if now != pinned:
            label = checkpoint.label if checkpoint else self.name
            raise ExportError(f"'{label}' has changed since the tab last looked at it. Export again.")

    def checkpoint(self, request: ExportRequest) -> runs.CheckpointInfo | None:
        """The checkpoint that a request stands for, if the run still has it. No other is opened."""
        wanted = None if request.untrained or self.imported else request.checkpoint or self.run.default_id
        return self.run.checkpoint(wanted) if wanted else None

    def compared(self, request: ExportRequest) -> runs.SideFile | None:
        return self._side_file("onnx", request.compared)

    def sample(self, request: ExportRequest) -> runs.SideFile | None:
        return self._side_file("sample", request.sample)

    def needs_signature(self, pinned: ExportRequest) -> bool:
        """False where an export that is given no signature would take the request's."""
        return pinned.signature != self._implied_signature(self.checkpoint(pinned))

    def _side_file(self, kind: SideKind, wanted: str | None) -> runs.SideFile | None:
        """None if it is gone, even where its external data is left."""
        if not wanted:
            return None
        for file in self.run.side_files(kind):
            if file.id == wanted and any(stamp.path == file.path for stamp in file.stamps):
                return file
        return None

    def _file_entries(self, kind: SideKind) -> list[FileEntry]:
        return [] if self.imported else [FileEntry(file.id, file.label) for file in self.run.side_files(kind)]

    def _entry(self, listed: runs.CheckpointInfo, opened: runs.CheckpointInfo | None) -> CheckpointEntry:
        checkpoint = opened if opened and opened.id == listed.id else listed
        problem = checkpoint.damage or ("" if checkpoint.certain else _UNCERTAIN)
        return CheckpointEntry(checkpoint.id, checkpoint.label, self._worded(problem))

    def _signatures(self, checkpoint: runs.CheckpointInfo | None) -> list[str]:
        # A whole model brings its own graph.
        if checkpoint and (checkpoint.signatures or checkpoint.kind in WHOLE_MODELS):
            return list(checkpoint.signatures)
        return [] if self.imported else list(self.run.graphs)

    def _implied_signature(self, checkpoint: runs.CheckpointInfo | None) -> str | None:
        """The one that an export takes when it is given none."""
        signatures = self._signatures(checkpoint)
        if len(signatures) == 1:
            return signatures[0]
        return next((name for name in ("serving_default", self.run.graph) if name in signatures), None)

    def _worded(self, message: str) -> str | None:
        return for_the_tab(message, self.settings) or None


def _digest(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def run_id(name: str) -> str:
    return files.opaque_id(name)
