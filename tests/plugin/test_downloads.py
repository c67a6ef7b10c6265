import io
import os
import tracemalloc
import zipfile

import pytest
from werkzeug.http import parse_options_header

from tb_onnx_names.plugin import downloads
from tb_onnx_names.plugin.cache import Cache
from tests.support.mappings import mapping


@pytest.mark.parametrize(
    ("run", "name"),
    [
        ("fit/2025/train", "fit_2025"),
        (".", "model"),
        ("train", "model"),
        ("модель 1", "модель_1"),
        ('../a";\r\nSet-Cookie: <b>', "a_Set-Cookie_b"),
    ],
)
def test_a_runs_name_stays_text_in_the_header(run, name):
    header = downloads.send_mapping(mapping(), downloads.stem(run), "csv").headers["Content-Disposition"]
    assert header.isascii()
    assert parse_options_header(header) == ("attachment", {"filename": f"{name}.mapping.csv"})


def test_each_checkpoint_gives_another_name():
    labels = ["epoch-03.keras", "ckpt/epoch-04.weights.h5", "model.ckpt-500", "long" * 40 + "_5.h5"]
    assert [downloads.stem("fit/train", label)[-17:] for label in labels] == [
        *["fit_epoch-03", "fit_ckpt_epoch-04", "it_model.ckpt-500", "onglonglonglong_5"]
    ]


def test_a_model_with_external_data_is_streamed_as_one_archive(tmp_path):
    members = {"model.mapping.json": b"{}", "model.onnx": b"graph", "model.onnx.data": os.urandom(2**20) * 40}
    cache = Cache(tmp_path / "cache", 10**9)
    with cache.workspace() as workspace:
        (workspace / "result").mkdir()
        for name, data in members.items():
            (workspace / "result" / name).write_bytes(data)
        cache.put("key", workspace / "result")

    tracemalloc.start()
    with (tmp_path / "big.zip").open("wb") as saved, downloads.send_model(cache, "key", "big") as response:
        saved.writelines(response.response)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 2**20
    with zipfile.ZipFile(io.BytesIO((tmp_path / "big.zip").read_bytes())) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members
