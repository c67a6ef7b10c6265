"""The moving averages that an optimizer with `use_ema=True` saves beside a model's weights."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tb_onnx_names.errors import ChoiceError
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.binding import Binding
from tb_onnx_names.sources.keras.generations import AnyVariable
from tb_onnx_names.sources.keras.optimizer_state import Array

_MOST_COUNTERS = 2
"""An optimizer's variables begin with its step and perhaps its learning rate. The averages come next."""
_MOST_COMPARED = 4096
"""How many values of an array are enough to tell which way it points."""
_FEWEST_COMPARED = 64
"""A smaller weight can turn around in a few steps, so its direction says nothing."""
_LEAST_COSINE = 0.2
"""Between an average and its weight."""
_RIVALS_LEAD = 0.3
"""By how much another weight's cosine must be higher, for an average to count as that one's."""
_NEAR = 0.7
"""How far an average may lie from its weight, as a share of the weight's norm."""


def choose(
    binding: Binding, state: Sequence[Array], is_declared: bool, averaged: bool | None
) -> dict[int, Array] | None:
    """The averages, by the key of their variable, whether or not they are wanted. None if there are none.

    Without `is_declared`, no configuration says that the optimizer keeps any, and the values have to show it.
    """
    variables = _trained(binding)
    keys = [generations.key_of(variable) for variable in variables]
    weights = [binding.arrays[key] for key in keys]
    others = [binding.arrays[key] for key in binding.arrays.keys() - set(keys)]
    has_frozen_layers = not all(layer.trainable for layer in generations.all_layers(binding.model))
    has_stepped = bool(np.any(state[0]))  # Before the first step, the averages hold nothing.
    averages = _averages(state, weights, others if has_frozen_layers else []) if has_stepped else None
    if averages is None or not _follow(averages, weights, is_declared):
        if is_declared and has_stepped and len(state) > _MOST_COUNTERS and averaged is not False:
            raise _of_other_layers(binding)
        return None
    if averaged is None and not all(map(np.array_equal, averages, weights)):
        raise ChoiceError(
            f"'{binding.label}' holds moving averages beside its weights, and they differ. With use_ema=True, fit "
            "ends on the averages. Pass --averaged for those, or --no-averaged for the weights. If SwapEMAWeights ran "
            "before the save, the weights are the averages already.",
            "averaged",
            [True, False],
        )
    if averaged and _is_any_anothers(averages, weights, others):
        raise _of_other_layers(binding)
    return dict(zip(keys, averages, strict=True))


def _of_other_layers(binding: Binding) -> ChoiceError:
    return ChoiceError(
        f"'{binding.label}' holds moving averages, but not of the layers that are trainable in the model. So they "
        "cannot be used. To export the weights beside them, pass --no-averaged.",
        "averaged",
        [False],
    )


def _trained(binding: Binding) -> list[AnyVariable]:
    """The variables that `fit` gave to the optimizer."""
    frozen = set()
    for layer in generations.all_layers(binding.model):
        if not layer.trainable and not generations.symbolic_ports(layer):
            frozen |= {id(variable) for each in generations.all_layers(layer) for variable in each.weights}
    trained = [variable for variable in binding.model.trainable_variables if id(variable) not in frozen]
    return [variable for variable in trained if generations.key_of(variable) in binding.arrays]


def _averages(state: Sequence[Array], weights: Sequence[Array], frozen: Sequence[Array]) -> Sequence[Array] | None:
    """The part of an optimizer's state that has the shapes of the weights, and lies where averages would."""
    if not weights:
        return None
    for start in range(_MOST_COUNTERS, 0, -1):
        end = start + len(weights)
        counters, averages, rest = state[:start], state[start:end], state[end:]
        if not any(_shapes(counters)) and _shapes(averages) == _shapes(weights):
            return None if frozen and _was_for_more(rest, weights, frozen) else averages
    return None


def _shapes(arrays: Sequence[Array]) -> list[tuple[int, ...]]:
    return [tuple(array.shape) for array in arrays]


def _was_for_more(rest: Sequence[Array], weights: Sequence[Array], frozen: Sequence[Array]) -> bool:
    """Whether the state after the averages shows that the optimizer also trained weights that are frozen now."""
    # An optimizer keeps equally many arrays for each weight. Nadam keeps one scalar more.
    arrays, trained = _count_without_scalars(rest), _count_without_scalars(weights)
    if len(rest) % len(weights) and (not trained or arrays % trained):
        return True
    # Otherwise the next array may be one more average.
    return any(_is_near(rest[0], weight) for weight in frozen if rest and rest[0].shape == weight.shape)


def _count_without_scalars(arrays: Sequence[Array]) -> int:
    return sum(1 for array in arrays if array.shape)


def _follow(averages: Sequence[Array], weights: Sequence[Array], is_declared: bool) -> bool:
    """Whether the first few look like averages. Momentum does not point the way that its weight does."""
    pairs = list(zip(averages, weights, strict=True))
    matrices = [(average, weight) for average, weight in pairs if len(weight.shape) > 1]
    first = (matrices or pairs)[:4]
    if not is_declared:
        return all(_is_near(average, weight) for average, weight in first)
    large = [(average, weight) for average, weight in first if np.prod(weight.shape) >= _FEWEST_COMPARED]
    directions = [(_direction(average), _direction(weight)) for average, weight in large]
    return not any(average @ weight < _LEAST_COSINE for average, weight in directions if weight.any())


def _is_any_anothers(averages: Sequence[Array], weights: Sequence[Array], others: Sequence[Array]) -> bool:
    """Whether an average points the way of another weight, much more than that of its own.

    The file does not say which layers were trained. If others were frozen after that, the shapes may fit all the same.
    """
    by_shape: dict[tuple[int, ...], list[Array]] = defaultdict(list)
    for weight in (*weights, *others):
        by_shape[tuple(weight.shape)].append(weight)
    directions = {id(weight): _direction(weight) for weight in (*weights, *others) if len(weight.shape) > 1}
    for average, weight in zip(averages, weights, strict=True):
        if len(weight.shape) > 1:  # Biases and scales all begin alike.
            direction = _direction(average)
            best = max(direction @ directions[id(rival)] for rival in by_shape[tuple(weight.shape)])
            if best > direction @ directions[id(weight)] + _RIVALS_LEAD:
                return True
    return False


def _is_near(average: Array, weight: Array) -> bool:
    average, weight = np.asarray(average, np.float64), np.asarray(weight, np.float64)
    return bool(np.linalg.norm(average - weight) < _NEAR * np.linalg.norm(weight))


def _direction(array: Array) -> np.ndarray:
    """Values from all over an array, scaled to the length 1. They stay zero if they all are."""
    values = np.ravel(array)
    some = values[:: values.size // _MOST_COMPARED + 1].astype(np.float64)
    return some / (np.linalg.norm(some) or 1)
