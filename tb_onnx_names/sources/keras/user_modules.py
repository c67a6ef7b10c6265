"""Imports the modules that the user names with `--import`, and tells what a stored model may take from them."""

import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from tb_onnx_names.errors import ExportError
from tb_onnx_names.sources.keras import generations

_FILES: dict[Path, tuple[int, ModuleType]] = {}
"""Each file that was run, with the time of its last change before that, and its module."""


def import_module(name: str) -> ModuleType:
    """One of the user's, by its name or by the path of its file."""
    try:
        if name.endswith(".py"):
            return _from_file(Path(name).expanduser().resolve())
        return import_by_name(name)
    except (Exception, SystemExit) as error:  # A script exits where it misses its own arguments.
        raise ExportError(
            f"The module '{name}' cannot be imported: {type(error).__name__}: {error}. Give --import the name of a "
            "module that Python can find, or the path of a .py file."
        ) from error


def import_by_name(name: str) -> ModuleType:
    """Looks in the working folder too, as `python -m` does. An installed command starts without it on the path."""
    with _on_path(os.getcwd()):
        return importlib.import_module(name)


def defined_in(module: ModuleType) -> dict[str, Any]:
    """The classes and functions of its own package that it holds, by name, and the layers that it imported.

    Nothing else that it imported counts: a stored model must not get at its `os.system`.
    """
    layers = tuple(package.layers.Layer for package in generations.imported())
    package = module.__name__.partition(".")[0]
    defined = {}
    for name, thing in vars(module).items():
        is_own = (getattr(thing, "__module__", None) or "").partition(".")[0] == package
        is_layer = inspect.isclass(thing) and issubclass(thing, layers) and not generations.is_builtin(thing)
        if callable(thing) and (is_own or is_layer):
            defined[name] = thing
    return defined


def _from_file(path: Path) -> ModuleType:
    """Runs the file again only when it has changed."""
    changed = path.stat().st_mtime_ns
    if path not in _FILES or _FILES[path][0] != changed:
        spec: Any = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(path.stem, module)
        with _on_path(str(path.parent)):
            spec.loader.exec_module(module)
        _FILES[path] = changed, module
    return _FILES[path][1]


@contextmanager
def _on_path(folder: str) -> Iterator[None]:
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
