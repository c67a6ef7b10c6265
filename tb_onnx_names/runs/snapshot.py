"""Pins a chosen file for one export: a remote one is copied here, and a local one is watched for changes."""

import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs import files
from tb_onnx_names.runs.candidates import Boundary, Candidate
from tb_onnx_names.runs.side_files import SideFile
from tb_onnx_names.runs.stored import Checkpoint, Stamp, Stored

_PREFIX = "tb-onnx-names-copy-"
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
"""How Python spells the bytes of a path that are not UTF-8."""
_ABANDONED_AFTER = 24 * 3600
_STILL_TRAINING = "during the export. Training may still be saving to it. Export again, or choose an older checkpoint."


def pin(candidate: Candidate) -> tuple[Checkpoint, tuple[str, ...]]:
    """The checkpoint, and the local folders that it may name files in. A copy lasts as long as that object."""
    kind = candidate.contents.kind or candidate.named_kind
    roots = candidate.boundary.local_folders
    if not files.is_remote(candidate.path):
        if kind in ("saved_model", "tf_checkpoint") and _NOT_UTF8.search(candidate.path):
            raise ExportError(
                f"TensorFlow cannot open '{candidate.label}', because its path is not UTF-8 text. "
                "Rename the file or folder that has the odd character."
            )
        return Checkpoint(kind, candidate.path, candidate.label, candidate.stamps), roots
    _remove_abandoned_copies()
    folder = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX))
    checkpoint = Checkpoint(kind, os.path.join(folder, files.name(candidate.path)), candidate.label)
    remove = weakref.finalize(checkpoint, shutil.rmtree, folder, ignore_errors=True)
    try:
        with watching(candidate.label, candidate.stamps):
            for stamp in candidate.stamps:
                below = files.relative(stamp.path, files.parent(candidate.path)) or ""
                _copy(stamp.path, Path(folder, below), candidate.label, "the temporary folder")
    except BaseException:
        remove()
        raise
    return checkpoint, (*roots, folder)


@contextmanager
def at_hand(file: SideFile, scratch: Path, place: str = "the cache's folder") -> Iterator[str]:
    """A local path of the file, for as long as it stays as it was seen. A remote one is copied into `scratch`.

    `place` is what a refusal calls that folder.
    """
    with watching(file.label, file.stamps, "while it was read. Try again."):
        if not files.is_remote(file.path):
            yield file.path
            return
        for stamp in file.stamps:
            _copy(stamp.path, scratch / files.name(stamp.path), file.label, place)
        yield str(scratch / files.name(file.path))


@contextmanager
def local_onnx_file(given: str | os.PathLike[str]) -> Iterator[Path]:
    """The ONNX file that a user named. One at a URL is copied here for a while, with its external data."""
    url = files.normal(given)
    if not files.is_remote(url):
        yield Path(given).expanduser()
        return
    if not files.stamp(url):
        raise ExportError(f"'{url}' is not a file. Give the path of an ONNX model.")
    file = SideFile(url, url, Boundary((files.parent(url),)))
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX) as scratch,
        at_hand(file, Path(scratch), "the temporary folder") as path,
    ):
        yield Path(path)


def unchanged(stored: Stored) -> AbstractContextManager[None]:
    """Refuses, on entry and on exit, if the checkpoint is no longer the one that was chosen."""
    return watching(stored.checkpoint.label, stored.checkpoint.stamps) if stored.checkpoint else nullcontext()


@contextmanager
def watching(label: str, stamps: tuple[Stamp, ...], when: str = _STILL_TRAINING) -> Iterator[None]:
    """Refuses, on entry and on exit, if any of the files is not as stamped."""

    def check() -> None:
        if any(files.stamp(stamp.path, anew=True) != stamp for stamp in stamps):
            raise ExportError(f"'{label}' was changed or deleted {when}")

    check()
    try:
        yield
    except Exception:
        check()  # a file that changed explains the failure better than the failure does
        raise
    check()


def _copy(remote: str, local: Path, label: str, place: str) -> None:
    """`label` and `place` are what a refusal calls the file, and where it was to go."""
    try:
        local.parent.mkdir(parents=True, exist_ok=True)
        with files.opened(remote) as source, local.open("wb") as target:
            shutil.copyfileobj(source, target, 16 << 20)
    except OSError as error:
        raise ExportError(
            f"'{label}' could not be copied to this machine: {error.strerror or error}. "
            f"Check the free space in {place}."
        ) from error


def _remove_abandoned_copies() -> None:
    """A process that was killed could not remove its own."""
    for folder in Path(tempfile.gettempdir()).glob(_PREFIX + "*"):
        with suppress(OSError):
            if time.time() - folder.lstat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(folder)
