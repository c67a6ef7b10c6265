import pickle
import subprocess
import sys

import pytest

from tb_onnx_names import ExportError, runs
from tb_onnx_names.options import Options
from tests.support.run_folders import graph_event, log, log_events, save


def look(run):
    return runs.describe(run, [run.parent])


def scopes(run, signature=None):
    return [scope["path"] for scope in look(run).outline(signature)["scopes"]]


def test_the_state_follows_the_folder(tmp_path):
    log_events(run := tmp_path / "run")
    assert (look(run).state, look(run).outline()) == ("no_graph", None)
    log(run)
    assert look(run).state == "no_weights" and "Callback" in look(run).remedy
    save(run / "last.keras", age=5)
    assert (look(run).state, look(run).remedy) == ("ready", "")
    save(run / "best.keras")
    assert look(run).state == "choice"
    assert [(each.label, each.default) for each in look(run).checkpoints()] == [
        ("best.keras", True),
        ("last.keras", False),
    ]
    (run / "last.keras").write_bytes(b"")
    assert look(run).state == "damaged"
    assert [each.damage for each in look(run).checkpoints() if each.default] == ["it is empty"]


def test_any_checkpoint_can_be_picked_by_an_id_that_lasts(fit):
    save(fit / "epoch-1.keras")
    (first,) = look(fit).checkpoints()
    save(fit / "epoch-2.keras")
    stored = look(fit).select(Options(), first.id)
    assert first.label == stored.checkpoint.label == "epoch-1.keras"
    assert pickle.loads(pickle.dumps(stored)) == stored
    with pytest.raises(ExportError, match="no longer"):
        look(fit).select(Options(), str(fit / "epoch-2.keras"))


def test_a_saved_model_lists_its_signatures(fit):
    save(fit / "served", "saved_model")
    assert look(fit).checkpoints()[0].signatures == ("serving_default", "serve")


def test_the_fingerprint_changes_only_with_what_the_export_reads(fit):
    def fingerprints():
        return look(fit).fingerprint(Options()), look(fit).fingerprint(Options(), first.id)

    save(fit / "epoch-1.weights.h5", age=10)
    (first,) = look(fit).checkpoints()
    newest, picked = fingerprints()
    log_events(fit / "train")
    assert fingerprints() == (newest, picked)
    save(fit / "epoch-2.weights.h5")
    assert fingerprints()[0] != newest and fingerprints()[1] == picked
    save(fit / "epoch-1.weights.h5")
    assert fingerprints()[1] != picked


def test_the_outline_of_a_keras_model_has_its_layers_inputs_and_outputs(fit):
    outline = look(fit).outline()
    assert [(scope["path"], scope["type"]) for scope in outline["scopes"]] == [("hidden", "Dense"), ("score", "Dense")]
    assert [(port["name"], port["shape"]) for port in outline["inputs"]] == [("x", [None, 3])]
    assert (outline["name"], outline["outputs"][0]["name"]) == ("net", "score")


def test_the_outline_of_a_graph_counts_parameters(v1):
    outline = look(v1).outline()
    assert {scope["path"]: scope["parameters"] for scope in outline["scopes"]}["layer"] == 150
    assert [(port["name"], port["dtype"], port["shape"]) for port in outline["inputs"]] == [
        ("layer/x", "float32", [None, 3])
    ]


def test_the_outline_of_a_trace_leaves_eager_ops_out(tmp_path):
    log(tmp_path, "traces")
    assert scopes(tmp_path, "decode") == ["decoder"]


def test_a_foreign_graph_shows_its_scopes(tmp_path):
    log_events(tmp_path, graph_event(("input/x", "IO Node"), ("Net/Linear[fc]/1", "aten::linear", "input/x")))
    assert look(tmp_path).state == "foreign"
    assert scopes(tmp_path) == ["input", "Net", "Net/Linear[fc]"]


def test_looking_at_local_runs_does_not_import_tensorflow(fit):
    save(fit / "model.keras")
    code = (
        "import sys; from tb_onnx_names import runs; run = runs.describe(sys.argv[1]); run.outline();"
        "print(run.state, len(run.checkpoints()), {'tensorflow', 'keras', 'onnx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, fit], text=True) == "ready 1 set()\n"


def test_several_graphs_are_no_choice_while_there_are_no_weights(tmp_path):
    log(run := tmp_path / "run", "traces")
    assert (look(run).state, look(run).graphs) == ("no_weights", ("encode", "decode"))
    save(run / "ckpt-1")
    assert look(run).state == "choice"
