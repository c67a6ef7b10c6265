"""Which runs the tab lists, and what it says of each. Nothing here starts a worker."""

import argparse
import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
from tensorboard.plugins.base_plugin import TBContext
from werkzeug.test import Client

from tb_onnx_names.mapping import files
from tb_onnx_names.plugin.loader import Loader
from tests.support.mappings import mapping, op
from tests.support.object_store import ObjectStore, upload
from tests.support.run_folders import graph_event, log, log_events, save
from tests.support.tensorboard import TensorBoard, until


def states(board, count):
    runs = until(lambda: (runs := board.get("runs")["runs"]) and len(runs) >= count and runs)
    return {run["name"]: run["state"] for run in runs}


def test_the_plugin_imports_neither_tensorflow_nor_onnx():
    code = "import sys, tb_onnx_names.plugin.loader, tb_onnx_names.plugin.routes; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"tensorflow", "keras", "onnx", "onnxruntime", "tf2onnx"} & set(modules)


@pytest.mark.parametrize("load_fast", ["true", "false"])
def test_each_experiment_is_listed_once_with_its_state(logs, load_fast):
    log_events(logs / "fit/validation", graph_event())
    log_events(logs / "fit", graph_event())
    log(logs / "a 100% [café]/train")
    log(logs / "torn/train")
    save(logs / "torn/last.keras").write_bytes(b"PK")
    log_events(logs / "z scalars")
    with TensorBoard("--logdir", logs, "--load_fast", load_fast, "--path_prefix", "/a/b") as board:
        assert board.get("/data/plugins_listing")["onnx_names"]["tab_name"] == "ONNX"
        until(lambda: len(board.get("/data/runs")) == 6)
        assert states(board, 4) == {
            "a 100% [café]/train": "no_weights",
            "fit/train": "ready",
            "torn/train": "unreadable",
            "z scalars": "no_graph",
        }
        assert "log_model" in board.get("run", run=board.run_id("z scalars"))["remedy"]
        outline = board.get("outline", run=board.run_id("a 100% [café]/train"))["mapping"]
        assert [scope["path"] for scope in outline["scopes"]] == ["hidden", "score"]
        assert not board.workers()


def test_runs_are_found_through_logdir_spec_and_a_tilde(logs, tmp_path):
    log(tmp_path / "more/other")
    log(tmp_path / "single")
    home = {"HOME": str(tmp_path)}
    with TensorBoard("--logdir_spec", f"mine:~/logs,{tmp_path}/more,one:single", env=home, cwd=tmp_path) as board:
        assert states(board, 3) == {"mine/fit/train": "ready", "other": "no_weights", "one/.": "no_weights"}
    with TensorBoard("--logdir", "~/logs", env=home) as board:
        assert states(board, 1) == {"fit/train": "ready"}


def test_a_choice_is_shown_with_the_last_written_selected(logs, board):
    (logs / "fit/epoch-1.keras").unlink()
    save(logs / "fit/best.keras")
    save(logs / "fit/last.keras", age=100)
    run = board.get("run", run=board.run_id("fit/train"))
    labels = {each["id"]: each["label"] for each in run["checkpoints"]}
    assert (run["state"], labels[run["checkpoint"]], len(labels)) == ("ready", "best.keras", 2)
    assert "last.keras" in run["doubt"] and "--weights" not in run["doubt"]
    assert str(logs) not in json.dumps(run)


def test_weights_may_lie_in_a_model_folder(logs, tmp_path):
    log(logs / "elsewhere/train")
    save(tmp_path / "models/elsewhere/last.keras")
    with TensorBoard("--logdir", logs, "--onnx_names_model_dir", tmp_path / "models") as board:
        assert states(board, 2)["elsewhere/train"] == "ready"


def test_an_imported_run_shows_its_mapping_and_has_nothing_to_export(logs, tmp_path):
    imported = mapping([op("conv/Conv2D", nodes=["conv/Conv"], fate="converted")], direction="import")
    log(logs / "back", "v1")
    (logs / "back" / files.IMPORT_MAPPING).write_bytes(files.dumps(imported))
    log(logs / "linked", "v1")
    (tmp_path / "private.json").write_bytes(files.dumps(imported))
    (logs / "linked" / files.IMPORT_MAPPING).symlink_to(tmp_path / "private.json")
    with TensorBoard("--logdir", logs) as board:
        assert states(board, 3) == {"back": "imported", "fit/train": "ready", "linked": "no_weights"}
        run = board.run_id("back")
        assert board.get("outline", run=run)["mapping"] == imported
        assert json.loads(board.download(board.get("run", run=run), "mapping")) == imported
        assert "nothing to export" in board.post("export", run=run)["error"]


def test_the_command_names_the_run_the_checkpoint_and_the_operators_flags(logs):
    with TensorBoard("--logdir", "logs", "--onnx_names_import", "layers", cwd=logs.parent) as board:
        answer = board.post("command", run=board.run_id("fit/train"), rename={"x": "$(id) 'x'"}, verify=False)
    assert shlex.split(answer["command"]) == [
        *["tb-onnx-names", "export", "logs/fit/train", "-o", "fit_epoch-1.onnx", "--weights", "logs/fit/epoch-1.keras"],
        *["--rename", "x=$(id) 'x'", "--import", "layers", "--no-verify"],
    ]


def test_on_an_object_store_a_list_opens_no_checkpoint_and_a_selection_only_its_own(tmp_path, monkeypatch):
    names = [f"fit{number}/{part}" for number in range(3) for part in ("train", "validation")]
    for number in range(3):
        log(tmp_path / f"logs/fit{number}/train")
        log_events(tmp_path / f"logs/fit{number}/validation")
        for epoch in range(1, 31):
            save(tmp_path / f"logs/fit{number}/epoch-{epoch}.keras")
    parser = argparse.ArgumentParser()
    Loader().define_flags(parser)
    flags = parser.parse_args([], argparse.Namespace(logdir=upload(tmp_path / "logs"), logdir_spec="", host=None))
    provider = SimpleNamespace(list_runs=lambda *_, **__: [SimpleNamespace(run_name=name) for name in names])
    apps = Loader().load(TBContext(flags=flags, data_provider=provider)).get_plugin_apps()

    def get(route, **query):
        store.requests.clear()
        return Client(apps[route]).get(query_string=query).json

    store = ObjectStore(monkeypatch)
    get("/runs")
    runs = get("/runs")["runs"]
    assert [run["state"] for run in runs] == ["ready"] * 3
    assert len(store.requests) <= 10 * 3 and not store.opened
    run = get("/run", run=runs[0]["id"])
    assert len(run["checkpoints"]) == 30 and {url.rpartition("/")[2] for url in store.opened} == {"epoch-30.keras"}

    store.fails = lambda number: True
    assert "Connection reset" in get("/run", run=run["id"])["error"]
    store.fails = lambda number: False
    assert get("/run", run=run["id"]) == run
