"""Holding a run's ONNX files against it, and the time of each scope."""

import json
import re
import shutil

import keras
import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

from tests.browser.sample_runs import log
from tests.browser.training import X, output_of
from tests.support.networks import chain

COMPARE = "Compare with the run"
LAYERS = ["first", "second", "third"]


def three_layers():
    return chain((4,), *(keras.layers.Dense(4, "tanh", name=name) for name in LAYERS))


def write_nameless(model, path, spoiled=None, **saving):
    """The file that another converter might make of `three_layers`. `spoiled` is a layer with a wrong bias."""
    helper, nodes, weights, tensor = onnx.helper, [], [], "x"
    for number, name in enumerate(LAYERS):
        kernel, bias = model.get_layer(name).get_weights()
        for key, value in (f"w{number}", kernel), (f"b{number}", bias + np.float32(name == spoiled)):
            weights.append(onnx.numpy_helper.from_array(value, key))
        nodes.append(helper.make_node("Gemm", [tensor, f"w{number}", f"b{number}"], [f"g{number}"], f"gemm__{number}"))
        nodes.append(helper.make_node("Tanh", [f"g{number}"], [tensor := f"t{number}"], f"tanh__{number}"))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 4]) for name in ("x", tensor))
    graph = helper.make_graph(nodes, "theirs", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), path, **saving)


@pytest.fixture
def model():
    return three_layers()


@pytest.fixture
def folder(model, logs, request):
    folder = logs / f"x {request.node.name[5:40]}"
    log(model, folder, files=("epoch-1.keras",))
    return folder


def compare(tab, folder, file):
    tab.open(f"{folder.name}/train").role("combobox", "ONNX file").select_option(label=f"Compare {file}")
    return tab.export(COMPARE)


def test_a_file_that_matches_is_mapped_and_comes_back_with_its_names(tab, model, folder, tmp_path):
    write_nameless(model, folder / "theirs.onnx")
    assert compare(tab, folder, "theirs.onnx") == "theirs.onnx matches the run"
    expect(tab.status).to_contain_text("inferred from values")
    expect(tab.model_link).to_have_count(0)
    tab.pick(tab.tf, "second")
    assert tab.highlighted(tab.onnx) == ["second", "Gemm", "Tanh"]
    tab.role("searchbox").fill("gemm__2")
    expect(tab.onnx.get_by_role("treeitem", name="third")).to_be_visible()
    assert tab.accessibility_faults() == []

    tab.reload()
    named = tab.download(tmp_path, "Download with names")
    assert named.name.endswith("_theirs_named.onnx")
    assert [node.name for node in onnx.load(named).graph.node][2:4] == ["second/Gemm", "second/Tanh"]
    np.testing.assert_allclose(output_of(named), model(X), atol=1e-6)
    tab.button("Copy as command").click()
    expect(tab.role("textbox", "Command")).to_have_value(re.compile(r"^tb-onnx-names compare .*theirs\.onnx"))

    tab.role("combobox", "ONNX file").select_option(label="A new export")
    expect(tab.status).to_contain_text("Ready to export")
    expect(tab.role("link", "Download with names")).to_have_count(0)
    expect(tab.onnx).to_have_count(0)


def test_a_file_that_differs_opens_on_its_fault_and_goes_out_of_date_when_mended(tab, model, folder):
    write_nameless(model, folder / "theirs.onnx", spoiled="second")
    assert compare(tab, folder, "theirs.onnx") == "theirs.onnx differs from the run"
    expect(tab.role("list", "Findings").get_by_role("button")).to_have_text(["second"])
    expect(tab.details.get_by_role("heading", level=2)).to_have_text("second")
    tab.button("Adds").click()
    assert tab.labels(tab.tf)[0] == "second"
    assert tab.accessibility_faults() == []

    write_nameless(model, folder / "theirs.onnx")
    tab.reload_data()
    expect(tab.main).to_contain_text("Out of date")
    expect(tab.role("link", "Download with names")).to_have_count(0)
    assert tab.export("Compare again") == "theirs.onnx matches the run"


def test_a_file_of_another_checkpoint_is_told_so(tab, model, folder):
    write_nameless(model, folder / "last month.onnx")
    model.set_weights([weight + 0.25 for weight in model.get_weights()])
    model.save(folder / "epoch-2.keras")
    assert compare(tab, folder, "last month.onnx") == "last month.onnx differs from the run"
    expect(tab.role("list", "Findings")).to_contain_text("epoch-1.keras")
    assert tab.export("Compare with that checkpoint") == "last month.onnx matches the run"
    expect(tab.selected("Checkpoint")).to_have_text("epoch-1.keras")


def test_untrained_weights_give_way_to_the_checkpoint_that_a_file_holds(tab, model, folder):
    write_nameless(model, folder / "theirs.onnx")
    tab.open(f"{folder.name}/train").settle()
    tab.page.evaluate("location.hash += '&p.onnx_names.untrained=true'")
    expect(tab.role("checkbox", "Use untrained weights")).to_be_checked()
    tab.role("combobox", "ONNX file").select_option(label="Compare theirs.onnx")
    assert tab.export(COMPARE) == "theirs.onnx differs from the run"
    assert tab.export("Compare with that checkpoint") == "theirs.onnx matches the run"


def test_external_data_is_read_inside_the_log_folder_only(tab, model, folder, tmp_path):
    saving = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    write_nameless(model, folder / "split.onnx", **saving)
    assert compare(tab, folder, "split.onnx") == "split.onnx matches the run"
    shutil.move(folder / "weights", tmp_path / "weights")
    (folder / "weights").symlink_to(tmp_path / "weights")
    assert tab.export(COMPARE) == "Comparison refused"
    expect(tab.role("link", "Download with names")).to_have_count(0)
    expect(tab.status).not_to_contain_text(str(tmp_path))


def test_a_damaged_file_and_one_that_is_gone_are_refused(tab, folder):
    (folder / "cut.onnx").write_bytes(b"\x08\x07\x12")
    assert compare(tab, folder, "cut.onnx") == "Comparison refused"
    expect(tab.status).to_contain_text("cut.onnx' is not an ONNX model")
    (folder / "cut.onnx").unlink()
    assert tab.export(COMPARE) == "Comparison refused"
    expect(tab.status).to_contain_text("no longer in")
    expect(tab.selected("ONNX file")).to_have_text("A file that is gone")


def test_outputs_that_nothing_tells_apart_are_paired_by_the_names_that_the_user_types(tab, logs):
    x = keras.Input((4,), name="x")
    heads = {name: keras.layers.Dense(4, name=name)(x) for name in ("price", "demand")}
    log(keras.Model(x, heads), folder := logs / "x two heads")
    helper = onnx.helper
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 4]) for name in ("x", "a", "b")]
    nodes = [helper.make_node("Sin", ["x"], ["a"]), helper.make_node("Cos", ["x"], ["b"])]
    graph = helper.make_graph(nodes, "theirs", ports[:1], ports[1:])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), folder / "ab.onnx")

    assert compare(tab, folder, "ab.onnx") == "Comparison refused"
    expect(tab.status).to_contain_text("“Outputs”")
    tab.role("textbox", "Name of output price").fill("b")
    tab.role("textbox", "Name of output demand").fill("a")
    assert tab.export(COMPARE) == "ab.onnx differs from the run"
    assert tab.accessibility_faults() == []
    tab.button("Copy as command").click()
    expect(tab.role("textbox", "Command")).to_have_value(re.compile("--rename price=b --rename demand=a"))


def test_times_show_only_when_asked_for_and_sort_both_trees(window, logs):
    sizes = {"small": 4, "widen": 1500, "large": 1500, "last": 2}
    log(chain((4,), *(keras.layers.Dense(size, name=name) for name, size in sizes.items())), logs / "z timed")
    tab = window().open("z timed/train")
    expect(tab.role("combobox", "ONNX file")).to_have_count(0)
    tab.export()
    expect(tab.button("Time")).to_have_count(0)
    tab.role("checkbox", "Time each scope").check()
    assert tab.export() == "Exported and verified"
    assert tab.labels(tab.tf) == list(sizes)
    tab.button("Time").first.click()
    expect(tab.page).to_have_url(re.compile("sort=time"))

    other = window(width=900, dark=True)
    other.page.goto(tab.page.url)
    expect(other.button("Time").first).to_have_attribute("aria-pressed", "true")
    mapping = other.download(logs.parent, "Download mapping as JSON")
    times = {scope["path"]: scope["time_us"] for scope in json.loads(mapping.read_text())["scopes"]}
    assert other.labels(other.tf) == other.labels(other.onnx) == sorted(sizes, key=times.get, reverse=True)
    expect(other.row(other.tf, "large")).to_have_attribute("aria-description", re.compile(r"time [\d.]+ [µm]?s"))
    assert other.accessibility_faults() == []
