"""Looks among the files of a package that the user gave with `--import`, without importing any of them.

To import them all would be slow, and would run the package's scripts.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType


def defines(package: ModuleType, module: str, name: str) -> bool:
    """Whether `module` is one of its submodules, and defines that class or function.

    A stored model chooses both names, and must not get just any module of the package imported.
    """
    if not module.startswith(package.__name__ + "."):
        return False
    steps = module.removeprefix(package.__name__ + ".").split(".")
    if not _is_importable(steps):
        return False
    definition = re.compile(rf"^[ \t]*(class|def) {re.escape(name)}\b".encode(), re.MULTILINE)
    for folder in package.__path__:
        place = Path(folder, *steps)
        for file in place / "__init__.py", place.with_suffix(".py"):
            if file.is_file():
                return bool(definition.search(file.read_bytes()))
    return False


def defining(package: ModuleType, keyword: str, name: str) -> Iterator[str]:
    """The submodules that have a line such as `class Block` at their top level."""
    definition = re.compile(rf"^{keyword} {re.escape(name)}\b".encode(), re.MULTILINE)
    for folder in package.__path__:
        for file in sorted(Path(folder).rglob("*.py")):
            steps = list(file.relative_to(folder).with_suffix("").parts)
            if steps[-1] == "__init__":
                steps.pop()
            if _is_importable(steps) and file.is_file() and definition.search(file.read_bytes()):
                yield ".".join([package.__name__, *steps])


def _is_importable(steps: list[str]) -> bool:
    """`__main__` is a program, which an import would run."""
    return all(step.isidentifier() and step != "__main__" for step in steps)
