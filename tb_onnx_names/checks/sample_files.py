"""The arrays of an `.npz` or `.npy` file. Only the rows that are asked for are kept, so a file may be huge."""

import contextlib
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs import files

MOST_BYTES = 2**35
"""Of a file, unpacked. Rows that are passed over must be unpacked too."""
_MOST_BYTES_AT_ONCE = 2**31
_LONGEST_AXIS = 2**40
"""No real file has a longer one, and the indices of its rows would overflow."""
_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


class StoredArray:
    """An array in NumPy's format in an open file, of which only the header has been read."""

    def __init__(self, file: IO[bytes]) -> None:
        version = np.lib.format.read_magic(file)
        if version not in _HEADERS:
            raise ValueError("its arrays have named fields")
        try:
            self.shape, self._is_fortran, self.dtype = _HEADERS[version](file)
        except (SyntaxError, TypeError, tokenize.TokenError) as error:  # NumPy parses the header as Python.
            raise ValueError("the header of an array is damaged") from error
        if not all(0 <= size <= _LONGEST_AXIS for size in self.shape):
            raise ValueError(f"an array cannot have the shape {self.shape}")
        if self.dtype.hasobject:
            raise ValueError("it holds Python objects, which are never unpickled")
        self._file, self._start = file, file.tell()

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """The rows with these rising indices."""
        if self._is_fortran or len(rows) == self.shape[0]:
            return self.whole()[rows]
        length = math.prod(self.shape[1:])
        _check_size(len(rows) * length * self.dtype.itemsize)
        return np.stack([self._read(row * length, length) for row in rows.tolist()]).reshape(len(rows), *self.shape[1:])

    def whole(self) -> np.ndarray:
        return self._read(0, math.prod(self.shape)).reshape(self.shape, order="F" if self._is_fortran else "C")

    def _read(self, first: int, count: int) -> np.ndarray:
        _check_size(count * self.dtype.itemsize)
        self._file.seek(self._start + first * self.dtype.itemsize)
        return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[StoredArray | dict[str, "Member"]]:
    """The one array of an `.npy` file, or the members of an `.npz` file by name. The path may be a URL."""
    try:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(files.opened(files.normal(path)))
            is_one_array = file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX
            file.seek(0)
            if is_one_array:
                yield StoredArray(file)
                return
            archive = stack.enter_context(zipfile.ZipFile(file))
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ExportError(f"The sample '{path}' holds more than {MOST_BYTES >> 30} GB. Save fewer rows.")
            yield {name.removesuffix(".npy"): Member(archive, name, stack) for name in archive.namelist()}
    # An archive raises RuntimeError if it is encrypted, or packed in a way that Python lacks.
    except (
        OSError,
        ValueError,
        EOFError,
        MemoryError,
        OverflowError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ExportError(
            f"Cannot read the sample '{path}': {error}. Save it with np.savez(path, NAME=array)."
        ) from error


class Member:
    """An entry of an archive. One that no input needs, such as the labels, is never opened."""

    def __init__(self, archive: zipfile.ZipFile, name: str, stack: contextlib.ExitStack) -> None:
        self._archive, self._name, self._stack = archive, name, stack

    def open(self) -> StoredArray:
        return StoredArray(self._stack.enter_context(self._archive.open(self._name)))


def _check_size(size: int) -> None:
    if size > _MOST_BYTES_AT_ONCE:
        raise ValueError(f"more than {_MOST_BYTES_AT_ONCE >> 30} GB of it would have to be read at once")
