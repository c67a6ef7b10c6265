"""One export or preview that the page asked for, and the key under which its result is cached."""

import hashlib
import secrets
import threading
import time
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Literal

import tb_onnx_names
from tb_onnx_names.options import Options
from tb_onnx_names.plugin.catalog import RunView
from tb_onnx_names.plugin.request import ExportRequest
from tb_onnx_names.plugin.worker import Kind
from tb_onnx_names.runs import files

State = Literal["queued", "running", "done", "failed", "cancelled"]

_LIBRARIES = frozenset({"tensorflow", "keras", "tf_keras", "tf2onnx", "onnx", "onnx_ir", "onnxruntime", "numpy"})
_THIS_PROCESS = secrets.token_hex(16)


@dataclass(frozen=True)
class Outcome:
    error: str | None = None
    key: str = ""
    """The cache's entry: the job's id where no other job may reuse it. A failure has one where it has a mapping."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The files of that entry."""
    cached: bool = False


@dataclass(eq=False)
class Job:
    """Only the queue changes it, under its lock."""

    kind: Kind
    request: ExportRequest
    options: Options
    name: str
    """The run's."""
    folder: str
    checkpoint: str | None
    """The label."""
    version: tuple[str, str] = ("", "")
    """The fingerprints of this export and of the run's newest checkpoint, when it was asked for."""
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    asked: float = field(default_factory=time.monotonic)
    cancelled: threading.Event = field(default_factory=threading.Event)
    revision: int = 0
    state: State = "queued"
    stage: str | None = None
    position: int | None = None
    seconds: float | None = None
    outcome: Outcome = Outcome()

    @classmethod
    def of(cls, kind: Kind, entry: RunView, request: ExportRequest) -> "Job":
        request, options, checkpoint = entry.resolve(request)
        job = cls(kind, request, options, entry.name, entry.folder, checkpoint.label if checkpoint else None)
        job.version = job.version_in(entry)
        return job

    @property
    def finished(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def needs_weights(self) -> bool:
        return self.kind == "export"

    def version_in(self, entry: RunView) -> tuple[str, str]:
        trained = replace(self.options, untrained=False)
        return entry.run.fingerprint(self.options, self.request.checkpoint), entry.run.fingerprint(trained)

    def key_in(self, entry: RunView) -> str:
        """Covers all that the result depends on."""
        settings = entry.settings
        # The user's code may import more that we do not see, so what it took part in is good for this process only.
        code = [_THIS_PROCESS, settings.import_stamps()] if settings.imports or settings.trust_code else None
        folders = [files.normal(folder) for folder in (self.folder, *settings.roots, *settings.model_dirs)]
        fingerprint = entry.run.fingerprint(self.options, self.request.checkpoint, self.needs_weights)
        parts = [_software(), code, folders, self.kind, self.options, fingerprint]
        return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def _software() -> str:
    """Our own files count by their stamps, since an install from a checkout changes without a new version."""
    stamps = [(path, path.stat().st_mtime_ns) for path in sorted(Path(tb_onnx_names.__file__).parent.rglob("*.py"))]
    versions = [each.version for name in sorted(_LIBRARIES) for each in metadata.distributions(name=name)]
    return repr([stamps, versions])
