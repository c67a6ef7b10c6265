"""Keeps an export from touching its caller's process: other exports, the `random` stream and warnings."""

import gc
import random
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from types import SimpleNamespace
from typing import cast

_lock = threading.RLock()
_cleanup: ContextVar[ExitStack | None] = ContextVar("cleanup", default=None)
"""Set in the thread of an export, and in threads that it hands its context to."""
_IGNORE_OURS = ("ignore", SimpleNamespace(match=lambda message: _cleanup.get()), Warning, None, 0)
"""A filter of warnings. In place of a pattern for the message, it has a test of the thread."""


@contextmanager
def isolated() -> Iterator[None]:
    """One export at a time, since tf2onnx and Keras keep global state.

    Keras draws a seed with `random.randint` for every layer that it makes, and warns of things that only matter to
    training. Neither reaches the caller, while the caller's other threads draw and warn as before.
    """
    with _lock, ExitStack() as stack:
        stack.callback(_cleanup.reset, _cleanup.set(stack))
        stack.enter_context(_own_random_stream())
        stack.enter_context(_own_warnings_ignored())
        # The garbage collector would walk all of TensorFlow's objects again and again while a graph grows.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


@contextmanager
def _own_random_stream() -> Iterator[None]:
    callers, ours = random.randint, random.Random(0).randint
    random.randint = lambda a, b: ours(a, b) if _cleanup.get() else callers(a, b)
    try:
        yield
    finally:
        random.randint = callers


@contextmanager
def _own_warnings_ignored() -> Iterator[None]:
    filters = cast(list[object], warnings.filters)
    filters.insert(0, _IGNORE_OURS)
    try:
        yield
    finally:
        with suppress(ValueError):  # The user's code may have called `warnings.resetwarnings()`.
            filters.remove(_IGNORE_OURS)


def at_end(close: Callable[[], object]) -> None:
    """Runs `close` when the export in progress ends. Else an exception that the caller holds would keep files open."""
    if stack := _cleanup.get():
        stack.callback(close)
