"""Looks among the files of a package that the user gave with `--import`, without importing any of them.

To import them all would be slow, and would run the package's scripts. And since a stored model chooses the names that
are looked for, a name such as `main` or `__init__` must not get a script imported.
"""

import ast
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Literal

Kind = Literal["class", "function"]


def defines(package: ModuleType, module: str, kind: Kind, name: str) -> bool:
    """Whether `module` is one of its submodules, and defines that class or function."""
    if not module.startswith(package.__name__ + "."):
        return False
    steps = module.removeprefix(package.__name__ + ".").split(".")
    if not _is_importable(steps):
        return False
    for folder in package.__path__:
        place = Path(folder, *steps)
        for file in place / "__init__.py", place.with_suffix(".py"):
            if file.is_file():
                return _file_defines(file, kind, name)
    return False


def defining(package: ModuleType, kind: Kind, name: str) -> Iterator[str]:
    """The submodules that define that class or function."""
    for folder in package.__path__:
        for file in sorted(Path(folder).rglob("*.py")):
            steps = list(file.relative_to(folder).with_suffix("").parts)
            if steps[-1] == "__init__":
                steps.pop()
            if _is_importable(steps) and file.is_file() and _file_defines(file, kind, name):
                yield ".".join([package.__name__, *steps])


def _is_importable(steps: list[str]) -> bool:
    """`__main__` is a program, which an import would run."""
    return all(step.isidentifier() and step != "__main__" for step in steps)


def _file_defines(file: Path, kind: Kind, name: str) -> bool:
    source = file.read_bytes()
    keyword = "class" if kind == "class" else "def"
    if f"{keyword} {name}".encode() not in source:  # That spares parsing nearly every file.
        return False
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return True  # Importing it runs nothing, and tells the user what is wrong with it.
    for definition in _definitions(tree):
        if definition.name != name:
            continue
        if isinstance(definition, ast.ClassDef):
            return kind == "class"
        return kind == "function" and _takes_and_returns(definition)
    return False


def _definitions(node: ast.AST) -> Iterator[ast.ClassDef | ast.FunctionDef]:
    """Those that become names of the module: under an `if` or a `try` too, but no method or inner function."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef | ast.FunctionDef):
            yield child
        elif isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _definitions(child)


def _takes_and_returns(function: ast.FunctionDef) -> bool:
    """As every function does that a layer can use."""
    takes = function.args.posonlyargs or function.args.args or function.args.vararg
    results = [node.value for node in ast.walk(function) if isinstance(node, ast.Return)]
    return bool(takes) and any(result and not isinstance(result, ast.Constant) for result in results)
