"""Follows docs/tutorial.md in a new virtual environment, from a wheel, and takes its pictures.

Run it from the checkout: `.venv/bin/python -m scripts.follow_tutorial`. It takes some minutes and about 3 GB.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

from playwright.sync_api import expect, sync_playwright

from scripts.check_install import CHECKOUT, run
from scripts.tab_screenshots import WINDOW, save
from tests.support.browser import EXPORT_PATIENCE_MS, Tab, launch
from tests.support.doc_blocks import blocks
from tests.support.tensorboard import TensorBoard

_HEIGHT = 620


def install(scratch: Path) -> Path:
    """Returns the folder of the new environment's programs."""
    run(sys.executable, "-m", "build", "--outdir", "dist", CHECKOUT, cwd=scratch)
    run(sys.executable, "-m", "venv", "venv", cwd=scratch)
    (wheel,) = scratch.glob("dist/*.whl")
    run(scratch / "venv/bin/pip", "install", "--quiet", wheel, cwd=scratch)
    return scratch / "venv/bin"


def export_in_the_tab(python: Path, folder: Path) -> Path:
    with mock.patch("sys.executable", str(python)):
        board = TensorBoard("--logdir", "logs", cwd=folder, tensorflow=True)
    window = WINDOW | {"height": _HEIGHT}
    with board, sync_playwright() as playwright, Tab(launch(playwright), board, **window) as tab:
        board.run_id("lines/train")
        tab.page.goto(board.url)
        tab.page.get_by_role("tab", name="ONNX").click()
        expect(tab.role("textbox").first).to_be_visible(timeout=EXPORT_PATIENCE_MS)
        tab.settle()
        save(tab, "tutorial-ready", _HEIGHT)
        assert tab.export() == "Exported and verified"
        tab.pick(tab.tf, "norm")
        save(tab, "tutorial-exported", _HEIGHT)
        return tab.download(folder)


def main(scratch: Path) -> None:
    tools = install(scratch)
    folder = scratch / "empty"
    folder.mkdir()
    train, _, command, use = (code for _, _, code in blocks(CHECKOUT / "docs/tutorial.md"))
    (folder / "train.py").write_text(train)
    (folder / "run.py").write_text(use)

    run(tools / "python", "train.py", cwd=folder)
    file = export_in_the_tab(tools / "python", folder).rename(folder / "lines.onnx")
    run(tools / "python", "run.py", cwd=folder)
    downloaded = file.read_bytes()
    run("/bin/sh", "-c", command, cwd=folder, path=str(tools))
    if file.read_bytes() != downloaded:
        raise SystemExit("The tab and the command gave different files.")
    print("The tutorial works as written.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
