"""A request names a sample or an ONNX file by id, and each setting is a part of the cache's key."""

import shlex

import numpy as np
import pytest

from tb_onnx_names.errors import ExportError
from tb_onnx_names.plugin.request_options import parse_max_error


@pytest.mark.parametrize(
    "text, number", [("", None), (" 0.01 ", 0.01), ("0.7%", 0.007), ("3 %", 0.03), ("1e-3", 0.001)]
)
def test_a_limit_is_a_number_or_a_percentage(text, number):
    assert parse_max_error(text) == number


@pytest.mark.parametrize("text", ["0", "-1", "nan", "inf", "%", "1%%", "0,01", "little"])
def test_anything_else_is_refused(text):
    with pytest.raises(ExportError, match="cannot be the largest error"):
        parse_max_error(text)


def test_no_path_passes_for_an_id_and_every_setting_makes_another_export(logs, board):
    np.savez(logs / "fit/rows.npz", x=np.ones((2, 3), "float32"))
    (logs / "fit/a.onnx").write_bytes(b"")
    run = board.get("run", run=board.run_id("fit/train"))
    (sample,), (file,) = run["samples"], run["onnx_files"]
    for wrong in str(logs / "fit/rows.npz"), "rows.npz", file["id"]:
        assert "no longer in" in board.post("export", run=run["id"], sample=wrong)["error"]
    for wrong in str(logs / "fit/a.onnx"), "a.onnx", sample["id"]:
        assert "no longer in" in board.post("export", run=run["id"], compared=wrong)["error"]

    job = board.export("fit/train", sample=sample["id"])
    request = job["request"]
    assert board.review(job)["mapping"]["verification"]["inputs"][0] == {"x": [2, 3]}
    assert board.post("held", **request)["job"]
    assert shlex.split(board.post("command", **request)["command"])[-2:] == ["--sample", str(logs / "fit/rows.npz")]
    changes = {"dtypes": {"x": "uint8"}, "channels_first": ["x"], "metadata": {"a": "b"}, "extensions": True}
    changes |= {"precision": "int8", "max_error": "1%", "keep_float": ["hidden"], "profile": True}
    for name, value in (changes | {"sample": None, "compared": file["id"]}).items():
        assert board.post("held", **request | {name: value}) == {"job": None}, name

    np.savez(logs / "fit/rows.npz", x=np.ones((5, 3), "float32"))
    assert "'rows.npz' has changed" in board.post("export", **request | {"opset": 17})["error"]
    again = board.export("fit/train", sample=sample["id"])
    assert board.review(again)["mapping"]["verification"]["inputs"][0] == {"x": [5, 3]}
