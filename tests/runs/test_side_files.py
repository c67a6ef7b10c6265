"""The ONNX files and samples that the tab offers."""

from pathlib import Path

import pytest

from tb_onnx_names import runs
from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs.side_files import MOST_LISTED
from tests.support.object_store import ObjectStore, upload
from tests.support.run_folders import log_events, save


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def offered(logs, kind, model_dirs=()):
    return runs.describe(f"{logs}/fit/train", [logs], model_dirs).side_files(kind)


def labels(*arguments):
    return [file.label for file in offered(*arguments)]


def test_those_of_the_experiment_and_the_model_folders_are_offered_and_no_neighbours(fit, tmp_path):
    logs, models = fit.parent, tmp_path / "models"
    log_events(logs / "other")
    touch(logs, "fit/old/a.onnx", "fit/b.onnx", "fit/x.npz", "fit/.hidden.onnx", "other/c.onnx", "above.onnx")
    touch(models, "fit/d.onnx", "other/e.onnx", "loose.onnx", "fit/y.npz")
    assert labels(logs, "onnx") == ["b.onnx", "old/a.onnx"]
    assert labels(logs, "onnx", [models]) == ["b.onnx", "models/loose.onnx", "old/a.onnx", "models/fit/d.onnx"]
    assert labels(logs, "sample", [models]) == ["x.npz", "models/fit/y.npz"]


def test_no_link_is_followed_out(fit, tmp_path):
    touch(tmp_path, "secret/a.onnx", "secret/x.npz", "secret/weights")
    touch(fit, "own.onnx")
    (fit / "a.onnx").symlink_to(tmp_path / "secret/a.onnx")
    (fit / "x.npz").symlink_to(tmp_path / "secret/x.npz")
    (fit / "folder").symlink_to(tmp_path / "secret")
    (fit / "own.onnx.data").symlink_to(tmp_path / "secret/weights")
    (fit / "latest.onnx").symlink_to(fit / "own.onnx")
    assert (labels(fit.parent, "onnx"), labels(fit.parent, "sample")) == (["latest.onnx", "own.onnx"], [])
    assert [stamp.path for stamp in offered(fit.parent, "onnx")[1].stamps] == [str(fit / "own.onnx")]


def test_a_data_set_of_many_files_hides_no_sample_above_it(fit):
    touch(fit, "sample.npz", *(f"data/{number}.npz" for number in range(MOST_LISTED + 50)))
    found = labels(fit.parent, "sample")
    assert (len(found), found[0]) == (MOST_LISTED, "sample.npz")


def test_a_file_that_changes_while_it_is_read_is_refused(fit, tmp_path):
    touch(fit, "a.onnx", "a.onnx.data")
    (file,) = offered(fit.parent, "onnx")
    with pytest.raises(ExportError, match=r"'a\.onnx' was changed"), runs.at_hand(file, tmp_path):
        (fit / "a.onnx.data").write_text("other weights")


def test_remote_ones_take_no_request_until_one_is_copied(fit, tmp_path, monkeypatch):
    save(fit / "model.keras")
    touch(fit, "a.onnx", "a.onnx.data", *(f"{number}.npz" for number in range(20)))
    store = ObjectStore(monkeypatch)
    logs = upload(fit.parent)
    with runs.one_look():
        run = runs.describe(f"{logs}/fit/train", [logs])
        assert run.state == "ready"
        store.requests.clear()
        (file,) = run.side_files("onnx")
        assert (len(run.side_files("sample")), len(store.requests)) == (20, 0)
    with runs.at_hand(file, tmp_path) as path:
        assert (Path(path).read_text(), Path(path + ".data").read_text()) == ("a.onnx", "a.onnx.data")


def test_a_remote_one_that_cannot_be_copied_is_refused_by_its_name(fit, tmp_path):
    touch(fit, "a.onnx")
    touch(tmp_path, "no_folder")
    (file,) = offered(upload(fit.parent), "onnx")
    with pytest.raises(ExportError, match=r"'a\.onnx' could not be copied"), runs.at_hand(file, tmp_path / "no_folder"):
        pass
