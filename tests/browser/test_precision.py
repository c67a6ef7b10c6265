"""Smaller files: the precision, its budget and its sample."""

import re

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from playwright.sync_api import expect

import tb_onnx_names
from tests.browser.sample_runs import log
from tests.support.networks import chain, normal

LAYERS = ["first", "second", "score"]
ROWS = normal(200, 64)


@pytest.fixture
def model():
    keras.utils.set_random_seed(0)
    return chain((64,), *(keras.layers.Dense(128, "relu" if name != "score" else None, name=name) for name in LAYERS))


def error_of(file, model):
    unseen = normal(100, 64, seed=5)
    (output,), wanted = onnxruntime.InferenceSession(file).run(None, {"x": unseen}), model(unseen).numpy()
    return np.linalg.norm(output - wanted) / np.linalg.norm(wanted)


def precision_of(tab, label):
    return tab.row(tab.tf, label).locator(".cell-precision")


def test_float16_shows_its_gains_and_a_scope_can_be_kept_in_float(tab, model, logs, tmp_path):
    log(model, logs / "z half")
    tab.open("z half/train").export()
    expect(tab.role("textbox", "Largest error")).to_have_count(0)
    expect(tab.tf.locator(".cell-precision")).to_have_count(0)
    float_bytes = tab.download(tmp_path).stat().st_size

    tab.role("combobox", "Precision").select_option("float16")
    expect(tab.model_link).to_have_count(0)
    assert tab.export() == "Exported and verified, as float16"
    file = tab.download(tmp_path)
    assert file.name.endswith("_float16.onnx") and 0 < error_of(file, model) < 0.01
    gains = tab.role("region", "Beside the float file")
    expect(gains).to_contain_text(f"{float_bytes / file.stat().st_size:.1f}× smaller")
    expect(gains).to_contain_text(re.compile(r"Time[\d.]+ [µm]?s.*float's [\d.]+ [µm]?s.*of 0.01 allowed"))
    expect(precision_of(tab, "second")).to_contain_text("float16")

    expect(tab.row(tab.tf, "second")).to_have_attribute("aria-description", re.compile("added error"))

    tab.pick(tab.tf, "second")
    tab.export("Keep in float")
    expect(precision_of(tab, "second")).to_have_text("float32")
    expect(tab.button("Keep in float")).to_be_disabled()
    assert tab.accessibility_faults() == []
    tab.reload()
    types = {each.name: each.data_type for each in onnx.load(tab.download(tmp_path)).graph.initializer}
    assert (types["first/kernel"], types["second/kernel"]) == (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT)
    tab.button("Copy as command").click()
    expect(tab.role("textbox", "Command")).to_have_value(re.compile("--precision float16 --keep-float second"))


def test_int8_takes_the_logged_sample_and_goes_out_of_date_with_it(tab, model, logs, tmp_path):
    tb_onnx_names.log_model(model, logs / "z int8", step=1, sample=ROWS)
    tab.open("z int8")
    expect(tab.selected("Sample")).to_have_text("Generated inputs")
    tab.role("combobox", "Precision").select_option("int8")
    expect(tab.selected("Sample")).to_have_text("onnx_names/sample.npz")
    budget = tab.role("textbox", "Largest error")
    budget.fill("little")
    expect(budget).to_have_accessible_description(re.compile("such as 0.01 or 1%"))
    assert tab.export() == "Export refused"
    budget.fill("5%")
    assert tab.export() == "Exported and verified, as int8"
    expect(tab.role("region", "Beside the float file")).to_contain_text(re.compile("of 0.05 allowed.* of the sample"))
    file = tab.download(tmp_path)
    assert error_of(file, model) < 0.05 * 1.25
    tab.button("Copy as command").click()
    expect(tab.role("textbox", "Command")).to_have_value(re.compile(r"--max-error 0.05 --sample .*sample\.npz"))

    np.savez(logs / "z int8/onnx_names/sample.npz", x=ROWS * 3)
    tab.reload_data()
    expect(tab.main).to_contain_text("Out of date")
    expect(tab.model_link).to_have_count(0)
    before = file.read_bytes()
    tab.export("Export again")
    assert tab.download(tmp_path).read_bytes() != before


def test_a_sample_that_does_not_fit_or_holds_a_pickle_is_refused(tab, model, logs):
    log(model, logs / "z unfit")
    np.savez(logs / "z unfit/narrow.npz", x=ROWS[:, :3])
    np.savez(logs / "z unfit/pickled.npz", x=np.array([{"a": 1}], object))
    tab.open("z unfit/train").role("combobox", "Precision").select_option("int8")
    expect(tab.role("complementary")).to_contain_text("Without a sample, only the weights")
    for name in "narrow.npz", "pickled.npz":
        tab.role("combobox", "Sample").select_option(label=name)
        assert tab.export() == "Export refused"
        expect(tab.status).not_to_contain_text(re.compile("--|fault of its own"))


def test_long_work_counts_its_steps_and_can_be_cancelled(tab, model, logs, gate):
    log(model, logs / "z slow")
    np.savez(logs / "z slow/rows.npz", x=ROWS)
    tab.open("z slow/train").role("combobox", "Precision").select_option("int8")
    tab.role("combobox", "Sample").select_option(label="rows.npz")
    gate.touch()
    tab.button("Export to ONNX").click()
    expect(tab.role("progressbar")).to_have_attribute("aria-valuetext", re.compile(r"ranges of the sample… 1 of \d+"))
    tab.button("Cancel").click()
    expect(tab.main).to_contain_text("The export was cancelled.")
    expect(tab.model_link).to_have_count(0)
    gate.unlink()
    assert tab.export() == "Exported and verified, as int8"
