"""Finds the targets that `table.toml` lists. One that is missing is a matter of versions, not a fault of the model."""

import pkgutil
import sys
import tomllib
from functools import cache
from importlib import resources
from typing import Any

import keras
import tensorflow as tf

from tb_onnx_names.errors import ExportError

TABLE = tomllib.loads((resources.files(__package__) / "table.toml").read_text(encoding="utf-8"))


class VersionError(ExportError):
    def __init__(self, target: str) -> None:
        super().__init__(
            f"tb-onnx-names does not work with Keras {keras.__version__} and TensorFlow {tf.__version__}: they have no "
            f"'{target}'. Upgrade tb-onnx-names, or install Keras {TABLE['tested']['keras'][-1]} and TensorFlow "
            f"{TABLE['tested']['tensorflow'][-1]}."
        )


def private(target: str) -> Any:
    """A private function, class or module that the table lists as called."""
    assert any(target in listed or _for_both(target) in listed for listed in TABLE["called"].values()), target
    return find(target)


def to_replace(target: str) -> list[tuple[Any, str]]:
    """The owner and name of a target that the table lists as replaced, in each package where that applies."""
    is_untested_shortcut = target in TABLE["replaced"]["speed"] and not is_tested()
    if is_untested_shortcut or not is_in_this_release(target):
        return []
    assert any(target in listed for listed in TABLE["replaced"].values()), target
    places = []
    for path in spellings(target):
        if path.partition(".")[0] in sys.modules:
            find(path)  # Raises if it is missing.
            owner, _, name = path.rpartition(".")
            places.append((find(owner), name))
    return places


def spellings(target: str) -> list[str]:
    """A target that begins with `*` is in both generations of Keras."""
    if target.startswith("*"):
        return ["keras" + target[1:], "tf_keras" + target[1:]]
    return [target]


@cache
def find(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise VersionError(path) from error


def is_in_this_release(target: str) -> bool:
    """Whether the installed Keras has the target, and needs the patch."""
    bounds, installed = TABLE["releases"].get(target, {}), release_of(keras.__version__)
    return release_of(bounds.get("since", "0.0")) <= installed < release_of(bounds.get("before", "999.0"))


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def is_tested() -> bool:
    """Whether the patches that only gain speed were tested on the installed versions."""
    installed = {"keras": keras.__version__, "tensorflow": tf.__version__}
    return all(".".join(version.split(".")[:2]) in TABLE["tested"][name] for name, version in installed.items())


def raise_if_about_versions(error: BaseException | None) -> None:
    """For code that reports any failure of Keras. Keras may have wrapped the cause in an error of its own."""
    while error is not None:
        if isinstance(error, VersionError):
            raise error
        if isinstance(error, AttributeError):
            for target in TABLE["read"]["result"]:
                if target.endswith(f".{error.name}"):
                    raise VersionError(target.removeprefix("*.")) from error
        error = error.__cause__ or error.__context__


def _for_both(target: str) -> str:
    return "*." + target.partition(".")[2]
