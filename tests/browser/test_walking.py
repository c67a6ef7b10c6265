"""Finding one's way through flat and tangled models."""

import re

from playwright.sync_api import expect

BLOCK = "a_stage_with_a_name_that_is_far_too_long_for_any_row_block_15"


def graphs(tab):
    tab.role("tab", "Graph").click()
    return [tab.role("region", f"{side} graph") for side in ("TensorFlow", "ONNX")]


def box(graph, name):
    return graph.locator(".box").filter(has=graph.page.get_by_text(name, exact=True))


def test_a_layer_that_was_searched_for_is_marked_among_its_neighbours_on_both_sides(exported):
    def expect_it_among_its_neighbours():
        expect(left.locator(".linked .name")).to_have_text(f"{BLOCK}_BN")
        expect(right.locator(".linked .name")).to_have_text(f"{BLOCK}_conv")
        for graph in (left, right):
            expect(box(graph, f"{BLOCK}_conv")).to_be_in_viewport()
            expect(box(graph, f"{BLOCK}_tanh")).to_be_in_viewport()

    tab = exported("flat/train")
    tab.role("searchbox").fill("block_15_BN")
    left, right = graphs(tab)
    expect_it_among_its_neighbours()
    assert left.locator(".box").count() == 81

    box(left, f"{BLOCK}_BN").get_by_role("button", name="Open").press("Enter")
    expect(tab.role("navigation")).to_contain_text(f"{BLOCK}_BN")
    expect(left.locator(".box-body").first).to_be_focused()
    tab.page.keyboard.press("Escape")
    expect_it_among_its_neighbours()
    expect(left.locator(".selected .box-body")).to_be_focused()
    tab.page.keyboard.press("ArrowDown")
    expect(left.locator(".selected .name")).to_have_text(f"{BLOCK}_tanh")
    tab.page.keyboard.press("Escape")
    expect(left.locator(".selected")).to_have_count(0)

    box(left, f"{BLOCK}_tanh").hover()
    tab.page.mouse.wheel(0, -100_000)
    expect(box(left, "stem_BN")).to_be_in_viewport()


def test_a_search_does_not_hide_the_counterpart_of_the_selection(exported):
    tab = exported("flat/train")
    tab.role("searchbox").fill("_BN")
    assert tab.labels(tab.onnx) == ["stem_BN"]
    tab.pick(tab.tf, BLOCK.replace("15", "2") + "_BN")
    assert tab.highlighted(tab.onnx) == ["Conv"]
    tab.page.keyboard.press("Tab")
    expect(tab.onnx.get_by_role("treeitem", selected=True)).to_be_focused()


def test_a_long_name_keeps_its_end(exported):
    tab = exported("flat/train")
    name = tab.tf.locator(".cell-name .name").nth(2)
    frame, text = name.bounding_box(), name.locator("bdi").bounding_box()
    assert text["width"] > frame["width"]
    assert abs(text["x"] + text["width"] - frame["x"] - frame["width"]) < 1


def test_every_input_is_drawn_and_found_and_a_dropout_is_connected(exported):
    tab = exported("tangled/train")
    tab.role("searchbox").fill("feature_n")
    assert tab.labels(tab.tf)[0] == tab.labels(tab.onnx)[0] == "join"
    expect(tab.tf).to_contain_text("feature_n")
    tab.role("searchbox").fill("")

    left, _ = graphs(tab)
    expect(left.locator(".model-port")).to_have_count(15)
    expect(left.locator(".edge")).to_have_count(14 + 6)
    tops = [box(left, name).bounding_box()["y"] for name in ("join", "shared", "drop", "score")]
    assert tops == sorted(set(tops))


def test_the_charts_arrow_keys_pass_a_shared_layer(exported):
    chart = exported("tangled/train").role("slider", "Error per scope")
    for position in range(2, int(chart.get_attribute("aria-valuemax")) + 1):
        chart.press("ArrowRight")
        expect(chart).to_have_attribute("aria-valuenow", str(position))
    expect(chart).to_have_attribute("aria-valuetext", re.compile("^score"))
