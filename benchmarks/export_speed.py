"""Keras's own ONNX export and ours, from a `.keras` file to an ONNX file."""

import statistics
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from benchmarks import measures
from benchmarks.harness import fresh, saved, table

MAIN = ("MobileNetV2", "EfficientNetB0", "ResNet-50", "ResNet-152v2", "BERT-base")
OTHERS = ("DenseNet121", "Xception", "ViT-S", "LSTM-GRU", "U-Net")
_STAGES = ("load", "convert", "optimize", "write", "verify")


@cache
def stock(folder: Path, name: str) -> measures.Cost:
    return fresh(measures.stock, saved(folder, name), folder / f"{name}-stock.onnx")


def compare(folder: Path, names: Sequence[str]) -> None:
    times, memory, stages, speeds = [], [], [], []
    for name in names:
        source, output = saved(folder, name), folder / f"{name}.onnx"
        theirs = stock(folder, name)
        checked, plain = (fresh(measures.ours, source, output, verify) for verify in (True, False))
        checked_peak = max(checked.peak, fresh(measures.ours_with_its_child, source, output))
        floor = fresh(measures.floor, source, folder / "floor.bin")
        times.append(
            [
                name,
                theirs.seconds,
                plain.seconds,
                theirs.seconds / plain.seconds,
                checked.seconds,
                theirs.seconds / checked.seconds,
            ]
        )
        memory.append(
            [
                name,
                theirs.peak / 1e9,
                plain.peak / 1e9,
                plain.peak / theirs.peak,
                checked_peak / 1e9,
                checked_peak / theirs.peak,
            ]
        )
        stages.append([name, *((checked.stages | plain.stages)[stage] for stage in _STAGES), floor.seconds])
        first, second, ratio = fresh(measures.inference, folder / f"{name}-stock.onnx", output)
        speeds.append([name, first * 1e3 if first else "does not load", second * 1e3, ratio or ""])

    for rows in times, memory:
        means = [statistics.geometric_mean(row[column] for row in rows) for column in (3, 5)]
        rows.append(["geometric mean", "", "", means[0], "", means[1]])
    table(
        "Export time, in seconds", ["model", "stock", "ours", "times faster", "ours, verified", "times faster"], times
    )
    table("Peak memory, in GB", ["model", "stock", "ours", "share", "ours, verified", "share"], memory)
    table("Our stages, and the floor, in seconds", ["model", *_STAGES, "floor"], stages)
    table("Inference in ONNX Runtime, in ms", ["model", "stock's file", "our file", "times faster"], speeds)


def growth(folder: Path) -> None:
    def row(what: str, small: str, large: str) -> list[object]:
        costs = [fresh(measures.ours, saved(folder, name), folder / "stack.onnx", False) for name in (small, large)]
        before, after = (cost.peak - cost.imports for cost in costs)
        seconds = [cost.seconds for cost in costs]
        return [what, *seconds, seconds[1] / seconds[0], before >> 20, after >> 20, after / before]

    table(
        "Ten times the size (memory is the peak above the imports)",
        ["from, to", "small, s", "large, s", "ratio", "small, MB", "large, MB", "ratio"],
        [
            row("200 layers, 2,000 layers", "stack-200-16", "stack-2000-16"),
            row("40 MB of weights, 400 MB", "stack-10-1000", "stack-10-3162"),
        ],
    )


def large(folder: Path) -> None:
    depth, width = 40, 3953
    source, weights = saved(folder, f"stack-{depth}-{width}"), 4 * depth * width * (width + 1)
    costs = {verify: fresh(measures.ours, source, folder / "large.onnx", verify) for verify in (False, True)}
    table(
        f"A model with {weights / 1e9:.1f} GB of weights",
        ["verified", "seconds", "peak, GB", "times its weights"],
        [
            ["yes" if verify else "no", cost.seconds, cost.peak / 1e9, cost.peak / weights]
            for verify, cost in costs.items()
        ],
    )
    for file in (source, *folder.glob("large.*")):
        file.unlink()
