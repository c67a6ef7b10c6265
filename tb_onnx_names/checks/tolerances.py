"""How far each tensor of a graph may be off. The rule is the same for TensorFlow's ops and for ONNX's nodes."""

from collections.abc import Iterable, Sequence

import numpy as np

from tb_onnx_names.checks.compare import TOLERANCES, compare
from tb_onnx_names.mapping.schema import Check

_SATURATING = {"Sigmoid", "Erfc", "Softplus", "Elu", "Selu", "Expm1", "Log1p"}
_SATURATED_SCALE = 1e-2
"""The least scale of what those give. Runtimes compute them to about 1e-7 of their range, however small the result."""
_LEAST_LEVELS = 64
"""The least scale of a tensor that was rounded to 8 bits, in levels. It lets the tensor be off by one level."""
_SHOWING_A_LEVEL = 1000
"""Values. Among so many, the two that are nearest to each other show how far apart the levels are."""


class Tolerances:
    """A tensor has the tolerance of the narrowest float on the way to it. Floats elsewhere do not count."""

    def __init__(self) -> None:
        self.of: dict[str, float] = {}
        """By the tensor's name. 0 where no float is on the way."""
        self.least_scale: dict[str, float] = {}
        self.on_levels: set[str] = set()
        """The tensors that a runtime rounds to 8 bits in its own way."""

    def add(self, kind: str, reads: Sequence[str], makes: Iterable[str], dtypes: Sequence[str]) -> None:
        """Takes in an input, op or node of the type `kind` that computes in `dtypes`, after all that it reads."""
        own = [TOLERANCES.get(dtype, 0) for dtype in dtypes]
        inherited = [self.of.get(name, 0) for name in reads]
        scale = _SATURATED_SCALE if kind in _SATURATING else 0
        for name in makes:
            self.of[name] = max([0, *own, *inherited])
            self.least_scale[name] = self.least_scale.get(reads[0], 0) if kind == "Identity" else scale
            if "8 bits" in dtypes or (kind == "Identity" and reads[0] in self.on_levels):
                self.on_levels.add(name)

    def check(self, name: str, got: np.ndarray, want: np.ndarray) -> Check:
        least_scale = self.least_scale.get(name, 0)
        if name in self.on_levels:
            least_scale = max(least_scale, _LEAST_LEVELS * _one_level(want))
        return compare(got, want, self.of.get(name), least_scale)


def _one_level(array: np.ndarray) -> float:
    """How far apart the levels of a quantized array are, or 0 if it does not show that. One level is always 0."""
    if np.count_nonzero(array) < _SHOWING_A_LEVEL:
        return 0
    gaps = np.diff(np.union1d(array, [0]))
    # A single gap may span the whole range, as when every value is cut off at an end of it.
    return float(gaps.min()) if len(gaps) > 1 else 0
