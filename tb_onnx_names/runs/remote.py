"""Reads URLs through `tf.io.gfile`, as TensorBoard does for `--logdir`, in as few requests as it can."""

import importlib
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import ModuleType
from typing import BinaryIO, NamedTuple

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs.failures import unreachable

_REQUESTS_AT_ONCE = 16
_SURELY_FILES = re.compile(
    r"tfevents|\.(index|meta|data-\d+-of-\d+|pb|pbtxt|keras|h5|hdf5|bin|sha256|bkp"
    r"|json|txt|log|csv|tsv|ya?ml|md|py|ipynb|npy|npz|pkl|png|jpe?g|gif|wav|tfrecords?|onnx|tflite|zip|gz)$"
)


class Status(NamedTuple):
    is_folder: bool
    size: int
    modified_ns: int


@dataclass
class _Look:
    """The answers so far, by URL."""

    statuses: dict[str, Status | None] = field(default_factory=dict)
    children: dict[str, dict[str, bool]] = field(default_factory=dict)

    def rules_out(self, url: str) -> bool:
        folder, _, name = url.rpartition("/")
        return folder in self.children and name not in self.children[folder]


_look: ContextVar[_Look | None] = ContextVar("look", default=None)


@contextmanager
def one_look() -> Iterator[None]:
    """Within it, each remote folder is listed once and each remote file is asked about once. It may be nested."""
    token = _look.set(_look.get() or _Look())
    try:
        yield
    finally:
        _look.reset(token)


def status(url: str) -> Status | None:
    """None if there is nothing at the URL."""
    look = _look.get() or _Look()
    if url not in look.statuses:
        look.statuses[url] = None if look.rules_out(url) else status_now(url)
    return look.statuses[url]


def status_now(url: str) -> Status | None:
    """Asks anew, also within `one_look`."""
    try:
        with _gfile(url) as gfile:
            found = gfile.stat(url)
    except (OSError, ValueError):
        return None
    return Status(found.is_directory, found.length, found.mtime_nsec)


def ask_ahead(urls: Iterable[str]) -> None:
    """Asks about several files at once, so that `status` need not wait for each in turn."""
    if (look := _look.get()) and (unknown := [url for url in urls if url not in look.statuses]):
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            look.statuses.update(zip(unknown, threads.map(status_now, unknown), strict=True))


def children(folder: str) -> dict[str, bool]:
    """The names in a folder, each with whether it may be a folder. Raises PermissionError if it may not be listed."""
    look = _look.get() or _Look()
    if folder not in look.children:
        look.children[folder] = {} if look.rules_out(folder) else _sorted_out(folder, _entries(folder))
    return look.children[folder]


@contextmanager
def opened(url: str) -> Iterator[BinaryIO]:
    with _gfile(url) as gfile, gfile.GFile(url, "rb") as file:
        yield file


def _entries(folder: str) -> list[str]:
    import tensorflow as tf

    with suppress(FileNotFoundError), _gfile(folder) as gfile:
        try:
            with suppress(tf.errors.NotFoundError):
                return list(gfile.listdir(folder))
            # `listdir` first asks `isdir`, which answers no to any error. `stat` tells what is the matter.
            if gfile.stat(folder).is_directory:
                raise unreachable(folder, "it could not be listed")
        except tf.errors.PermissionDeniedError as error:
            raise PermissionError(error.message) from error
    return []


def _sorted_out(folder: str, entries: list[str]) -> dict[str, bool]:
    """Some file systems end a folder's name with a slash. On the others, a file that is taken for a folder is empty."""
    marks_folders = any(entry.endswith("/") for entry in entries)
    found = {}
    for entry in sorted(entries):
        if marks_folders:
            found[entry.rstrip("/")] = entry.endswith("/")
        elif entry == "checkpoint":  # TensorFlow's file of this name is as common as a user's folder.
            found[entry] = (status(f"{folder}/{entry}") or Status(False, 0, 0)).is_folder
        else:
            found[entry] = not _SURELY_FILES.search(entry)
    return {name: is_folder for name, is_folder in found.items() if name and "/" not in name}


@contextmanager
def _gfile(url: str) -> Iterator[ModuleType]:
    """`tf.io.gfile`, ready for a URL. An error is an `OSError` if the file explains it, and else `Unreachable`."""
    import tensorflow as tf

    scheme = url.partition("://")[0]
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
    except tf.errors.NotFoundError as error:
        raise FileNotFoundError(error.message) from error
    except (tf.errors.OutOfRangeError, tf.errors.InvalidArgumentError) as error:  # such as a seek past either end
        raise OSError(error.message) from error
    except tf.errors.OpError as error:
        raise unreachable(url, error.message) from error
