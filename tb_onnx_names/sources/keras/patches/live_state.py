"""Puts a live model back as it was before an eager call, and keeps a trace from building it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program import tf_private
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original


def value_of(variable: AnyVariable) -> np.ndarray:
    """Shares the variable's memory. TensorFlow gives a variable new memory when it is written while shared."""
    if isinstance(variable, keras.Variable):
        variable = variable.value
    return np.asarray(tf_private.array_view(generations.unwrapped(variable).read_value()))


@contextmanager
def put_back(layers: Sequence[Layer], variables: Iterable[AnyVariable]) -> Iterator[None]:
    """A call may advance seeds and recurrent states, record losses, and set attributes of its layers."""
    every = list(variables)
    for layer in layers:
        every += generations.own_variables(layer)
        every += [state for state in tf.nest.flatten(getattr(layer, "states", None)) if hasattr(state, "assign")]
    values = [(variable, value_of(variable)) for variable in {id(each): each for each in every}.values()]
    attributes = [(vars(layer), dict(vars(layer))) for layer in layers]
    losses = [(layer, _losses_of(layer)) for layer in layers]
    try:
        with Hooks() as settings:
            settings.hold_setting("global_seed_generator", None)
            yield
    finally:
        for variable, before in values:
            now = value_of(variable)
            if not np.may_share_memory(before, now) and not np.array_equal(before, now):
                variable.assign(before)
        for state, before_call in attributes:
            state.clear()
            state.update(before_call)
        for layer, recorded in losses:
            _set_losses(layer, recorded)


@contextmanager
def without_new_weights() -> Iterator[None]:
    """A layer that was never called would make random weights as it is traced, and keep them."""

    def refuse(add_weight: Original, layer: Layer, *args: object, **kwargs: object) -> None:
        raise never_called(layer)

    with Hooks() as hooks:
        hooks.add("*.layers.Layer.add_weight", refuse)
        yield


def never_called(layer: Layer) -> ExportError:
    return ExportError(
        f"'{layer.name}' was never called, so it has no weights. Train or call it first, or export it with "
        "untrained=True."
    )


def _losses_of(layer: Layer) -> list[object]:
    return list(layer._losses if generations.generation_of(layer) == 3 else layer._eager_losses)


def _set_losses(layer: Layer, losses: list[object]) -> None:
    if generations.generation_of(layer) == 3:
        layer._losses[:] = losses
        layer._loss_ids.clear()
        layer._loss_ids.update(map(id, losses))
    else:
        layer._eager_losses[:] = losses
