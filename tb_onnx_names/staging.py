"""Files are made in a hidden folder beside their place, and appear together or not at all."""

import contextlib
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from tb_onnx_names.errors import ExportError


@contextlib.contextmanager
def writing_into(folder: Path, label: Path) -> Iterator[tuple[Path, Path]]:
    """Yields two hidden folders in `folder`, for new files and for those they replace. Messages name `label`."""
    missing = [each for each in (folder.absolute(), *folder.absolute().parents) if not os.path.exists(each)]
    with _unwinding_on_sigterm():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # The files are in place by the time it is removed, so a failure to remove it must not fail the work.
            with tempfile.TemporaryDirectory(
                prefix=".tb-onnx-names-", dir=folder, ignore_cleanup_errors=True
            ) as hidden:
                new, old = Path(hidden, "new"), Path(hidden, "old")
                new.mkdir()
                old.mkdir()
                yield new, old
        except OSError as error:
            raise ExportError(
                f"Cannot write '{label}': {error.strerror or error}. Nothing was changed. "
                "Check that you may write there, and that there is free space."
            ) from error
        finally:
            for each in missing:
                with contextlib.suppress(OSError):  # It is not empty if the work was done.
                    each.rmdir()


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends Python on the spot. Here it ends it after the cleaning up inside this block.

    A program that handles the signal itself is left alone, and only the main thread may handle one.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    received = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(number, signal.SIG_IGN)
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)


def move_all(moves: list[tuple[Path, Path]]) -> None:
    """Moves each source that exists, in order, and moves all back if one fails or is interrupted."""
    begun = []
    try:
        for source, target in moves:
            if os.path.lexists(source):
                begun.append((source, target))
                os.replace(source, target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                os.replace(target, source)
        raise
