"""Tells from a function's code, without running it, whether it does more than compute.

The tab names methods and a stored model names functions, and to trace either is to run it. So one that saves, trains or
opens a file is held back, and so is one that reaches such code through other code of its package. This goes by the
names that the code uses. It guards the user's own code against a wrong call, and is no sandbox.
"""

import inspect
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

from tb_onnx_names.sources.keras import generations

_SYSTEM_MODULES = frozenset({"os", "posix", "nt", "sys", "shutil", "subprocess", "socket", "requests", "urllib"})
_ACTIONS = re.compile(
    r"save(_.*|fig|txt|z.*)?|(load|set)_weights|fit|train_(on_batch|step)|apply_gradients|minimize|compile|export"
    r"|push_to_hub|open|write_(file|text|bytes)|dump|tofile|to_csv|imwrite|imsave|unlink|rmdir|mkdir|gfile"
    r"|exec|eval|__import__"
)
"""Names of functions and methods that code which only computes has no use for."""


def has_side_effects(function: FunctionType, classes: Collection[type] = ()) -> bool:
    """Follows the functions of the same package, and the methods of `classes`, as far as names show them."""
    users_classes = {base for each in classes for base in each.__mro__ if not generations.is_builtin(base)}
    pending, seen = [function], {function}
    while pending:
        reader = pending.pop()
        names = set(_names_in(reader.__code__))
        if names & _SYSTEM_MODULES or any(map(_ACTIONS.fullmatch, names)):
            return True
        read = _outer_values(reader, names)
        if any(_package(value) in _SYSTEM_MODULES for value in read):  # As after `from shutil import rmtree`.
            return True
        called = _methods_named(names, users_classes)
        for value in read:
            helper = python_function(value)
            if helper and _package(helper) == _package(reader):
                called.add(helper)
        pending += called - seen
        seen |= called
    return False


def python_function(thing: object) -> FunctionType | None:
    """The Python function inside decorators, such as `tf.function`. None for anything else."""
    if isinstance(thing, staticmethod | classmethod) or not callable(thing) or inspect.isclass(thing):
        return None
    inner = inspect.unwrap(thing)
    return inner if inspect.isfunction(inner) else None


def _names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that it uses, in its inner functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _outer_values(function: FunctionType, names: set[str]) -> list[object]:
    """What it reads from around it: its globals, its closure, and `helpers.name` for a module of its own package."""
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            values.append(cell.cell_contents)
    opened = set()
    for value in values:  # The list grows meanwhile, so that `package.helpers.name` is reached too.
        if isinstance(value, ModuleType) and _package(value) == _package(function) and value not in opened:
            opened.add(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
    return values


def _methods_named(names: set[str], classes: Collection[type]) -> set[FunctionType]:
    """Those that the classes themselves define under one of these names."""
    methods = set()
    for each in classes:
        for name in vars(each).keys() & names:
            member = vars(each)[name]
            if method := python_function(getattr(member, "__func__", member)):
                methods.add(method)
    return methods


def _package(thing: object) -> str:
    """The top package of a module, a function or a class. Empty for anything else."""
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    if inspect.isroutine(thing) or inspect.isclass(thing):
        return (getattr(thing, "__module__", None) or "").partition(".")[0]
    return ""
