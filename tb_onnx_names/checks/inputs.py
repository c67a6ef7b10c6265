"""The inputs to verify on: the user's own, or seeded ones that the model can take."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from tb_onnx_names.checks.domains import Domain, domains
from tb_onnx_names.checks.sample import MOST_VALUES, Feeds, Input, declared_inputs, read_sample
from tb_onnx_names.checks.texts import sentences
from tb_onnx_names.checks.trials import has_values
from tb_onnx_names.errors import UncheckableError

# For each of two trials, the sizes to offer until the model takes one. Odd and unequal sizes show most, but a U-Net
# needs multiples of a power of two, and a spectrogram a long signal.
_LENGTHS = (
    [(7, 10), (19, 22), (32, 64), (75, 90), (128, 256), (512, 512), (2048, 2048), (16000, 16000), (2, 2)],
    [(12, 9), (26, 17), (64, 32), (96, 81), (256, 128), (1024, 1024), (3000, 3000), (20000, 20000), (1, 1)],
)
_IMAGES = (
    [(35, 42), (32, 64), (75, 90), (128, 256), (224, 224), (7, 10), (2, 2)],
    [(48, 37), (64, 32), (96, 81), (256, 128), (256, 256), (12, 9), (1, 1)],
)
_SMALL_MODEL, _SMALL_EXAMPLE = 2**20, 2**12
"""Values. Below both, the first trial has a larger batch, which then costs next to nothing."""


def offers_for(model: onnx.ModelProto, sample: object = None) -> list[Iterator[Feeds]]:
    """For each trial of an ONNX model, the inputs to offer it. The user's sample makes the only trial.

    An empty sample would leave next to nothing to compare, so it follows the seeded trials.
    """
    inputs = declared_inputs(model)
    if sample is not None:
        feeds = read_sample(sample, inputs)
        seeded = offers_for(model) if _is_empty(feeds) else []
        return [*seeded, iter([feeds])]
    found, weights = domains(model), [tensor.dims for tensor in model.graph.initializer]
    first, second = (generated(inputs, found, weights, trial) for trial in (0, 1))
    if has_free_sizes(inputs):
        return [first, second]
    return [_ending_in(first, generated(inputs, found, weights, 1)), second]


def has_free_sizes(inputs: Sequence[Input]) -> bool:
    """Whether a dimension other than the batch is free, so that sizes must be found which the model takes."""
    return any(isinstance(dim, str) for each in inputs for dim in each.dims[1:])


def _is_empty(feeds: Feeds) -> bool:
    """An empty cache beside tokens has rows, and does not count."""
    return not has_values(feeds) or any(array.shape[:1] == (0,) for array in feeds.values())


def _ending_in(offers: Iterator[Feeds], rows: Iterator[Feeds]) -> Iterator[Feeds]:
    """Makes the second trial's one row the last of a batch of two, so that a large model need not compute it again."""
    for feeds, row in zip(offers, rows, strict=True):
        for name, array in feeds.items():
            if array.shape[:1] == (2,) and len(row[name]) == 1:
                array[-1:] = row[name]
        yield feeds


def generated(
    inputs: Sequence[Input], known: Mapping[str, Domain], weights: Sequence[Sequence[int]] = (), trial: int = 1
) -> Iterator[Feeds]:
    """Seeded inputs to offer until the model takes some. Trial 1 has a batch of 1, and trial 0 a larger one.

    `known` has the domains of any of the inputs, and `weights` the shapes of the model's weights.
    """
    choices = _shapes(inputs, weights, trial)
    for cautious in (False, True):
        for shapes in choices:
            draw = _Draw(trial, cautious)
            yield {x.name: draw(x, shape, known.get(x.name, Domain())) for x, shape in zip(inputs, shapes, strict=True)}


def _shapes(inputs: Sequence[Input], weights: Sequence[Sequence[int]], trial: int) -> list[tuple[tuple[int, ...], ...]]:
    """The shapes to offer, in order. Free dimensions after the batch take the two sizes of a pair in turn."""
    inner = list(dict.fromkeys(dim for each in inputs for dim in each.dims[1:] if isinstance(dim, str)))
    is_image = any(sum(isinstance(dim, str) for dim in each.dims[1:]) > 1 for each in inputs)
    pairs = []
    for first, second in (_IMAGES if is_image else _LENGTHS)[trial]:
        pairs += [(first, second), (first, first)]
    # A free size may still have to match a weight, as with learned positions.
    stored = sorted({size for shape in weights for size in shape if 1 < size <= 512})
    pairs += [(size, size) for size in stored[:16]]
    is_small = sum(map(math.prod, weights)) < _SMALL_MODEL

    def shapes(pair: tuple[int, int], batch: int) -> tuple[tuple[int, ...], ...]:
        sizes = dict(zip(inner, pair * len(inner), strict=False))
        return tuple(tuple(sizes.get(dim, batch) if isinstance(dim, str) else dim for dim in x.dims) for x in inputs)

    choices = []
    for pair in pairs:
        is_cheap = is_small and sum(map(math.prod, shapes(pair, 1))) < _SMALL_EXAMPLE
        first_batch = 13 if is_cheap else 2
        choices.append(shapes(pair, 1 if trial else first_batch))
    allowed = [choice for choice in choices if sum(map(math.prod, choice)) <= MOST_VALUES]
    if not allowed:
        raise UncheckableError(
            f"The inputs would hold more than {MOST_VALUES} values, the limit for verification. "
            "Fix smaller sizes with --shape."
        )
    return list(dict.fromkeys(allowed))


class _Draw:
    """Seeded values. Cautious ones are for models that check theirs: in the vocabulary, and between 0 and 1."""

    def __init__(self, trial: int, cautious: bool) -> None:
        self._random, self._trial, self._cautious = np.random.default_rng(trial), trial, cautious

    def __call__(self, spec: Input, shape: tuple[int, ...], domain: Domain) -> np.ndarray:
        marks = [mark for mark in domain.marks if _fits(mark, spec.dtype)]
        keys = [key for key in domain.keys if _fits(key, spec.dtype)]
        if domain.is_prose and not self._cautious:
            words = [_as_text(key) for key in keys]
            values = np.array(sentences(self._random, math.prod(shape), words), object).reshape(shape)
        elif keys or spec.dtype == object:
            values, marks = self._keys(shape, keys, spec.dtype), []
        elif spec.dtype.kind == "b" or (spec.dtype.kind in "iu" and "mask" in spec.name.lower()):
            values, marks = np.ones(shape) if len(shape) > 1 else self._random.integers(2, size=shape), [0]
        elif domain.is_divisor:
            values, marks = self._random.integers(1, max(self._bound(spec.dtype, domain), 2), size=shape), []
        elif domain.bound or spec.dtype.kind in "iu":
            values = self._random.integers(self._bound(spec.dtype, domain), size=shape)
        elif len(domain.thresholds) > 1 and not self._trial:
            values = self._random.choice(domain.thresholds, shape) + self._random.normal(size=shape)
        elif self._trial or self._cautious:  # Positive, so that a logarithm or a root is tried on numbers too.
            values = self._random.uniform(0.05, 0.95, shape)
        else:
            values = self._random.standard_normal(shape, np.float32)
        return np.asarray(_with_padding(values, marks[0]) if marks and len(shape) > 1 else values, spec.dtype)

    def _keys(self, shape: tuple[int, ...], known: list[Any], dtype: np.dtype) -> np.ndarray:
        keys = known
        if dtype.kind == "O":
            keys = [_as_text(key) for key in known] or ["1", "2.5", "30"]
        values = np.array(keys, object)[self._random.integers(len(keys), size=math.prod(shape))]
        if not self._cautious:
            values[1 - self._trial :: 4] = _stranger_to(keys, dtype)
        return values.reshape(shape)

    def _bound(self, dtype: np.dtype, domain: Domain) -> int:
        exact = int(np.iinfo(dtype).max) + 1 if dtype.kind in "iu" else 2 ** (np.finfo(dtype).nmant + 1)
        usual = 256 if dtype == np.uint8 else max([4, *map(int, domain.thresholds)]) + 2
        return min(domain.bound or (2 if self._cautious else usual), exact, 2**62)


def _fits(value: float | bytes | str, dtype: np.dtype) -> bool:
    """A model may cast its input, and then test it for a value that the input's own type cannot hold."""
    if isinstance(value, bytes | str):
        return dtype.kind == "O"
    return dtype.kind not in "iu" or np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def _as_text(key: bytes | int) -> str:
    return key.decode(errors="replace") if isinstance(key, bytes) else str(key)


def _stranger_to(keys: list[Any], dtype: np.dtype) -> str | int:
    """A value that is not among the keys, unless they are all that the type holds."""
    if isinstance(keys[0], str):
        return "not in the vocabulary"
    free = {key + step for key in keys for step in (-1, 1)} - set(keys)
    return max((value for value in free if _fits(value, dtype)), default=keys[0])


def _with_padding(values: np.ndarray, mark: float) -> np.ndarray:
    """Pads the first row at its end, and the last at its start and in its middle."""
    length = values.shape[1] if values.size else 0
    if length >= 3:
        values[0, -(length // 3) :] = mark
        values[-1, 0] = mark
    if length >= 5:
        values[-1, length // 2] = mark
    return values
