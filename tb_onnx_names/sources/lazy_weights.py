"""Weights that are read when they are asked for, so that an export holds one at a time."""

import io
import os
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from threading import Lock
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from tb_onnx_names import isolation
from tb_onnx_names.errors import ExportError


class LazyWeights(Mapping[str, np.ndarray]):
    def __init__(self, readers: Mapping[str, Callable[[], np.ndarray]]) -> None:
        self._readers = readers

    def __getitem__(self, name: str) -> np.ndarray:
        return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


class FilePart(io.RawIOBase):
    """Part of an open file, such as a member that an archive stores as it is. Several threads may call `read_at`.

    It takes over the file's position. It keeps the file open until the export ends or nothing refers to it.
    """

    def __init__(self, file: BinaryIO, label: str, start: int = 0, size: int | None = None) -> None:
        self.label = label
        self._file, self._lock = io.FileIO(os.dup(file.fileno())), Lock()
        # On Windows, the training cannot replace a file that is open.
        isolation.at_end(weakref.finalize(self, self._file.close))
        self._start, self._position = start, 0
        self.size = os.fstat(self._file.fileno()).st_size if size is None else size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self.read_at(self._position, memoryview(buffer).cast("B"))
        self._position += count
        return count

    def read_at(self, offset: int, buffer: memoryview) -> int:
        buffer, done = buffer[: max(0, self.size - offset)], 0
        with self._lock:
            self._file.seek(self._start + offset)
            while done < len(buffer) and (count := self._file.readinto(buffer[done:])):
                done += count
        return done

    def checksum(self, size: int) -> int:
        """The CRC-32 of its first `size` bytes."""
        buffer, total = memoryview(bytearray(min(size, 1 << 20) or 1)), 0
        for offset in range(0, size, len(buffer)):
            total = zlib.crc32(buffer[: self.read_at(offset, buffer[: size - offset])], total)
        return total


@dataclass(frozen=True)
class Unread:
    """An array that is read each time NumPy asks for it, through a subclass's `__array__`."""

    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(frozen=True)
class StoredArray(Unread):
    window: FilePart
    offset: int

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        if self.window.read_at(self.offset, array.reshape(-1).view(np.uint8).data) < array.nbytes:
            raise ExportError(f"'{self.window.label}' is cut short. Choose another checkpoint with --weights.")
        return array if dtype is None else array.astype(dtype, copy=False)
