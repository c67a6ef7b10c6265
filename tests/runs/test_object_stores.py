"""What a look at a remote run costs, and what becomes of a connection that fails for a moment."""

import builtins
import errno
import itertools
import os

import pytest
import tensorflow as tf

from tb_onnx_names import runs
from tb_onnx_names.options import Options
from tests.support.object_store import ObjectStore, upload
from tests.support.run_folders import chosen, log_events, originals, save, select

KINDS = [
    ("epoch-{}.keras", None),
    ("epoch-{}.weights.h5", None),
    ("epoch-{}.h5", None),
    ("ckpt-{}", None),
    ("export/{}", "saved_model"),
]


@pytest.fixture
def store(monkeypatch):
    originals()
    return ObjectStore(monkeypatch)


def look(logs):
    return runs.describe(f"{logs}/fit/train", [logs])


@pytest.mark.parametrize("name, original", KINDS)
def test_listing_takes_a_few_requests_and_selecting_opens_only_the_chosen(fit, store, name, original):
    log_events(fit / "validation")
    costs = []
    for epochs in range(1, 4), range(4, 31):
        for epoch in epochs:
            save(fit / "kept" / name.format(epoch), original)
        logs = upload(fit.parent)
        look(logs).glance  # noqa: B018 (The first look reads the events.)
        store.requests.clear()
        assert look(logs).glance == "ready"
        costs.append(len(store.requests))
    assert costs[0] == costs[1] <= 16 and not store.opened

    with runs.one_look():
        run = look(logs)
        listed = {each.label: each.id for each in run.checkpoints()}
        assert (run.state, len(listed), run.default_id) == ("ready", 30, listed["kept/" + name.format(30)])
        assert store.opened and all(name.format(30) in url for url in store.opened)
        store.requests.clear()
        assert run.checkpoint(listed["kept/" + name.format(7)]).damage is None
        assert store.opened and all(name.format(7) in url for url in store.opened)


def test_weights_without_a_graph_stay_unopened(tmp_path, store):
    log_events(tmp_path / "logs/fit/train")
    for epoch in range(10):
        save(tmp_path / f"logs/fit/epoch-{epoch}.weights.h5")
    run = look(upload(tmp_path / "logs"))
    assert (run.glance, run.state, len(run.checkpoints()), store.opened) == ("no_graph", "no_graph", 10, set())


def test_a_folder_called_checkpoint_is_searched(fit):
    save(fit / "checkpoint/model.keras")
    assert chosen(upload(fit)) == "checkpoint/model.keras"


@pytest.mark.parametrize("name, original", [*KINDS[:2], *KINDS[3:]])
@pytest.mark.parametrize("lasts", [1, 1000], ids=["one request", "an outage"])
def test_a_failure_at_any_request_is_reported_as_one_and_forgotten(fit, store, name, original, lasts):
    for epoch in 1, 2:
        save(fit / name.format(epoch), original)
    (fit / "checkpoint").write_text('model_checkpoint_path: "ckpt-1"')
    right = "ckpt-1" if name == "ckpt-{}" else name.format(2)
    errors = [tf.errors.UnavailableError, tf.errors.FailedPreconditionError, tf.errors.DeadlineExceededError]
    for first, store.error in zip(itertools.count(), itertools.cycle(errors)):
        logs = upload(fit.parent)
        store.requests.clear()
        store.fails = range(first, first + lasts).__contains__
        try:
            assert chosen(f"{logs}/fit") == right
        except runs.Unreachable as error:
            assert "could not be reached" in str(error)
        has_failed, store.fails = len(store.requests) > first, lambda number: False
        assert chosen(f"{logs}/fit") == right
        if not has_failed:
            break
    assert first > 10


def test_the_tab_is_told_of_an_outage(fit, store):
    save(fit / "model.keras")
    logs = upload(fit.parent)
    store.fails = lambda number: True
    run = look(logs)
    assert (run.glance, run.state) == ("unreachable", "unreachable") and "Connection reset" in run.remedy
    for ask in run.checkpoints, run.outline, lambda: run.fingerprint(Options()):
        with pytest.raises(runs.Unreachable):
            ask()
    store.fails = lambda number: False
    assert look(logs).state == "ready"


@pytest.mark.parametrize("module, call", [(builtins, "open"), (os, "scandir"), (os, "stat")])
def test_a_network_drive_that_fails_is_no_damage_either(fit, monkeypatch, module, call):
    save(fit / "kept/model.weights.h5")
    real = getattr(module, call)

    def failing(path, *arguments, **keywords):
        if "kept" in str(path):
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return real(path, *arguments, **keywords)

    with monkeypatch.context() as patch, pytest.raises(runs.Unreachable):
        patch.setattr(module, call, failing)
        select(fit)
    assert chosen(fit) == "kept/model.weights.h5"
