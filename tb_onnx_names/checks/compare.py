"""How far one tensor is from another, relative to its own scale."""

import math

import numpy as np

from tb_onnx_names.checks.masks import SMALLEST_MASK, find_masks
from tb_onnx_names.mapping.schema import Check

TOLERANCES = {"float64": 1e-6, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, "8 bits": 2e-2}
"""By the narrowest float that a value was computed in, or the levels that a runtime rounded it to in its own way.

ONNX holds attributes such as epsilon in float32.
"""

OTHER_SHAPE = "its shape is"
"""How the reason of a check begins where the shapes differ."""

_SMALLEST_SCALE = 1e-30
"""TensorFlow flushes subnormal numbers to zero and ONNX Runtime does not, so nothing below this has a scale."""
_LEAST_SCALE_BESIDE_MASKS = 1e-2
"""What a mask leaves may be all but 0, as the logarithm of a probability of 1 is."""
_USUAL_MASKS = (
    *(-(10.0**power) for power in range(3, 10)),
    *(10.0**power for power in range(6, 39)),
    -3e4,
    -5e4,
    float(np.finfo(np.float16).min),
    float(np.finfo(np.float32).max),
)
_ALWAYS_A_MASK = -1e9
"""Any value below this is one."""


def compare(got: np.ndarray, want: np.ndarray, tolerance: float | None = None, least_scale: float = 0) -> Check:
    """Floats by their largest difference over the largest magnitude in `want`. All else must be equal."""
    got, want = np.asarray(got), np.asarray(want)
    is_exact = want.dtype.kind in "biuOSU"
    tolerance = 0.0 if is_exact else tolerance or TOLERANCES.get(want.real.dtype.name, TOLERANCES["bfloat16"])
    if got.shape != want.shape:
        return _failed(tolerance, f"{OTHER_SHAPE} {got.shape}, not {want.shape}")
    if want.dtype.kind in "OSU":
        got, want = as_bytes(got), as_bytes(want)
    elif got.dtype != want.dtype:
        return _failed(tolerance, f"its type is {got.dtype}, not {want.dtype}")
    if not want.size:
        return Check(status="passed", error=0.0, tolerance=tolerance)
    return _compare_exactly(got, want) if is_exact else _compare_floats(got, want, tolerance, least_scale)


def _compare_exactly(got: np.ndarray, want: np.ndarray) -> Check:
    wrong = int(np.count_nonzero(got != want))
    if not wrong:
        return Check(status="passed", error=0.0, tolerance=0.0)
    reason = f"{wrong} of its {want.size} values differ"
    return Check(status="failed", error=wrong / want.size, tolerance=0.0, reason=reason)


def _compare_floats(got: np.ndarray, want: np.ndarray, tolerance: float, least_scale: float) -> Check:
    if want.dtype.itemsize < 4:
        got, want = got.astype(np.float32), want.astype(np.float32)
    difference = _largest_difference(got, want)
    if not np.isfinite(difference):
        finite = np.isfinite(want)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
            return _failed(tolerance, "it has infinities or NaNs in other places")
        wide = np.result_type(want, np.float64)
        got, want = np.where(finite, got, 0).astype(wide), np.where(finite, want, 0).astype(wide)
        difference = _largest_difference(got, want)

    scale = _largest(want)
    error = difference / max(scale, least_scale, _SMALLEST_SCALE)
    if difference and scale >= SMALLEST_MASK and want.dtype.kind == "f":
        error = max(error, _error_beside_masks(got, want, least_scale))
    error = float(f"{error:.3g}")
    if error <= tolerance:
        return Check(status="passed", error=error, tolerance=tolerance)
    reason = f"it is off by {error:.2g} of its scale, where {tolerance:g} is allowed"
    return Check(status="failed", error=error, tolerance=tolerance, reason=reason)


def _error_beside_masks(got: np.ndarray, want: np.ndarray, least_scale: float) -> float:
    """On the scale of a mask's -1e9, any other value would pass. So those get their own. 0 without masks."""
    masks = find_masks(want)
    if masks is None or masks.all() or not _were_written(want[masks]):
        return 0.0
    scale = max(_largest(want[~masks]), least_scale, _LEAST_SCALE_BESIDE_MASKS)
    return _largest_difference(got[~masks], want[~masks]) / scale


def _were_written(large: np.ndarray) -> bool:
    """Whether these are near a number that people write as a mask.

    A computed value can stand out as far, as the peak of a spectrum does. What lies beside that is rounding noise.
    """
    typical = float(np.quantile(large, 0.5, method="lower"))
    return typical < _ALWAYS_A_MASK or any(math.isclose(typical, mask, rel_tol=0.02) for mask in _USUAL_MASKS)


def worse(one: Check | None, other: Check) -> Check:
    def badness(check: Check) -> tuple[bool, float]:
        return check["status"] == "failed", np.inf if check["error"] is None else check["error"]

    return other if one is None else max(one, other, key=badness)


def differs_in_value_or_shape(check: Check) -> bool:
    """Whether it failed for a reason other than a type, an infinity or a NaN."""
    return check["status"] == "failed" and (check["error"] is not None or check["reason"].startswith(OTHER_SHAPE))


def is_all_nan(array: np.ndarray) -> bool:
    """The first value settles it for nearly every array. NaN is the one value that differs from itself."""
    return array.size > 0 and bool(array.flat[0] != array.flat[0]) and bool((array != array).all())


def _failed(tolerance: float, reason: str) -> Check:
    return Check(status="failed", error=None, tolerance=tolerance, reason=reason)


def _largest(array: np.ndarray) -> float:
    """The largest magnitude. For real numbers, it is found without a copy of the array."""
    if array.dtype.kind == "c":
        return float(np.abs(array).max())
    return float(np.maximum(abs(array.max()), abs(array.min())))


def _largest_difference(got: np.ndarray, want: np.ndarray) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        return _largest(got - want)


def as_bytes(array: np.ndarray) -> np.ndarray:
    """Text as TensorFlow holds it."""
    data = [item.encode(errors="surrogateescape") if isinstance(item, str) else item for item in array.ravel().tolist()]
    return np.array(data, object).reshape(array.shape)
