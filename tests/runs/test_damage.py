import os
import shutil
import zipfile

import h5py
import psutil
import pytest

from tb_onnx_names import ExportError, runs
from tb_onnx_names.runs import experiment, hdf5_root, keras_json
from tests.support.run_folders import chosen, log, originals, refusal, save, select


@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.99])
@pytest.mark.parametrize(
    "name, original, part",
    [
        ("epoch-{}.keras", None, ""),
        ("epoch-{}.weights.h5", None, ""),
        ("epoch-{}.h5", None, ""),
        ("ckpt-{}", None, ".index"),
        ("ckpt-{}", None, ".data-00000-of-00001"),
        ("export/{}", "saved_model", "/saved_model.pb"),
        ("export/{}", "saved_model", "/variables/variables.data-00000-of-00001"),
    ],
)
def test_a_truncated_checkpoint_is_refused_by_name_with_an_older_one_offered(fit, name, original, part, kept):
    for step in 8, 9, 10:
        path = f"{save(fit / name.format(step), original)}{part}"
    os.truncate(path, int(os.path.getsize(path) * kept))
    message = refusal(fit)
    assert f"'{name.format(10)}' cannot be used" in message and f"'{name.format(9)}' is complete" in message
    assert chosen(fit, weights=name.format(9)) == name.format(9)
    assert select(fit, need_weights=False).graph.name == "keras"


@pytest.mark.parametrize("part", [".index", ".data-00000-of-00001"])
def test_a_checkpoint_that_lacks_a_file_is_refused(v1, part):
    save(v1 / "ckpt-1")
    os.remove(f"{save(v1 / 'ckpt-2')}{part}")
    assert f"its {part} file is missing" in refusal(v1)


def test_a_missing_shard_is_named(fit):
    shards = [shutil.copy(file, fit) for file in sorted(originals().glob("sharded*"))]
    os.remove(shards[-1])
    assert f"{os.path.basename(shards[-1])} is missing" in refusal(fit)


def test_a_saved_model_whose_variables_are_not_yet_written_is_refused(fit):
    shutil.rmtree(save(fit / "served", "saved_model") / "variables")
    assert "'served' cannot be used" in refusal(fit)


def test_a_pointer_in_place_of_a_file_is_explained(fit):
    (fit / "model.keras").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(fit)


def test_stray_files_odd_paths_and_loops_change_nothing(tmp_path):
    run = tmp_path / "my [logs] 100%/été *?"
    log(run / "train")
    save(run / "epoch-1.keras")
    for name in (
        ".DS_Store",
        "._epoch-2.keras",
        "train/._events.out.tfevents.1",
        "train/events.out.tfevents.2",
        "a.index",
    ):
        (run / name).touch()
    save(run / "__MACOSX/epoch-3.keras")
    save(run / "ckpt-4_temp/part-00000-of-00001")
    with h5py.File(run / "predictions.h5", "w") as data:
        data["values"] = [1.0]
    os.mkfifo(run / "pipe.keras")
    for name, target in {"here": ".", "up": "..", "loop.keras": "loop.keras", "latest.keras": "epoch-1.keras"}.items():
        (run / name).symlink_to(target)
    assert chosen(run / "train") == chosen(run / "train", roots=[run.parent]) == "epoch-1.keras"


@pytest.mark.parametrize("original", ["saved_model", "v1/ckpt"])
def test_a_path_that_tensorflow_cannot_spell_is_refused(v1, original):
    save(v1 / os.fsdecode("été".encode("latin-1")) / "model", original)
    assert "path is not UTF-8" in refusal(v1)


@pytest.mark.parametrize("change", [os.remove, save, lambda path: os.replace(save(path.with_name("new.keras")), path)])
@pytest.mark.parametrize("reading_fails", [False, True])
def test_a_checkpoint_that_changes_during_an_export_is_refused(fit, change, reading_fails):
    stored = select(path := save(fit / "model.keras", age=60))
    with runs.unchanged(stored):
        path.read_bytes()
    with pytest.raises(ExportError, match="'model.keras' was changed or deleted"), runs.unchanged(stored):
        change(path)
        if reading_fails:
            raise KeyError("layers/dense")


def test_looking_at_a_file_that_training_has_open_takes_no_lock(fit):
    fcntl = pytest.importorskip("fcntl")
    with save(fit / "model.weights.h5").open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert chosen(fit) == "model.weights.h5"


def test_an_archive_that_expands_past_the_limit_is_refused_unread(fit):
    with zipfile.ZipFile(fit / "model.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("config.json", b" " * (keras_json.LARGEST_JSON + 1))
    assert "over the limit" in refusal(fit)


@pytest.mark.parametrize("depth", [101, 100_000])
def test_models_nested_past_the_limit_are_refused(tmp_path, depth):
    (tmp_path / "deep.json").write_text(
        '{"class_name": "A", "config": {"layers": [' * (depth + 1) + "]}}" * (depth + 1)
    )
    assert "nested" in refusal(tmp_path / "deep.json")


def test_a_run_with_too_many_folders_is_refused_until_weights_are_named(fit, monkeypatch):
    monkeypatch.setattr(experiment, "MOST_FOLDERS", 5)
    for number in range(6):
        (fit / f"data/{number}").mkdir(parents=True)
    save(fit / "model.weights.h5")
    assert "too many" in refusal(fit)
    assert chosen(fit, weights="model.weights.h5") == "model.weights.h5"


@pytest.mark.parametrize(
    "landmark, distance, written",
    [(b"model_config\0", 17, b"\x7c"), (b"GCOL", 16, bytes(16))],
    ids=["crash", "endless loop"],
)
def test_a_file_that_brings_the_hdf5_library_down_is_only_damaged(fit, landmark, distance, written):
    data = bytearray(save(fit / "epoch-1.h5").read_bytes())
    at = data.index(landmark) + distance
    data[at : at + len(written)] = written
    (fit / "epoch-2.h5").write_bytes(data)
    message = refusal(fit)
    assert "'epoch-2.h5' cannot be used" in message and "'epoch-1.h5' is complete" in message


def test_a_killed_hdf5_helper_is_replaced(fit):
    assert chosen(save(fit / "a.h5")) == "a.h5"
    (helper,) = [child for child in psutil.Process().children() if "hdf5_helper" in " ".join(child.cmdline())]
    helper.kill()
    assert chosen(save(fit / "b.h5")) == "b.h5"


def test_an_hdf5_helper_that_cannot_start_is_not_blamed_on_the_file(fit, tmp_path, monkeypatch):
    save(fit / "model.h5")
    (tmp_path / "h5py.py").write_text("raise ImportError")
    hdf5_root._stop()
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        assert "helper process" in refusal(fit) and "model.h5" not in refusal(fit)
    assert chosen(fit) == "model.h5"


def test_a_fault_of_ours_is_not_blamed_on_the_file(fit, monkeypatch):
    save(fit / "model.keras")
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr(keras_json, "architecture")
        select(fit / "model.keras")
    assert chosen(fit) == "model.keras"
