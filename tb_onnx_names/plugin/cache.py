"""The results of the tab's jobs on disk: private, bounded in size, and checked whenever they are read.

An entry is a folder that appears and disappears by one rename, so several TensorBoards share the cache without a lock.
Windows refuses that rename while one of its files is open, and the entry then stays until the next time.
"""

import json
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
from filelock import FileLock

from tb_onnx_names.errors import ExportError

MODEL = "model.onnx"
MAX_ENTRIES = 500

_MANIFEST = "manifest.json"
_CHUNK_BYTES = 2**20


class _Seal(msgspec.Struct):
    """What tells whether a file is still as it was stored."""

    size: int
    crc: int


class _Entry(NamedTuple):
    last_used_ns: int
    folder: Path
    size: int
    has_model: bool


class Cache:
    def __init__(self, root: Path, max_bytes: int) -> None:
        self._root = root
        self._entries = root / "entries"
        self._work = root / "work"
        self._max_bytes = max_bytes

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A folder that is removed afterwards. Its lock tells other processes that it is not a dead one's leftover."""
        self._make_private()
        folder = self._work / secrets.token_hex(8)
        with FileLock(folder.with_suffix(".lock"), thread_local=False):
            folder.mkdir()
            try:
                yield folder
            finally:
                _remove_workspace(folder)

    def put(self, key: str, folder: Path) -> dict[str, int]:
        """Moves the files of `folder`, which lies in a workspace, into the cache. Returns their sizes."""
        seals = {}
        for path in sorted(folder.iterdir()):
            with path.open("rb") as file:
                seals[path.name] = _seal(file)
        (folder / _MANIFEST).write_text(json.dumps({key: msgspec.to_builtins(seals)}))
        try:
            folder.rename(self._entries / key)
        except OSError:
            # Another TensorBoard may have made the same entry meanwhile.
            if self.sizes(key) is None:
                raise
        self._remove_leftovers()
        self._trim(key)
        return {name: seal.size for name, seal in seals.items()}

    def sizes(self, key: str) -> dict[str, int] | None:
        """The sizes of an entry's files, or None if it is missing or was damaged."""
        with ExitStack() as stack:
            if not (files := self.open(key, stack)):
                return None
            return {name: os.fstat(file.fileno()).st_size for name, file in files.items()}

    def open(self, key: str, stack: ExitStack, names: Iterable[str] = ()) -> dict[str, BinaryIO] | None:
        """Opens and checks some or all files of an entry. Once open, they outlast the entry's removal."""
        self._make_private()
        entry = self._entries / key
        if not os.path.lexists(entry):
            return None
        # The files of a damaged entry are closed before it is removed.
        with suppress(OSError, ValueError, KeyError), ExitStack() as opened:
            # The manifest holds its key, so that one entry cannot pass for another.
            seals = msgspec.json.decode((entry / _MANIFEST).read_bytes(), type=dict[str, dict[str, _Seal]])[key]
            files: dict[str, BinaryIO] = {
                name: opened.enter_context((entry / name).open("rb")) for name in names or seals
            }
            if files and all(_seal(file) == seals[name] for name, file in files.items()):
                os.utime(entry)
                stack.push(opened.pop_all())
                return files
        self._remove(entry)
        return None

    def _make_private(self) -> None:
        for folder in (self._root, self._entries, self._work):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # On Windows, a folder has the access rights of the user's profile, in which it lies.
            if sys.platform != "win32":
                status = folder.stat()
                if {status.st_uid, folder.lstat().st_uid} != {os.geteuid()}:
                    raise ExportError(
                        "The cache belongs to another user. Start TensorBoard with your own XDG_CACHE_HOME."
                    )
                if status.st_mode & 0o077:
                    folder.chmod(0o700)

    def _remove(self, entry: Path) -> None:
        with suppress(FileNotFoundError, PermissionError), self.workspace() as bin_:
            entry.rename(bin_ / entry.name)

    def _remove_leftovers(self) -> None:
        """Removes the workspaces of killed processes, whose locks are free."""
        for folder in self._work.iterdir():
            if not folder.suffix:
                with suppress(OSError), FileLock(folder.with_suffix(".lock"), blocking=False):
                    _remove_workspace(folder)

    def _trim(self, newest: str) -> None:
        """Removes the entries used longest ago, until the rest are within the limits."""
        entries = self._by_last_use()
        # The latest model stays whatever its size, or one larger than the cache could never be downloaded.
        latest_model = next((entry.folder.name for entry in entries if entry.has_model), None)
        spared = {newest, latest_model}
        spared_first = sorted(entries, key=lambda entry: entry.folder.name not in spared)
        total = 0
        for count, entry in enumerate(spared_first):
            total += entry.size
            if entry.folder.name not in spared and (total > self._max_bytes or count >= MAX_ENTRIES):
                self._remove(entry.folder)

    def _by_last_use(self) -> list[_Entry]:
        """The latest first."""
        entries = []
        for folder in self._entries.iterdir():
            with suppress(OSError):
                sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
                entries.append(_Entry(folder.stat().st_mtime_ns, folder, sum(sizes.values()), MODEL in sizes))
        return sorted(entries, reverse=True)


def chunks(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK_BYTES), b"")


def _seal(file: BinaryIO) -> _Seal:
    seal = _Seal(0, 0)
    for chunk in chunks(file):
        seal.size += len(chunk)
        seal.crc = zlib.crc32(chunk, seal.crc)
    file.seek(0)
    return seal


def _remove_workspace(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.with_suffix(".lock").unlink()
