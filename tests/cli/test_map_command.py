import json
import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from onnx import helper

from tb_onnx_names.cli import main
from tb_onnx_names.mapping import files
from tests.support.mappings import mapping, op
from tests.support.run_folders import log, save


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log(tmp_path / "logs/train")
    save(tmp_path / "logs/last.keras")


def mapped(capfd, *words, status=0):
    capfd.readouterr()
    assert main(["map", *words]) == status
    return [" ".join(line.split()) for line in capfd.readouterr().out.splitlines()]


def write_foreign(path):
    nodes = [helper.make_node("Relu", ["x"], ["a"], "/layer1/0/Relu"), helper.make_node("Neg", ["a"], ["y"], "n")]
    helper.set_metadata_props(nodes[1], {"namespace": "head"})
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 2]) for name in "xy")
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [x], [y])), path)


def test_a_run_and_its_export_show_the_same_tree(capfd):
    of_run = mapped(capfd, "logs", "--check")
    assert os.listdir() == ["logs"]
    assert any(re.fullmatch(r"hidden Dense \[\S+, 40] 160 params → \w.*", line) for line in of_run), of_run
    main(["export", "logs"])
    assert mapped(capfd, "model.onnx") == mapped(capfd, "model.mapping.json") == of_run


def test_a_preview_needs_no_weights(capfd):
    os.remove("logs/last.keras")
    assert mapped(capfd, "logs", "--preview")[-2].endswith(", 40] 160 params")


def test_a_file_without_a_mapping_shows_its_own_scopes(capfd):
    write_foreign("model.onnx")
    assert mapped(capfd, "model.onnx")[-3:] == ["layer1", "└─ 0 → Relu", "head → Neg"]


def test_the_mapping_of_an_overwritten_model_is_not_shown(capfd):
    write_foreign("model.onnx")
    Path("model.mapping.json").write_bytes(files.dumps(mapping([op("old/x", nodes=["old/Gemm"])])))
    assert "head → Neg" in mapped(capfd, "model.onnx")


@pytest.mark.parametrize("content", [None, b"", b"version https://git-lfs"])
def test_what_is_no_model_is_refused_by_name(content, capfd):
    if content is not None:
        Path("broken.onnx").write_bytes(content)
    assert main(["map", "broken.onnx"]) == 1
    assert "'broken.onnx'" in capfd.readouterr().err


def test_findings_fail_only_a_check(capfd):
    Path("m.mapping.json").write_bytes(files.dumps(mapping([op("dense_3/MatMul")])))
    assert 'Dense(..., name="your_name")' in mapped(capfd, "m.mapping.json")
    (report,) = mapped(capfd, "m.mapping.json", "--check", "--json", status=1)
    assert [finding["names"] for finding in json.loads(report)["findings"]] == [["dense_3"]]


def test_a_name_cannot_drive_the_terminal(capfd):
    Path("m.mapping.json").write_bytes(files.dumps(mapping([op("层\x1b]0;x\x07\n\x9b\u202e/MatMul")])))
    assert mapped(capfd, "m.mapping.json")[-1] == r"层\x1b]0;x\x07\n\x9b\u202e"


@pytest.mark.parametrize("words", [["--help"], ["export", "--help"], ["--version"], ["map", "model.onnx"]])
def test_these_answer_without_tensorflow_even_on_an_ascii_terminal(words):
    write_foreign("model.onnx")
    command = [sys.executable, "-X", "importtime", "-m", "tb_onnx_names", *words]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and done.stdout
    assert "tensorflow" not in done.stderr


def test_a_reader_that_leaves_early_causes_no_traceback():
    Path("m.mapping.json").write_bytes(files.dumps(mapping([op(f"scope{n}/x") for n in range(30_000)])))
    done = subprocess.run(
        f"'{sys.executable}' -m tb_onnx_names map m.mapping.json | head -1", shell=True, capture_output=True
    )
    assert (done.stdout[:5], done.stderr) == (b"Model", b"")
