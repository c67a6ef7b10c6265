"""Tells which methods of a model may be exported, from their code alone."""

import dis
import inspect
import re
from types import FunctionType

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.side_effects import has_side_effects, python_function

_ACTS = re.compile(
    r"(save|load|restore|fit|train|export|push|upload|download|write|dump|plot|delete|remove|set|enable|compile|resize"
    r"|prune|register)(_.*)?"
)
"""Methods that say by their names that they do something else than compute."""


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
        method = python_function(inspect.getattr_static(layer, name))
        if method and _takes_and_returns(method) and not has_side_effects(method, _classes_in(layer)):
            found.append(name)
    return found


def _classes_in(layer: Layer) -> set[type]:
    """A method may call those of the layers inside its own, as in `self.encoder.report(x)`."""
    return {type(each) for each in generations.all_layers(layer)}


def _takes_and_returns(method: FunctionType) -> bool:
    """Whether it has a parameter beside `self`, and somewhere returns what is not a constant such as None."""
    if len(inspect.signature(method).parameters) < 2 or inspect.isgeneratorfunction(method):
        return False
    steps = list(dis.get_instructions(method))
    for before, step in zip(steps, steps[1:], strict=False):
        if step.opname == "RETURN_VALUE" and before.opname != "LOAD_CONST":
            return True
    return False
