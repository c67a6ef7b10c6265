"""An export is made in a hidden folder beside its place, and moved there only when it is whole and verified."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.files import mapping_path
from tb_onnx_names.staging import move_all, writing_into
from tb_onnx_names.to_onnx.write import data_path


def files_of(path: Path) -> tuple[Path, ...]:
    """The files that an export may have."""
    return path, mapping_path(path), data_path(path)


def destination(given: str | os.PathLike[str]) -> Path:
    """Refuses a place that cannot be right, before any work is done."""
    path = Path(given).expanduser()
    if os.fspath(given).endswith(("/", os.sep)):
        raise ExportError(f"'{given}' names a folder. Give a file's name, such as '{path / 'model.onnx'}'.")
    if path.suffix.lower() in (".keras", ".h5", ".hdf5", ".pb", ".pbtxt", ".meta", ".index", ".json", ".npz", ".py"):
        raise ExportError(f"'{path}' is no name for an ONNX file, and may be a file of yours. End it with .onnx.")
    # `.` has no name for the other files to follow.
    for file in files_of(path) if path.name else [path]:
        if os.path.exists(file) and not os.path.isfile(file):
            raise ExportError(
                f"'{file}' exists and is not a file. Give a file's name, such as '{path / 'model.onnx'}'."
            )
    return path


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields where to write the model, with its other files beside it. On any failure, nothing has changed."""
    with writing_into(path.parent, path) as (new, old):
        yield new / path.name
        # The earlier model leaves first and the new one comes last, so none ever lies beside another's mapping.
        files = files_of(path)
        move_all([*((file, old / file.name) for file in files), *((new / file.name, file) for file in reversed(files))])
