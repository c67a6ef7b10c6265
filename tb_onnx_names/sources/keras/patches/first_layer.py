"""Finds the layer that a method hands its argument to. What that layer takes is then what the method takes."""

from collections.abc import Callable

from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original
from tb_onnx_names.sources.keras.patches.table import raise_if_about_versions
from tb_onnx_names.sources.keras.patches.tracer import Tracer


class _Reached(BaseException):
    """Ends the method at its first call of a layer, whatever errors it catches."""

    def __init__(self, layer: Layer, arguments: tuple[object, ...]) -> None:
        self.layer, self.arguments = layer, arguments


def first_layer(method: Callable[[object], object]) -> Layer | None:
    """None if the method does anything else with its argument first."""
    argument = object()
    try:
        with Hooks() as hooks:
            Tracer().watch(hooks)  # What the method assigns before that call must not reach the model.
            hooks.add("*.layers.Layer.__call__", _stop)
            method(argument)
    except _Reached as reached:
        if len(reached.arguments) == 1 and reached.arguments[0] is argument:
            return reached.layer
    except Exception as error:  # It computes with the argument, which is no tensor.
        raise_if_about_versions(error)
    return None


def _stop(original: Original, layer: Layer, /, *args: object, **kwargs: object) -> None:
    raise _Reached(layer, args)
