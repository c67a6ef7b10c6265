"""What the tab says before and after the click."""

import json
import re

import keras
import numpy as np
import tensorflow as tf
from playwright.sync_api import expect

from tests.browser.sample_runs import log
from tests.support.browser import EXPORT_PATIENCE_MS
from tests.support.networks import chain
from tests.support.run_folders import log_events
from tests.support.tensorboard import TensorBoard

BLOCKED = "This run cannot be exported as it is"


def test_a_mistyped_cut_gets_its_suggestion_at_once_and_loses_it_with_the_cause(exported):
    tab = exported("cnn run/train")
    tab.add_name("End at", "blokc")
    expect(tab.status).to_contain_text(re.compile("Did you mean.*'block'"))
    expect(tab.status).not_to_contain_text("tb-onnx-names map")
    expect(tab.row(tab.tf, "block")).to_be_visible()
    assert tab.export() == "Export refused"
    tab.button("Remove blokc").click()
    expect(tab.status).to_contain_text("Exported and verified")
    expect(tab.main).not_to_contain_text("blokc")


def test_messages_name_the_tabs_controls(tab):
    assert tab.open("refused/train").export() == "Export refused"
    expect(tab.role("alert")).to_contain_text("“End at”")
    expect(tab.role("textbox", "End at")).to_be_visible()
    assert "--" not in tab.main.inner_text() + tab.role("complementary").inner_text()
    tab.choose("no weights/train")
    expect(tab.status).to_contain_text("This run has no weights")
    assert re.findall("--[a-z_]+", tab.main.inner_text()) == ["--onnx_names_model_dir"]


def test_a_refusal_that_asks_for_a_sample_shows_how_to_add_one(tab, logs):
    with tf.Graph().as_default() as graph:
        tf.sin(tf.compat.v1.placeholder(tf.float32, name="x"), name="y")
    log_events(logs / "z unsampled", tf.compat.v1.Event(graph_def=graph.as_graph_def().SerializeToString()))
    assert tab.open("z unsampled").export() == "Export refused"
    expect(tab.role("alert")).to_contain_text("“Sample”")
    expect(tab.role("complementary")).to_contain_text("Leave an .npz file in the run")
    np.savez(logs / "z unsampled/rows.npz", x=np.ones((2, 3), "float32"))
    tab.reload()
    tab.role("combobox", "Sample").select_option(label="rows.npz")
    assert tab.export() == "Exported and verified"


def test_a_scope_that_only_holds_an_input_offers_no_cut(tab, logs):
    with tf.Graph().as_default() as graph:
        with tf.name_scope("feed"):
            x = tf.compat.v1.placeholder(tf.float32, (None, 2), name="x")
        with tf.name_scope("wave"):
            x = tf.sin(x)
        tf.cos(x, name="y")
    log_events(logs / "z fed", tf.compat.v1.Event(graph_def=graph.as_graph_def().SerializeToString()))
    tab.open("z fed").export()
    tab.pick(tab.tf, "wave")
    expect(tab.button("Cut here")).to_be_visible()
    tab.pick(tab.tf, "feed")
    expect(tab.button("Cut here")).to_have_count(0)


def test_a_verified_export_shows_the_note_that_explains_its_large_error(tab, logs):
    steps = []
    for _ in range(3):
        steps += [keras.layers.Dense(200), keras.layers.Rescaling(300.0), keras.ops.sin]
    log(chain((200,), *steps), logs / "z magnifying")
    assert tab.open("z magnifying/train").export() == "Exported and verified"
    expect(tab.status).to_contain_text("magnifies rounding")


def test_a_run_that_needs_trust_is_never_ready(tab):
    tab.open("needs trust/train")
    expect(tab.status).not_to_contain_text("Ready")
    expect(tab.status).to_contain_text(BLOCKED, timeout=EXPORT_PATIENCE_MS)
    expect(tab.status).to_contain_text("--onnx_names_trust_code")
    expect(tab.role("complementary")).not_to_contain_text("Ready")
    assert tab.accessibility_faults() == []


def test_a_mistyped_import_blocks_only_the_runs_that_need_it(window, originals):
    with TensorBoard("--logdir", originals, "--onnx_names_import", "custom_layerz") as board:
        tab = window(board).open("cnn run/train")
        assert tab.export() == "Exported and verified"
        expect(tab.main).to_contain_text("'custom_layerz' cannot be imported")
        tab.button("Copy as command").click()
        assert "custom_layerz" not in tab.role("textbox", "Command").input_value()
        tab.choose("gated/train")
        expect(tab.status).to_contain_text(BLOCKED)
        expect(tab.status).to_contain_text(re.compile("Gate.*custom_layerz", re.DOTALL))
        tab.page.close()


def test_a_graph_that_needs_a_cut_is_not_ready_until_it_has_one(tab, logs):
    with tf.Graph().as_default() as graph:
        batch = tf.compat.v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensors([[1.0, 2.0]])).get_next()
        tf.sin(tf.identity(batch, name="batch"), name="y")
    log_events(logs / "z piped", tf.compat.v1.Event(graph_def=graph.as_graph_def().SerializeToString()))
    tab.open("z piped")
    expect(tab.status).to_contain_text(BLOCKED, timeout=EXPORT_PATIENCE_MS)
    tab.add_name("Start at", "batch")
    expect(tab.status).to_contain_text("Ready to export")


def test_the_verdict_gives_the_outputs_error_and_what_the_file_was_held_against(exported, tmp_path):
    tab = exported("cnn run/train")
    verification = json.loads(tab.download(tmp_path, "Download mapping as JSON").read_text())["verification"]
    expect(tab.status).to_contain_text(f"held against {verification['reference']}")
    shown = re.search(r"error of the outputs (\S+)", tab.status.inner_text())[1]
    assert shown == "0" if verification["error"] == 0 else f"{float(shown):.1e}" == f"{verification['error']:.1e}"


def test_shapes_have_the_files_dimensions(tab, fresh):
    tab.open(fresh("gated"))
    expect(tab.role("region", "Inputs and outputs")).to_contain_text("batch, 2")
    tab.role("textbox", "Shape of x").fill("rows, 4")
    tab.export()
    expect(tab.role("region", "Inputs and outputs")).to_contain_text("rows, 2")
    for tree in (tab.tf, tab.onnx):
        expect(tab.row(tree, "hidden")).to_contain_text("rows×4")
