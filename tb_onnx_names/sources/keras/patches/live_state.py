"""Puts a live model back as it was before a trace or an eager call, and keeps a trace from building it."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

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
        every += [value for value in vars(layer).values() if isinstance(value, tf.Variable)]  # Keras 3 lists none.
        every += [state for state in tf.nest.flatten(getattr(layer, "states", None)) if hasattr(state, "assign")]
    values = [(variable, value_of(variable)) for variable in {id(each): each for each in every}.values()]
    losses = [(layer, _losses_of(layer)) for layer in layers]
    try:
        with attributes_put_back(layers), Hooks() as settings:
            settings.hold_setting("global_seed_generator", None)
            yield
    finally:
        for variable, before in values:
            now = value_of(variable)
            if not np.may_share_memory(before, now) and not np.array_equal(before, now):
                variable.assign(before)
        for layer, recorded in losses:
            _set_losses(layer, recorded)


@contextmanager
def attributes_put_back(layers: Sequence[Layer]) -> Iterator[None]:
    """Code may keep a result on its layer, as in `self.scores = scores` or `self.history.append(scores)`."""
    saved = [(layer, _part_count(layer), [(each, _copy(each)) for each in _containers(layer)]) for layer in layers]
    try:
        yield
    finally:
        for layer, part_count, containers in saved:
            if _part_count(layer) != part_count:  # The code built the layer further, and that cannot be undone.
                continue
            for container, before in containers:
                (_refill_dict if isinstance(container, dict) else _refill_list)(container, before)


@contextmanager
def touched_layers_put_back() -> Iterator[list[Layer]]:
    """`attributes_put_back` for the user's layers that a function calls or sets an attribute of. Yields those.

    Nothing lists the layers of a function, so each is noted as the code first reaches it.
    """
    touched: list[Layer] = []
    seen: dict[int, Layer] = {}

    def note(layer: Layer, is_complete: bool) -> None:
        if id(layer) not in seen and is_complete and not generations.is_builtin(type(layer)):
            touched.append(layer)
            restore.enter_context(attributes_put_back([layer]))
        seen[id(layer)] = layer

    def call(original: Original, layer: Layer, /, *args: object, **kwargs: object) -> object:
        note(layer, layer.built)
        return original(layer, *args, **kwargs)

    def set_attribute(original: Original, layer: Layer, name: str, value: object) -> None:
        note(layer, "built" in vars(layer))  # A layer that is being made has no attributes yet.
        original(layer, name, value)

    with ExitStack() as restore, Hooks() as hooks:
        hooks.add("*.layers.Layer.__call__", call)
        hooks.add("*.layers.Layer.__setattr__", set_attribute)
        yield touched


def _part_count(layer: Layer) -> int:
    return len(generations.sublayers(layer)) + len(generations.own_variables(layer))


def _containers(layer: Layer) -> list[Any]:
    """The dict of its attributes and, for a layer of the user's, those of them that are lists or dicts."""
    values = () if generations.is_builtin(type(layer)) else vars(layer).values()
    return [vars(layer), *(value for value in values if isinstance(value, list | dict))]


def _copy(container: Any) -> Any:
    return dict(container) if isinstance(container, dict) else list(container)


def _refill_dict(entries: dict[Any, Any], before: dict[Any, Any]) -> None:
    """Only what changed is written, since Keras watches the lists and dicts of a layer."""
    for key in entries.keys() - before.keys():
        del entries[key]
    for key, value in before.items():
        if key not in entries or entries[key] is not value:
            entries[key] = value


def _refill_list(items: list[Any], before: list[Any]) -> None:
    if len(items) != len(before) or any(map(operator.is_not, items, before)):
        items.clear()  # To assign to a slice, Keras 2's list would compare the tensors in it.
        items.extend(before)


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
