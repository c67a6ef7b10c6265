"""Each feature through the API, the tab and the command, on a small and a large model."""

import itertools
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import clocked, fresh, saved, table
from tests.support.tensorboard import TensorBoard

MODELS = ("MobileNet", "InceptionV3")
_REPEATS = 3
_SAMPLE_ROWS = 16
_EXPORTS: dict[str, dict[str, Any]] = {
    "export": {},
    "channels first, from bytes": {"channels_first": ["image"], "input_signature": "image:uint8"},
    "`profile`": {"profile": True},
    "float16": {"precision": "float16"},
    "int8, with a sample": {"precision": "int8", "sample": "sample.npz"},
}
_FLAGS = {"input_signature": "--shape", "channels_first": "--channels-first"}

Times = dict[str, float]
"""The median seconds of each feature that an interface has."""


def features(folder: Path) -> None:
    for name in MODELS:
        run = folder / "features" / name
        if not run.exists():
            fresh(_make_run, saved(folder, name), run)
        columns = [fresh(_through_the_api, run, folder), _through_the_tab(run), _through_the_command(run, folder)]
        rows = [[feature, *(times.get(feature, "") for times in columns)] for feature in columns[-1]]
        table(f"{name}, in seconds", ["feature", "API", "tab", "command"], rows)


def _median(work: Callable[[], object]) -> float:
    return statistics.median(clocked(work) for _ in range(_REPEATS))


def _make_run(source: Path, run: Path) -> None:
    """It holds the model, a sample, and an ONNX file without names to compare."""
    import keras
    import onnx

    import tb_onnx_names
    from benchmarks.faults import stripped

    model = keras.saving.load_model(source)
    keras.callbacks.TensorBoard(str(run)).set_model(model)
    shutil.copy(source, run / "model.keras")
    images = np.random.default_rng(0).uniform(-1, 1, (_SAMPLE_ROWS, *model.inputs[0].shape[1:]))
    np.savez(run / "sample.npz", image=images.astype(np.float32))
    result = tb_onnx_names.export(source, run / "theirs.onnx", verify=False)
    onnx.save(stripped(onnx.load(result.path)), result.path)
    result.files[1].unlink()


def _through_the_api(run: Path, folder: Path) -> Times:
    """After the imports, in one process."""
    from tb_onnx_names import compare, export, prepare

    times = {}
    for feature, options in _EXPORTS.items():
        sample = {"sample": run / options["sample"]} if "sample" in options else {}
        times[feature] = _median(partial(export, run, folder / "feature.onnx", **options | sample))
    times["`compare`"] = _median(partial(compare, run, run / "theirs.onnx"))
    with np.load(run / "sample.npz") as sample:
        image = sample["image"][:1]
    times["`import`"] = _median(lambda: prepare(run / "theirs.onnx").run(image))
    return times


def _through_the_tab(run: Path) -> Times:
    """From the request to the finished job, in a worker that has shown the run's scopes."""
    with TensorBoard("--logdir", run) as board:
        run_id = board.run_id("train")
        details = board.get("run", run=run_id)
        board.wait(board.post("preview", run=run_id))
        numbers = itertools.count(1)

        def job(request: dict[str, Any]) -> None:
            # A request that was made before would be answered from the cache.
            number = next(numbers)
            new = {"max_error": f"0.001{number}"} if "compared" in request else {"metadata": {"try": str(number)}}
            done = board.wait(board.post("export", run=run_id, **request, **new))
            assert (done["state"], done["cached"]) == ("done", False), done

        times = {}
        for feature, options in _EXPORTS.items():
            request = dict(options)
            if request.pop("input_signature", None):
                request["dtypes"] = {"image": "uint8"}
            if "sample" in request:
                request["sample"] = details["samples"][0]["id"]
            times[feature] = _median(partial(job, request))
        times["`compare`"] = _median(partial(job, {"compared": details["onnx_files"][0]["id"]}))
    return times


def _through_the_command(run: Path, folder: Path) -> Times:
    """From a cold start."""
    output = folder.resolve() / "feature.onnx"
    commands = {feature: ["export", ".", "-o", output, *_flags(options)] for feature, options in _EXPORTS.items()}
    commands["`compare`"] = ["compare", ".", "theirs.onnx"]
    commands["`import`"] = ["import", "theirs.onnx"]
    commands["`map` of a file"] = ["map", output]
    times = {}
    for feature, words in commands.items():
        command = [sys.executable, "-m", "tb_onnx_names", *words]
        times[feature] = _median(partial(subprocess.run, command, cwd=run, check=True, capture_output=True))
    return times


def _flags(options: dict[str, Any]) -> list[str]:
    flags = []
    for option, value in options.items():
        flags.append(_FLAGS.get(option, f"--{option}"))
        if isinstance(value, list):
            flags += value
        elif isinstance(value, str):
            flags.append(value)
    return flags
