"""float16 and int8 files of trained models, beside those of ONNX Runtime's quantizer and NNCF, on unseen inputs.

    pip install nncf safetensors scikit-image "tokenizers>=1"; apt-get install dataset-fashion-mnist
    python -m benchmarks precision --keep DIR

It downloads two models from Hugging Face.
"""

import contextlib
import io
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime as ort

from benchmarks import quantizers
from benchmarks.harness import clocked, fresh, table
from tb_onnx_names.checks.error_norm import error_norm

BATCHES = {"ResNet-18": 1, "MiniLM": 1, "Depthwise": 32}
"""The rows of one timed run, and of each batch that another tool gets."""
_ROUNDS = 25


@dataclass
class Made:
    """A file, and what is measured of it."""

    recipe: str
    path: Path
    seconds: float
    budget: float | None = None
    error: float = 0
    run_times: list[float] = field(default_factory=list)


def _prepare(name: str, folder: Path) -> None:
    import keras

    import tb_onnx_names
    from benchmarks.trained import TRAINED

    model, sample, unseen = TRAINED[name]()
    keras.Model(model.input, model.output, name=model.name).save(folder / f"{name}.keras")
    np.savez(folder / f"{name}-sample.npz", **{model.input.name: sample})
    np.savez(folder / f"{name}-unseen.npz", **{model.input.name: unseen})
    tb_onnx_names.export(folder / f"{name}.keras", folder / f"{name}-float.onnx")


def _batches(path: Path, size: int) -> quantizers.Batches:
    with np.load(path) as arrays:
        ((name, array),) = arrays.items()
    return [{name: array[start : start + size]} for start in range(0, len(array), size)]


def _ours(name: str, folder: Path, recipe: str, **options: object) -> Made:
    """The time is that of the precision alone, since the others start from the float file too."""
    import tb_onnx_names

    starts: dict[str, float] = {}
    result = tb_onnx_names.export(
        folder / f"{name}.keras",
        folder / f"{name}-{recipe}.onnx",
        progress=lambda stage: starts.setdefault(stage, time.perf_counter()),
        verify=False,
        **options,
    )
    seconds = time.perf_counter() - starts["calibrate"]
    return Made(f"**{recipe}**", result.path, seconds, result.mapping["precision"]["max_error"])


def _make_theirs(name: str, folder: Path, recipe: str, path: Path) -> float:
    make = quantizers.recipes(name == "MiniLM")[recipe]
    batches = _batches(folder / f"{name}-sample.npz", BATCHES[name])
    if recipe.startswith("NNCF"):
        import nncf  # Here, so that its import is not timed.

        nncf.disable_logging()
    path.unlink(missing_ok=True)
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(TimeoutError):
        make(folder / f"{name}-float.onnx", path, batches)
    return time.perf_counter() - start


def _theirs(name: str, folder: Path) -> Iterator[Made]:
    """A file that an earlier run left is used again, and then has no time. The search always runs."""
    for recipe in quantizers.recipes(name == "MiniLM"):
        path = folder / f"{name}-{recipe}.onnx"
        is_kept = path.exists() and recipe != quantizers.SEARCH
        yield Made(recipe, path, 0 if is_kept else fresh(_make_theirs, name, folder, recipe, path))


def _measure(name: str, folder: Path, files: list[Made]) -> None:
    """The first is the float file. The files run in turn on one thread, so that a change of the machine hits all."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    sessions = [ort.InferenceSession(file.path, options) for file in files]
    unseen = _batches(folder / f"{name}-unseen.npz", BATCHES[name])
    outputs = [np.concatenate([session.run(None, feeds)[0] for feeds in unseen]) for session in sessions]
    for file, output in zip(files, outputs, strict=True):
        file.error, file.run_times = error_norm(output, outputs[0]), []
    for _ in range(_ROUNDS):
        for file, session in zip(files, sessions, strict=True):
            session.run(None, unseen[0])  # Brings its weights back into the cache.
            file.run_times.append(clocked(session.run, None, unseen[0]))


def _speed(file: Made, beside: Made) -> float:
    return statistics.median(beside.run_times) / statistics.median(file.run_times)


def _benchmark(name: str, folder: Path) -> None:
    if not (folder / f"{name}-float.onnx").exists():
        fresh(_prepare, name, folder)
    floats, sample = Made("float32", folder / f"{name}-float.onnx", 0), folder / f"{name}-sample.npz"
    theirs = {made.recipe: made for made in _theirs(name, folder)}
    search = theirs[quantizers.SEARCH]
    if not search.path.exists():
        del theirs[quantizers.SEARCH]
    int8 = _ours(name, folder, "int8", precision="int8", sample=sample)
    ours = [
        int8,
        _ours(name, folder, "int8 without a sample", precision="int8"),
        _ours(name, folder, "float16", precision="float16", sample=sample),
    ]
    _measure(name, folder, [floats, *theirs.values(), *ours])
    best = max(theirs.values(), key=lambda made: _speed(made, floats))
    matched = int8
    if not int8.error <= best.error or _speed(int8, best) < 1:
        matched = _ours(
            name, folder, "int8 at the error of the fastest", precision="int8", sample=sample, max_error=best.error
        )
        ours.append(matched)
        _measure(name, folder, [floats, *theirs.values(), *ours])

    rows = []
    for file in (*theirs.values(), *ours):
        smaller = floats.path.stat().st_size / file.path.stat().st_size
        budget = f"{file.budget:.3g}" if file.budget else ""
        seconds = f"{file.seconds:.1f}" if file.seconds else ""
        rows.append((file.recipe, _speed(file, floats), smaller, f"{file.error:.4f}", budget, seconds))
    title = f"{name}: {1e3 * statistics.median(floats.run_times):.1f} ms in float32 for a batch of {BATCHES[name]}"
    table(title, ["recipe", "times as fast", "times as small", "error", "budget", "seconds to make"], rows)
    print(
        f"\nint8 is {_speed(int8, theirs[quantizers.DEFAULT]):.2f} times as fast as ONNX Runtime's defaults. "
        f"The fastest other file is that of '{best.recipe}': ours is {_speed(matched, best):.2f} times as fast, "
        f"at {matched.error / best.error:.2f} of its error. "
        f"The search takes {int8.seconds / search.seconds:.2f} of the time of NNCF's"
        + ("." if search.path.exists() else f", which was stopped unfinished after {search.seconds:.0f} seconds."),
        flush=True,
    )


def precision(folder: Path) -> None:
    print(f"nncf {version('nncf')}", flush=True)
    for name in BATCHES:
        _benchmark(name, folder)
