import json
import os
import subprocess
import sys

import onnx
import pytest
from tb_onnx_names.demo import RUNS

import tb_onnx_names
from tb_onnx_names.cli import main
from tests.support.demo import demo_logs

# The inputs, the outputs, and one scope of each run.
NAMES = {
    "unnamed": (["input_layer"], ["dense_1"], "dense"),
    "named": (["input_feature"], ["output_score"], "hidden_layer"),
    "recommender": (["user", "item"], ["class_probs", "rating"], "combined_layer"),
    "cnn": (["image"], ["probabilities"], "block2/conv"),
    "lstm": (["series"], ["forecast"], "encoder"),
    "transformer": (["tokens"], ["tags"], "encoder/attention"),
    "subclassed": (["features"], ["price"], "gate/switch"),
    "v1_scopes": (["input_layer/input_data"], ["output_layer/logits"], "hidden_layer"),
    "v1_rnn": (["input_section/rnn_input"], ["output_section/prediction"], "cell_section"),
    "int8": (["image"], ["direction"], "conv2"),
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return demo_logs(tmp_path_factory)


@pytest.mark.parametrize("run", RUNS)
def test_every_run_exports_with_its_names(logs, run, tmp_path):
    result = tb_onnx_names.export(logs / run, tmp_path / "model.onnx")
    graph = onnx.load(result.path).graph
    inputs, outputs, scope = NAMES[run]
    assert [value.name for value in graph.input] == inputs
    assert sorted(value.name for value in graph.output) == outputs
    assert any(node.name.startswith(scope + "/") for node in graph.node)
    assert result.mapping["verification"]["status"] == "passed"


def test_a_second_start_trains_nothing_and_hands_over_to_tensorboard(logs, monkeypatch, capsys):
    started = []
    monkeypatch.setattr(os, "execv", lambda program, arguments: started.append(arguments[1:]))
    before = {path: path.stat().st_mtime_ns for path in logs.glob("*/**/*")}
    assert main(["demo", "--logdir", str(logs), "--port", "6123", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["runs"] == list(RUNS)
    assert started == [["-P", "-m", "tensorboard.main", f"--logdir={logs}", "--port=6123"]]
    assert before == {path: path.stat().st_mtime_ns for path in logs.glob("*/**/*")}


def test_on_windows_it_waits_for_tensorboard(logs, monkeypatch):
    started = []
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="3"):
        patch.setattr(sys, "platform", "win32")
        patch.setattr(os, "execv", lambda *_: pytest.fail("execv does not wait on Windows"))
        patch.setattr(subprocess, "call", lambda command: started.append(command[-1]) or 3)
        main(["demo", "--logdir", str(logs)])
    assert started == [f"--logdir={logs}"]


@pytest.mark.parametrize("logdir", [".", "notes.txt"])
def test_a_users_folder_or_file_is_left_alone(tmp_path, logdir, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["demo", "--no-serve", "--logdir", str(tmp_path / logdir)]) == 1
    assert "--logdir" in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["notes.txt"] and (tmp_path / "notes.txt").read_text() == "mine"


def test_a_run_holds_a_file_that_computes_its_model_and_one_of_an_earlier_checkpoint(logs):
    assert not tb_onnx_names.compare(logs / "named", logs / "named/from_elsewhere.onnx").differs
    (cause,) = tb_onnx_names.compare(logs / "named", logs / "named/last_month.onnx").mapping["comparison"]["causes"]
    assert cause["names"] == ["checkpoints/epoch-1.keras"]
