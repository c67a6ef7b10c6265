"""Files are made in a hidden folder beside their place, and appear together or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tb_onnx_names.errors import ExportError


@contextlib.contextmanager
def writing_into(folder: Path, label: Path) -> Iterator[tuple[Path, Path]]:
    """Yields two hidden folders in `folder`, for new files and for those they replace. Messages name `label`."""
    missing = [each for each in (folder.absolute(), *folder.absolute().parents) if not os.path.exists(each)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tb-onnx-names-", dir=folder) as hidden:
            new, old = Path(hidden, "new"), Path(hidden, "old")
            new.mkdir()
            old.mkdir()
            yield new, old
    except OSError as error:
        raise ExportError(f"Cannot write '{label}': {error.strerror or error}. Nothing was changed.") from error
    finally:
        for each in missing:
            with contextlib.suppress(OSError):  # It is not empty if the work was done.
                each.rmdir()


def move_all(moves: list[tuple[Path, Path]]) -> None:
    """Moves each source that exists, in order, and moves all back if one fails or is interrupted."""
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
