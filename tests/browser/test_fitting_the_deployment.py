"""Choosing what to ship, and fitting the file to where it will run."""

import re
import shlex

import keras
import numpy as np
import onnx
import onnxruntime
from playwright.sync_api import expect

from tb_onnx_names.cli import main
from tests.browser.custom_layers import Autoencoder, Standardized
from tests.browser.sample_runs import log
from tests.browser.training import X, output_of
from tests.support.networks import chain, normal
from tests.support.run_folders import log_events

VERIFIED = "Exported and verified"


def copied_command(tab):
    tab.button("Copy as command").click()
    return tab.role("textbox", "Command").input_value()


def run_snippet(tab, file, text=""):
    code = tab.role("figure", "Snippet").locator("pre").inner_text().replace(file.name, file.as_posix())
    exec(code.replace('"", object', f'"{text}", object'), scope := {})
    return scope["value"]


def test_layout_type_and_metadata_reach_the_file_the_link_and_the_command(window, logs, tmp_path, monkeypatch):
    model = chain((4, 5, 3), keras.layers.Conv2D(2, 1, name="mask"))
    log(model, logs / "z deployed")
    tab = window().open("z deployed/train")
    assert tab.export() == VERIFIED
    tab.role("checkbox", "Channels first for x").check()
    expect(tab.model_link).to_have_count(0)
    tab.role("checkbox", "Channels first for mask").check()
    tab.role("combobox", "Type of x").select_option("uint8")
    tab.role("textbox", "Name of input x").fill("image")
    tab.add_name("Entries of the file", "no value", under="Metadata")
    expect(tab.role("alert")).to_contain_text("Write key=value")
    tab.add_name("Entries of the file", "labels=<b>cat, a=b")
    assert tab.export() == VERIFIED
    assert tab.accessibility_faults() == []

    other = window()
    other.page.goto(tab.page.url)
    file = other.download(tmp_path)
    images = np.random.default_rng(0).integers(0, 255, (2, 4, 5, 3), "uint8")
    (mask,) = onnxruntime.InferenceSession(file).run(None, {"image": images.transpose(0, 3, 1, 2)})
    np.testing.assert_allclose(mask.transpose(0, 2, 3, 1), model(images.astype("float32")), rtol=1e-4, atol=1e-3)
    assert {entry.key: entry.value for entry in onnx.load(file).metadata_props}["labels"] == "<b>cat, a=b"

    other.pick(other.tf, "mask")
    assert run_snippet(other, file).shape[1:] == (4, 5, 2)

    (tmp_path / "shell").mkdir()
    monkeypatch.chdir(tmp_path / "shell")
    words = [word for word in shlex.split(copied_command(other))[1:] if not re.search(r"^--import$|\.py$", word)]
    assert main(words) == 0
    assert (tmp_path / "shell" / file.name).read_bytes() == file.read_bytes()


def test_a_sub_model_or_a_method_is_chosen_from_the_signatures(tab, logs, tmp_path):
    model = Autoencoder(name="autoencoder")
    model(X)
    log_events(logs / "z parts")
    model.save(logs / "z parts/model.keras")
    signatures = tab.open("z parts").role("combobox", "Signature")
    expect(tab.selected("Signature")).to_have_text("call")
    signatures.select_option("encoder")
    assert tab.export() == VERIFIED
    np.testing.assert_allclose(output_of(tab.download(tmp_path)), model.encoder(X), atol=1e-6)

    signatures.select_option("generate")
    expect(tab.status).to_contain_text("“Inputs”")
    expect(signatures.get_by_role("option", name="encoder", exact=True)).to_have_count(1)
    tab.role("textbox", "Declare an input").wait_for()
    tab.add_name("Declare an input", "code=batch,2:float32")
    assert tab.export() == VERIFIED
    code = normal(3, 2)
    (generated,) = onnxruntime.InferenceSession(tab.download(tmp_path)).run(None, {"code": code})
    np.testing.assert_allclose(generated, model.generate(code), atol=1e-6)
    assert "--signature generate" in copied_command(tab)


def test_predict_and_call_are_a_choice_where_they_differ(tab, logs, tmp_path):
    model = Standardized(name="standardized")
    model(X)
    log_events(logs / "z predicts")
    model.save(logs / "z predicts/model.keras")
    tab.open("z predicts")
    assert tab.export() == VERIFIED
    expect(tab.selected("Signature")).to_have_text("predict")
    expect(tab.role("combobox", "Signature")).to_have_accessible_description(
        re.compile("different things.*“Signature”")
    )
    np.testing.assert_allclose(output_of(tab.download(tmp_path)), model.predict(X, verbose=0), atol=1e-6)
    tab.role("combobox", "Signature").select_option("call")
    tab.reload()
    assert tab.export() == VERIFIED
    np.testing.assert_allclose(output_of(tab.download(tmp_path)), model(X), atol=1e-6)


def test_a_refusal_offers_the_text_extensions(tab, logs, tmp_path):
    vectorize = keras.layers.TextVectorization(vocabulary=["good", "film"], output_sequence_length=3, name="tokens")
    model = keras.Sequential([keras.Input((1,), dtype="string", name="text"), vectorize])
    log_events(logs / "z text")
    model.save(logs / "z text/model.keras")
    tab.open("z text")
    assert tab.export() == "Export refused"
    expect(tab.status).to_contain_text("“Allow text extensions”")
    expect(tab.status).not_to_contain_text("--")
    tab.role("checkbox", "Allow text extensions").check()
    assert tab.export() == VERIFIED
    assert "--extensions" in copied_command(tab)

    tab.pick(tab.tf, "tokens")
    tokens = run_snippet(tab, tab.download(tmp_path), text="Good film!")
    expected = model(keras.ops.convert_to_tensor([["Good film!"]]))[0]
    np.testing.assert_array_equal(tokens[0], expected)

    # The snippet of a compared file registers the extensions too, though nobody ticked them.
    tab.download(logs / "z text")
    tab.role("checkbox", "Allow text extensions").click()
    tab.reload()
    tab.role("combobox", "ONNX file").select_option(index=1)
    assert tab.export("Compare with the run").endswith("matches the run")
    tab.pick(tab.tf, "tokens")
    tokens = run_snippet(tab, tab.download(tmp_path, "Download with names"), text="Good film!")
    np.testing.assert_array_equal(tokens[0], expected)
