"""The queue of jobs. One worker takes them in turn, previews first; a spare one takes previews during a long export."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from tb_onnx_names.errors import ExportError
from tb_onnx_names.plugin.job import Job, Outcome
from tb_onnx_names.plugin.lane import Lane
from tb_onnx_names.plugin.protocol import Count, JobState
from tb_onnx_names.plugin.web import OWN_FAULT

MAX_WAITING = 32
"""Of each kind."""
MAX_REMEMBERED = 1000
PATIENCE_SECONDS = 10
"""How long previews wait behind an export. A spare worker takes about as long to start."""
POLL_SECONDS = 10

_IDLE_SECONDS = {"main": 3600, "spare": 120}
_logger = logging.getLogger(__name__)


class Jobs:
    def __init__(self, new_lane: Callable[[], Lane]) -> None:
        self._lanes = {name: new_lane() for name in _IDLE_SECONDS}
        self._changed = threading.Condition()
        self._jobs: dict[str, Job] = {}
        self._waiting: list[Job] = []
        self._running: Job | None = None
        """The main lane's job."""
        self._running_since = 0.0
        self._started = False
        self._wants_worker = False

    def submit(self, job: Job, cached: Outcome | None) -> None:
        """Queues a job, unless its result is at hand. Either way the worker starts, since an export may follow."""
        with self._changed:
            if not cached and sum(other.kind == job.kind for other in self._waiting) >= MAX_WAITING:
                raise ExportError(f"{MAX_WAITING} {job.kind}s are waiting already. Try again when some are done.")
            self._jobs[job.id] = job
            self._forget_the_oldest()
            if cached:
                self._finish(job, "done", cached)
            else:
                self._waiting.append(job)
                self._waiting.sort(key=lambda each: each.kind != "preview")
            if not self._started:
                self._started = True
                for name in self._lanes:
                    threading.Thread(target=self._serve, args=(name,), name=f"onnx-names-{name}", daemon=True).start()
            self._wants_worker = True
            self._announce()

    def get(self, job_id: str, seen: int | None = None) -> Job:
        """With `seen`, waits a while for a revision after that one."""
        with self._changed:
            if not (job := self._jobs.get(job_id)):
                raise ExportError("TensorBoard no longer knows that export. It may have restarted. Export again.")
            self._changed.wait_for(lambda: seen is None or job.finished or job.status.revision > seen, POLL_SECONDS)
            return job

    def wait(self, job: Job) -> None:
        with self._changed:
            self._changed.wait_for(lambda: job.finished)

    @property
    def broken_imports(self) -> set[str]:
        """The modules of `--onnx_names_import` that the workers had to leave out."""
        return {name for lane in self._lanes.values() for name in lane.broken_imports}

    def cancel(self, job_id: str) -> Job:
        with self._changed:
            job = self.get(job_id)
            if not job.finished:
                job.cancelled.set()
                self._waiting = [other for other in self._waiting if other is not job]
                self._finish(job, "cancelled", Outcome())
                self._announce()
            return job

    def _serve(self, name: str) -> None:
        lane = self._lanes[name]
        while True:
            job = self._take(name)
            try:
                outcome = lane.perform(job, partial(self._enter_stage, job)) if job else Outcome()
            except Exception:
                _logger.exception("The ONNX tab could not do a job")
                outcome = Outcome(OWN_FAULT)
            with self._changed:
                if job and not job.finished:
                    self._finish(job, "failed" if outcome.error else "done", outcome)
                if name == "main":
                    self._running = None
                self._announce()
            if name == "main":
                lane.warm()

    def _take(self, name: str) -> Job | None:
        """Waits for a lane's next job. None only asks for its worker to be started."""
        idle_since = time.monotonic()
        while True:
            with self._changed:
                if self._waiting and (name == "main" or self._needs_spare()):
                    job = self._waiting.pop(0)
                    job.update(state="running", position=None, stage="load" if self._lanes[name].is_warm else "start")
                    if name == "main":
                        self._running, self._running_since = job, time.monotonic()
                    self._announce()
                    return job
                if name == "main" and self._wants_worker:
                    self._wants_worker = False
                    return None
                self._changed.wait(1 if self._waiting else 60)
            if time.monotonic() - idle_since > _IDLE_SECONDS[name]:
                self._lanes[name].rest()

    def _needs_spare(self) -> bool:
        if self._waiting[0].kind != "preview" or not self._running or self._running.status.stage == "start":
            return False
        return self._lanes["spare"].is_warm or time.monotonic() - self._running_since > PATIENCE_SECONDS

    def _enter_stage(self, job: Job, stage: str, step: Count | None) -> None:
        with self._changed:
            if job is self._running and job.status.stage == "start":
                self._running_since = time.monotonic()
            if not job.finished and (stage, step) != (job.status.stage, job.status.step):
                job.update(stage=stage, step=step)
                self._announce()

    def _finish(self, job: Job, state: JobState, outcome: Outcome) -> None:
        job.outcome = outcome
        job.update(state=state, stage=None, step=None, position=None, seconds=time.monotonic() - job.asked)

    def _announce(self) -> None:
        """Gives each waiting job its position, and wakes whoever waits for news."""
        for position, job in enumerate(self._waiting, start=1 if self._running else 0):
            if job.status.position != position:
                job.update(position=position)
        self._changed.notify_all()

    def _forget_the_oldest(self) -> None:
        if len(self._jobs) > MAX_REMEMBERED:
            del self._jobs[next(job.id for job in self._jobs.values() if job.finished)]
