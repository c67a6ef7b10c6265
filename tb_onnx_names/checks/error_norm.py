"""The error that a lower precision is held to: the norm of a difference over the norm of the right values."""

import math

import numpy as np


class ErrorNorm:
    """The error of one tensor, over any number of batches.

    Integers, booleans and text have no norm, so their error is the share of values that changed.
    """

    def __init__(self) -> None:
        self._differences: list[np.ndarray] = []
        self._sizes: list[np.ndarray] = []
        self._power = 0.5

    def add(self, got: np.ndarray, want: np.ndarray) -> None:
        """A result of another shape counts as wrong by its whole size."""
        if want.dtype.kind != "f":
            self._power = 1
            sizes = np.ones(want.shape)
            differences = got != want if got.shape == want.shape else sizes
        else:
            sizes = np.square(np.where(np.isfinite(want), want, 0), dtype=np.float64)
            differences = _squared_differences(got, want) if got.shape == want.shape else sizes
        came_from_nothing = got.size and not want.size
        self._differences.append(np.ones(1) if came_from_nothing else _by_row(differences))
        self._sizes.append(np.ones(1) if came_from_nothing else _by_row(sizes))

    @property
    def error(self) -> float:
        """Infinite where a number became NaN or infinite, or where all right values are 0."""
        return self._relative(float(np.concatenate(self._differences).sum()))

    @property
    def upper_bound(self) -> float:
        """The error that other rows of the same kind may well have: two standard errors more."""
        differences = np.concatenate(self._differences)
        if not math.isfinite(self.error) or len(differences) < 2:
            return self.error
        sizes = np.concatenate(self._sizes)
        unexplained = differences - sizes * self.error ** (1 / self._power)
        return self._relative(float(differences.sum() + 2 * np.linalg.norm(unexplained)))

    def _relative(self, difference: float) -> float:
        size = float(np.concatenate(self._sizes).sum())
        if not difference:
            return 0.0
        return (difference / size) ** self._power if size else math.inf


def error_norm(got: np.ndarray, want: np.ndarray) -> float:
    norm = ErrorNorm()
    norm.add(got, want)
    return norm.error


def _squared_differences(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        squares = np.square(np.subtract(got, want, dtype=np.float64))
    if np.isfinite(squares).all():
        return squares
    is_same = (got == want) | (np.isnan(got) & np.isnan(want))
    return np.where(is_same, 0, np.where(np.isfinite(squares), squares, np.inf))


def _by_row(values: np.ndarray) -> np.ndarray:
    values = np.atleast_1d(values)
    return values.sum(axis=tuple(range(1, values.ndim)), dtype=np.float64)
