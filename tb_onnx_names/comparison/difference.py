"""How far a tensor of the file is from the model's, as a ratio of norms.

This is the error that `checks.error_norm` measures for an export's outputs. That keeps sums for each row, in float64.
A comparison measures every tensor, often several times, so this keeps two sums, and says why a pair does not fit.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tb_onnx_names.checks.compare import as_bytes, compare
from tb_onnx_names.checks.masks import SMALLEST_MASK, find_masks
from tb_onnx_names.mapping.schema import Check

_LOST_VALUES = "it has infinities or NaNs in other places"


@dataclass(frozen=True)
class Difference:
    """Sums of squares, which can be added up over several sets of inputs.

    For integers, booleans and text, each value counts as 1, so that the ratio is the share that changed.
    """

    off: float = 0
    size: float = 0
    is_count: bool = False
    misfit: str = ""
    """Why no number can say it: the shapes differ, or the infinities do."""
    without_masks: "Difference | None" = None
    """Where the model's tensor holds masks, the difference of its other values. The larger error counts."""

    @classmethod
    def between(cls, got: np.ndarray, want: np.ndarray) -> "Difference":
        whole = cls._of_all_values(got, want)
        may_hold_masks = want.dtype.kind == "f" and not whole.misfit and whole.size >= SMALLEST_MASK**2
        masks = find_masks(want) if may_hold_masks else None
        if masks is None:
            return whole
        return replace(whole, without_masks=cls._of_all_values(got[~masks], want[~masks]))

    @classmethod
    def _of_all_values(cls, got: np.ndarray, want: np.ndarray) -> "Difference":
        if got.shape != want.shape:
            return cls(1, 1, misfit=compare(got, want)["reason"])
        if (got.dtype.kind in "OSU") != (want.dtype.kind in "OSU"):
            return cls(1, 1, misfit="one of the two is text, and the other is numbers")
        if want.dtype.kind in "OSU":
            return cls(int(np.count_nonzero(as_bytes(got) != as_bytes(want))), want.size, is_count=True)
        if want.dtype.kind in "biu":
            return cls(int(np.count_nonzero(got != want)), want.size, is_count=True)
        wide = np.result_type(want, np.float32)
        with np.errstate(all="ignore"):
            off, size = squares(np.subtract(want, got, dtype=wide)), squares(want)
            if math.isfinite(off + size):
                return cls(off, size)
            finite = np.isfinite(want) & np.isfinite(got)
            is_alike = np.array_equal(got[~finite], want[~finite], equal_nan=True)
            # A value that is lost counts as wholly wrong.
            got, want = (np.where(np.isfinite(want) & np.isfinite(x), x, 0).astype(np.float64) for x in (got, want))
            return cls(squares(want - got), squares(want), misfit="" if is_alike else _LOST_VALUES)

    def __add__(self, other: "Difference") -> "Difference":
        without_masks = None
        if self.without_masks or other.without_masks:
            without_masks = (self.without_masks or self) + (other.without_masks or other)
        misfit = self.misfit or other.misfit
        return Difference(self.off + other.off, self.size + other.size, other.is_count, misfit, without_masks)

    def error(self, least_size: float = 0) -> float:
        """Rounded to three digits. Where the model gives only zeros, any other value is an error of 1."""
        size = max(self.size, least_size)
        ratio = self.off / size if size else float(self.off > 0)
        error = ratio if self.is_count else math.sqrt(ratio)
        if math.isnan(error):
            return 1.0
        if self.without_masks and self.without_masks.size:
            error = max(error, self.without_masks.error())
        return float(f"{min(error, 1e30):.3g}")

    def check(self, limit: float) -> Check:
        if self.misfit:
            return Check(status="failed", error=None, tolerance=limit, reason=self.misfit)
        error = self.error()
        if error <= limit:
            return Check(status="passed", error=error, tolerance=limit)
        what = f"{error:.2g} of its values differ" if self.is_count else f"it is off by {error:.2g} of its norm"
        return Check(status="failed", error=error, tolerance=limit, reason=f"{what}, where {limit:g} is allowed")


def squares(array: np.ndarray) -> float:
    """The sum of the squares. In float32 where that can hold it, which is several times as fast."""
    values = np.ravel(array, "K")
    values = (
        np.abs(values) if values.dtype.kind == "c" else values.astype(np.result_type(values, np.float32), copy=False)
    )
    total = float(np.einsum("i,i", values, values))
    return total if 1e-20 < total < 1e30 else float(np.einsum("i,i", values, values, dtype=np.float64))


def as_type_of(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Converters widen integers and narrow floats. A float is not made an integer unless it is a whole number."""
    if got.dtype == want.dtype or "O" in (got.dtype.kind, want.dtype.kind):
        return got
    with np.errstate(all="ignore"):
        cast = got.astype(want.dtype)
    return cast if want.dtype.kind in "fc" or np.array_equal(cast, got) else got
