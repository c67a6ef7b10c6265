"""Single measurements, each for `harness.fresh`. The clock starts after the imports."""

import importlib
import itertools
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import clocked, peak_bytes


class Cost(NamedTuple):
    seconds: float
    peak: int
    stages: dict[str, float] | None = None
    imports: int = 0
    """The peak before the clock started."""


def stock(source: Path, output: Path) -> Cost:
    import keras
    import tf2onnx.convert  # noqa: F401

    def export() -> None:
        model = keras.saving.load_model(source, compile=False)
        model._called = True  # Keras refuses a model that it has not seen called. A real call would cost it time.
        model.export(output, format="onnx", verbose=False)

    return Cost(clocked(export), peak_bytes())


def ours(source: Path, output: Path, verify: bool, options: dict[str, Any] | None = None) -> Cost:
    for module in ("pipeline", "sources.keras.stored"):
        importlib.import_module(f"tb_onnx_names.{module}")
    import tb_onnx_names

    imports = peak_bytes()
    marks = [("start", time.perf_counter())]
    tb_onnx_names.export(
        source,
        output,
        verify=verify,
        progress=lambda stage: marks.append((stage, time.perf_counter())),
        **options or {},
    )
    marks.append(("end", time.perf_counter()))
    stages = {stage: end - start for (stage, start), (_, end) in itertools.pairwise(marks)}
    return Cost(marks[-1][1] - marks[0][1], peak_bytes(), stages, imports)


def ours_with_its_child(source: Path, output: Path) -> int:
    """The peak memory of a verified export, with what the process that runs Keras holds of its own.

    Looking at that process takes time, so this run is not clocked.
    """
    import psutil

    code = f"import tb_onnx_names; tb_onnx_names.export({str(source)!r}, {str(output)!r})"
    export, peak = psutil.Popen([sys.executable, "-c", code]), 0
    while export.poll() is None:
        with suppress(psutil.Error):
            children = sum(child.memory_full_info().uss for child in export.children())
            peak = max(peak, export.memory_info().rss + children)
        time.sleep(0.01)
    assert export.returncode == 0
    return peak


def floor(source: Path, output: Path) -> Cost:
    """What any exporter pays that goes through Keras's public interface: load, trace once, write the weights."""
    import keras
    import tensorflow as tf

    def least() -> None:
        model = keras.saving.load_model(source, compile=False)
        spec = tf.TensorSpec(model.input.shape, model.input.dtype)
        tf.function(lambda x: model(x, training=False), autograph=False).get_concrete_function(spec)
        with output.open("wb") as file:
            for weight in model.weights:
                file.write(weight.numpy().data)

    return Cost(clocked(least), peak_bytes())


def inference(theirs: Path, own: Path, seconds: float = 5) -> tuple[float | None, float, float | None]:
    """Median seconds for one example through each file, and the median ratio. The two take turns, since the noise is
    larger than the difference. None where the first does not load."""
    import numpy as np
    import onnxruntime as ort

    from tb_onnx_names.checks.runtime import RUNTIME_ERRORS

    def runner(path: Path) -> Any:
        options = ort.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Or each would slow the other.
        session = ort.InferenceSession(path, options)
        feeds = {}
        for port in session.get_inputs():  # In stock's file, a Normalization layer's constants are inputs too.
            shape = [size if isinstance(size, int) else 128 if axis else 1 for axis, size in enumerate(port.shape)]
            values = np.random.default_rng(0).uniform(1, 100, shape)
            feeds[port.name] = values.astype(np.int32 if "int32" in port.type else np.float32)
        session.run(None, feeds)
        return lambda: clocked(session.run, None, feeds)

    runners = [runner(own)]
    try:
        runners.append(runner(theirs))
    except RUNTIME_ERRORS:
        return None, statistics.median(runners[0]() for _ in range(10)), None
    pairs: list[tuple[float, float]] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pairs += [(runners[1](), runners[0]()), (runners[0](), runners[1]())[::-1]]
    first, second = (statistics.median(times) for times in zip(*pairs, strict=True))
    return first, second, statistics.median(a / b for a, b in pairs)
