"""Tells whether a difference is one that the model's own sensitivity explains.

Two right implementations round differently, and a threshold, an argmax or a chaotic function can make much of the last
bit. That can be measured on the original model alone: move its inputs by a unit in the last place, and see how far its
results move. Nothing explains an infinity or a NaN.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tb_onnx_names.checks.compare import OTHER_SHAPE, TOLERANCES, differs_in_value_or_shape
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.checks.tolerances import Tolerances
from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.mapping.schema import Check

Arrays = Mapping[str, np.ndarray]

_MARGIN = 4
"""How many times the model's own movement a difference may be. One move is only a sample of how far rounding goes."""
_STEPS = (1, 4, 16)
"""Units in the last place. A sum's rounding is several of them, so a single one may not tip the same near tie."""
_LAST_PLACE = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7, "8 bits": 2.0**-8}


@dataclass(frozen=True)
class Nudge:
    """Moves each float of an array up or down by `share` of itself. The opposite share turns each move round."""

    share: float

    def __call__(self, array: np.ndarray) -> np.ndarray:
        """Whole numbers stay: they are indices, masks and counts, which no runtime rounds."""
        array = np.asarray(array)
        if array.dtype.kind != "f":
            return array
        return self._moved(array, np.random.default_rng(array.size).integers(2, size=array.shape, dtype=np.int8))

    def across_ties(self, array: np.ndarray) -> np.ndarray:
        """Moves floats that are next in size in opposite ways. So this share or its opposite tips each near tie."""
        goes_up = np.zeros(array.size, np.int8)
        goes_up[np.argsort(array, axis=None, kind="stable")[::2]] = 1
        return self._moved(array, goes_up.reshape(array.shape))

    def _moved(self, array: np.ndarray, goes_up: np.ndarray) -> np.ndarray:
        signs = goes_up * 2 - 1
        with np.errstate(all="ignore"):
            moved = array + array * signs * array.dtype.type(self.share)
        return np.where(array == np.round(array), array, moved)


Rerun = Callable[[Nudge, Collection[str]], Arrays]
"""Runs the original model with its inputs nudged, and gives at least the named tensors. It may raise `Rejected`."""


def on_inputs(run: Callable[[Feeds], Arrays], feeds: Feeds) -> Rerun:
    """For a model of which only the inputs can be moved."""
    return lambda nudge, names: run({name: nudge(array) for name, array in feeds.items()})


def explained(checks: Mapping[str, Check], expected: Arrays, rerun: Rerun, tolerances: Tolerances) -> dict[str, Check]:
    """`checks`, with those failed ones passed that the model's sensitivity explains. Their errors stay as they are.

    `expected` has the original model's value of each tensor that failed. If none did, the model is not run.
    """
    judged = dict(checks)
    doubtful = [name for name, check in checks.items() if name in expected and differs_in_value_or_shape(check)]
    for dtype in _LAST_PLACE:
        names = [name for name in doubtful if _narrowest_float(name, expected[name], tolerances) == dtype]
        for nudge in _nudges(dtype):
            if not names:
                break
            try:
                moved = rerun(nudge, names)
            except Rejected:
                continue
            for name in names:
                judged[name] = _held_to(checks[name], tolerances.check(name, moved[name], expected[name]))
            names = [name for name in names if judged[name]["status"] == "failed"]
    return judged


def _narrowest_float(name: str, array: np.ndarray, tolerances: Tolerances) -> str:
    tolerance = tolerances.of.get(name) or TOLERANCES.get(array.dtype.name, TOLERANCES["float32"])
    return next(dtype for dtype, its in TOLERANCES.items() if its == tolerance)


def _nudges(dtype: str) -> Iterator[Nudge]:
    """In 16 bits or fewer, more than one unit would come near the tolerance itself."""
    for steps in _STEPS if dtype in ("float32", "float64") else _STEPS[:1]:
        yield Nudge(steps * _LAST_PLACE[dtype])
        yield Nudge(-steps * _LAST_PLACE[dtype])


def _held_to(check: Check, movement: Check) -> Check:
    if check["error"] is None:  # A threshold can change how many values are selected, and so a shape.
        if movement.get("reason", "").startswith(OTHER_SHAPE):
            return Check(status="passed", error=None, tolerance=check["tolerance"])
    elif check["error"] <= (allowed := _MARGIN * (movement["error"] or 0)):
        return Check(status="passed", error=check["error"], tolerance=allowed)
    return check
