"""The folders that an import writes. Their files appear together or not at all, and replace nothing of the user's."""

import contextlib
import glob
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.files import IMPORT_MAPPING
from tb_onnx_names.staging import move_all, writing_into

_EARLIER_IMPORT = {"saved_model.pb", "variables", "assets.extra", f"assets.extra/{IMPORT_MAPPING}"}


def check_saved_model_folder(folder: Path) -> None:
    """It must be new, be empty, or hold just the SavedModel of an earlier import."""
    _check_is_folder(folder)
    entries = set(itertools.islice(_entries(folder), len(_EARLIER_IMPORT) + 1))
    if entries and entries != _EARLIER_IMPORT:
        raise ExportError(f"'{folder}' already holds other files. Give a new or empty folder for the SavedModel.")


def run_folder(logdir: Path, name: str) -> Path:
    """The log folder itself while it is empty, else a new run in it, so that no graph is hidden by ours."""
    _check_is_folder(logdir)
    if not any(_entries(logdir)):
        return logdir
    names = (f"{name}_{count}" if count else name for count in itertools.count())
    return next(logdir / name for name in names if not os.path.lexists(logdir / name))


@contextlib.contextmanager
def staged_folders() -> Iterator[Callable[[Path], Path]]:
    """Yields a function that says where to write for a folder. At the end, all that was written takes the place of its
    namesakes in those folders, or nothing does."""
    places = []
    with contextlib.ExitStack() as stack:

        def stage(folder: Path) -> Path:
            new, old = stack.enter_context(writing_into(folder, folder))
            places.append((folder, new, old))
            return new

        yield stage
        moves = []
        for folder, new, old in places:
            # A reader goes by the event file or saved_model.pb, so that leaves first and comes last.
            names = sorted(os.listdir(new), key=lambda name: name.startswith(("events.", "saved_model.")))
            moves += [(folder / name, old / name) for name in reversed(names)]
            moves += [(new / name, folder / name) for name in names]
        move_all(moves)


def _check_is_folder(folder: Path) -> None:
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise ExportError(f"'{folder}' exists and is not a folder. Give a folder's name.")


def _entries(folder: Path) -> Iterator[str]:
    """Without hidden ones, such as .DS_Store."""
    return glob.iglob("**", root_dir=folder, recursive=True)
