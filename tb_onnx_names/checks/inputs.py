"""The inputs to verify on: the user's own, or seeded ones that the model can take."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from tb_onnx_names.checks.domains import Domain, domains
from tb_onnx_names.checks.sample import MOST_VALUES, Feeds, Input, inputs_of, read_sample
from tb_onnx_names.errors import ExportError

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


def trials(model: onnx.ModelProto, sample: Any = None) -> list[Iterator[Feeds]]:
    """One entry to each trial. Each offers inputs until the caller finds some that the model takes."""
    inputs = inputs_of(model)
    if sample is not None:
        return [iter([read_sample(sample, inputs)])]
    found = domains(model)

    def offers(trial: int) -> Iterator[Feeds]:
        choices = _shapes(model, inputs, trial)
        for cautious in (False, True):
            for shapes in choices:
                draw = _Draw(trial, cautious)
                yield {x.name: draw(x, shape, found[x.name]) for x, shape in zip(inputs, shapes, strict=True)}

    return [offers(0), offers(1)]


def _shapes(model: onnx.ModelProto, inputs: list[Input], trial: int) -> list[tuple[tuple[int, ...], ...]]:
    inner = list(dict.fromkeys(dim for each in inputs for dim in each.dims[1:] if isinstance(dim, str)))
    image = any(sum(isinstance(dim, str) for dim in each.dims[1:]) > 1 for each in inputs)
    pairs = (_IMAGES if image else _LENGTHS)[trial]
    # A free size may still have to match another, or a weight, as with learned positions.
    stored = sorted({size for tensor in model.graph.initializer for size in tensor.dims if 1 < size <= 512})
    pairs = [pair for first, second in pairs for pair in ((first, second), (first, first))]
    pairs += [(size, size) for size in stored[:16]]
    small = sum(math.prod(tensor.dims) for tensor in model.graph.initializer) < _SMALL_MODEL

    def shapes(pair: tuple[int, int], batch: int) -> tuple[tuple[int, ...], ...]:
        sizes = dict(zip(inner, pair * len(inner), strict=False))
        return tuple(tuple(sizes.get(dim, batch) if isinstance(dim, str) else dim for dim in x.dims) for x in inputs)

    def values(pair: tuple[int, int], batch: int) -> int:
        return sum(map(math.prod, shapes(pair, batch)))

    batches = {pair: 1 if trial else 13 if small and values(pair, 1) < _SMALL_EXAMPLE else 2 for pair in pairs}
    allowed = [shapes(pair, batch) for pair, batch in batches.items() if values(pair, batch) <= MOST_VALUES]
    if not allowed:
        raise ExportError(
            f"The inputs would hold more than {MOST_VALUES} values, the limit for verification. "
            "Fix smaller sizes with --shape, or skip it with --no-verify."
        )
    return list(dict.fromkeys(allowed))


class _Draw:
    """Seeded values. Cautious ones are for models that check theirs: in the vocabulary, and between 0 and 1."""

    def __init__(self, trial: int, cautious: bool) -> None:
        self._random, self._trial, self._cautious = np.random.default_rng(trial), trial, cautious

    def __call__(self, spec: Input, shape: tuple[int, ...], domain: Domain) -> np.ndarray:
        marks = domain.marks
        if domain.keys or spec.dtype == object:
            values, marks = self._keys(shape, domain.keys), []
        elif spec.dtype.kind == "b" or (spec.dtype.kind in "iu" and "mask" in spec.name.lower()):
            values, marks = np.ones(shape) if len(shape) > 1 else self._random.integers(2, size=shape), [0]
        elif domain.bound or spec.dtype.kind in "iu":
            values = self._random.integers(self._bound(spec.dtype, domain), size=shape)
        elif len(domain.thresholds) > 1 and not self._trial:
            values = self._random.choice(domain.thresholds, shape) + self._random.normal(size=shape)
        elif self._trial or self._cautious:  # Positive, so that a logarithm or a root is tried on numbers too.
            values = self._random.uniform(0.05, 0.95, shape)
        else:
            values = self._random.standard_normal(shape, np.float32)
        return np.asarray(_with_padding(values, marks[0]) if marks and len(shape) > 1 else values, spec.dtype)

    def _keys(self, shape: tuple[int, ...], known: list[Any]) -> np.ndarray:
        keys = [key.decode(errors="replace") if isinstance(key, bytes) else key for key in known] or ["1", "2.5", "30"]
        values = np.array(keys, object)[self._random.integers(len(keys), size=math.prod(shape))]
        if not self._cautious:
            values[1 - self._trial :: 4] = "not in the vocabulary" if isinstance(keys[0], str) else max(known) + 1
        return values.reshape(shape)

    def _bound(self, dtype: np.dtype, domain: Domain) -> int:
        exact = int(np.iinfo(dtype).max) + 1 if dtype.kind in "iu" else 2 ** (np.finfo(dtype).nmant + 1)
        usual = 256 if dtype == np.uint8 else max([4, *map(int, domain.thresholds)]) + 2
        return min(domain.bound or (2 if self._cautious else usual), exact, 2**62)


def _with_padding(values: np.ndarray, mark: float) -> np.ndarray:
    """Pads the first row at its end, and the last at its start and in its middle."""
    length = values.shape[1]
    if length >= 3:
        values[0, -(length // 3) :] = mark
        values[-1, 0] = mark
    if length >= 5:
        values[-1, length // 2] = mark
    return values
