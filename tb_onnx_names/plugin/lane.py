"""Does one job after another: from the cache if it can, else in its worker, which it replaces when that is lost."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from tb_onnx_names.errors import ExportError
from tb_onnx_names.plugin.cache import Cache
from tb_onnx_names.plugin.comparing import Compared
from tb_onnx_names.plugin.job import Job, Outcome
from tb_onnx_names.plugin.run_view import RunView
from tb_onnx_names.plugin.settings import Settings
from tb_onnx_names.plugin.worker import OnStage, Task, Worker
from tb_onnx_names.runs import at_hand, one_look
from tb_onnx_names.runs.stored import Stamp

MAX_TASKS = 200
"""TensorFlow keeps a little of every model that it has seen, and only a new process gives that back."""

_logger = logging.getLogger(__name__)


class Lane:
    """A worker, and what hands it its jobs. Only one thread may use a lane."""

    def __init__(self, settings: Settings, cache: Cache) -> None:
        self.broken_imports: list[str] = []
        self._settings = settings
        self._cache = cache
        self._worker: Worker | None = None
        self._import_stamps: list[Stamp | None] = []

    @property
    def is_warm(self) -> bool:
        worker = self._worker
        return worker is not None and worker.ready

    def warm(self) -> None:
        """Starts the worker ahead of need. The next job reports whatever prevents that."""
        with suppress(Exception):
            self._ready_worker()

    def rest(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None

    def perform(self, job: Job, on_stage: OnStage) -> Outcome:
        try:
            return self._perform(job, on_stage)
        except ExportError as error:
            return Outcome(str(error))
        except OSError as error:
            _logger.error("The ONNX tab cannot use its cache or start its worker: %s", error)
            return Outcome(
                f"The export could not be started or stored: {error.strerror}. Free some space or memory, or start "
                "TensorBoard with another XDG_CACHE_HOME."
            )

    def _perform(self, job: Job, on_stage: OnStage) -> Outcome:
        if cached := job.held_in(self._cache):
            return cached
        # A new look, since the run may have changed while the job waited.
        entry = RunView(job.run_name, job.folder, self._settings)
        with one_look():
            options = job.options_in(entry)
        stored = entry.run.select(options, job.request.checkpoint, need_weights=job.kind == "export")
        with self._cache.workspace() as workspace:
            folder = workspace / "result"
            folder.mkdir()
            with self._with_side_files(Task(job.kind, stored, options, folder), job, entry) as task:
                result = self._ready_worker().perform(task, on_stage, job.cancelled)
            self.broken_imports = list(result.broken_imports)
            attempt = "" if result.is_reusable else job.id
            sizes = self._cache.put(job.key(attempt), folder) if result.has_mapping else {}
        warning = " ".join(result.broken_imports.values()) or None
        return Outcome(error=result.error, choice=result.choice, warning=warning, attempt=attempt, sizes=sizes)

    @contextmanager
    def _with_side_files(self, task: Task, job: Job, entry: RunView) -> Iterator[Task]:
        """Adds the sample and the ONNX file that the job names. Refuses on exit if either has changed meanwhile."""
        scratch = task.folder.parent
        with ExitStack() as pinned:
            if sample := entry.sample(job.request):
                path = pinned.enter_context(at_hand(sample, scratch))
                task = replace(task, options=replace(task.options, sample=path))
            if file := entry.compared(job.request):
                path = pinned.enter_context(at_hand(file, scratch))
                within = file.boundary.local_folders if path == file.path else (str(scratch.resolve()),)
                compared = Compared(path, within, job.folder, job.request.checkpoint, self._settings)
                task = replace(task, compared=compared)
            yield task

    def _ready_worker(self) -> Worker:
        # Python imports a module once, so only a new process sees an edit.
        stamps = self._settings.import_stamps()
        is_edited = stamps != self._import_stamps
        self._import_stamps = stamps
        worker = self._worker
        if worker and (not worker.alive or worker.tasks_done >= MAX_TASKS or is_edited):
            self.rest()
        self._worker = self._worker or Worker(self._cache, self._settings.timeout)
        return self._worker
