"""A real worker is killed, stopped and starved. Each time the error is clear, and the next export works."""

import itertools
import resource
import shutil
import signal

import psutil
import pytest

from tb_onnx_names.plugin.jobs import MAX_WAITING
from tests.support.run_folders import log, save
from tests.support.tensorboard import TensorBoard, until

_counter = itertools.count()


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    logs = tmp_path_factory.mktemp("faults")
    log(logs / "fit/train")
    save(logs / "fit/last.keras")
    return logs


@pytest.fixture(scope="module")
def board(logs):
    with TensorBoard("--logdir", logs) as board:
        yield board


def start(board, route="export", **options):
    """A job that is not in the cache."""
    return board.post(route, run=board.run_id("fit/train"), rename={"x": f"x{next(_counter)}"}, **options)


def warm_worker(board):
    job = board.wait(start(board))
    assert job["state"] == "done", job
    return min(board.workers(), key=psutil.Process.create_time)


def running(board, job):
    return board.wait(job, lambda job: job["state"] == "running")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_queue_shows_places_takes_cancels_and_is_bounded(board):
    worker = warm_worker(board)
    cached = board.export("fit/train")
    worker.suspend()
    first = running(board, start(board))
    waiting = [start(board) for _ in range(MAX_WAITING)]
    assert [job["position"] for job in waiting] == list(range(1, MAX_WAITING + 1))
    assert "waiting already" in start(board)["error"]
    assert board.post("export", **cached["request"])["state"] == "done"

    assert {board.post("cancel", job=job["id"])["state"] for job in waiting[:-1]} == {"cancelled"}
    assert board.get("job", job=waiting[-1]["id"], seen=waiting[-1]["revision"])["position"] == 1
    assert board.post("cancel", job=first["id"])["state"] == "cancelled"
    worker.resume()
    assert board.wait(waiting[-1])["state"] == "done"
    assert board.get("job", job=first["id"])["state"] == "cancelled"
    assert board.workers() == [worker]


def test_a_full_disk_leaves_nothing_behind(board):
    worker = warm_worker(board)
    before = sorted(board.cache.rglob("model*"))
    worker.rlimit(resource.RLIMIT_FSIZE, (200, resource.RLIM_INFINITY))
    job = board.wait(start(board))
    worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert "Cannot write" in job["error"]
    assert str(board.cache) not in job["error"]
    assert sorted(board.cache.rglob("model*")) == before
    assert warm_worker(board) == worker


def test_the_cache_may_be_deleted_at_any_time(board):
    warm_worker(board)
    shutil.rmtree(board.cache)
    warm_worker(board)


def test_a_killed_worker_is_reported_and_replaced(board):
    worker = warm_worker(board)
    worker.suspend()
    job = running(board, start(board))
    worker.kill()
    assert "worker was killed" in board.wait(job)["error"]
    assert warm_worker(board) != worker


def test_a_worker_without_memory_is_reported_and_the_next_export_works(board):
    worker = warm_worker(board)
    worker.rlimit(resource.RLIMIT_AS, (worker.memory_info().vms + 2**28, resource.RLIM_INFINITY))
    job = board.wait(start(board, shapes={"x": "4000000, 3"}))
    assert job["state"] == "failed"
    assert "memory" in job["error"].lower(), job["error"]
    warm_worker(board)


def test_a_preview_passes_a_stuck_export_which_a_cancel_then_ends(board):
    worker = warm_worker(board)
    worker.suspend()
    export = running(board, start(board))
    assert board.wait(start(board, "preview"))["state"] == "done"
    assert board.post("cancel", job=export["id"])["state"] == "cancelled"
    until(lambda: is_gone(worker))


def test_a_hung_worker_is_stopped_and_none_outlives_tensorboard(logs):
    with TensorBoard("--logdir", logs, "--onnx_names_timeout", 10) as board:
        worker = warm_worker(board)
        worker.suspend()
        assert "--onnx_names_timeout" in board.wait(start(board))["error"]
        assert is_gone(worker)

        worker = warm_worker(board)
        # Stopped, it cannot even notice that its pipe has closed.
        worker.suspend()
        children = psutil.Process(board.process.pid).children()
        board.process.send_signal(signal.SIGKILL)
        until(lambda: all(map(is_gone, children)))
