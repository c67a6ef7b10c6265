"""Takes the screenshots in docs/images, from a real TensorBoard. Run it as `python -m scripts.tab_screenshots`."""

import io
import tempfile
from pathlib import Path

import keras
from PIL import Image
from playwright.sync_api import sync_playwright

from demo import cnn, unnamed
from tests.browser import sample_runs
from tests.support.browser import Tab, launch
from tests.support.tensorboard import TensorBoard

IMAGES = Path(__file__).parents[1] / "docs/images"
WINDOW = {"width": 1320, "height": 880}


def main() -> None:
    with tempfile.TemporaryDirectory() as logs:
        keras.utils.set_random_seed(0)
        unnamed.train(f"{logs}/unnamed")
        cnn.train(f"{logs}/cnn")
        sample_runs.log(sample_runs.differing(), Path(logs, "mixer"))
        with TensorBoard("--logdir", logs, *sample_runs.IMPORTS) as board, sync_playwright() as playwright:
            browser = launch(playwright)
            with Tab(browser, board, **WINDOW) as tab:
                _export(tab, "unnamed/train")
                tab.ui.get_by_role("tab", name="Names").click()
                _save(tab, "tab-names", height=500)
                tab.role("tab", "Trees").click()
                _export(tab, "mixer/train")
                _save(tab, "tab-failed")
                _export(tab, "cnn/train")
                tab.pick(tab.tf, "stem")
                tab.pick(tab.tf, "block1", "bn")
                _save(tab, "tab")
            with Tab(browser, board, dark=True, **WINDOW) as tab:
                tab.open("cnn/train").model_link.wait_for()
                tab.pick(tab.tf, "block1")
                tab.role("tab", "Graph").click()
                tab.role("region", "TensorFlow graph").get_by_role("button", name="Open block1").click()
                tab.role("region", "TensorFlow graph").locator(".box-body").nth(1).click()
                _save(tab, "tab-graph")


def _export(tab: Tab, run: str) -> None:
    tab.open(run)
    tab.role("combobox", "Run").locator(":checked", has_text=run).wait_for(state="attached")
    tab.role("textbox").first.wait_for(timeout=120_000)
    tab.export()


def _save(tab: Tab, name: str, height: int = WINDOW["height"]) -> None:
    tab.page.mouse.move(0, 0)
    image = Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB").crop((0, 0, WINDOW["width"], height))
    IMAGES.mkdir(exist_ok=True)
    image.save(IMAGES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
