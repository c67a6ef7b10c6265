"""The helper process of hdf5_root.py. It imports nothing of this package, and ends when its input is closed.

It opens no file. The parent sends a file's size, and the helper asks for pieces of the file until it has its answer.
"""

import faulthandler
import io
import os
import pickle
import sys
import time
from contextlib import suppress
from typing import Any

import h5py

SECONDS = 3.0
"""How long the library may work on one file, not counting the time that it waits for pieces."""
_PIECE = 64 << 10


class ParentsFile(io.RawIOBase):
    """A file that the parent process has open. The process ends if the library spends too long on it."""

    def __init__(self, size: int) -> None:
        self._size, self._position, self._seconds_left = size, 0, SECONDS
        self._start_clock()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if not 0 <= self._position < self._size:
            return 0
        self.stop_clock()
        piece = _call("read", self._position, min(len(buffer), self._size - self._position))
        self._start_clock()
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def stop_clock(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._seconds_left -= time.monotonic() - self._started

    def _start_clock(self) -> None:
        # This timer works on every system, and while the library holds the interpreter's lock.
        faulthandler.dump_traceback_later(max(self._seconds_left, 1e-6), exit=True)
        self._started = time.monotonic()


def _call(name: str, *arguments: object) -> Any:
    """Sends the parent a request, and waits for its reply."""
    pickle.dump((name, arguments), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    return pickle.load(sys.stdin.buffer)


def _root(stream: io.BufferedIOBase) -> tuple[set[str], set[str], bytes | None]:
    """The fields of `hdf5_root.Root`. Only the names of the members are read, so no external link is followed."""
    with h5py.File(stream, "r") as file:
        config = file.attrs.get("model_config")
        if config is not None:
            config = config.encode() if isinstance(config, str) else bytes(memoryview(config))
        return set(file.attrs), set(file), config


def _serve() -> None:
    # A library that fails on a sound file must fail here, before it can make every file look damaged.
    with h5py.File(sample := io.BytesIO(), "w") as file:
        file.attrs["model_config"] = "{}"
    _root(sample)
    size = _call("ready")
    while True:
        parents = ParentsFile(size)
        answer: tuple[object, ...] = ()
        with suppress(Exception):  # h5py raises a dozen unrelated types for damaged bytes
            answer = _root(io.BufferedReader(parents, _PIECE))
        parents.stop_clock()
        size = _call("answer", *answer)


if __name__ == "__main__":
    _serve()
