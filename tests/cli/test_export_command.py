import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import onnx
import pytest

from tb_onnx_names.cli import main
from tests.support.run_folders import log, save
from tests.support.tensorboard import until

COMMAND = [sys.executable, "-m", "tb_onnx_names"]


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    log(tmp_path / "logs/train")
    save(tmp_path / "logs/epoch-2.keras")


def test_it_says_what_it_used_and_shows_progress_but_no_noise_on_a_terminal():
    ours, its = pty.openpty()
    with subprocess.Popen([*COMMAND, "export", "logs/train"], stdout=subprocess.PIPE, stderr=its, text=True) as command:
        os.close(its)
        screen = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(1000):
                screen += piece
        said = command.stdout.read()
    assert command.returncode == 0
    stages = "Starting TensorFlow", "Loading the model", "Converting", "Optimizing", "Writing", "Verifying"
    assert screen.decode().split("\r\x1b[K") == ["", *(f"{stage}..." for stage in stages), ""]
    for fact in ("epoch-2.keras", "x: float32 [batch, 3]", "score: float32", "passed", "Wrote model.mapping.json"):
        assert fact in said


def test_json_is_all_that_is_printed_off_a_terminal(capfd):
    assert main(["export", "logs", "-o", "out/net.onnx", "--rename", "x=row", "--opset", "15", "--json"]) == 0
    printed = capfd.readouterr()
    report = json.loads(printed.out)
    assert (report["path"], report["source"]["checkpoint"], printed.err) == ("out/net.onnx", "epoch-2.keras", "")
    assert [value.name for value in onnx.load("out/net.onnx").graph.input] == [report["inputs"][0]["name"]] == ["row"]


def test_a_refusal_exits_with_1_and_writes_nothing(capfd):
    assert main(["export", "logs", "--weights", "gone\x1b[2J.keras", "--json"]) == 1
    printed = capfd.readouterr()
    assert printed.err.startswith("error: ") and "gone\\x1b[2J.keras" in printed.err
    assert "epoch-2.keras" in json.loads(printed.out)["error"]
    assert os.listdir() == ["logs"]


def test_a_mistyped_path_is_refused_before_tensorflow_is_imported():
    code = (
        "import sys; from tb_onnx_names.cli import main; print(main(['export', 'lgos']), 'tensorflow' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "1 False\n"
    assert "'lgos' does not exist" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly_and_the_earlier_export_stays(number, tmp_path):
    (tmp_path / "slow.py").write_text("import time\nopen('begun', 'w').close()\ntime.sleep(600)")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model.onnx").write_text("earlier")
    words = [*COMMAND, "export", "logs", "-o", "out/model.onnx", "--import", "slow"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as command:
        until(lambda: (tmp_path / "begun").exists() or command.poll() is not None)
        command.send_signal(number)
        assert command.stderr.read() == "Stopped.\n"
    assert command.returncode == 128 + number
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"model.onnx": "earlier"}
