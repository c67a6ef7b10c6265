"""The same export through the command from a cold start, and through the tab from click to download."""

import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import onnx
from playwright.sync_api import sync_playwright

from benchmarks.export_speed import stock
from benchmarks.harness import clocked, fresh, saved, table
from tests.support.browser import Tab, launch
from tests.support.tensorboard import TensorBoard

_STOCK_COMMAND = """
import sys, keras
model = keras.saving.load_model(sys.argv[1], compile=False)
model._called = True
model.export(sys.argv[2], format="onnx")
"""


def command(folder: Path) -> None:
    def run(*arguments: object) -> float:
        return clocked(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)

    def row(name: str) -> list[object]:
        source, output = saved(folder, name), folder / "command.onnx"
        theirs = run("-c", _STOCK_COMMAND, source, folder / "command-stock.onnx")
        plain, checked = (
            run("-m", "tb_onnx_names", "export", source, "-o", output, *flags) for flags in (["--no-verify"], [])
        )
        return [
            name,
            theirs,
            plain,
            checked,
            run("-m", "tb_onnx_names", "map", output),
            run("-m", "tb_onnx_names", "map", source),
        ]

    header = ["model", "stock script", "export --no-verify", "export", "map model.onnx", "map model.keras"]
    table("The command from a cold start, imports included, in seconds", header, map(row, ["MobileNetV2", "ResNet-50"]))
    print(f"\n`--help` takes {run('-m', 'tb_onnx_names', '--help'):.2f} s.")


def tab(folder: Path) -> None:
    logs, names = folder / "my logs", ("ResNet-50", "U-Net")
    for name in names:
        if not (folder / "fitted" / f"{name} run").exists():
            fresh(_fit, saved(folder, name), folder / "fitted" / f"{name} run")
    shutil.rmtree(logs, ignore_errors=True)
    shutil.copytree(folder / "fitted", logs)
    theirs = {name: stock(folder, name).seconds for name in names}
    with TensorBoard("--logdir", logs) as board, sync_playwright() as playwright:
        page = Tab(launch(playwright), board).open(f"{names[-1]} run/train")
        seconds = {name: _click_to_download(page, f"{name} run/train", folder) for name in reversed(names)}
        header = ["model", "stock", "the tab, verified", "times faster"]
        table(
            "From click to download, in seconds",
            header,
            [[n, theirs[n], seconds[n], theirs[n] / seconds[n]] for n in names],
        )

        run = board.run_id("ResNet-50 run/train")
        board.wait(board.post("export", run=run, verify=False))
        times = []
        for seed in (1, 2, 3):
            shutil.copy(saved(folder, "ResNet-50", seed), logs / "ResNet-50 run" / f"epoch-{seed + 1}.keras")
            times.append(clocked(_export_again, board, run, f"epoch-{seed + 1}.keras"))
        again = statistics.median(times)
        row = [theirs["ResNet-50"], again, theirs["ResNet-50"] / again]
        table(
            "ResNet-50 at another checkpoint in the warm worker, unverified, in seconds",
            ["stock", "the tab", "times faster"],
            [row],
        )


def _fit(source: Path, logdir: Path) -> None:
    import keras
    import numpy as np

    model = keras.saving.load_model(source)
    x = np.random.default_rng(0).normal(size=(2, *(size or 32 for size in model.input.shape[1:]))).astype(np.float32)
    model.compile(keras.optimizers.SGD(1e-4), "mse")
    callbacks = [
        keras.callbacks.TensorBoard(str(logdir)),
        keras.callbacks.ModelCheckpoint(logdir / "epoch-{epoch}.keras"),
    ]
    model.fit(x, np.zeros_like(model(x)), callbacks=callbacks, verbose=0)


def _click_to_download(tab: Tab, name: str, folder: Path) -> float:
    tab.choose(name)
    tab.board.wait(tab.board.post("preview", run=tab.board.run_id(name)))  # A user looks at the scopes first.

    def click() -> None:
        tab.button("Export to ONNX").click()
        # This looks at every frame. Playwright's `expect` pauses ever longer between looks, by up to a second.
        tab.frame.wait_for_function("document.body.textContent.includes('Exported and verified')", polling="raf")
        files.append(tab.download(folder))

    files: list[Path] = []
    seconds = clocked(click)
    onnx.checker.check_model(files[0])
    return seconds


def _export_again(board: TensorBoard, run: str, checkpoint: str) -> None:
    job = board.wait(board.post("export", run=run, verify=False))
    assert (job["state"], job["cached"], job["checkpoint"]) == ("done", False, checkpoint), job
