"""One export or preview that the page asked for, and the key under which its result is cached."""

import hashlib
import secrets
import threading
import time
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec

import tb_onnx_names
from tb_onnx_names.plugin.catalog import RunView
from tb_onnx_names.plugin.protocol import ExportRequest, JobStatus, Kind
from tb_onnx_names.runs import files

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


class Job:
    def __init__(self, kind: Kind, entry: RunView, request: ExportRequest) -> None:
        self.request, self.options, checkpoint = entry.resolve(request)
        self.kind = kind
        self.needs_weights = kind == "export"
        self.id = secrets.token_hex(16)
        self.run_name, self.folder = entry.name, entry.folder
        self.version = self.version_in(entry)
        self.asked = time.monotonic()
        self.cancelled = threading.Event()
        self.outcome = Outcome()
        self.status = JobStatus(self.id, self.request, checkpoint.label if checkpoint else None)

    @property
    def finished(self) -> bool:
        return self.status.state not in ("queued", "running")

    def update(self, **changes: object) -> None:
        """Replaces the status as a whole, so that a reader needs no lock. Only the queue calls it, under its own."""
        self.status = msgspec.structs.replace(self.status, **changes, revision=self.status.revision + 1)

    def version_in(self, entry: RunView) -> tuple[str, str]:
        """The fingerprints of this export, and of the run's newest checkpoint."""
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
