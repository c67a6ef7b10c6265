"""The tab as a part of TensorBoard: its theme, its URL, its flags, the keyboard, and a narrow window."""

import re

import pytest
from playwright.sync_api import expect
from tensorboard.compat.proto.event_pb2 import Event

from tests.support.browser import EXPORT_PATIENCE_MS
from tests.support.run_folders import log_events
from tests.support.tensorboard import TensorBoard, until

CNN = "cnn run/train"


def test_dark_mode_follows_tensorboards_own_switch(exported):
    tab = exported("differs/train")
    body = tab.ui.locator("body")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    tab.page.locator("app-header-dark-mode-toggle button").click()
    tab.page.get_by_role("menuitem", name="Dark").click()
    expect(body).to_have_css("background-color", "rgb(48, 48, 48)")
    assert tab.accessibility_faults() == []

    exported(CNN).pick(tab.tf, "block", "bn")
    for view in ("Trees", "Graph", "Names"):
        tab.role("tab", view).click()
        assert tab.accessibility_faults() == []


def test_the_keyboard_alone_exports_and_walks_both_trees(tab, fresh):
    def press(*keys):
        for key in keys:
            tab.page.keyboard.press(key)

    def tab_to(target):
        for _ in range(30):
            press("Tab")
            if target.evaluate("element => element.contains(document.activeElement)"):
                return
        pytest.fail("The Tab key does not get there.")

    tab.open(fresh("cnn run"))
    tab.role("combobox", "Run").focus()
    tab_to(tab.button("Export to ONNX"))
    press("Enter")
    tab.role("link", "Download model").wait_for(timeout=EXPORT_PATIENCE_MS)
    tab_to(tab.tf)
    press("ArrowRight", "ArrowRight", "ArrowDown")
    bn = tab.row(tab.tf, "bn")
    expect(bn).to_be_focused()
    assert [bn.get_attribute(f"aria-{key}") for key in ("level", "posinset", "setsize")] == ["2", "2", "3"]

    press("Tab")
    expect(tab.row(tab.onnx, "Conv")).to_be_focused()
    press("Enter")
    expect(tab.details.get_by_role("heading").first).to_have_text("block/conv/Conv")
    press("ArrowLeft", "ArrowLeft", "ArrowLeft")
    expect(tab.row(tab.onnx, "block")).to_be_focused()
    expect(tab.row(tab.onnx, "conv")).to_have_attribute("aria-expanded", "false")
    press("End")
    assert tab.highlighted(tab.tf)[0] == "logits"
    press("PageUp")
    expect(tab.row(tab.onnx, "block")).to_be_focused()
    press("Escape")
    assert tab.highlighted(tab.tf) == []
    press("/")
    expect(tab.role("searchbox")).to_be_focused()
    press("Shift+Tab", "ArrowRight")
    expect(tab.role("tab", "Graph")).to_have_attribute("aria-selected", "true")


def test_a_link_restores_the_run_and_the_selection(exported, window):
    tab = exported("gated/train")
    tab.pick(tab.onnx, "mixer", "expand")
    tab.page.wait_for_url(re.compile("expand"))
    link = tab.page.url

    other = window()
    other.page.goto(link)
    expect(other.role("combobox", "Run").locator(":checked")).to_have_text("gated/train")
    expect(other.onnx.locator(".selected")).to_have_accessible_name("expand")

    tab.choose(CNN)
    tab.page.wait_for_url(lambda url: "expand" not in url)
    tab.page.goto(link)
    expect(tab.onnx.locator(".selected")).to_have_accessible_name("expand")


def test_a_link_to_a_run_that_is_gone_says_so(tab, board):
    tab.page.goto(f"{board.url}#onnx_names&p.onnx_names.run=0123456789abcdef")
    expect(tab.main).to_contain_text("That run is not in the log folder")
    expect(tab.selected("Run")).to_have_text("Choose one…")
    tab.choose(CNN)
    expect(tab.row(tab.tf, "block")).to_be_visible()


def test_a_link_gives_the_same_picture_and_back_retraces_the_steps(exported, window):
    def picture(tab):
        graph = tab.role("region", "TensorFlow graph")
        expect(graph.locator(".selected .name")).to_have_text("bn")
        return graph.locator(".box .name").all_inner_texts(), tab.role("searchbox").input_value()

    tab = exported(CNN)
    tab.role("searchbox").fill("block")
    tab.page.wait_for_url(re.compile("search=block"))
    tab.role("tab", "Graph").click()
    tab.page.wait_for_url(re.compile("view=graph"))
    tab.role("region", "TensorFlow graph").get_by_role("button", name="Open block").click()
    tab.page.wait_for_url(re.compile(r"\.in="))
    tab.role("region", "TensorFlow graph").get_by_role("button", name=re.compile("^bn")).click()
    tab.page.wait_for_url(re.compile("bn"))
    other = window()
    other.page.goto(tab.page.url)
    assert picture(other) == picture(tab) == (["conv", "bn", "relu"], "block")

    tab.page.go_back()
    tab.page.go_back()
    expect(tab.role("region", "TensorFlow graph").locator(".box .name").last).to_have_text("logits")
    tab.page.go_back()
    expect(tab.role("tab", "Trees")).to_have_attribute("aria-selected", "true")
    tab.page.go_back()
    expect(tab.role("searchbox")).to_have_value("")


def test_the_settings_outlast_a_visit_to_another_of_tensorboards_tabs(tab):
    tab.open("flat/train").choose(CNN)
    tab.role("textbox", "Name of output logits").fill("a=b&c d")
    tab.page.wait_for_url(re.compile("rename"))
    for name in ("Graphs", "ONNX"):
        tab.page.get_by_role("tab", name=name).click()
    tab.errors[:] = [error for error in tab.errors if "onnx_names" in error]  # The others are those of Graphs.
    for _ in ("as it is", "after a reload"):
        assert "rename" in tab.page.url
        expect(tab.selected("Run")).to_have_text(CNN)
        expect(tab.role("textbox", "Name of output logits")).to_have_value("a=b&c d")
        tab.reload()


def test_it_works_behind_a_path_prefix_with_a_logdir_spec_and_the_python_loader(window, originals, tmp_path):
    spec = f"first:{originals / 'a run of scalars'},second:{originals / 'cnn run'}"
    with TensorBoard("--logdir_spec", spec, "--path_prefix", "/some/where", "--load_fast=false") as board:
        tab = window(board).open("second/train")
        assert tab.export() == "Exported and verified"
        assert tab.download(tmp_path).stat().st_size > 0
        assert tab.frame.evaluate("[...document.fonts].some(font => font.status === 'loaded')")
        tab.page.close()


def test_nothing_is_lost_at_900_pixels(exported, window):
    tab = exported(CNN, window(width=900, height=700))
    row = tab.pick(tab.tf, "block", "bn")
    for text in ("BatchNormalization", "fused into conv", "16"):
        expect(row.get_by_text(text, exact=True)).to_be_in_viewport(ratio=1)
    for control in (tab.role("checkbox", "Problems only"), tab.button("Cut here"), tab.row(tab.onnx, "Conv")):
        expect(control).to_be_in_viewport(ratio=1)
    for view in ("Trees", "Graph", "Names"):
        tab.role("tab", view).click()
        for part in ("html", "main", "aside"):
            assert tab.ui.locator(part).evaluate("element => element.scrollWidth <= element.clientWidth")


def test_an_empty_log_folder_says_how_to_fill_it(window, tmp_path):
    with TensorBoard("--logdir", tmp_path) as board:
        tab = window(board).open()
        expect(tab.role("main")).to_contain_text("No runs were found")
        tab.page.close()


def test_started_on_an_empty_folder_tensorboard_opens_on_the_scalars_that_arrive(window, tmp_path):
    with TensorBoard("--logdir", tmp_path, "--reload_interval", "1") as board:
        log_events(tmp_path / "run")
        board.run_id("run")
        tab = window(board)
        tab.page.goto(board.url)
        expect(tab.page.get_by_text("No dashboards are active")).to_be_visible()
        log_events(tmp_path / "run", Event(summary={"value": [{"tag": "loss", "simple_value": 1}]}))
        until(lambda: board.get("/data/plugins_listing")["onnx_names"]["enabled"])
        tab.page.locator("button.reload-button").click()
        expect(tab.page.get_by_role("tab", name="ONNX")).to_have_attribute("aria-selected", "false")
        expect(tab.page.get_by_role("tab", selected=True)).to_have_text(re.compile("Time Series|Scalars", re.I))
        tab.page.close()
