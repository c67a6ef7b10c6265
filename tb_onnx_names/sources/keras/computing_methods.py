"""Tells which methods of a model may be exported, from their code alone.

To trace a method is to run it, and its name may come from the tab. So a method that saves, trains or opens a file is
never offered, and neither is one that reaches such code through other code of the model's package.
"""

import dis
import inspect
import re
from collections.abc import Iterator
from types import CodeType, FunctionType

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer

_ACTS = re.compile(
    r"(save|load|restore|fit|train|export|push|upload|download|write|dump|plot|delete|remove|set|enable|compile|resize"
    r"|prune|register)(_.*)?"
)
"""Methods that say by their names that they do something else than compute."""
_SIDE_EFFECTS = re.compile(
    r"save(_.*|fig|txt|z.*)?|(load|set)_weights|fit|train_(on_batch|step)|apply_gradients|minimize|compile|export|push_to_hub"
    r"|open|write_(file|text|bytes)|dump|tofile|to_csv|imwrite|imsave|unlink|rmdir|mkdir|gfile"
    r"|os|sys|shutil|subprocess|socket|requests|urllib|exec|eval|__import__"
)
"""Names of functions, methods and modules that code which only computes has no use for."""


def computing_methods(layer: Layer) -> list[str]:
    """The public methods that the layer's class adds to Keras's, which take something and return something."""
    if generations.is_builtin(type(layer)):
        return []
    model_class = generations.package(generations.generation_of(layer)).Model
    keras_classes = [model_class, *filter(generations.is_builtin, type(layer).__mro__)]
    own_names = dict.fromkeys(name for base in type(layer).__mro__ if base not in keras_classes for name in vars(base))
    found = []
    for name in own_names:
        if name.startswith("_") or _ACTS.fullmatch(name) or any(hasattr(base, name) for base in keras_classes):
            continue
        method = _function(inspect.getattr_static(layer, name))
        if method and _takes_and_returns(method) and not _has_side_effects(method, type(layer)):
            found.append(name)
    return found


def _function(thing: object) -> FunctionType | None:
    """The Python function inside decorators, such as `tf.function`. None for anything else."""
    if isinstance(thing, staticmethod | classmethod) or not callable(thing) or inspect.isclass(thing):
        return None
    inner = inspect.unwrap(thing)
    return inner if inspect.isfunction(inner) else None


def _takes_and_returns(method: FunctionType) -> bool:
    if len(inspect.signature(method).parameters) < 2 or inspect.isgeneratorfunction(method):
        return False
    steps = list(dis.get_instructions(method))
    for before, step in zip(steps, steps[1:], strict=False):
        if step.opname == "RETURN_VALUE" and before.opname != "LOAD_CONST":
            return True
    return False


def _has_side_effects(method: FunctionType, owner: type) -> bool:
    """Follows the owner's other methods, and the functions of the same package, as far as names show them."""
    pending, seen = [method], {method}
    while pending:
        function = pending.pop()
        for name in _names_in(function.__code__):
            if _SIDE_EFFECTS.fullmatch(name):
                return True
            for called in _meant_by(name, function, owner):
                if called not in seen:
                    seen.add(called)
                    pending.append(called)
    return False


def _meant_by(name: str, reader: FunctionType, owner: type) -> Iterator[FunctionType]:
    """The user's functions that a name in the code of `reader` may stand for."""
    for base in owner.__mro__:
        member = vars(base).get(name)
        method = _function(getattr(member, "__func__", member))
        if method and not generations.is_builtin(base):
            yield method
    function = _function(reader.__globals__.get(name))
    if function and _package(function) == _package(reader):
        yield function


def _package(function: FunctionType) -> str:
    return (function.__module__ or "").partition(".")[0]


def _names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that it uses, in its inner functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
