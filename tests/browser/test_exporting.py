"""From choosing a run to holding its files."""

import csv
import json
import os
import re
import subprocess
import sys

import keras
import numpy as np
import onnx
import onnxruntime
from playwright.sync_api import expect

from tests.support.networks import normal
from tests.support.tensorboard import TensorBoard


def run_file(path, **feeds):
    session = onnxruntime.InferenceSession(path)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))


def test_a_click_exports_the_first_exportable_run_and_the_download_computes_what_keras_does(
    window, originals, tmp_path
):
    with TensorBoard("--logdir", originals) as board:
        board.run_id("a run of scalars"), board.run_id("cnn run/train")
        tab = window(board).open()
        expect(tab.role("combobox", "Run").locator(":checked")).to_have_text("cnn run/train")
        expect(tab.tf.get_by_role("treeitem")).to_have_count(4)
        assert tab.labels(tab.tf) == ["block", "drop", "pool", "logits"]
        expect(tab.role("link", "Download model")).to_have_count(0)

        assert tab.export() == "Exported and verified"
        expect(tab.status).to_contain_text("epoch-2.keras")
        assert tab.labels(tab.onnx) == ["block", "pool", "logits"]
        model = tab.download(tmp_path)
        mapping = json.loads(tab.download(tmp_path, "Download mapping as JSON").read_text())
        with tab.download(tmp_path, "Download mapping as CSV").open(encoding="utf-8-sig") as table:
            cells = {cell for row in csv.reader(table) for cell in row}

    image = normal(3, 5, 7, 3)
    expected = keras.saving.load_model(originals / "cnn run/epoch-2.keras")(image, training=False)
    np.testing.assert_allclose(run_file(model, image=image)["logits"], expected, rtol=1e-4, atol=1e-6)
    assert [node["name"] for node in mapping["nodes"]] == [node.name for node in onnx.load(model).graph.node]
    assert {op["name"] for op in mapping["ops"]} <= cells


def test_each_run_shows_its_state_and_the_remedy(tab, board):
    tab.open("cnn run/train")
    for run, state, headline, remedy in [
        ("a run of scalars", "No graph", "This run has no graph", "log_model"),
        ("no weights/train", "No weights", "This run has no weights", "ModelCheckpoint"),
        ("pytorch", "Not TensorFlow", "This graph is not TensorFlow's", "torch.onnx.export"),
    ]:
        expect(tab.role("combobox", "Run").locator(f"optgroup[label='{state}']")).to_contain_text(run)
        tab.choose(run)
        expect(tab.status).to_contain_text(headline)
        expect(tab.status).to_contain_text(remedy)
        expect(tab.button("Export to ONNX")).to_be_disabled()
        assert tab.accessibility_faults() == []
    expect(tab.tf.get_by_role("treeitem").first).to_be_visible()


def test_a_run_without_weights_is_exported_untrained_on_request(tab, fresh, tmp_path):
    tab.open(fresh("no weights"))
    expect(tab.row(tab.tf, "mixer")).to_be_visible()
    tab.role("checkbox", "Use untrained weights").check()
    assert tab.export() == "Exported and verified, with untrained weights"
    assert json.loads(tab.download(tmp_path, "Download mapping as JSON").read_text())["source"]["untrained"]


def test_the_settings_reach_the_file_and_the_copied_command_makes_the_same_one(tab, fresh, logs, tmp_path):
    tab.open(fresh("cnn run"))
    tab.role("combobox", "Checkpoint").select_option(label="epoch-1.keras")
    tab.role("textbox", "Name of input image").fill("it's a picture")
    tab.role("textbox", "Name of output logits").fill("scores")
    tab.role("textbox", "Shape of image").fill("n, 6, 6, 3")
    tab.role("combobox", "Opset").select_option("15")
    tab.role("checkbox", "Optimize").uncheck()
    assert tab.export() == "Exported and verified"
    expect(tab.status).to_contain_text("epoch-1.keras")
    downloaded = tab.download(tmp_path)
    model = onnx.load(downloaded)
    (picture,), (scores,) = model.graph.input, model.graph.output
    assert (picture.name, scores.name, model.opset_import[0].version) == ("it's a picture", "scores", 15)
    assert [dim.dim_param or dim.dim_value for dim in picture.type.tensor_type.shape.dim] == ["n", 6, 6, 3]
    assert any(node.name.startswith("block/bn/") for node in model.graph.node)

    tab.button("Copy as command").click()
    expect(tab.role("textbox", "Command")).to_have_value(re.compile("^tb-onnx-names export"))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    subprocess.run(tab.clipboard(), shell=True, check=True, cwd=logs.parent, env=os.environ | {"PATH": path})
    (written,) = logs.parent.glob("*.onnx")
    assert written.read_bytes() == downloaded.read_bytes()

    tab.page.reload()
    expect(tab.role("textbox", "Shape of image")).to_have_value("n, 6, 6, 3")
    expect(tab.role("main")).not_to_contain_text("settings have changed")
    tab.role("checkbox", "Verify").uncheck()
    expect(tab.role("main")).to_contain_text("The settings have changed since the last export.")
    assert tab.export("Export again") == "Exported, not verified"


def test_a_bad_shape_or_name_is_refused_in_plain_words(tab, fresh):
    tab.open(fresh("cnn run"))
    shape = tab.role("textbox", "Shape of image")
    shape.fill("1, 2.5, 6, 3")
    expect(shape).to_have_accessible_description(re.compile("'2.5' in the shape of 'image' is no dimension"))
    assert tab.export() == "Export refused"
    expect(tab.role("alert")).to_contain_text("'2.5' in the shape of 'image'")
    shape.fill("1 × 6")
    expect(shape).to_have_accessible_description(re.compile("Give 4 dimensions"))
    expect(tab.role("alert")).to_have_count(0)

    shape.fill("")
    tab.role("textbox", "Name of output logits").fill("image")
    assert tab.export() == "Export refused"
    expect(tab.role("alert")).to_contain_text("'image'")
    expect(tab.role("link", "Download model")).to_have_count(0)
    expect(tab.row(tab.tf, "block")).to_be_visible()


def test_a_choice_of_checkpoints_is_pointed_out_with_the_last_written_selected(tab):
    tab.open("two models/train")
    checkpoint = tab.role("combobox", "Checkpoint")
    expect(checkpoint.locator(":checked")).to_have_text("last.keras (likeliest)")
    expect(checkpoint).to_have_accessible_description(re.compile("best.keras"))
    expect(checkpoint.get_by_role("option")).to_have_count(3)


def test_another_signature_shows_and_exports_its_own_graph(tab, fresh, tmp_path):
    tab.open(fresh("signatures"))
    assert tab.export() == "Exported and verified"
    tab.role("combobox", "Signature").select_option("embed")
    expect(tab.row(tab.tf, "encode")).to_be_visible()
    expect(tab.role("link", "Download model")).to_have_count(0)
    assert tab.export() == "Exported and verified"
    assert run_file(tab.download(tmp_path), x=np.ones((1, 2), "float32"))["vector"].tolist() == [[2, 3]]


def test_add_as_output_and_cut_here_export_again(tab, fresh, tmp_path):
    def outputs_after(button):
        assert tab.export(button) == "Exported and verified"
        return {name: value.shape for name, value in run_file(tab.download(tmp_path), image=normal(1, 6, 6, 3)).items()}

    tab.open(fresh("cnn run"))
    tab.role("textbox", "Name of output logits").fill("scores")
    tab.export()
    tab.pick(tab.tf, "block", "conv")
    assert outputs_after("Add as output") == {"scores": (1, 2), "block/conv": (1, 6, 6, 4)}
    expect(tab.button("Add as output")).to_be_disabled()

    tab.pick(tab.tf, "pool")
    assert outputs_after("Cut here") == {"pool": (1, 4)}
    assert tab.labels(tab.tf, "[aria-level='1']") == ["block", "drop", "pool"]
    assert tab.highlighted(tab.tf) == ["pool"]
    assert outputs_after("Restore the model's own") == {"scores": (1, 2)}


def test_the_graph_is_cut_at_typed_names(tab, fresh, tmp_path):
    tab.open(fresh("refused"))
    assert tab.export() == "Export refused"
    for field, name in [("Start at", "mixer/zeta"), ("End at", "nowhere"), ("End at", "summary")]:
        tab.add_name(field, name)
    assert tab.export() == "Export refused"
    expect(tab.role("alert")).to_contain_text("'nowhere'")
    assert tab.accessibility_faults() == []

    tab.button("Remove nowhere").click()
    assert tab.export() == "Exported and verified"
    assert run_file(tab.download(tmp_path), **{"mixer/zeta": normal(1, 4)}).keys() == {"summary"}


def test_an_imported_model_shows_its_mapping_and_has_nothing_to_export(tab, tmp_path):
    tab.open("imported/net")
    expect(tab.status).to_contain_text("Imported from ONNX")
    tab.pick(tab.onnx, "head")
    assert tab.highlighted(tab.tf)[0] == "head"
    expect(tab.button("Export to ONNX")).to_have_count(0)
    assert json.loads(tab.download(tmp_path, "Download mapping as JSON").read_text())["direction"] == "import"
