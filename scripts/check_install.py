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

import onnx
from playwright.sync_api import sync_playwright

from tests.support.tensorboard import TensorBoard

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command: str | Path, cwd: Path, path: str = os.environ["PATH"]) -> None:
    subprocess.run(command, cwd=cwd, env=os.environ | {"PATH": path}, check=True, stdout=subprocess.DEVNULL)


def export_in_the_tab(python: Path, folder: Path) -> None:
    with TensorBoard("--logdir", folder / "logs/cnn", python=python, cwd=folder) as board, sync_playwright() as tools:
        page = tools.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(board.url + "#onnx_names")
        tab = page.frame_locator("iframe[src*=onnx_names]")
        tab.get_by_role("button", name="Export to ONNX").click()
        with page.expect_download() as download:
            tab.get_by_role("link", name="Download model").click()
        download.value.save_as(folder / "tab.onnx")


def main(scratch: Path) -> None:
    run("git", "clone", "--quiet", CHECKOUT, "clone", cwd=scratch)
    run(sys.executable, "-m", "build", "--outdir", "dist", "clone", cwd=scratch)
    run(sys.executable, "-m", "venv", "venv", cwd=scratch)
    tools = scratch / "venv/bin"
    (sdist,), (wheel,) = scratch.glob("dist/*.tar.gz"), scratch.glob("dist/*.whl")
    for kind, target in {"wheel": wheel, "sdist": sdist, "git": f"git+{CHECKOUT.as_uri()}"}.items():
        (folder := scratch / kind).mkdir()
        path = os.environ["PATH"] if kind == "git" else str(tools)  # only a checkout may need Node
        run(tools / "pip", "install", "--quiet", target, cwd=folder, path=path)
        run(tools / "tb-onnx-names", "demo", "--no-serve", "--logdir", "logs", cwd=folder)
        run(tools / "tb-onnx-names", "export", "logs/cnn", "-o", "command.onnx", cwd=folder)
        export_in_the_tab(tools / "python", folder)
        onnx.checker.check_model(folder / "tab.onnx", full_check=True)
        if (folder / "tab.onnx").read_bytes() != (folder / "command.onnx").read_bytes():
            raise SystemExit(f"{kind}: the tab and the command gave different files")
        run(tools / "pip", "uninstall", "--yes", "tb-onnx-names", cwd=folder)
        print(f"{kind}: the command and the tab give the same valid file", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
