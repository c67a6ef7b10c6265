"""The moving averages that an optimizer with `use_ema=True` saves beside a model's weights."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tb_onnx_names.errors import ChoiceError
from tb_onnx_names.runs.stored import Checkpoint
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import Binding
from tb_onnx_names.sources.keras.by_layer import listed_in
from tb_onnx_names.sources.keras.by_object import CheckpointTensor
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.keras.generations import AnyVariable
from tb_onnx_names.sources.tf_checkpoint import Reader

Array = Any
"""Anything that NumPy can read."""

_PLACES = ("optimizer/inner_optimizer/vars", "optimizer/_optimizer/vars", "optimizer/vars")
"""The first two are for an optimizer that scales its loss."""
_IN_A_CHECKPOINT = re.compile(r"(.*)/_variables/(\d+)/\.ATTRIBUTES/VARIABLE_VALUE")
_MOST_COUNTERS = 2
"""An optimizer's variables begin with its step and perhaps its learning rate. The averages come next."""


def optimizer_state(checkpoint: Checkpoint, file: KerasFile) -> list[Array]:
    """The stored values of the optimizer's variables, in its own order. None of them is read yet."""
    if checkpoint.kind == "tf_checkpoint":
        return _in_checkpoint(checkpoint)
    if checkpoint.kind.startswith("hdf5"):
        group = file.roots[0].group("optimizer_weights")
        return [group.array(name) for name in listed_in(group, "weight_names")] if group else []
    for place in _PLACES:
        groups = [group for root in file.roots if (group := root.group(place))]
        arrays = {int(name): group.array(name) for group in groups for name in group.names() if name.isdecimal()}
        if arrays:
            return [arrays[position] for position in sorted(arrays)]
    return []


def choose(
    binding: Binding, state: Sequence[Array], is_declared: bool, averaged: bool | None
) -> dict[int, Array] | None:
    """The averages, by the key of their variable, whether or not they are wanted. None if there are none.

    Without `is_declared`, no configuration says that the optimizer keeps any, and the values have to show it.
    """
    variables = _trained(binding)
    weights = [binding.arrays[generations.key_of(variable)] for variable in variables]
    averages = _averages(state, weights)
    if averages is None or not _follow(averages, weights, is_declared):
        if is_declared and len(state) > _MOST_COUNTERS and np.any(state[0]) and averaged is not False:
            raise ChoiceError(
                f"{binding.label} holds moving averages, but not of the layers that are trainable in the model, so "
                "they cannot be used. To export the weights beside them, pass --no-averaged.",
                "averaged",
                [False],
            )
        return None
    if averaged is None and not all(map(np.array_equal, averages, weights)):
        raise ChoiceError(
            f"{binding.label} holds moving averages beside its weights, and they differ. With use_ema=True, fit ends "
            "on the averages: pass --averaged for those, or --no-averaged for the weights. If SwapEMAWeights ran "
            "before the save, the weights are the averages already.",
            "averaged",
            [True, False],
        )
    return dict(zip(map(generations.key_of, variables), averages, strict=True))


def _in_checkpoint(checkpoint: Checkpoint) -> list[Array]:
    reader = Reader(checkpoint.path)
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    found = sorted((match[1], int(match[2]), key) for key in shapes if (match := _IN_A_CHECKPOINT.fullmatch(key)))
    if len({optimizer for optimizer, _, _ in found}) != 1:
        return []
    # The step is stored under a name of its own.
    keys = [key for key in shapes if key.startswith(f"{found[0][0]}/_iterations/")] + [key for _, _, key in found]
    return [
        CheckpointTensor(tuple(shapes[key]), np.dtype(dtypes[key].as_numpy_dtype), reader, key, checkpoint.label)
        for key in keys
    ]


def _trained(binding: Binding) -> list[AnyVariable]:
    """The variables that `fit` gave to the optimizer."""
    frozen = set()
    for layer in generations.all_layers(binding.model):
        if not layer.trainable and not generations.symbolic_ports(layer):
            frozen |= {id(variable) for each in generations.all_layers(layer) for variable in each.weights}
    trained = [variable for variable in binding.model.trainable_variables if id(variable) not in frozen]
    return [variable for variable in trained if generations.key_of(variable) in binding.arrays]


def _averages(state: Sequence[Array], weights: Sequence[Array]) -> Sequence[Array] | None:
    """Before the first step, they are all zero."""
    shapes = [tuple(weight.shape) for weight in weights]
    for start in range(_MOST_COUNTERS, 0, -1):
        averages = state[start : start + len(weights)]
        fits = (
            weights and [tuple(each.shape) for each in averages] == shapes and not (len(state) - start) % len(weights)
        )
        if fits and np.any(state[0]):
            return averages
    return None


def _follow(averages: Sequence[Array], weights: Sequence[Array], is_declared: bool) -> bool:
    """An average points the way its weight does. Momentum does not, and neither does another weight's average."""
    pairs = [(average, weight) for average, weight in zip(averages, weights, strict=True) if len(weight.shape) > 1]
    for average, weight in pairs[:4] or zip(averages[:4], weights, strict=False):
        average, weight = (np.asarray(each, np.float64).ravel() for each in (average, weight))
        if is_declared:
            if weight.size >= 64 and average @ weight < 0.2 * np.linalg.norm(average) * np.linalg.norm(weight):
                return False
        elif not np.linalg.norm(average - weight) < 0.7 * np.linalg.norm(weight):
            return False
    return True
