"""TensorBoard's handle on a worker process, which may crash, hang or run out of memory without harm to TensorBoard."""

import collections
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec

from tb_onnx_names.options import Options
from tb_onnx_names.plugin.cache import Cache
from tb_onnx_names.plugin.comparing import Compared
from tb_onnx_names.plugin.protocol import Choice, Count, Kind
from tb_onnx_names.runs.stored import Stored

_START_SECONDS = 300
_GRACE_SECONDS = {"export": 3, "preview": 10}
"""How long a cancelled task may go on. If it ends or reaches its next stage by then, the worker stays warm."""
_TICK_SECONDS = 0.05

OnStage = Callable[[str, Count | None], None]

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    kind: Kind
    stored: Stored
    options: Options
    folder: Path
    """Where the files go."""
    compared: Compared | None = None
    """An ONNX file to hold against the model in place of an export."""


class Result(msgspec.Struct):
    error: str | None = None
    choice: Choice | None = None
    broken_imports: dict[str, str] = {}
    """The modules that were left out, each with the reason."""
    has_mapping: bool = False
    """Whether the task's folder holds one. That of a failure shows where it lies."""
    is_reusable: bool = False
    """Whether the same task would give the same files. The cause of a failure may be gone at the next try."""
    fault: str | None = None
    """The traceback of an error after which the process is not to be trusted."""


class Report(msgspec.Struct):
    """An empty one says that the worker is ready."""

    stage: str | None = None
    step: Count | None = None
    result: Result | None = None


class Worker:
    """One process. Make it in a thread that outlives it: Linux ends it together with that thread."""

    def __init__(self, cache: Cache, timeout: float) -> None:
        self.tasks_done = 0
        self._ready_at: float | None = None
        self._timeout = timeout
        self._reports: queue.SimpleQueue[Report | None] = queue.SimpleQueue()
        self._messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._last_words: collections.deque[bytes] = collections.deque(maxlen=40)
        with ExitStack() as stack:
            # The GPU is the training job's, and temporary files go where they are removed even after a kill.
            environment = {"CUDA_VISIBLE_DEVICES": "-1", "TMPDIR": str(stack.enter_context(cache.workspace()))}
            self._process = subprocess.Popen(
                # Without -P, a `numpy.py` in the current folder, which may be the log folder, would run.
                [sys.executable, "-P", "-X", "faulthandler", "-m", "tb_onnx_names.plugin.worker_main"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | environment | {"KERAS_BACKEND": "tensorflow"},
                # Ctrl-C in TensorBoard's terminal must not reach it. Each system ignores the other's way to say so.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
            self._workspace = stack.pop_all()
        pumps = (self._write, self._read_reports, self._read_log)
        for pump, pipe in zip(pumps, (self._process.stdin, self._process.stdout, self._process.stderr), strict=True):
            threading.Thread(target=pump, args=(pipe,), name="onnx-names-pipe", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def ready(self) -> bool:
        """Whether it has imported TensorFlow."""
        return self._ready_at is not None and self.alive

    def perform(self, task: Task, on_stage: OnStage, cancelled: threading.Event) -> Result:
        self._messages.put(pickle.dumps(task))
        self.tasks_done += 1
        stage, since, cancelled_at = "load", time.monotonic(), None
        while not self._is_overdue(task, since, cancelled_at):
            if cancelled.is_set() and cancelled_at is None:
                self._messages.put(pickle.dumps(None))
                cancelled_at = time.monotonic()
            try:
                report = self._reports.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                continue
            if report is None:
                return Result(self._cause_of_death())
            if result := report.result:
                if result.fault:
                    _logger.error("The ONNX tab's worker failed:\n%s", result.fault)
                    self.stop()
                return result
            # A step of a long stage is a sign of life, which also starts the clock anew.
            stage, since = report.stage or stage, time.monotonic()
            on_stage(stage, report.step)
        self.stop()
        return Result(
            f"The export was stopped, because its stage '{stage}' took more than {self._timeout:g} seconds. Try again, "
            "or start TensorBoard with a higher --onnx_names_timeout."
        )

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._messages.put(None)
        self._workspace.close()

    def _is_overdue(self, task: Task, since: float, cancelled_at: float | None) -> bool:
        """`since` is when the stage or step began. The time that the worker took to start counts for neither."""
        now = time.monotonic()
        if self._ready_at is None:
            return now - since > max(_START_SECONDS, self._timeout)
        if cancelled_at is not None and now - max(cancelled_at, self._ready_at) > _GRACE_SECONDS[task.kind]:
            return True
        return now - max(since, self._ready_at) > self._timeout

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.stop()
        status = self._process.returncode
        last_words = b"".join(self._last_words.copy()).decode(errors="replace")
        _logger.error("The ONNX tab's worker ended with status %d. Its last output:\n%s", status, last_words)
        if sys.platform != "win32" and status == -signal.SIGKILL:
            return "The worker was killed, as happens when the machine runs out of memory. Try again."
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return (
            f"The worker crashed ({cause}), which a damaged model or a lack of memory can cause. Try again; "
            "TensorBoard's log has its last output."
        )

    def _write(self, pipe: IO[bytes]) -> None:
        """In a thread, since a write to a hung process blocks."""
        with suppress(OSError), pipe:
            for message in iter(self._messages.get, None):
                pipe.write(message)
                pipe.flush()

    def _read_reports(self, pipe: IO[bytes]) -> None:
        with suppress(ValueError), pipe:
            for line in pipe:
                self._ready_at = self._ready_at or time.monotonic()
                self._reports.put(msgspec.json.decode(line, type=Report))
        self._reports.put(None)

    def _read_log(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in iter(lambda: pipe.readline(2000), b""):
                self._last_words.append(line)
