"""Runs a runtime's long call in a thread of its own, so that it can be stopped.

Python handles Ctrl-C and SIGTERM only between two of its own steps, and a model's loop may never end.
"""

import time
from collections.abc import Callable
from concurrent import futures
from typing import Generic, Self, TypeVar

BRIEF_SECONDS = 2
"""How long a loop runs before other inputs are tried."""
PATIENT_SECONDS = 30
"""How long it runs once no other inputs are left."""
MOST_SECONDS = 300
"""For any run, also one whose loops have ended in the other runtime."""
_SLICE = 0.1
"""Seconds. A wait for a lock is not woken by Ctrl-C on Windows, or by a signal that reached another thread."""

_Result = TypeVar("_Result")


class Overrun(Exception):
    """A run did not end in its time."""


class Job(Generic[_Result]):
    """Starts `work` at once. On leaving its `with` block, `stop` is called if it still runs, and must end it."""

    def __init__(self, work: Callable[[], _Result], stop: Callable[[], object]) -> None:
        self._stop = stop
        self._pool = futures.ThreadPoolExecutor(1)
        self._future = self._pool.submit(work)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._future.done():
            self._stop()
        self._pool.shutdown()

    def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._future.done() and time.monotonic() < deadline:
            futures.wait([self._future], _SLICE)
        return self._future.done()

    def result(self) -> _Result:
        """What the work gives or raises. Raises `Overrun` after `MOST_SECONDS`."""
        if not self.ends_within(MOST_SECONDS):
            raise Overrun(f"it still runs after {MOST_SECONDS} seconds")
        return self._future.result()
