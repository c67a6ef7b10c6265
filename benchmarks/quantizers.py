"""Other tools' ways to make an int8 file from a float one. Each gets the rows that our export gets."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime import quantization

from tb_onnx_names.checks.error_norm import error_norm
from tb_onnx_names.options import DEFAULT_MAX_ERROR

sys.modules["openvino_telemetry"] = None  # NNCF sends usage statistics if it can import this.

Batches = list[dict[str, np.ndarray]]
Recipe = Callable[[Path, Path, Batches], object]

DEFAULT = "ONNX Runtime, defaults"
SEARCH = "NNCF with accuracy control"
_MOST_SECONDS = 45
"""After this, the search ends with a TimeoutError. On a transformer it goes on for many minutes."""


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, batches: Batches) -> None:
        self._batches = iter(batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def _static(source: Path, target: Path, batches: Batches, **options: object) -> None:
    quantization.quantize_static(source, target, _Reader(batches), **options)


def _dynamic(source: Path, target: Path, batches: Batches) -> None:
    quantization.quantize_dynamic(source, target, per_channel=True)


def _nncf(source: Path, target: Path, batches: Batches, is_transformer: bool) -> None:
    import nncf

    kind = nncf.ModelType.TRANSFORMER if is_transformer else None
    onnx.save(
        nncf.quantize(onnx.load(source), nncf.Dataset(batches), subset_size=len(batches), model_type=kind), target
    )


def _nncf_search(source: Path, target: Path, batches: Batches, is_transformer: bool) -> None:
    """With our budget and our measure of error. Like us, it calibrates on one half and measures on the other."""
    import nncf

    deadline = time.monotonic() + _MOST_SECONDS
    calibrating, measuring = batches[::2], batches[1::2]
    floats = ort.InferenceSession(source)
    wanted = {id(feeds): floats.run(None, feeds)[0] for feeds in measuring}

    def accuracy(model: onnx.ModelProto, some: Batches) -> tuple[float, list[float]]:
        if time.monotonic() > deadline:
            raise TimeoutError
        session, some = ort.InferenceSession(model.SerializeToString()), list(some)
        got, want = [session.run(None, feeds)[0] for feeds in some], [wanted[id(feeds)] for feeds in some]
        by_batch = [1 - error_norm(*pair) for pair in zip(got, want, strict=True)]
        return 1 - error_norm(np.concatenate(got), np.concatenate(want)), by_batch

    model = nncf.quantize_with_accuracy_control(
        onnx.load(source),
        nncf.Dataset(calibrating),
        nncf.Dataset(measuring),
        accuracy,
        max_drop=DEFAULT_MAX_ERROR["int8"],
        subset_size=len(calibrating),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
    )
    onnx.save(model, target)


def recipes(is_transformer: bool) -> dict[str, Recipe]:
    tuned = partial(_static, per_channel=True, activation_type=quantization.QuantType.QUInt8)
    found: dict[str, Recipe] = {DEFAULT: _static, "ONNX Runtime, per channel, unsigned": tuned}
    if is_transformer:
        found["ONNX Runtime, the same for products only"] = partial(tuned, op_types_to_quantize=["MatMul", "Gather"])
        found["ONNX Runtime, dynamic, per channel"] = _dynamic
    else:
        found["ONNX Runtime, the same in 7 bits"] = partial(tuned, reduce_range=True)
    found["NNCF"] = partial(_nncf, is_transformer=is_transformer)
    found[SEARCH] = partial(_nncf_search, is_transformer=is_transformer)
    return found
