"""Finds the tensors of the file that are near one of the model's, from a sample of their values."""

import functools
import math
import zlib
from typing import NamedTuple

import numpy as np

from tb_onnx_names.checks.compare import as_bytes
from tb_onnx_names.checks.masks import find_masks
from tb_onnx_names.comparison.layouts import Pair, Shape
from tb_onnx_names.comparison.values import FileValues

_SAMPLE = 1024
"""Values of each tensor. Their distance is within a few percent of that of the whole."""
_HEAD = 64
"""The first of those, which are enough to rule out nearly every tensor."""


class Sample:
    """Some values of one of the model's tensors, and their size."""

    def __init__(self, array: np.ndarray) -> None:
        self.shape: Shape = array.shape
        self.is_float, self.is_text = array.dtype.kind in "fc", array.dtype.kind in "OSU"
        values = sample_of(array)
        self.kept = np.isfinite(values)
        """Which of them count. On the scale of a mask, any other values would seem equal."""
        masks = find_masks(values) if self.is_float else None
        if masks is not None and (self.kept & ~masks).any():
            self.kept &= ~masks
        self.values = np.where(self.kept, values, 0)
        counted = values[self.kept] if self.kept.any() else np.zeros(1)
        self.largest = float(np.abs(counted).max())
        self.spread = float(counted.std())
        """How much they differ from each other. Only that can tell one tensor from another."""


class Near(NamedTuple):
    pair: Pair
    distance: float
    """The root of the mean squared difference."""


class _Table(NamedTuple):
    pairs: list[Pair]
    samples: np.ndarray
    """A row for each pair."""
    heads: np.ndarray


class Index:
    def __init__(self, values: FileValues) -> None:
        self._values = values
        self._tables: dict[Shape, _Table] = {}

    def near(self, sample: Sample, radius: float) -> list[Near]:
        """All that are within `radius` of the sample, the nearest first."""
        table = self._table(sample.shape)
        count = max(int(sample.kept.sum()), 1)
        with np.errstate(all="ignore"):
            # The head is a sixteenth of the sample, so it would hardly hold half of all the difference allowed.
            share = 0.5 if len(sample.values) == _SAMPLE else 1
            rows = np.flatnonzero(_squared_distances(table.heads, sample) <= share * count * radius**2)
            distances = np.sqrt(_squared_distances(table.samples[rows], sample) / count)
        found = [Near(table.pairs[row], float(far)) for row, far in zip(rows, distances, strict=True) if far <= radius]
        return sorted(found, key=lambda near: near.distance)

    def agreement(self, sample: Sample, radius: float) -> float:
        """The largest share of the sample's values, zeros aside, that any one tensor has to within `radius`."""
        counted = sample.values != 0
        with np.errstate(all="ignore"):
            agree = np.abs(self._table(sample.shape).samples[:, counted] - sample.values[counted]) <= radius
        return float(agree.mean(1).max()) if agree.size else 0

    def likeness(self, sample: Sample, pair: Pair) -> float:
        """How strongly the two go together, from 0 to 1, whatever their scales and signs."""
        theirs = sample_of(self._values.aligned(pair, sample.shape))[sample.kept]
        ours = sample.values[sample.kept]
        with np.errstate(all="ignore"):
            correlation = np.corrcoef(theirs, ours)[0, 1] if len(ours) > 1 else 0
        return float(np.nan_to_num(abs(correlation)))

    def _table(self, shape: Shape) -> _Table:
        if shape not in self._tables:
            pairs = list(self._values.candidates(shape))
            samples = np.empty((len(pairs), min(math.prod(shape), _SAMPLE)))
            for row, pair in enumerate(pairs):
                samples[row] = sample_of(self._values.aligned(pair, shape))
            self._tables[shape] = _Table(pairs, samples, samples[:, :_HEAD].copy())
        return self._tables[shape]


def sample_of(array: np.ndarray) -> np.ndarray:
    """Its values at places that depend only on its shape. Text gives a number for each string."""
    values = array[_places(array.shape)] if array.ndim else array.reshape(1)
    if values.dtype.kind in "OSU":
        return np.array([zlib.crc32(text) % 2**13 for text in as_bytes(values)], np.float64)
    return values.real.astype(np.float64)


@functools.lru_cache(maxsize=256)
def _places(shape: Shape) -> tuple[np.ndarray, ...]:
    size = math.prod(shape)
    return np.unravel_index(np.random.default_rng(0).choice(size, min(size, _SAMPLE), replace=False), shape)


def _squared_distances(rows: np.ndarray, sample: Sample) -> np.ndarray:
    """Rows may be shorter than the sample."""
    kept = sample.kept[: rows.shape[1]]
    differences = rows - sample.values[: rows.shape[1]]
    differences[:, ~kept] = 0
    return np.einsum("ij,ij->i", differences, differences)
