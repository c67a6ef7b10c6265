"""The error that a lower precision is held to: the norm of a difference over the norm of the right values."""

import copy
import math

import numpy as np

from tb_onnx_names.checks.masks import find_masks


class ErrorNorm:
    """The error of one tensor, over any number of batches.

    Integers, booleans and text have no norm, so their error is the share of values that changed.
    A tensor that holds masks is also measured without them, and the larger error counts.
    """

    def __init__(self) -> None:
        self._whole = _Sums()
        self._without_masks: _Sums | None = None
        """None until a batch has held a mask."""

    def add(self, got: np.ndarray, want: np.ndarray) -> None:
        is_comparable = want.dtype.kind == "f" and got.shape == want.shape
        masks = find_masks(want) if is_comparable else None
        if masks is not None:
            if self._without_masks is None:
                self._without_masks = copy.deepcopy(self._whole)
            self._without_masks.add(np.where(masks, 0, got), np.where(masks, 0, want))
        elif self._without_masks is not None:
            self._without_masks.add(got, want)
        self._whole.add(got, want)

    @property
    def error(self) -> float:
        """Infinite where a number became NaN or infinite, or where all right values are 0."""
        return max(sums.error for sums in self._measured())

    @property
    def upper_bound(self) -> float:
        """The error that other rows of the same kind may well have: two standard errors more."""
        return max(sums.upper_bound for sums in self._measured())

    def _measured(self) -> list["_Sums"]:
        if self._without_masks is None or not self._without_masks.size:
            return [self._whole]
        return [self._whole, self._without_masks]


class _Sums:
    """The differences and sizes of the rows so far."""

    def __init__(self) -> None:
        self._differences: list[np.ndarray] = []
        """For each batch, each row's sum of squared differences, or its number of values that changed."""
        self._sizes: list[np.ndarray] = []
        """For each batch, each row's sum of squared right values, or its number of values."""
        self._power = 0.5
        """It turns the ratio of those sums into the error."""
        self._unit = 0.0
        """What float64 values are divided by. It is 0 until a batch has shown how large they are."""

    def add(self, got: np.ndarray, want: np.ndarray) -> None:
        """A result of another shape counts as wrong by the whole size of `want`, or by its own if `want` has none."""
        is_float = want.dtype.kind == "f"
        if not is_float:
            self._power = 1
        if want.dtype == np.float64:
            got, want = self._in_units(got, want)
        sizes = _sizes(want)
        if got.shape == want.shape:
            differences = _squared_differences(got, want) if is_float else got != want
        else:
            if not sizes.any():
                sizes = _sizes(got)
            differences = sizes
        self._differences.append(_by_row(differences))
        self._sizes.append(_by_row(sizes))

    @property
    def size(self) -> float:
        return float(np.concatenate(self._sizes).sum())

    @property
    def error(self) -> float:
        return self._relative(float(np.concatenate(self._differences).sum()))

    @property
    def upper_bound(self) -> float:
        differences = np.concatenate(self._differences)
        if not math.isfinite(self.error) or len(differences) < 2:
            return self.error
        sizes = np.concatenate(self._sizes)
        unexplained = differences - sizes * self.error ** (1 / self._power)
        return self._relative(float(differences.sum() + 2 * np.linalg.norm(unexplained)))

    def _in_units(self, got: np.ndarray, want: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A float64 may be so small or so large that its square would be 0 or infinite."""
        if not self._unit and (largest := max(largest_finite(got), largest_finite(want))):
            self._unit = math.ldexp(0.5, math.frexp(largest)[1])  # Dividing by a power of 2 rounds nothing.
        unit = self._unit or 1.0
        with np.errstate(over="ignore"):
            return got / unit, want / unit

    def _relative(self, difference: float) -> float:
        size = self.size
        if not difference:
            return 0.0
        return (difference / size) ** self._power if 0 < size < math.inf else math.inf


def error_norm(got: np.ndarray, want: np.ndarray) -> float:
    norm = ErrorNorm()
    norm.add(got, want)
    return norm.error


def largest_finite(array: np.ndarray) -> float:
    """The largest magnitude among the values that are neither NaN nor infinite. It is 0 if there are none."""
    largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return largest if math.isfinite(largest) else largest_finite(array[np.isfinite(array)])


def _sizes(array: np.ndarray) -> np.ndarray:
    """What each value adds to the size of a tensor."""
    if array.dtype.kind != "f":
        return np.ones(array.shape)
    return np.square(np.where(np.isfinite(array), array, 0), dtype=np.float64)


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
