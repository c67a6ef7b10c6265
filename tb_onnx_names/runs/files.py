"""One way to name and read files, on any system and at any URL.

A file that is missing or cannot be read gives None, an empty listing or an `OSError`. A failure that says nothing about
the file raises `Unreachable`.
"""

import hashlib
import os
import posixpath
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

from tb_onnx_names.runs import remote
from tb_onnx_names.runs.failures import raise_if_temporary
from tb_onnx_names.runs.stored import Stamp

_HIDDEN = re.compile(r"\.(?!index$|data-\d+-of-\d+$)")
"""A checkpoint that was saved to `folder/` has an empty name, and its files only look hidden."""
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
"""A scheme of one letter would be a drive of Windows."""
_FILE_URL = re.compile(r"^file://(/(?=[A-Za-z]:[/\\]))?")


class Listing(NamedTuple):
    """The names in one folder, in order. Hidden names, devices, pipes and broken links are left out."""

    files: list[str]
    folders: list[str]
    links: set[str]
    """Those of the files and folders that are symbolic links, or junctions of Windows."""


def is_remote(path: str) -> bool:
    return "://" in path and bool(_URL.match(path))


def normal(path: str | os.PathLike[str]) -> str:
    """The absolute form of a path as a user typed it, with its links kept."""
    path = _FILE_URL.sub("", os.fspath(path))
    if not is_remote(path):
        return os.path.abspath(os.path.expanduser(path))
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{posixpath.normpath(rest)}"


def real(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)


def join(folder: str, *names: str) -> str:
    """Unlike `os.path.join`, it suits URLs too, and an absolute name does not discard the folder."""
    separator = "/" if is_remote(folder) else os.sep
    return separator.join([folder.removesuffix(separator), *names])


def name(path: str) -> str:
    return os.path.basename(path)


def parent(path: str) -> str:
    """The folder that holds a path. A root, or a bucket, is its own parent."""
    return path if is_remote(path) and "/" not in path.partition("://")[2] else os.path.dirname(path)


def relative(path: str, folder: str) -> str | None:
    """The way from a folder down to a path, with forward slashes: "" for the folder itself, None if it is outside."""
    prefix = join(folder, "")
    as_compared = str if is_remote(path) else os.path.normcase  # Windows ignores case.
    if as_compared(path) == as_compared(folder):
        return ""
    return path[len(prefix) :].replace(os.sep, "/") if as_compared(path).startswith(as_compared(prefix)) else None


def opaque_id(path: str) -> str:
    """What a request calls a path. It only leads to a file that a search has found."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def is_folder(path: str) -> bool:
    if is_remote(path):
        status = remote.status(path)
        return status is not None and status.is_folder
    local = _local_status(path)
    return local is not None and stat.S_ISDIR(local.st_mode)


def stamp(path: str, *, anew: bool = False) -> Stamp | None:
    """None unless the path leads to a regular file. With `anew`, no answer from earlier in `one_look` will do."""
    if is_remote(path):
        status = remote.status_now(path) if anew else remote.status(path)
        return Stamp(path, status.size, status.modified_ns, 0, 0) if status and not status.is_folder else None
    local = _local_status(path)
    if local is None or not stat.S_ISREG(local.st_mode):
        return None
    return Stamp(path, local.st_size, local.st_mtime_ns, local.st_ctime_ns, local.st_ino)


def listing(folder: str) -> Listing:
    """A folder that this user may not read is empty, as it is to TensorBoard."""
    found = Listing([], [], set())
    try:
        (_list_remote if is_remote(folder) else _list_local)(folder, found)
    except OSError as error:
        raise_if_temporary(error, folder)
    except ValueError:  # a name that the system cannot spell
        pass
    found.files.sort()
    found.folders.sort()
    return found


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """Opens a file for reading and seeking."""
    try:
        with remote.opened(path) if is_remote(path) else open(path, "rb") as file:
            yield file
    except OSError as error:
        raise_if_temporary(error, path)
        raise


def read(file: Stamp, limit: int) -> bytes:
    """Reads a whole file of at most `limit` bytes."""
    if file.size > limit:
        raise ValueError(f"it has {file.size:,} bytes, and the limit is {limit:,}")
    with opened(file.path) as stream:
        return stream.read(file.size)


def _local_status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError as error:
        raise_if_temporary(error, path)
    except ValueError:  # a name that the system cannot spell
        pass
    return None


def _list_local(folder: str, found: Listing) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            if _HIDDEN.match(entry.name):
                continue
            try:
                if entry.is_file():
                    found.files.append(entry.name)
                elif entry.is_dir():
                    found.folders.append(entry.name)
                if _is_link(entry):
                    found.links.add(entry.name)
            except OSError as error:  # Most often it is a link that loops.
                raise_if_temporary(error, entry.path)


def _is_link(entry: os.DirEntry[str]) -> bool:
    if sys.platform == "win32" and entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return True
    return entry.is_symlink()


def _list_remote(folder: str, found: Listing) -> None:
    for child, may_be_folder in remote.children(folder).items():
        if not _HIDDEN.match(child):
            (found.folders if may_be_folder else found.files).append(child)
