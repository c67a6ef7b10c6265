"""`ram://` is TensorFlow's file system in memory. It takes the same route as `gs://`, and needs no network."""

import gc
import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names import runs
from tb_onnx_names.options import Options
from tests.support import object_store
from tests.support.run_folders import refusal, save, select
from tests.support.tensorboard import TensorBoard


@pytest.fixture
def upload(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return object_store.upload


@pytest.mark.parametrize(
    "name, original",
    [("epoch-{}.keras", None), ("epoch-{}.weights.h5", None), ("export/{}", "saved_model")],
)
def test_a_remote_run_exports_to_the_same_bytes(fit, upload, tmp_path, name, original):
    for step in 9, 10:
        save(fit / name.format(step), original)
    remote = tb_onnx_names.export(upload(fit) + "/train/", tmp_path / "remote.onnx")
    local = tb_onnx_names.export(fit / "train", tmp_path / "local.onnx")
    assert remote.path.read_bytes() == local.path.read_bytes()
    assert remote.mapping["source"]["checkpoint"] == name.format(10)
    gc.collect()
    assert not list((tmp_path / "temporary").glob("tb-onnx-names-copy-*"))


def test_only_the_chosen_checkpoint_is_copied_to_a_private_folder_that_goes_with_it(v1, upload):
    save(v1 / "ckpt-1")
    save(v1 / "ckpt-2")
    (v1 / "checkpoint").write_text('model_checkpoint_path: "/on/the/trainer/ckpt-1"')
    logs = upload(v1.parent)
    run = runs.describe(f"{logs}/v1", [logs])
    assert (run.state, len(run.checkpoints())) == ("ready", 2)
    stored = run.select(Options())
    folder = Path(stored.checkpoint.path).parent
    assert sorted(os.listdir(folder)) == ["ckpt-1.data-00000-of-00001", "ckpt-1.index"]
    assert tf.train.load_variable(stored.checkpoint.path, "layer/w").sum() == 150
    assert folder.stat().st_mode & 0o777 == 0o700 and stored.roots == (str(folder),)
    del stored
    assert not folder.exists()


def test_a_copy_that_a_killed_process_left_is_removed_later(fit, upload, tmp_path):
    (abandoned := tmp_path / "temporary/tb-onnx-names-copy-old").mkdir()
    os.utime(abandoned, (0, 0))
    save(fit / "model.keras")
    select(upload(fit))
    assert not abandoned.exists()


def test_remote_refusals_are_the_local_ones(fit, upload):
    os.truncate(save(fit / "model.weights.h5"), 3000)
    assert "'model.weights.h5' cannot be used" in refusal(url := upload(fit))
    assert "does not exist" in refusal(url + "/typo")
    assert "no file system for 'unknown://'" in refusal("unknown://bucket/run")


@pytest.mark.parametrize("name, write", [("x.npz", np.savez), ("x.npz", np.savez_compressed), ("x.npy", np.save)])
def test_a_sample_is_read_from_a_url_as_from_a_disk(fit, upload, tmp_path, name, write):
    save(fit / "model.keras")
    write(fit / name, np.random.default_rng(0).normal(size=(50, 3)).astype("float32"))
    url = upload(fit)
    remote = tb_onnx_names.export(url, tmp_path / "remote.onnx", sample=f"{url}/{name}")
    local = tb_onnx_names.export(fit, tmp_path / "local.onnx", sample=fit / name)
    assert remote.mapping["verification"] == local.mapping["verification"]
    with pytest.raises(tb_onnx_names.ExportError, match=f"sample '{url}/typo.npz'"):
        tb_onnx_names.export(url, tmp_path / "remote.onnx", sample=f"{url}/typo.npz")


def test_an_onnx_file_at_a_url_is_copied_with_its_data_for_a_while(fit, upload):
    (fit / "theirs.onnx").write_text("model")
    (fit / "theirs.data").write_text("weights")
    url = upload(fit)
    with runs.local_onnx_file(f"{url}/theirs.onnx") as path:
        assert (path.read_text(), path.with_name("theirs.data").read_text()) == ("model", "weights")
    assert not path.parent.exists()
    with pytest.raises(tb_onnx_names.ExportError, match="is not a file"), runs.local_onnx_file(f"{url}/typo.onnx"):
        pass


def test_a_file_at_a_url_is_compared_as_one_on_a_disk(fit, upload, tmp_path):
    save(fit / "model.keras")
    model = onnx.load(tb_onnx_names.export(fit, tmp_path / "model.onnx").path)
    onnx.save(model, fit / "theirs.onnx", save_as_external_data=True, location="theirs.data", size_threshold=0)
    url = upload(fit)
    remote = tb_onnx_names.compare(url, f"{url}/theirs.onnx", tmp_path / "named.onnx")
    assert not remote.differs
    assert remote.mapping["verification"] == tb_onnx_names.compare(fit, fit / "theirs.onnx").mapping["verification"]


def test_the_tab_exports_from_a_remote_log_folder(fit, tmp_path):
    save(fit / "model.weights.h5")
    # Each process has its own ram://, so TensorBoard's fills it as it starts, and the worker's stays empty.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, pathlib\n"
        "if folder := os.environ.pop('UPLOAD', None):\n"
        "    import tensorflow as tf\n"
        "    for file in filter(os.path.isfile, pathlib.Path(folder).rglob('*')):\n"
        "        target = f'ram://logs/{file.relative_to(folder)}'\n"
        "        tf.io.gfile.makedirs(os.path.dirname(target))\n"
        "        tf.io.gfile.copy(str(file), target)\n"
    )
    env = {"PYTHONPATH": str(tmp_path), "UPLOAD": str(fit.parent)}
    with TensorBoard("--logdir", "ram://logs", "--load_fast=false", env=env, tensorflow=True) as board:
        downloaded = board.download(board.export("fit/train"))
    assert downloaded == tb_onnx_names.export(fit, tmp_path / "local.onnx").path.read_bytes()
