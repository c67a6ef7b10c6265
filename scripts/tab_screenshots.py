"""Takes the screenshots in docs/images, from a real TensorBoard. Run it as `python -m scripts.tab_screenshots`."""

import io
import tempfile
from pathlib import Path

import keras
import numpy as np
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
        _wide_run(Path(logs, "wide"))
        sample_runs.log(sample_runs.differing(), Path(logs, "mixer"))
        with TensorBoard("--logdir", logs, *sample_runs.IMPORTS) as board, sync_playwright() as playwright:
            browser = launch(playwright)
            with Tab(browser, board, **WINDOW) as tab:
                _export(tab, "unnamed/train")
                tab.ui.get_by_role("tab", name="Names").click()
                save(tab, "tab-names", height=500)
                tab.role("tab", "Trees").click()
                _export(tab, "mixer/train")
                save(tab, "tab-failed")
                _export(tab, "cnn/train")
                tab.pick(tab.tf, "stem")
                tab.pick(tab.tf, "block1", "bn")
                save(tab, "tab")
            with Tab(browser, board, **WINDOW) as tab:
                tab.open("wide/train").role("combobox", "Precision").select_option("int8")
                tab.role("combobox", "Sample").select_option(label="validation.npz")
                tab.export()
                tab.button("Adds").click()
                tab.tf.get_by_role("treeitem").first.click()
                save(tab, "tab-precision")
            with Tab(browser, board, **WINDOW) as tab:
                tab.open("wide/train").role("combobox", "ONNX file").select_option(label="Compare last_month.onnx")
                tab.export("Compare with the run")
                save(tab, "tab-compare")
            with Tab(browser, board, dark=True, **WINDOW) as tab:
                tab.open("cnn/train").model_link.wait_for()
                tab.pick(tab.tf, "block1")
                tab.role("tab", "Graph").click()
                tab.role("region", "TensorFlow graph").get_by_role("button", name="Open block1").click()
                tab.role("region", "TensorFlow graph").locator(".box-body").nth(1).click()
                save(tab, "tab-graph")


def _wide_run(folder: Path) -> None:
    """A model that is wide enough to gain from int8, with a sample, and Keras's own export with one kernel spoiled."""
    x = image = keras.Input((32, 32, 3), name="image")
    x = keras.layers.Conv2D(64, 3, padding="same", activation="relu", name="stem")(x)
    for number in (1, 2, 3):
        x = cnn.residual_block(64, f"block{number}")(x)
    x = keras.layers.GlobalAveragePooling2D(name="pool")(x)
    model = keras.Model(image, keras.layers.Dense(10, "softmax", name="probabilities")(x), name="wide")
    sample_runs.log(model, folder)
    images = np.random.default_rng(0).random((64, 32, 32, 3), "float32")
    np.savez(folder / "validation.npz", image=images)
    kernel = model.get_layer("block2").get_layer("conv").kernel
    kernel.assign(kernel * 1.3)
    model(images)
    model.export(folder / "last_month.onnx", format="onnx")


def _export(tab: Tab, run: str) -> None:
    tab.open(run)
    tab.role("combobox", "Run").locator(":checked", has_text=run).wait_for(state="attached")
    tab.role("textbox").first.wait_for(timeout=120_000)
    tab.export()


def save(tab: Tab, name: str, height: int = WINDOW["height"]) -> None:
    tab.page.mouse.move(0, 0)
    image = Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB").crop((0, 0, WINDOW["width"], height))
    IMAGES.mkdir(exist_ok=True)
    image.save(IMAGES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
