"""Exports that take a while, and runs that change meanwhile."""

import shutil

from playwright.sync_api import expect

from tests.support.browser import EXPORT_PATIENCE_MS


def start_held_export(tab, run, gate):
    tab.open(run)
    expect(tab.role("textbox", "Name of input x")).to_be_visible(timeout=EXPORT_PATIENCE_MS)
    gate.touch()
    tab.button("Export to ONNX").click()
    expect(tab.role("progressbar")).to_have_attribute("aria-valuetext", "Converting ops to nodes…")


def test_an_export_shows_its_stage_survives_a_reload_and_makes_others_queue(tab, board, fresh, gate):
    held, other = fresh("gated"), fresh("unnamed")
    board.wait(board.post("preview", run=board.run_id(other)))
    start_held_export(tab, held, gate)
    expect(tab.button("Export to ONNX")).to_be_disabled()
    assert tab.accessibility_faults() == []
    tab.page.reload()
    expect(tab.status).to_contain_text("Converting ops to nodes…")

    tab.choose(other)
    tab.button("Export to ONNX").click()
    expect(tab.status).to_contain_text("Queued behind 1 job")
    gate.unlink()
    assert tab.outcome() == "Exported and verified"

    tab.choose(held)
    expect(tab.status).to_contain_text("Exported and verified")
    expect(tab.status).not_to_contain_text("from the cache")
    tab.export()
    expect(tab.status).to_contain_text("from the cache")


def test_a_cancelled_export_leaves_nothing_and_the_next_one_works(tab, fresh, gate):
    start_held_export(tab, fresh("gated"), gate)
    tab.button("Cancel").click()
    expect(tab.role("main")).to_contain_text("The export was cancelled.")
    expect(tab.role("link", "Download model")).to_have_count(0)
    gate.unlink()
    assert tab.export() == "Exported and verified"


def test_no_other_window_sees_an_export_or_can_cancel_it(tab, window, fresh, gate):
    run = fresh("gated")
    start_held_export(tab, run, gate)
    other = window().open(run)
    expect(other.status).to_contain_text("Ready to export")
    other.button("Export to ONNX").click()
    expect(other.status).to_contain_text("Queued")
    other.button("Cancel").click()
    expect(other.main).to_contain_text("The export was cancelled.")
    gate.unlink()
    assert tab.outcome() == "Exported and verified"


def test_a_reload_brings_new_runs_and_marks_an_export_out_of_date(tab, board, fresh, logs):
    run = fresh("cnn run")
    tab.open(run)
    tab.export()
    tab.pick(tab.tf, "pool")
    folder = (logs / run).parent
    shutil.copyfile(folder / "epoch-1.keras", folder / "epoch-10.keras")
    newcomer = fresh("unnamed")
    board.run_id(newcomer)

    tab.reload_data()
    expect(tab.role("main")).to_contain_text("Out of date")
    expect(tab.role("combobox", "Run")).to_contain_text(newcomer)
    expect(tab.role("combobox", "Checkpoint").locator(":checked")).to_have_text("epoch-10.keras (newest)")
    assert tab.highlighted(tab.tf) == ["pool"]
    tab.export("Export again")
    expect(tab.status).to_contain_text("epoch-10.keras")
    expect(tab.role("main")).not_to_contain_text("Out of date")


def test_a_checkpoint_that_was_picked_stays_while_training_writes_others(tab, fresh, logs):
    run = fresh("two models")
    tab.open(run)
    checkpoint = tab.role("combobox", "Checkpoint")
    checkpoint.select_option(label="best.keras")
    for name in "best.keras", "last.keras":
        ((logs / run).parent / name).touch()
        tab.reload_data()
        expect(checkpoint.get_by_role("option").nth(1)).to_have_text(name)
        expect(checkpoint.locator(":checked")).to_have_text("best.keras")


def test_a_reload_shows_the_layers_of_a_model_that_was_saved_over_the_old_one(tab, fresh, logs, originals):
    run = fresh("signatures")
    shutil.rmtree(logs / run / "export")
    shutil.copyfile(originals / "unnamed/model.keras", logs / run / "model.keras")
    tab.open(run)
    expect(tab.role("textbox", "Name of input input_layer")).to_be_visible(timeout=EXPORT_PATIENCE_MS)
    shutil.copyfile(originals / "cnn run/epoch-1.keras", logs / run / "model.keras")
    tab.reload_data()
    expect(tab.row(tab.tf, "pool")).to_be_visible()


def test_a_crashed_worker_is_reported_and_replaced(tab, board, fresh, gate):
    start_held_export(tab, fresh("gated"), gate)
    for worker in board.workers():
        worker.kill()
    expect(tab.role("alert")).to_be_visible()
    gate.unlink()
    assert tab.export() == "Exported and verified"
