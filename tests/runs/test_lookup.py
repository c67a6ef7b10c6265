import shutil

import h5py
import pytest
from tensorboard.compat.proto import graph_pb2

from tests.support.run_folders import choice, chosen, graph_event, log, log_events, originals, refusal, save, select

FROZEN = ("x", "Placeholder"), ("w", "Const"), ("layer/y", "MatMul", "x", "w")


def test_an_experiment_and_its_runs_give_the_same_export(fit, monkeypatch):
    events = log_events(fit / "validation")
    save(fit / "deep/er/model.weights.h5")
    monkeypatch.chdir(fit / "train")
    monkeypatch.setenv("HOME", str(fit.parent))
    for source in fit, fit.parent, ".", "../validation/", "~/fit", events, f"file://{fit}", fit / "deep":
        stored = select(source)
        assert (stored.graph.name, stored.checkpoint.label) == ("keras", "deep/er/model.weights.h5")


def test_weights_of_neighbours_parents_and_nested_experiments_are_never_used(fit):
    for other in fit.parent / "other", fit / "retry":
        log(other / "train")
        save(other / "model.keras")
    save(fit.parent / "model.keras")
    assert "no weights" in refusal(fit / "train", roots=[fit.parent])
    assert chosen(fit / "retry/train") == "model.keras"


def test_nothing_above_the_log_folder_is_used(fit):
    save(fit / "model.keras")
    assert "no weights" in refusal(fit / "train", roots=[fit / "train"])


def test_a_folder_of_many_experiments_lists_them(fit, v1):
    assert f"'{fit}' and '{v1}'" in refusal(fit.parent)


def test_checkpoints_beside_the_log_folder_are_refused_with_the_way_to_use_them(fit, tmp_path):
    weights = save(tmp_path / "checkpoints/epoch-1.weights.h5")
    for source in tmp_path, weights, weights.parent:
        assert "with --weights" in refusal(source)
    assert chosen(fit, weights=weights.parent) == weights.name


def test_a_file_name_that_two_folders_hold_is_a_choice(fit):
    labels = ["a/best.keras", "b/best.keras"]
    for label in labels:
        save(fit / label)
    assert sorted(choice(fit, weights="best.keras")[1]) == labels


@pytest.mark.parametrize(
    "original, name, kind",
    [
        ("model.keras", "m.keras", "keras"),
        ("unzipped", "m", "keras"),
        ("model.h5", "m.keras", "hdf5_model"),
        ("model.h5", "m.model", "hdf5_model"),
        ("model.h5", "M.HDF5", "hdf5_model"),
        ("saved_model", "m", "saved_model"),
        ("weights.h5", "m.weights.h5", "hdf5_weights"),
        ("model.weights.h5", "m.h5", "keras_weights"),
        ("v1/ckpt", "m", "tf_checkpoint"),
    ],
)
def test_a_file_is_known_by_its_content(fit, original, name, kind):
    save(fit / "epoch-99.keras")
    stored = select(save(fit / name, original))
    assert (stored.checkpoint.kind, stored.checkpoint.label) == (kind, name)
    assert (stored.graph is None) == (kind in ("keras", "hdf5_model", "saved_model"))


def test_any_file_of_a_checkpoint_stands_for_it(tmp_path):
    folder = shutil.copytree(originals() / "v1", tmp_path / "v1", ignore=shutil.ignore_patterns("events*"))
    for name in "", "checkpoint", "ckpt", "ckpt.index", "ckpt.meta", "ckpt.data-00000-of-00001":
        stored = select(folder / name)
        assert (stored.graph.name, stored.checkpoint.label) == ("ckpt.meta", "ckpt")
    assert chosen(save(tmp_path / "served", "saved_model") / "saved_model.pb") == "served"


def test_a_saved_model_may_share_its_folder_with_the_run(fit):
    save(fit, "saved_model")
    assert select(fit / "train").checkpoint.path == str(fit)


@pytest.mark.parametrize("newline, start", [("\n", ""), ("\r\n", "\ufeff# edited\n")])
def test_a_text_graph_takes_the_checkpoint_beside_it(tmp_path, newline, start):
    text = start + (originals() / "graph.pbtxt").read_text()
    (tmp_path / "graph.pbtxt").write_text(text, encoding="utf-8", newline=newline)
    save(tmp_path / "ckpt-1")
    stored = select(tmp_path / "graph.pbtxt")
    assert "layer/w" in [op.name for op in graph_pb2.GraphDef.FromString(stored.graph.data).node]
    assert stored.checkpoint.label == "ckpt-1"


def test_a_frozen_graph_needs_no_checkpoint(tmp_path):
    log_events(tmp_path, graph_event(*FROZEN))
    save(tmp_path / "a.weights.h5")
    save(tmp_path / "b.weights.h5")
    assert select(tmp_path).checkpoint is None


def test_a_frozen_file_serves_a_run_that_kept_no_checkpoint(v1):
    (v1 / "frozen.pb").write_bytes(graph_event(*FROZEN).graph_def)
    assert select(v1).graph.name == select(v1 / "frozen.pb").graph.name == "frozen.pb"


def test_a_graph_file_is_the_model_whatever_lies_beside_it(tmp_path):
    (tmp_path / "frozen.pb").write_bytes(graph_event(*FROZEN).graph_def)
    (tmp_path / "half.keras").touch()
    save(tmp_path / "served", "saved_model")
    assert select(tmp_path / "frozen.pb").checkpoint is None
    assert "no weights" in refusal(save(tmp_path / "graph.pbtxt", "graph.pbtxt"))


def test_weights_cannot_replace_the_model_that_was_named(tmp_path):
    model, narrow = save(tmp_path / "a.keras"), save(tmp_path / "narrow.keras", "narrow.keras")
    assert chosen(model, weights=save(tmp_path / "b.keras")) == "b.keras"
    assert "'narrow.keras' is a whole model, and not" in refusal(model, weights=narrow)
    served = save(tmp_path / "served", "saved_model")
    assert "'served' cannot take them" in refusal(served, weights=save(tmp_path / "ckpt-1"))


def test_a_signature_picks_the_checkpoint_that_has_it(fit):
    save(fit / "served", "saved_model")
    save(fit / "model.weights.h5")
    assert (chosen(fit, signature="serve"), chosen(fit, signature="keras")) == ("served", "model.weights.h5")


def test_weights_may_be_a_folder_anywhere(fit, tmp_path):
    save(fit / "model.keras")
    for epoch in 9, 10:
        save(tmp_path / f"kept/{epoch}.weights.h5")
    assert chosen(fit, weights=tmp_path / "kept") == "10.weights.h5"
    assert "'model.keras'" in refusal(fit, weights="modle.keras")
    assert "holds no checkpoint" in refusal(fit, weights=fit / "train")


def test_weights_that_both_the_current_folder_and_the_run_hold_are_refused(fit, tmp_path, monkeypatch):
    own, other = save(fit / "best.keras"), save(tmp_path / "best.keras")
    monkeypatch.chdir(tmp_path)
    assert f"'./best.keras' for the first, or '{own}'" in refusal(fit, weights="best.keras")
    assert select(fit, weights="./best.keras").checkpoint.path == str(other)
    monkeypatch.chdir(fit)
    assert select(fit, weights="best.keras").checkpoint.path == str(own)


def test_several_graphs_are_a_choice(tmp_path):
    log(tmp_path, "traces")
    save(tmp_path / "ckpt-1")
    assert "'encode' and 'decode'. Choose one with --signature" in refusal(tmp_path)
    assert select(tmp_path, signature="decode").graph.name == "decode"
    assert "'encode' and 'decode'" in refusal(tmp_path, signature="typo")


@pytest.mark.parametrize("name", ["model.keras", "model.weights.h5"])
def test_a_signature_that_names_no_graph_is_left_to_the_source(fit, name):
    save(fit / name)
    used = [select(fit, signature=each).used_signature for each in ("keras", "serving_default", "predict", "keras@2")]
    assert used == ["keras", "serving_default", None, None]


def test_the_keras_json_is_preferred_to_the_training_function(fit):
    log(fit / "train", "v1", begun=1_700_000_001)
    save(fit / "ckpt-1")
    assert select(fit / "train").graph.name == "keras"
    assert select(fit / "train", signature="graph").graph.kind == "graph_def"


@pytest.mark.parametrize(
    "op, framework", [("aten::linear", "PyTorch"), ("FullyConnected", "MXNet"), ("dot.general", "another framework")]
)
def test_a_foreign_graph_is_refused_by_name(tmp_path, op, framework):
    log_events(tmp_path, graph_event(("Net/fc/1", op)))
    assert framework in refusal(tmp_path)
    assert framework in refusal(tmp_path, untrained=True)


def test_what_is_no_model_is_refused_with_the_reason(tmp_path):
    assert "holds no event files" in refusal(tmp_path)
    assert "does not exist" in refusal(tmp_path / "typo.keras")
    assert "not a path" in refusal("")
    with h5py.File(tmp_path / "data.h5", "w") as data:
        data["images"] = [1, 2]
    assert "no Keras model" in refusal(tmp_path / "data.h5")
    for name, reason in {
        "a.onnx": "import",
        "a.pt": "PyTorch",
        "a.txt": "not a kind of model",
        "a.pb": "'a.pb' cannot be read",
        "a.pbtxt": "'a.pbtxt' cannot be read: 1:",
        "a.json": "'a.json' cannot be read",
    }.items():
        (tmp_path / name).write_text("what is this?")
        assert reason in refusal(tmp_path / name)
