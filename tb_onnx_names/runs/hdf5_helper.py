"""The helper process of hdf5_root.py. It imports nothing of this package, and ends when its input is closed.

It opens no file. The parent sends a file's size, and the helper asks for pieces of the file until it has its answer.
"""

import faulthandler
import io
import os
import pickle
import sys
from contextlib import suppress
from typing import Any

import h5py

_ORPHANED_AFTER = 60
"""Seconds. The parent ends a helper that is stuck much sooner, unless it was killed itself."""
_PIECE = 64 << 10


class ParentsFile(io.RawIOBase):
    """A file that the parent process has open."""

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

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
        piece = _call("read", self._position, min(len(buffer), self._size - self._position))
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)


def _call(name: str, *arguments: object) -> Any:
    """Sends the parent a request, and waits for its reply."""
    faulthandler.cancel_dump_traceback_later()
    pickle.dump((name, arguments), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    reply = pickle.load(sys.stdin.buffer)
    # This timer also works while the library holds the interpreter's lock.
    faulthandler.dump_traceback_later(_ORPHANED_AFTER, exit=True)
    return reply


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
        answer: tuple[object, ...] = ()
        with suppress(Exception):  # h5py raises a dozen unrelated types for damaged bytes
            answer = _root(io.BufferedReader(ParentsFile(size), _PIECE))
        size = _call("answer", *answer)


if __name__ == "__main__":
    _serve()
