"""The 256 values that a tensor is rounded to, chosen from the values that it had in calibration."""

from dataclasses import dataclass

import numpy as np

_STEPS = 255
_DROPPED_BITS = 18
"""A histogram's bin is the first bits of a float32: its sign, its exponent, and 5 bits more. So it needs no range."""
_BIN_CENTRES = ((np.arange(2 ** (32 - _DROPPED_BITS), dtype=np.uint32) * 2 + 1) << _DROPPED_BITS - 1).view(np.float32)
_MOST_COUNTED, _STRIDE = 2**18, 5
"""Of a larger tensor, only every fifth value is counted."""
_SHRINKINGS = np.geomspace(1, 0.25, 33)
_WEIGHT_OF_CLIPPING = 2
"""Large values matter more than their squares say, and other inputs bring larger ones."""
_EVENNESS = (0.5, 0.65, 0.8)
"""How far the channels of an input are evened out, at the cost of the weights. With 1, all have the same range."""


@dataclass(frozen=True)
class Grid:
    scale: np.float32
    zero_point: np.uint8
    factors: np.ndarray | None = None
    """They multiply the channels of the last axis first."""

    @classmethod
    def spanning(cls, low: float, high: float, factors: np.ndarray | None = None) -> "Grid":
        """0 is always one of its values."""
        low, high = min(low, 0), max(high, 0)
        # A little less than the range, since ONNX Runtime drops a Clip only if the grid lies within its bounds.
        scale = np.float32((high - low) / _STEPS * (1 - 1e-6)) if high - low > 1e-12 else np.float32(1e-6)
        return cls(scale, np.uint8(min(round(-low / scale), _STEPS)), factors)

    def rounded(self, array: np.ndarray) -> np.ndarray:
        steps = self.scale if self.factors is None else self.scale / self.factors
        zero = int(self.zero_point)
        return (np.clip(np.rint(array / steps), -zero, _STEPS - zero) * steps).astype(np.float32)


class Histogram:
    """For a tensor between convolutions, whose few largest values are better clipped."""

    def __init__(self) -> None:
        self._counts = np.zeros(len(_BIN_CENTRES), np.int64)
        self._low = self._high = 0.0
        self._is_finite = True

    @property
    def has_a_range(self) -> bool:
        return self._is_finite and self._low < self._high

    def add(self, array: np.ndarray) -> None:
        low, high = float(array.min(initial=0)), float(array.max(initial=0))
        self._is_finite &= bool(np.isfinite([low, high]).all())
        self._low, self._high = min(self._low, low), max(self._high, high)
        stride = _STRIDE if array.size > _MOST_COUNTED else 1
        bins = array.ravel()[::stride].view(np.uint32) >> _DROPPED_BITS
        self._counts += stride * np.bincount(bins, minlength=len(self._counts))

    def grid(self) -> Grid:
        """The one with the least squared error."""
        used = (self._counts > 0) & (np.abs(_BIN_CENTRES) > 1e-30)  # 0 has no error.
        counts, centres = self._counts[used], np.clip(_BIN_CENTRES[used].astype(np.float64), self._low, self._high)
        lows, highs = self._low * _SHRINKINGS, self._high * _SHRINKINGS
        below = (np.square(np.maximum(lows[:, None] - centres, 0)) * counts).sum(axis=1)
        above = (np.square(np.maximum(centres - highs[:, None], 0)) * counts).sum(axis=1)
        rounding = counts.sum() * np.square((highs - lows[:, None]) / _STEPS) / 12
        errors = rounding + _WEIGHT_OF_CLIPPING * (below[:, None] + above)
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return Grid.spanning(float(lows[low]), float(highs[high]))


class Channels:
    """For the input of a dense layer. A transformer has a few channels there that are far larger than the rest."""

    def __init__(self, width: int) -> None:
        self._lows, self._highs = np.zeros((2, width)), np.zeros((2, width))
        """For each of two halves of the vectors. One half shows how far the ranges of the other can be trusted."""
        self._squares = np.zeros(width)
        self._count = 0

    @property
    def has_a_range(self) -> bool:
        return bool(np.isfinite(self._squares).all() and self._squares.any())

    def add(self, array: np.ndarray) -> None:
        vectors = array.reshape(-1, len(self._squares))
        middle = (len(vectors) + self._count % 2) // 2
        for index, half in enumerate([vectors[:middle], vectors[middle:]]):
            self._lows[index] = np.minimum(self._lows[index], half.min(axis=0, initial=0))
            self._highs[index] = np.maximum(self._highs[index], half.max(axis=0, initial=0))
        self._squares += np.einsum("ij,ij->j", vectors, vectors)
        self._count += len(vectors)

    def grid(self, kernel: np.ndarray | None) -> Grid:
        """With the `kernel` that multiplies it, [inputs, outputs], the channels are evened out where that pays.

        The kernel then takes the inverse factors. That is the method of SmoothQuant.
        """
        plain = self._spanning(None, 1)
        if kernel is None:
            return plain
        # An output that is far larger than the others need not matter more, since the next layer may shrink it again.
        sizes = np.linalg.norm(kernel, axis=0)
        kernel = kernel / np.maximum(sizes, max(4 * np.median(sizes), 1e-30))
        norms = np.linalg.norm(kernel, axis=1).astype(np.float64)
        ranges = np.maximum(self._highs, -self._lows)
        if not (ranges * norms).any(axis=1).all():
            return plain
        grids = [self._evened_out(ranges, norms, evenness) for evenness in _EVENNESS]
        errors = [self._error(grid, kernel) for grid in grids]
        is_worth_a_node = min(errors) < 0.7 * self._error(plain, kernel)
        return grids[int(np.argmin(errors))] if is_worth_a_node else plain

    def _evened_out(self, ranges: np.ndarray, norms: np.ndarray, evenness: float) -> Grid:
        """The grid is widened by as much as each half exceeds the grid that the other half alone would give."""
        excess = 1.0
        for seen, unseen in ranges, ranges[::-1]:
            factors = _factors(seen, norms, evenness)
            excess = max(excess, (unseen * factors).max() / (seen * factors).max())
        return self._spanning(_factors(ranges.max(axis=0), norms, evenness), excess)

    def _spanning(self, factors: np.ndarray | None, excess: float) -> Grid:
        widened = max(excess, 1 + 2 / np.sqrt(max(self._count, 1)))  # The fewer were seen, the more will exceed them.
        scaled = widened * (1 if factors is None else factors)
        return Grid.spanning((self._lows * scaled).min(), (self._highs * scaled).max(), factors)

    def _error(self, grid: Grid, kernel: np.ndarray) -> float:
        """In proportion to the product's squared error, from rounding both the input and the kernel."""
        factors = np.ones(len(kernel), np.float32) if grid.factors is None else grid.factors
        scaled = np.abs(kernel / factors[:, None])
        from_input = float(grid.scale) ** 2 * np.square(scaled).sum(dtype=np.float64)
        mean_squares = self._squares / max(self._count, 1) * np.square(factors)
        from_kernel = np.square(scaled.max(axis=0) / 127).sum(dtype=np.float64) * mean_squares.sum()
        return float(from_input + from_kernel / 2)


def _factors(ranges: np.ndarray, norms: np.ndarray, evenness: float) -> np.ndarray:
    """For channels with these ranges, whose weights have these norms."""
    effects = ranges * norms
    norms = np.maximum(norms, 1e-6 * norms.max())
    ranges = np.maximum(effects, np.median(effects[effects > 0])) / norms  # A quiet channel need not stay so.
    factors = ranges**-evenness * norms ** (1 - evenness)
    return (factors / np.median(factors)).astype(np.float32)
