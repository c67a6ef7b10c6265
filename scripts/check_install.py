"""Installs the last commit from git, from its sdist and from its wheel, and tries the command and the tab of each.

Run it from the checkout: `.venv/bin/python -m scripts.check_install`. It takes some minutes and about 3 GB. The three
take turns in one new virtual environment outside the checkout, so that TensorFlow is installed only once.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import onnx
from playwright.sync_api import sync_playwright

from tests.support.browser import Tab, launch
from tests.support.tensorboard import TensorBoard

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command: str | Path, cwd: Path, path: str = os.environ["PATH"]) -> None:
    subprocess.run(command, cwd=cwd, env=os.environ | {"PATH": path}, check=True, stdout=subprocess.DEVNULL)


def export_in_the_tab(python: Path, logs: Path, file: Path) -> None:
    with mock.patch("sys.executable", str(python)):
        board = TensorBoard("--logdir", logs, cwd=file.parent, tensorflow=True)
    with board, sync_playwright() as playwright, Tab(launch(playwright), board) as tab:
        tab.open().export()
        with tab.page.expect_download() as download:
            tab.role("link", "Download model").click()
        download.value.save_as(file)


def main(scratch: Path) -> None:
    run("git", "clone", "--quiet", CHECKOUT, "clone", cwd=scratch)
    run(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=scratch)
    run(sys.executable, "-m", "venv", "venv", cwd=scratch)
    tools, logs = scratch / "venv/bin", scratch / "logs"
    (sdist,), (wheel,) = scratch.glob("dist/*.tar.gz"), scratch.glob("dist/*.whl")
    for kind, target in {"wheel": wheel, "sdist": sdist, "git": f"git+{CHECKOUT.as_uri()}"}.items():
        (folder := scratch / kind).mkdir()
        path = os.environ["PATH"] if kind == "git" else str(tools)  # only a checkout may need Node
        run(tools / "pip", "install", "--quiet", target, cwd=folder, path=path)
        run(tools / "tb-onnx-names", "demo", "--no-serve", "--logdir", logs, cwd=folder)
        run(tools / "tb-onnx-names", "export", logs / "cnn", "-o", "command.onnx", cwd=folder)
        export_in_the_tab(tools / "python", logs / "cnn", folder / "tab.onnx")
        onnx.checker.check_model(folder / "tab.onnx", full_check=True)
        if (folder / "tab.onnx").read_bytes() != (folder / "command.onnx").read_bytes():
            raise SystemExit(f"{kind}: the tab and the command gave different files")
        shutil.rmtree(logs / "cnn")  # the next install's demo trains it again
        run(tools / "pip", "uninstall", "--yes", "tb-onnx-names", cwd=folder)
        print(f"{kind}: the command and the tab give the same valid file", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
