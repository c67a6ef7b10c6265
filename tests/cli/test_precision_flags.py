import json

import keras
import numpy as np
from keras import layers

from tb_onnx_names.cli import main
from tests.support.demo import demo_logs
from tests.support.networks import chain, normal


def test_the_command_reports_sizes_errors_and_steps(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)
    chain((96,), layers.Dense(96, name="hidden"), layers.Dense(96, name="scores")).save("model.keras")
    np.savez("sample.npz", x=normal(40, 96), labels=np.arange(40))
    flags = "--precision int8 --sample sample.npz --no-verify --max-error 0.02 --keep-float hidden --verbose"
    assert main(["export", "model.keras", *flags.split()]) == 0
    said, progress = capfd.readouterr()
    size = (tmp_path / "model.onnx").stat().st_size
    for fact in (
        f"int8: {size:,} bytes",
        "within 0.02",
        "top class changed",
        "20 rows of the sample",
        "'hidden'. It was",
    ):
        assert fact in said
    assert progress.splitlines().count("Measuring the range of each tensor (1 of 2)...") == 1

    assert main(["map", "model.onnx"]) == 0
    lines = capfd.readouterr().out.splitlines()
    assert [word in line for line, word in zip(lines[-2:], ["float32", "int8"], strict=True)] == [True, True]


def test_the_demo_has_a_run_that_gains_from_int8(tmp_path_factory, tmp_path, capfd):
    run = demo_logs(tmp_path_factory) / "int8"
    flags = ["--precision", "int8", "--sample", str(run / "onnx_names/sample.npz"), "--json"]
    assert main(["export", str(run), "-o", str(tmp_path / "model.onnx"), *flags]) == 0
    report = json.loads(capfd.readouterr().out)["precision"]
    assert report["float_bytes"] > 3 * report["bytes"] and report["calibration_rows"] and "note" not in report
