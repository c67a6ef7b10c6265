"""An export is made in a hidden folder beside its place, and moved there only when it is whole and verified."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.files import mapping_path
from tb_onnx_names.writing.stream import data_path


def files_of(path: Path) -> tuple[Path, ...]:
    """The files that an export may have."""
    return path, mapping_path(path), data_path(path)


def check_destination(path: Path) -> None:
    """Refuses a place that cannot be right, before any work is done."""
    if path.suffix.lower() in (".keras", ".h5", ".hdf5", ".pb", ".pbtxt", ".meta", ".index", ".json", ".npz", ".py"):
        raise ExportError(f"'{path}' is no name for an ONNX file, and may be a file of yours. End it with .onnx.")
    for file in files_of(path):
        if os.path.exists(file) and not os.path.isfile(file):
            raise ExportError(
                f"'{file}' exists and is not a file. Give a file's name, such as '{path / 'model.onnx'}'."
            )


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields where to write the model, with its other files beside it. On any failure, nothing has changed."""
    missing = [folder for folder in path.absolute().parents if not os.path.exists(folder)]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tb-onnx-names-", dir=path.parent) as folder:
            new, old = Path(folder, "new", path.name), Path(folder, "old", path.name)
            new.parent.mkdir()
            old.parent.mkdir()
            yield new
            _swap(path, new, old)
    except OSError as error:
        raise ExportError(f"Cannot write '{path}': {error.strerror or error}. Nothing was changed.") from error
    finally:
        for each in missing:
            with contextlib.suppress(OSError):  # It is not empty if the export is in it.
                each.rmdir()


def _swap(path: Path, new: Path, old: Path) -> None:
    """The earlier model leaves first and the new one comes last, so none ever lies beside another's mapping."""
    moves = [
        *zip(files_of(path), files_of(old), strict=True),
        *reversed([*zip(files_of(new), files_of(path), strict=True)]),
    ]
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
