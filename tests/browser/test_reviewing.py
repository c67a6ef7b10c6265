"""The trees, the graphs, the details, and what they show of an export that went wrong."""

import csv
import re

import keras
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.sample_runs import ODD_INPUT, ODD_LAYERS, ODD_RUN
from tests.support.networks import normal

CNN = "cnn run/train"


def run_snippet(tab, folder, monkeypatch, **feeds):
    """Runs what the copy button gives, as it is and then on other data. Returns the value of the second run."""
    tab.download(folder)
    tab.button("Copy snippet").click()
    expect(tab.button("Copied")).to_be_visible()
    monkeypatch.chdir(folder)
    code, variables = tab.clipboard(), {}
    exec(code, variables)
    assert variables["feeds"].keys() == feeds.keys()
    variables["feeds"] = feeds
    exec(code[code.index("value = session.run") :], variables)
    return variables["value"]


def test_rows_show_type_shape_parameters_and_fate(exported):
    tab = exported(CNN)
    tab.pick(tab.tf, "block")
    expect(tab.row(tab.tf, "conv")).to_have_text(re.compile(r"conv\s*Conv2D\s*batch×\w+×\w+×4\s*112\s*converted"))
    expect(tab.row(tab.tf, "bn")).to_contain_text("fused into conv")
    expect(tab.row(tab.tf, "drop")).to_contain_text("removed")

    tab.pick(tab.tf, "drop")
    expect(tab.details).to_contain_text("inference")
    assert tab.highlighted(tab.onnx) == []
    expect(tab.ui.locator(".ribbon")).to_have_count(0)


def test_selecting_on_either_side_reveals_and_connects_the_counterpart(exported):
    tab = exported(CNN)
    source = tab.pick(tab.tf, "block", "bn")
    assert tab.highlighted(tab.onnx) == ["Conv"]
    ends = [row.bounding_box() for row in (source, tab.row(tab.onnx, "Conv"))]
    ribbon = tab.ui.locator(".ribbon").bounding_box()
    assert ribbon["y"] == pytest.approx(min(end["y"] for end in ends), abs=3)
    assert ribbon["y"] + ribbon["height"] == pytest.approx(max(end["y"] + end["height"] for end in ends), abs=3)
    assert ribbon["x"] <= ends[0]["x"] + ends[0]["width"] < ends[1]["x"] <= ribbon["x"] + ribbon["width"]

    tab.row(tab.onnx, "Conv").click()
    assert {"convolution", "batchnorm/add_1"} <= set(tab.highlighted(tab.tf))
    expect(tab.ui.locator(".ribbon").first).to_be_visible()
    assert tab.accessibility_faults() == []


def test_a_counterpart_far_away_is_scrolled_into_view(exported):
    tab = exported("long")
    assert tab.tf.get_by_role("treeitem").count() < 60
    tab.pick(tab.tf, "step")
    tab.page.keyboard.press("End")
    tab.page.keyboard.press("ArrowUp")
    expect(tab.row(tab.tf, "step_119")).to_be_focused()
    for tree in (tab.tf, tab.onnx):
        expect(tab.row(tree, "step_119")).to_be_in_viewport()

    tab.role("tab", "Graph").click()
    graph = tab.role("region", "TensorFlow graph")
    expect(graph.locator(".selected")).to_be_in_viewport()
    graph.locator(".selected .box-body").press("Home")
    expect(graph.get_by_role("button", name=re.compile("^Cos"))).to_be_focused()
    expect(graph.locator(".selected")).to_be_in_viewport()


def test_search_filters_both_sides_by_name_and_by_type(exported):
    tab = exported(CNN)
    search = tab.role("searchbox")
    for text, scopes, nodes in [
        ("POOL", ["pool"], ["pool"]),
        ("block/relu", ["block", "relu"], ["block", "relu"]),
        ("BatchNormalization", ["block", "bn"], ["block", "conv", "Conv"]),
        ("(.*", [], []),
        ("", ["block", "drop", "pool", "logits"], ["block", "pool", "logits"]),
    ]:
        search.fill(text)
        assert (tab.labels(tab.tf), tab.labels(tab.onnx)) == (scopes, nodes)
    search.fill("bn")
    search.press("Enter")
    expect(tab.details.get_by_role("heading").first).to_have_text("block/bn")


def test_the_graph_view_draws_one_scope_on_both_sides_and_shares_the_selection(exported):
    tab = exported(CNN)
    tab.role("tab", "Graph").click()
    left, right = (tab.role("region", f"{side} graph") for side in ("TensorFlow", "ONNX"))
    expect(left.locator(".box .name")).to_have_text(["block", "drop", "pool", "logits"])
    expect(right.locator(".box .name")).to_have_text(["block", "pool", "logits"])
    expect(right.locator(".pill")).to_have_text(["image", "logits"])
    expect(right.locator(".edge")).to_have_count(4)

    left.get_by_role("button", name="Open block").click()
    left.get_by_role("button", name=re.compile("^bn")).click()
    expect(right.get_by_role("button", pressed=True)).to_contain_text("conv")
    assert tab.accessibility_faults() == []

    box, area = left.locator(".box").first, left.bounding_box()
    before = box.bounding_box()
    tab.page.mouse.move(area["x"] + 20, area["y"] + 100)
    tab.page.mouse.down()
    tab.page.mouse.move(area["x"] + 70, area["y"] + 100)
    tab.page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(before["x"] + 50)
    left.get_by_role("button", name="Zoom in").click()
    assert box.bounding_box()["width"] > before["width"]

    tab.role("tab", "Trees").click()
    assert (tab.highlighted(tab.tf), tab.highlighted(tab.onnx)) == (["bn"], ["Conv"])


def test_details_name_the_tensor_and_the_snippet_reads_it(exported, logs, tmp_path, monkeypatch):
    tab = exported(CNN)
    tab.pick(tab.tf, "block", "conv")
    expect(tab.details).to_contain_text("No ONNX tensor holds this value")
    expect(tab.details.get_by_role("listitem").filter(has_text="3×3×3×4")).to_contain_text("block/conv/kernel")
    expect(tab.button("Copy snippet")).to_have_count(0)

    tab.pick(tab.tf, "block", "bn")
    expect(tab.details).to_contain_text("Channels first (NCHW)")
    image = normal(2, 5, 7, 3)
    model = keras.saving.load_model(logs / "cnn run/epoch-2.keras")
    conv, bn, _ = model.get_layer("block").layers
    value = run_snippet(tab, tmp_path, monkeypatch, image=image)
    np.testing.assert_allclose(value, bn(conv(image), training=False), rtol=1e-4, atol=1e-5)

    tab.row(tab.onnx, "Conv").click()
    value = run_snippet(tab, tmp_path, monkeypatch, image=image)
    np.testing.assert_allclose(value, bn(conv(image), training=False), rtol=1e-4, atol=1e-5)
    expect(tab.details).to_contain_text("Channels first (NCHW)")

    tab.pick(tab.tf, "logits")
    value = run_snippet(tab, tmp_path, monkeypatch, image=image)
    np.testing.assert_allclose(value, model(image, training=False), rtol=1e-4, atol=1e-5)


def test_a_failed_verification_opens_on_the_first_scope_that_differs(tab, fresh):
    tab.open(fresh("differs"))
    tab.pick(tab.tf, "embed")
    tab.page.wait_for_url(re.compile("embed"))
    tab.page.reload()
    assert tab.export() == "Verification failed"
    expect(tab.role("alert")).to_contain_text("mixer/bessel")
    assert tab.highlighted(tab.tf) == ["bessel"]
    expect(tab.row(tab.tf, "bessel")).to_contain_text("first to differ")
    expect(tab.details).to_contain_text("Differs from TensorFlow")
    expect(tab.role("link", "Download model")).to_have_count(0)
    expect(tab.role("link", "Download mapping as JSON")).to_be_visible()
    assert tab.accessibility_faults() == []

    chart = tab.role("slider", "Error per scope")
    failed = chart.locator(".bar").evaluate_all("bars => bars.map(bar => bar.matches('.failed'))")
    assert failed == [False] * 3 + [True] * 4
    chart.press("ArrowLeft")
    assert tab.highlighted(tab.tf) == ["expand"]
    expect(tab.details).to_contain_text("Matches TensorFlow")

    tab.role("checkbox", "Problems only").check()
    assert tab.labels(tab.tf, ".scope") == ["mixer", "bessel", "project", "summary", "scores"]


def test_a_refused_export_marks_the_unsupported_ops(tab, fresh):
    tab.open(fresh("refused"))
    assert tab.export() == "Export refused"
    expect(tab.role("alert")).to_contain_text("mixer/zeta")
    expect(tab.tf.get_by_role("treeitem", selected=True)).to_contain_text(re.compile("Zeta.*unsupported"))
    tab.role("checkbox", "Problems only").check()
    assert tab.labels(tab.tf) == ["mixer", "zeta", "Zeta"]
    assert tab.accessibility_faults() == []


def test_the_review_of_names_gives_the_line_that_would_name_each(tab):
    tab.open("unnamed/train")
    expect(tab.role("textbox", "Name of input input_layer")).to_be_visible()
    tab.role("checkbox", "Problems only").check()
    assert tab.labels(tab.tf) == ["dense", "dense_1"]
    tab.ui.get_by_role("tab", name="Names").click()
    findings = tab.role("tabpanel").get_by_role("listitem")
    expect(findings.filter(has_text="input_layer")).to_contain_text("keras.Input(shape, name=")
    assert tab.accessibility_faults() == []
    findings.filter(has_text="input_layer").get_by_role("button", name="Rename it in the export").click()
    expect(tab.role("textbox", "Name of input input_layer")).to_be_focused()
    lines = "".join(findings.locator("pre").all_inner_texts())
    assert len(set(re.findall(r"your_name\w*", lines))) == findings.count()
    tab.button("dense_1").click()
    assert tab.highlighted(tab.tf) == ["dense_1"]
    expect(tab.details).to_contain_text("Dense(..., name=")

    tab.choose("long")
    tab.ui.get_by_role("tab", name="Names").click()
    expect(tab.role("tabpanel").get_by_role("heading")).to_have_text(
        ["Outside any scope 1", "Renamed to stay unique 119"]
    )
    expect(findings.last).to_contain_text("tf.name_scope(")


def test_odd_names_show_as_typed_everywhere(exported, tmp_path, monkeypatch):
    tab = exported(ODD_RUN)
    assert tab.outcome() == "Exported and verified"
    assert tab.role("combobox", "Run").locator(":checked").text_content() == ODD_RUN
    expect(tab.role("textbox", f"Name of input {ODD_INPUT}")).to_have_value(ODD_INPUT)
    for tree in (tab.tf, tab.onnx):
        assert tree.locator(".cell-name .name").all_inner_texts() == ODD_LAYERS
    for position, name in enumerate(ODD_LAYERS):
        tab.tf.get_by_role("treeitem").nth(position).click()
        assert tab.details.get_by_role("heading").first.inner_text() == name
        assert tab.highlighted(tab.onnx)[0] == name
        assert run_snippet(tab, tmp_path, monkeypatch, **{ODD_INPUT: normal(5, 3)}).shape == (5, 3)
        tab.role("searchbox").fill(name)
        assert tab.tf.locator(".cell-name .name").all_inner_texts() == [name]
        tab.role("searchbox").fill("")

    tab.tf.get_by_role("treeitem").nth(1).click()
    tab.page.wait_for_url(re.compile("amp"))
    tab.page.reload()
    expect(tab.details.get_by_role("heading").first).to_have_text(ODD_LAYERS[1])
    tab.role("tab", "Graph").click()
    expect(tab.role("navigation")).to_have_text("<script>net")
    assert tab.role("region", "ONNX graph").locator(".box .name").all_inner_texts() == ODD_LAYERS
    expect(tab.ui.locator("main img, main script")).to_have_count(0)
    with tab.download(tmp_path, "Download mapping as CSV").open(encoding="utf-8-sig") as table:
        cells = [cell for row in csv.reader(table) for cell in row]
    assert any("SUM(A1)" in cell for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)
