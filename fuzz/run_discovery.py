"""Fuzzes run discovery with damaged files and odd folders: `python -m fuzz.run_discovery [CASES] [SEED]`.

Discovery runs inside TensorBoard's process, so anything but an ExportError is a finding: a crash and a hang above all.
A finding leaves its folder behind, and the folder's name holds the seed of the case.
"""

import faulthandler
import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.summary.writer.record_writer import RecordWriter

from tb_onnx_names import ExportError, runs
from tb_onnx_names.options import Options
from tests.support.run_folders import log, originals, save

CHECKPOINTS = {
    "epoch-{}.keras": "model.keras",
    "epoch-{}.weights.h5": "model.weights.h5",
    "whole-{}.h5": "model.h5",
    "old-{}.h5": "weights.h5",
    "ckpt-{}": "v1/ckpt",
    "export/{}": "saved_model",
    "unzipped-{}": "unzipped",
    "graph-{}.pbtxt": "graph.pbtxt",
    "ckpt-{}.meta": "v1/ckpt.meta",
    "checkpoint": "v1/checkpoint",
    "sharded.weights.json": "sharded.weights.json",
}
NAMES = ["train", "validation", "checkpoint", "a.keras", "a.index", "saved_model.pb", "onnx_names", "\udcff.h5", "a.pb"]
VALUES = [None, 0, -1, 1.5, True, "", "a/b", "\udcff", [], {}, [[]], ["a", 0, 0], {"class_name": "A", "config": []}]


def damaged(data: bytes, rng: random.Random) -> bytes:
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 4, 30])):
        at = rng.randrange(min(len(changed), rng.choice([200, 2000, 1 << 30])) + 1)
        if b"GCOL" in data and rng.random() < 0.3:
            at = data.index(b"GCOL") + rng.randrange(100)  # HDF5's heap of strings
        match rng.randrange(12):
            case 0:
                del changed[at:]
            case 1:
                changed[at:at] = rng.randbytes(rng.randrange(9))
            case 2 | 3:
                changed[at : at + 8] = rng.choice([b"\0", b"\xff"]) * 8
            case _:
                changed[at : at + 1] = rng.randbytes(1)
    return bytes(changed)


def damage_events(path: Path, rng: random.Random) -> None:
    """Keeps the checksums right, so that the damage reaches the readers of graphs."""
    records = list(RawEventFileLoader(str(path)).Load())
    with path.open("wb") as file:
        for record in records:
            RecordWriter(file).write(damaged(record, rng))


def damage_json(path: Path, rng: random.Random) -> None:
    model = holder = json.loads((originals() / "unzipped/config.json").read_text())
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        key = next((way for way in ("layers", "config") if way in holder and rng.random() < 0.8), key)
        if not isinstance(holder[key], dict | list) or not holder[key] or rng.random() < 0.15:
            holder[key] = rng.choice(VALUES)
            break
        holder = holder[key]
    path.write_text(json.dumps(model))


def lay_out(run: Path, rng: random.Random) -> None:
    event_file = log(run / rng.choice(["", "train"]), rng.choice(["keras", "v1", "traces"]))
    for name in rng.sample(list(CHECKPOINTS), rng.randrange(1, 4)):
        save(run / name.format(rng.randrange(3)), CHECKPOINTS[name])
    if rng.random() < 0.3:
        damage_events(event_file, rng)
    if rng.random() < 0.3:
        damage_json(rng.choice([run / "model.json", *run.glob("*/config.json")]), rng)
    for file in sorted(filter(Path.is_file, run.rglob("*"))):
        if rng.random() < 0.4:
            file.write_bytes(damaged(file.read_bytes(), rng))
    for _ in range(rng.randrange(4)):
        path = rng.choice([run, event_file.parent]) / rng.choice(NAMES)
        with suppress(OSError):
            rng.choice([path.touch, path.mkdir, lambda p=path: p.symlink_to(rng.choice([".", "..", *NAMES]))])()


def look_at(folder: Path) -> str:
    run = runs.describe(folder, [folder.parent], [folder.parent])
    json.dumps([run.remedy, run.graph, run.default_id, run.fingerprint(Options())])
    for name in None, *run.graphs:
        json.dumps(run.outline(name))
    for checkpoint in run.checkpoints():
        with suppress(ExportError):
            run.select(Options(), checkpoint.id)
    for source in folder, folder.parent, *folder.iterdir():
        for options in Options(), Options(untrained=True), Options(weights=str(source), signature="graph"):
            with suppress(ExportError):
                runs.select(source, options)
    return run.state


def main(cases: int = 3000, seed: int = 0) -> None:
    originals()
    faulthandler.enable()
    states: Counter[str] = Counter()
    for case in range(seed, seed + cases):
        logs = Path(tempfile.mkdtemp(prefix=f"fuzz-case-{case}-"))
        lay_out(logs / "run", random.Random(case))
        faulthandler.dump_traceback_later(20, exit=True)
        states[look_at(logs / "run")] += 1
        faulthandler.cancel_dump_traceback_later()
        shutil.rmtree(logs)
    print(f"{cases:,} folders, with no crash, hang or unexpected error: {dict(states)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
