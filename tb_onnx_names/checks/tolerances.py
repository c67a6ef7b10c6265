"""How far each tensor of a graph may be off. The rule is the same for TensorFlow's ops and for ONNX's nodes."""

from collections.abc import Iterable, Sequence

import numpy as np

from tb_onnx_names.checks.compare import TOLERANCES, compare
from tb_onnx_names.mapping.schema import Check

_SATURATING = {"Sigmoid", "Erfc", "Softplus", "Elu", "Selu", "Expm1", "Log1p"}
_SATURATED_SCALE = 1e-2
"""The least scale of what those give. Runtimes compute them to about 1e-7 of their range, however small the result."""


class Tolerances:
    """A tensor has the tolerance of the narrowest float on the way to it. Floats elsewhere do not count."""

    def __init__(self) -> None:
        self.of: dict[str, float] = {}
        """By the tensor's name. 0 where no float is on the way."""
        self.least_scale: dict[str, float] = {}

    def add(self, kind: str, reads: Sequence[str], makes: Iterable[str], dtypes: Iterable[str]) -> None:
        """Takes in an input, op or node of the type `kind` that computes in `dtypes`, after all that it reads."""
        own = [TOLERANCES.get(dtype, 0) for dtype in dtypes]
        inherited = [self.of.get(name, 0) for name in reads]
        scale = _SATURATED_SCALE if kind in _SATURATING else 0
        for name in makes:
            self.of[name] = max([0, *own, *inherited])
            self.least_scale[name] = self.least_scale.get(reads[0], 0) if kind == "Identity" else scale

    def check(self, name: str, got: np.ndarray, want: np.ndarray) -> Check:
        return compare(got, want, self.of.get(name), self.least_scale.get(name, 0))
