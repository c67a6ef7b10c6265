import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names import ExportError
from tb_onnx_names.mapping import files
from tests.support.mappings import mapping, op

WHOLE = files.dumps(mapping([op("conv/convolution", nodes=["conv/Conv"])]))


@pytest.mark.parametrize(
    ("model", "beside"),
    [("a/model.onnx", "a/model.mapping.json"), ("NET.ONNX", "NET.mapping.json"), ("net.v2", "net.v2.mapping.json")],
)
def test_the_mapping_lies_beside_its_model(model, beside):
    assert files.mapping_path(model) == Path(beside)


@given(st.text() | st.just("caf\udce9.keras"))
def test_any_name_survives_writing_and_reading(name):
    written = mapping([op(name, nodes=[name])], name=name)
    assert files.loads(files.dumps(written), "m") == written


def test_each_op_has_a_line_of_its_own():
    lines = files.dumps(mapping([op("a/x"), op("a/y")])).decode().splitlines()
    assert [json.loads(line.rstrip(","))["name"] for line in lines if "MatMul" in line] == ["a/x", "a/y"]


def test_keys_of_a_later_release_are_kept():
    assert files.loads(files.dumps(mapping(notes=["new"])), "m")["notes"] == ["new"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_reads_the_same(encoding):
    assert files.loads(WHOLE.decode().replace("\n", "\r\n").encode(encoding), "m") == json.loads(WHOLE)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        WHOLE[:-20],
        b"[]",
        b"\xff\x00\x01",
        pytest.param(b"[" * 100_000, id="deep"),
        WHOLE.replace(b'"conv"', b"7"),
        WHOLE.replace(b'"ops"', b'"x"'),
        WHOLE.replace(b'"format": 1', b'"format": 1, "x": NaN'),
        pytest.param(WHOLE.replace(b'"path": "conv"', b'"path": "' + b"a/" * 5000 + b'b"'), id="deep scope"),
    ],
)
def test_a_damaged_file_is_refused_by_name(data, tmp_path):
    (tmp_path / "m.mapping.json").write_bytes(data)
    with pytest.raises(ExportError, match="m.mapping.json"):
        files.read(tmp_path / "m.mapping.json")


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(ExportError, match="format 2. Upgrade"):
        files.loads(b'{"format": 2}', "m")


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    (tmp_path / "m").write_bytes(WHOLE)
    with pytest.raises(ExportError, match="limit"):
        files.read(tmp_path / "m")
