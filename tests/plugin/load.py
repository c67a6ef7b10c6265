"""Clients export, cancel, poll and download while the worker is killed again and again.

python -m tests.plugin.load [SECONDS] [CLIENTS]
"""

import json
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime
import psutil

from tests.support.run_folders import log
from tests.support.tensorboard import TensorBoard, until

X = np.arange(6, dtype="float32").reshape(2, 3)
RUNS = 4
WORK_SECONDS = 3
"""How long each worker may work. Counted from its first export, or none would get past importing TensorFlow."""


def make_runs(logs):
    """Returns what Keras computes for each run."""
    import keras

    expected = {}
    for index in range(RUNS):
        keras.utils.set_random_seed(index)
        layers = [keras.layers.Dense(40, name="hidden"), keras.layers.Dense(1, name="score")]
        model = keras.Sequential([keras.Input((3,), name="x"), *layers], name="net")
        log(logs / f"run{index}/train")
        model.save(logs / f"run{index}/last.keras")
        expected[f"run{index}/train"] = model(X).numpy()
    return expected


def client(board, expected, seed, stop, worked):
    rng, counts = random.Random(seed), Counter()
    while not stop.is_set():
        name = rng.choice(sorted(expected))
        # Few names repeat and so come from the cache. Each proves that the download is this job's.
        output = f"y{rng.randrange(2 if rng.random() < 0.3 else 10**9)}"
        job = board.post("export", run=board.run_id(name), rename={"score": output})
        if rng.random() < 0.25:
            time.sleep(rng.random() / 2)
            job = board.post("cancel", job=job["id"])
        job = board.wait(job)
        counts["cached" if job["cached"] else job["state"]] += 1
        if job["state"] == "failed":
            assert "worker was killed" in job["error"], job["error"]
        elif job["state"] == "done":
            if not job["cached"]:
                worked.set()
            with board.open(job["downloads"][0]["url"]) as response:
                model = response.read()
            if response.status == 404:
                # The cache had lost it, and the worker that made it again was killed.
                assert b"worker was killed" in model
                counts["downloads failed by a kill"] += 1
                continue
            assert len(model) == job["downloads"][0]["bytes"]
            got = onnxruntime.InferenceSession(model).run([output], {"x": X})[0]
            np.testing.assert_allclose(got, expected[name], atol=1e-5)
            counts["downloads checked"] += 1
    return counts


def killer(board, stop, worked):
    kills = 0
    while not stop.is_set():
        if worked.wait(0.1) and not stop.wait(WORK_SECONDS):
            for worker in board.workers():
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
                    kills += 1
            time.sleep(1)
            worked.clear()
    return kills


def other_tabs(board, stop):
    seconds = []
    while not stop.wait(0.1):
        for route in ("/data/plugins_listing", "/data/plugin/scalars/tags"):
            begun = time.monotonic()
            with board.open(route) as response:
                assert response.status == 200
            seconds.append(time.monotonic() - begun)
    return seconds


def run(seconds, clients=20):
    with tempfile.TemporaryDirectory() as folder:
        expected = make_runs(Path(folder))
        with TensorBoard("--logdir", folder) as board, ThreadPoolExecutor(clients + 2) as pool:
            assert board.export("run0/train")["state"] == "done"
            server = psutil.Process(board.process.pid)
            files, threads, memory = server.num_fds(), server.num_threads(), server.memory_info().rss

            stop, worked = threading.Event(), threading.Event()
            kills, delays = pool.submit(killer, board, stop, worked), pool.submit(other_tabs, board, stop)
            tallies = [pool.submit(client, board, expected, seed, stop, worked) for seed in range(clients)]
            time.sleep(seconds)
            stop.set()
            counts = sum((tally.result() for tally in tallies), Counter())

            assert board.export("run0/train", opset=17)["state"] == "done"
            until(lambda: server.num_fds() <= files + 2 and server.num_threads() <= threads + 2, 20)
            # One worker, no zombie, and no workspace but that worker's.
            assert len(board.workers()) == 1
            assert all(child.status() != psutil.STATUS_ZOMBIE for child in server.children())
            assert len({path.stem for path in (board.cache / "tb-onnx-names/work").iterdir()}) == 1
            assert "Traceback" not in board.log, board.log
            return dict(counts) | {
                "workers killed": kills.result(),
                "other tabs, median seconds": statistics.median(delays.result()),
                "other tabs, worst seconds": max(delays.result()),
                "open files gained": server.num_fds() - files,
                "threads gained": server.num_threads() - threads,
                "megabytes gained": (server.memory_info().rss - memory) / 1e6,
            }


if __name__ == "__main__":
    print(json.dumps(run(*map(int, sys.argv[1:] or [120])), indent=2))
