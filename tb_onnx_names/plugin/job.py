"""One export, comparison or preview that a page asked for, and the key under which its result is cached."""

import hashlib
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec

import tb_onnx_names
from tb_onnx_names.options import Options
from tb_onnx_names.plugin.cache import Cache
from tb_onnx_names.plugin.protocol import Choice, ExportRequest, JobStatus, Kind
from tb_onnx_names.plugin.request_options import options_of
from tb_onnx_names.plugin.run_view import RunView
from tb_onnx_names.plugin.settings import Settings
from tb_onnx_names.runs import files

_LIBRARIES = frozenset(
    {"tensorflow", "keras", "tf_keras", "tf2onnx", "onnx", "onnx_ir", "onnxruntime", "onnxruntime_extensions", "numpy"}
)
_THIS_PROCESS = secrets.token_hex(16)


@dataclass(frozen=True)
class Outcome:
    error: str | None = None
    choice: Choice | None = None
    warning: str | None = None
    attempt: str = ""
    """The job's id, if no other job may reuse what it left in the cache, such as the mapping of a failure."""
    sizes: dict[str, int] = field(default_factory=dict)
    """The files that it left there."""
    cached: bool = False


class Job:
    def __init__(self, kind: Kind, entry: RunView, request: ExportRequest) -> None:
        """It does not check the request's version, since the cache may hold the export of a deleted checkpoint."""
        self.kind = kind
        self.request = request if request.version else entry.pin(request)
        self.id = secrets.token_hex(16)
        self.run_name, self.folder = entry.name, entry.folder
        self.asked = time.monotonic()
        self.cancelled = threading.Event()
        self.outcome = Outcome()
        checkpoint, compared = entry.checkpoint(self.request), entry.compared(self.request)
        self.status = JobStatus(self.id, self.request, checkpoint.label if checkpoint else None)
        self.compared_label = compared.label if compared else None
        self._options = options_of(self.request, entry.settings)
        self._identity = self._identify(entry.settings)

    @property
    def finished(self) -> bool:
        return self.status.state not in ("queued", "running")

    def update(self, **changes: object) -> None:
        """Replaces the status as a whole, so that a reader needs no lock. Only the queue calls it, under its own."""
        self.status = msgspec.structs.replace(self.status, **changes, revision=self.status.revision + 1)

    def options_in(self, entry: RunView) -> Options:
        """Refuses if the run no longer holds the files that were asked for."""
        entry.check(self.request)
        return self._options if entry.needs_signature(self.request) else replace(self._options, signature=None)

    def key(self, attempt: str = "") -> str:
        return hashlib.sha256(repr([self._identity, attempt]).encode()).hexdigest()

    def held_in(self, cache: Cache, attempt: str = "") -> Outcome | None:
        """What an equal job left in the cache: that one `attempt`, or else any whose result can be reused."""
        for each in dict.fromkeys([attempt, ""]):
            with suppress(OSError):
                if sizes := cache.sizes(self.key(each)):
                    return Outcome(attempt=each, sizes=sizes, cached=True)
        return None

    def _identify(self, settings: Settings) -> str:
        """All that the result depends on."""
        # The user's code may import more that we do not see, so what it took part in is good for this process only.
        process = _THIS_PROCESS if settings.imports or settings.trust_code else None
        folders = [files.normal(folder) for folder in (self.folder, *settings.roots, *settings.model_dirs)]
        request = self.request
        stored = request.checkpoint, request.version, request.compared, request.sample, request.side_version
        return repr([_software(), process, folders, stored, self.kind, self._options])


@cache
def _software() -> str:
    """Our own files count by their stamps, since an install from a checkout changes without a new version."""
    stamps = [(path, path.stat().st_mtime_ns) for path in sorted(Path(tb_onnx_names.__file__).parent.rglob("*.py"))]
    versions = [each.version for name in sorted(_LIBRARIES) for each in metadata.distributions(name=name)]
    return repr([stamps, versions])
