"""What the tab says before and after the click."""

import re

from playwright.sync_api import expect

from tests.support.browser import EXPORT_PATIENCE_MS
from tests.support.tensorboard import TensorBoard

BLOCKED = "This run cannot be exported as it is"


def test_a_mistyped_cut_gets_its_suggestion_at_once_and_loses_it_with_the_cause(exported):
    tab = exported("cnn run/train")
    tab.add_name("End at", "blokc")
    expect(tab.status).to_contain_text(re.compile("Did you mean.*'block'"))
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
