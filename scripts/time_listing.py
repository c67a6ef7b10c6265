"""Times what the tab waits for before any export: listing 500 runs, and the outline of 20,000 ops.

Run it from the checkout: `python -m scripts.time_listing`.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tensorboard.compat.proto import event_pb2

from tb_onnx_names import runs
from tests.support.run_folders import graph_event, log, log_events, save


def report(what: str, work: Callable[[], object]) -> None:
    for look in "first look", "next look":
        start = time.process_time()
        work()
        print(f"{what}, {look}: {time.process_time() - start:.3f} s of CPU")


def main(logs: Path) -> None:
    scalar = event_pb2.Event(wall_time=1, step=1, summary={"value": [{"tag": "epoch_loss", "simple_value": 1}]})
    folders = [logs / f"fit/{number}/{part}" for number in range(250) for part in ("train", "validation")]
    for train, validation in zip(folders[::2], folders[1::2], strict=True):
        log(train)
        log_events(train, *[scalar] * 100)
        log_events(validation, *[scalar] * 100)
        for epoch in range(10):
            save(train.parent / f"checkpoints/epoch-{epoch}.keras")
    log_events(logs / "wide", graph_event(*[(f"b{n // 100}/l{n // 10}/op{n}", "Relu", "x") for n in range(20_000)]))
    log_events(logs / "long", *[scalar] * 1_000_000)

    report("500 runs", lambda: [runs.describe(folder, [logs]).state for folder in folders])
    report("outline of 20,000 ops", lambda: runs.describe(logs / "wide", [logs]).outline())
    report("a run of 1,000,000 events", lambda: runs.describe(logs / "long", [logs]).state)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
