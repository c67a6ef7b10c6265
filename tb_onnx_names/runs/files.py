"""One way to read local and remote files. A URL goes through `tf.io.gfile`, as it does for TensorBoard's `--logdir`."""

import importlib
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import BinaryIO, NamedTuple

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs.stored import Stamp

_HIDDEN = re.compile(r"\.(?!index$|data-\d+-of-\d+$)")
"""A checkpoint that was saved to `folder/` has an empty name, and its files only look hidden."""
_SURELY_FILES = re.compile(r"tfevents|\.(index|meta|data-\d+-of-\d+|json|pb|weights\.h5)$")
"""Names that are not worth a request each, to ask whether they are folders."""


class Listing(NamedTuple):
    """The names in one folder, in order. Hidden names, devices, pipes and broken links are left out."""

    files: list[str]
    folders: list[str]
    links: set[str]
    """Those of the files and folders that are symbolic links."""


def is_remote(path: str) -> bool:
    return "://" in path


def normal(path: str | os.PathLike[str]) -> str:
    """The absolute form of a path as a user typed it, with its links kept."""
    path = os.fspath(path).removeprefix("file://")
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
    if path == folder:
        return ""
    prefix = join(folder, "")
    return path[len(prefix) :].replace(os.sep, "/") if path.startswith(prefix) else None


def is_folder(path: str) -> bool:
    if not is_remote(path):
        return os.path.isdir(path)
    with suppress(OSError), _gfile(path) as gfile:
        return bool(gfile.isdir(path))
    return False


def stamp(path: str) -> Stamp | None:
    """None unless the path leads to a regular file."""
    with suppress(OSError, ValueError):
        if is_remote(path):
            with _gfile(path) as gfile:
                remote = gfile.stat(path)
            return None if remote.is_directory else Stamp(path, remote.length, remote.mtime_nsec, 0, 0)
        local = os.stat(path)
        if stat.S_ISREG(local.st_mode):
            return Stamp(path, local.st_size, local.st_mtime_ns, local.st_ctime_ns, local.st_ino)
    return None


def listing(folder: str) -> Listing:
    """A folder that cannot be read is empty, as it is to TensorBoard."""
    found = Listing([], [], set())
    with suppress(OSError, ValueError):
        (_list_remote if is_remote(folder) else _list_local)(folder, found)
    found.files.sort()
    found.folders.sort()
    return found


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """Opens a file for reading and seeking. Failures are `OSError`s, wherever it lies."""
    if is_remote(path):
        with _gfile(path) as gfile, gfile.GFile(path, "rb") as remote:
            yield remote
    else:
        with open(path, "rb") as local:
            yield local


def read(file: Stamp, limit: int) -> bytes:
    """Reads a whole file of at most `limit` bytes."""
    if file.size > limit:
        raise ValueError(f"it has {file.size:,} bytes, and the limit is {limit:,}")
    with opened(file.path) as stream:
        return stream.read(file.size)


def _list_local(folder: str, found: Listing) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            if _HIDDEN.match(entry.name):
                continue
            with suppress(OSError):  # a link that loops
                if entry.is_file():
                    found.files.append(entry.name)
                elif entry.is_dir():
                    found.folders.append(entry.name)
                if entry.is_symlink():
                    found.links.add(entry.name)


def _list_remote(folder: str, found: Listing) -> None:
    with _gfile(folder) as gfile:
        for entry in sorted({entry.rstrip("/") for entry in gfile.listdir(folder)}):
            if entry and not _HIDDEN.match(entry) and "/" not in entry:
                is_file = _SURELY_FILES.search(entry) or not gfile.isdir(join(folder, entry))
                (found.files if is_file else found.folders).append(entry)


@contextmanager
def _gfile(path: str) -> Iterator[ModuleType]:
    """`tf.io.gfile`, ready for the scheme of a URL, with its errors as `OSError`s."""
    import tensorflow as tf

    scheme = path.partition("://")[0]
    if scheme not in tf.io.gfile.get_registered_schemes():
        with suppress(ImportError):
            importlib.import_module("tensorflow_io")  # registers more file systems; TensorBoard tries the same
        if scheme not in tf.io.gfile.get_registered_schemes():
            raise ExportError(
                f"TensorFlow has no file system for '{scheme}://'. Install tensorflow-io if it has one, "
                "or copy the run to a local folder."
            )
    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise OSError(error.message) from error
