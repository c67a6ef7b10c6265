"""How the tab answers on a graph of 20,000 ops, and on a log folder of 500 runs.

Each time runs from the user's input event to the frame that shows its result, by the browser's own clock.
"""

import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, expect, sync_playwright

from benchmarks.harness import fresh, table
from tests.support.browser import Tab, launch
from tests.support.tensorboard import TensorBoard, until

OPS = 20_000
RUNS = 500
GRAPHS = {"nested": "20,000 ops in 4,420 nested scopes", "flat": "20,000 ops outside any scope"}
HEADER = ["action", "times", "median", "slowest", "target"]

Row = list[object]

# A message that is posted from an animation frame arrives once that frame has been painted.
_CLOCK = """
if (location.pathname.endsWith("plugin_entry.html")) {
  const painted = () => new Promise((done) => requestAnimationFrame(() => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => done(performance.now());
    port2.postMessage(null);
  }));
  window.shown = async (selector) => {
    while (!document.querySelector(selector)) await painted();
    return painted();
  };
  window.timed = (type, selector) => {
    window.latency = new Promise((done) => addEventListener(
      type, async (event) => done(await shown(selector) - event.timeStamp), { capture: true, once: true }));
  };
  window.listed = shown("aside option");
}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder, browser = Path(scratch), launch(playwright)
        fresh(_write_runs, folder)
        with TensorBoard("--logdir", folder / "graphs") as board:
            for run, title in GRAPHS.items():
                table(f"The tab on {title}, in milliseconds", HEADER, _large_graph(browser, board, run))
        table(f"The tab on {RUNS} runs, in milliseconds", HEADER, _many_runs(browser, folder / "many"))


def _large_graph(browser: Browser, board: TensorBoard, run: str) -> Iterator[Row]:
    with _timed_tab(browser, board, "a scalar run") as tab:
        picked = _time(tab, "change", partial(tab.choose, run), "[role=treeitem]")
        yield _row("pick the run, until its tree shows", [picked], 1000)
        # Unoptimized, every op keeps a node, and both trees are as large as they can be.
        tab.role("checkbox", "Optimize").uncheck()
        assert tab.export() == "Exported and verified"
        expect(tab.role("main")).to_contain_text(f"{OPS:,} nodes")

        def clicks(tree: Any, part: str, positions: range) -> list[float]:
            return [_time(tab, "click", tree.locator(part).nth(position).click) for position in positions]

        def keys(*names: str) -> list[float]:
            return [_time(tab, "keydown", partial(tab.page.keyboard.press, name)) for name in names]

        if run == "nested":
            yield _row("expand a scope", clicks(tab.tf, ".twisty", range(9, -1, -1)), 100)
        selections = clicks(tab.onnx, ".name", range(9, 0, -2)) + clicks(tab.tf, ".name", range(9, 0, -2))
        yield _row("select by a click", selections, 100)
        yield _row("select by a key", keys(*["ArrowDown", "PageDown", "End", "ArrowUp", "Home"] * 3), 100)
        tab.role("searchbox").focus()
        words = ("sin_19", "block_1/layer", "tanh")
        yield _row("type in the search", keys(*(key for w in words for key in [*w, *["Backspace"] * len(w)])), 100)

        yield _row("open the graph view", [_time(tab, "click", tab.role("tab", "Graph").click, ".box")], 1000)
        graph = tab.role("region", "TensorFlow graph")
        yield _row("select in the graph view", clicks(graph, ".box-body", range(4)), 100)
        yield _row("walk the graph by a key", keys(*["ArrowDown", "PageDown", "End", "ArrowUp", "Home"] * 3), 100)
        assert tab.errors == []


def _many_runs(browser: Browser, logs: Path) -> Iterator[Row]:
    with TensorBoard("--logdir", logs) as board:
        until(lambda: len(board.get("/data/runs")) == RUNS)
        for visit in ("first", "second"):
            with _timed_tab(browser, board, None) as tab:
                listed = tab.frame.evaluate("listed")
                expect(tab.role("combobox", "Run").get_by_role("option")).to_have_count(RUNS)
                yield _row(f"open the tab a {visit} time, until it lists all runs", [listed], 1000)


def _timed_tab(browser: Browser, board: TensorBoard, run: str | None) -> Tab:
    tab = Tab(browser, board)
    tab.page.add_init_script(_CLOCK)
    return tab.open(run)


def _time(tab: Tab, event: str, action: Callable[[], object], until_shown: str = "body") -> float:
    frame = tab.frame
    frame.evaluate("([type, selector]) => timed(type, selector)", [event, until_shown])
    action()
    return frame.evaluate("latency")


def _row(action: str, times: list[float], target: int) -> Row:
    return [action, len(times), round(statistics.median(times)), round(max(times)), target]


def _write_runs(folder: Path) -> None:
    import keras
    import tensorflow as tf

    for run in GRAPHS:
        graph = tf.compat.v1.GraphDef()
        shape = tf.TensorShape([None, 4]).as_proto()
        dtype = {"type": tf.float32.as_datatype_enum}
        graph.node.add(name="x", op="Placeholder", attr={"dtype": dtype, "shape": {"shape": shape}})
        for n in range(OPS):
            # The cosine draws all values to one point, so that rounding does not add up along the chain.
            kind = ("Sin", "Tanh", "Asinh", "Cos", "Sinh")[n % 5]
            scope = f"stage_{n // 1000}/block_{n // 50 % 20}/layer_{n // 5 % 10}/" if run == "nested" else ""
            graph.node.add(name=f"{scope}{kind.lower()}_{n}", op=kind, input=[graph.node[-1].name], attr={"T": dtype})
        with tf.summary.create_file_writer(str(folder / "graphs" / run)).as_default():
            tf.summary.graph(graph)
    with tf.summary.create_file_writer(str(folder / "graphs/a scalar run")).as_default():
        tf.summary.scalar("loss", 1.0, step=0)

    original = folder / "original"
    model = keras.Sequential([keras.Input((4,)), *(keras.layers.Dense(4) for _ in range(10))])
    model.compile("sgd", "mse")
    callbacks = [keras.callbacks.TensorBoard(original), keras.callbacks.ModelCheckpoint(original / "model.keras")]
    model.fit(tf.ones((4, 4)), tf.ones((4, 4)), callbacks=callbacks, verbose=0)
    for n in range(RUNS):
        shutil.copytree(original, folder / "many" / f"trial-{n}")


if __name__ == "__main__":
    main()
