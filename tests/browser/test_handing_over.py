"""Whenever "Download model" is offered, the file arrives, and is that of the checkpoint and settings on the screen."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
from playwright.sync_api import expect

import tb_onnx_names
from tests.browser.training import Training, X, output_of
from tests.support.networks import normal
from tests.support.tensorboard import TensorBoard

VERIFIED = "Exported and verified"


def test_the_newest_checkpoint_is_followed_through_an_export_and_a_reload(tab, training, tmp_path):
    tab.open(training.run).settle()
    training.save("epoch-2.keras")
    assert tab.export() == VERIFIED
    assert training.found_in(tab.download(tmp_path)) == ("epoch-2.keras", 0)
    training.save("epoch-3.keras")
    tab.reload()
    expect(tab.main).to_contain_text("Out of date")
    expect(tab.model_link).to_have_count(0)
    with tab.page.expect_download() as outdated:
        tab.button("Save the outdated file").click()
    assert training.found_in(outdated.value.path()) == ("epoch-2.keras", 0)
    assert tab.export("Export again") == VERIFIED
    assert training.found_in(tab.download(tmp_path)) == ("epoch-3.keras", 0)


def test_an_overwritten_checkpoint_is_out_of_date_in_every_window(tab, window, training, tmp_path):
    tabs = tab, window(), window()
    for each in tabs:
        assert each.open(training.run).export() == VERIFIED
    training.save("epoch-1.keras")
    tabs[0].reload_data()
    tabs[1].reload()
    assert training.found_in(tabs[2].download(tmp_path)) == ("epoch-1.keras", 0)
    for each in tabs:
        expect(each.main).to_contain_text("Out of date")
        expect(each.main).not_to_contain_text(VERIFIED)
        expect(each.model_link).to_have_count(0)
    tab.export("Export again")
    assert training.found_in(tab.download(tmp_path)) == ("epoch-1.keras", 1)


def test_another_checkpoint_offers_its_own_file_or_none(tab, training, tmp_path):
    training.save("epoch-3.keras")
    tab.open(training.run).export()
    third = tab.download(tmp_path)
    tab.pick_checkpoint("epoch-1.keras")
    expect(tab.model_link).to_have_count(0)
    tab.role("textbox", "Name of output score").fill("x")
    assert tab.export() == "Export refused"
    expect(tab.main).to_contain_text("The settings have changed")
    expect(tab.model_link).to_have_count(0)

    tab.role("textbox", "Name of output score").fill("")
    tab.export()
    first = tab.download(tmp_path)
    assert [training.found_in(file)[0] for file in (first, third)] == ["epoch-1.keras", "epoch-3.keras"]
    assert first.name.endswith("_epoch-1.onnx")
    tab.pick_checkpoint("epoch-3.keras")
    assert training.found_in(tab.download(tmp_path))[0] == "epoch-3.keras"


def test_each_window_keeps_its_own_export(tab, window, training, tmp_path):
    tabs = {"mine": tab, "theirs": window()}
    for name, each in tabs.items():
        each.open(training.run).role("textbox", "Name of output score").fill(name)
        each.export()
    for name, each in tabs.items():
        each.reload()
        assert onnx.load(each.download(tmp_path)).graph.output[0].name == name


def test_a_download_outlives_the_cache_and_a_restart(window, tmp_path):
    training = Training(tmp_path / "logs/fit")
    training.save("best.keras")
    external = Path(__file__).with_name("external_data.py")
    with TensorBoard("--logdir", tmp_path / "logs", "--onnx_names_import", external) as board:

        def downloaded():
            with zipfile.ZipFile(tab.download(tmp_path)) as archive:
                assert sorted(archive.namelist()) == ["model.mapping.json", "model.onnx", "model.onnx.data"]
                archive.extractall(tmp_path / "unpacked")
            return training.found_in(tmp_path / "unpacked/model.onnx")

        tab = window(board).open(training.run)
        tab.export()
        shutil.rmtree(board.cache)
        assert downloaded() == ("best.keras", 0)

        board.kill()
        tab.button("Copy as command").click()
        expect(tab.main).to_contain_text("does not answer")
        expect(tab.model_link).to_have_count(0)
        board.start()
        expect(tab.main).not_to_contain_text("does not answer")
        assert downloaded() == ("best.keras", 0)
        tab.page.close()
        tab.forgive_the_outage()


def test_the_newest_is_exported_after_the_callback_has_deleted_all_that_the_page_saw(tab, logs, tmp_path):
    model = Training(tmp_path / "unused").model
    model.compile("sgd", "mse")
    callback = tb_onnx_names.Callback(logs / "with a callback", keep=1)
    model.fit(X, normal(2, 2), callbacks=[callback], verbose=0)
    tab.open("with a callback").settle()
    model.fit(X, normal(2, 2), initial_epoch=1, epochs=5, callbacks=[callback], verbose=0)
    assert tab.export() == VERIFIED
    np.testing.assert_allclose(output_of(tab.download(tmp_path)), model(X), rtol=1e-4)

    model.fit(X, normal(2, 2), initial_epoch=5, epochs=6, callbacks=[callback], verbose=0)
    tab.add_name("End at", "hidden")
    expect(tab.status).to_contain_text("Ready to export")
    model.fit(X, normal(2, 2), initial_epoch=6, epochs=7, callbacks=[callback], verbose=0)
    tab.button("Copy as command").click()
    expect(tab.role("textbox", "Command")).to_be_visible()


def test_a_typed_cut_survives_add_as_output_and_a_visit_to_another_run(tab, fresh, tmp_path):
    run = fresh("gated")
    tab.open(run).export()
    tab.pick(tab.tf, "mixer", "expand")
    tab.add_name("Start at", "embed")
    tab.add_name("End at", "summary")
    tab.role("combobox", "Opset").select_option("15")
    tab.choose("cnn run/train")
    expect(tab.selected("Opset")).to_have_text("18")
    tab.choose(run)
    tab.pick(tab.tf, "hidden")
    assert tab.export("Add as output") == VERIFIED
    model = onnx.load(tab.download(tmp_path))
    assert [port.name for port in (*model.graph.input, *model.graph.output)] == ["embed", "summary", "hidden"]
    assert model.opset_import[0].version == 15
