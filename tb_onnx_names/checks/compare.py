"""How far one tensor is from another, relative to its own scale."""

import numpy as np

from tb_onnx_names.mapping.schema import Check

TOLERANCES = {"float64": 1e-6, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, "8 bits": 2e-2}
"""By the narrowest float that a value was computed in, or the levels that a runtime rounded it to in its own way.

ONNX holds attributes such as epsilon in float32.
"""

OTHER_SHAPE = "its shape is"
"""How the reason of a check begins where the shapes differ."""

_SMALLEST_SCALE = 1e-30
"""TensorFlow flushes subnormal numbers to zero and ONNX Runtime does not, so nothing below this has a scale."""


def compare(got: np.ndarray, want: np.ndarray, tolerance: float | None = None, least_scale: float = 0) -> Check:
    """Floats by their largest difference over the largest magnitude in `want`. All else must be equal."""
    got, want = np.asarray(got), np.asarray(want)
    exact = want.dtype.kind in "biuOSU"
    tolerance = 0.0 if exact else tolerance or TOLERANCES.get(want.real.dtype.name, TOLERANCES["bfloat16"])
    if got.shape != want.shape:
        return _failed(tolerance, f"{OTHER_SHAPE} {got.shape}, not {want.shape}")
    if want.dtype.kind in "OSU":
        got, want = as_bytes(got), as_bytes(want)
    elif got.dtype != want.dtype:
        return _failed(tolerance, f"its type is {got.dtype}, not {want.dtype}")
    if not want.size:
        return Check(status="passed", error=0.0, tolerance=tolerance)
    if exact:
        wrong = int(np.count_nonzero(got != want))
        check = Check(status="failed" if wrong else "passed", error=wrong / want.size, tolerance=tolerance)
        return check | {"reason": f"{wrong} of its {want.size} values differ"} if wrong else check

    if want.dtype.itemsize < 4:
        got, want = got.astype(np.float32), want.astype(np.float32)
    difference = _largest_difference(got, want)
    if not np.isfinite(difference):
        finite = np.isfinite(want)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True) or not np.isfinite(got[finite]).all():
            return _failed(tolerance, "it has infinities or NaNs in other places")
        got, want = (np.where(finite, each, 0).astype(np.result_type(each, np.float64)) for each in (got, want))
        difference = _largest_difference(got, want)
    error = float(f"{difference / max(_largest(want), least_scale, _SMALLEST_SCALE):.3g}")
    if error <= tolerance:
        return Check(status="passed", error=error, tolerance=tolerance)
    reason = f"it is off by {error:.2g} of its scale, where {tolerance:g} is allowed"
    return Check(status="failed", error=error, tolerance=tolerance, reason=reason)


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
    return float(np.abs(array).max() if array.dtype.kind == "c" else np.maximum(array.max(), -array.min()))


def _largest_difference(got: np.ndarray, want: np.ndarray) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        return _largest(got - want)


def as_bytes(array: np.ndarray) -> np.ndarray:
    """Text as TensorFlow holds it."""
    data = [item.encode(errors="surrogateescape") if isinstance(item, str) else item for item in array.ravel().tolist()]
    return np.array(data, object).reshape(array.shape)
