"""Two windows, a training and a server do things in a random order. Every file on offer is fetched after each step.

The variable `SEED` gives another order.
"""

import json
import os
import random
import re
import shutil
from collections import Counter

import numpy as np
import onnx
import onnxruntime
from playwright.sync_api import expect

import tb_onnx_names
from tests.browser.training import Training
from tests.support.tensorboard import TensorBoard

STEPS = {"export": 14, "pick": 7, "edit": 4, "train": 4, "overwrite": 4, "cancel": 3, "reload": 4, "reload_data": 4}
RARE_STEPS = {"restart": 1, "clear_cache": 2, "fit": 4, "narrow": 3, "resample": 2, "compare": 2}
X = np.random.default_rng(0).integers(0, 5, (2, 3, 16)).astype("float32")
"""Whole numbers, so that a file may take them as integers, with channels to move."""


class User:
    """What one window should hold, as far as its user can know."""

    def __init__(self, tab):
        self.tab = tab
        self.picked, self.opset, self.output = None, 18, "score"
        self.dtype, self.channels_first, self.metadata = "float32", False, {}
        self.precision, self.sampled = "", False
        self.seen = {}
        """The version of each checkpoint when the page last had reason to look. It may have seen later ones."""


class World:
    def __init__(self, board, training, tabs, rng, folder):
        self.board, self.training, self.rng, self.folder = board, training, rng, folder
        self.rows = 4
        self.resample(None)
        self.users = [User(tab.open(training.run)) for tab in tabs]
        self.checked = Counter()
        for user in self.users:
            self._looked(user)

    def export(self, user):
        assert user.tab.export() == "Exported and verified" + (f", as {user.precision}" if user.precision else "")
        expect(user.tab.model_link).to_be_visible()
        self._looked(user)

    def pick(self, user):
        user.picked = self.rng.choice([None, *user.seen])
        user.tab.pick_checkpoint(user.picked)

    def edit(self, user):
        user.opset, user.output = self.rng.choice([17, 18]), self.rng.choice(["score", "y"])
        user.tab.role("combobox", "Opset").select_option(str(user.opset))
        user.tab.role("textbox", "Name of output score").fill(user.output)

    def fit(self, user):
        """The sample is float32 with its channels last, so it goes with no other form of the input."""
        user.sampled = self.rng.random() < 0.4
        user.dtype = "float32" if user.sampled else self.rng.choice(["float32", "uint8"])
        user.channels_first = not user.sampled and self.rng.random() < 0.6
        user.metadata = {"note": self.rng.choice("ab")}
        user.tab.role("combobox", "Sample").select_option(index=int(user.sampled))
        user.tab.role("combobox", "Type of x").select_option(user.dtype)
        user.tab.role("checkbox", "Channels first for x").set_checked(user.channels_first)
        user.tab.add_name("Entries of the file", f"note={user.metadata['note']}", under="Metadata")

    def narrow(self, user):
        user.precision = "" if user.precision else "float16"
        user.tab.role("combobox", "Precision").select_option(user.precision)

    def resample(self, user):
        """Each version of the sample has one more row."""
        self.rows += 1
        np.savez(self.training.folder / "rows.npz", x=np.resize(X, (self.rows, *X.shape[1:])))

    def compare(self, user):
        files = user.tab.role("combobox", "ONNX file")
        files.select_option(index=1)
        assert user.tab.export("Compare with the run").startswith("first.onnx")
        expect(user.tab.model_link).to_have_count(0)
        files.select_option(index=0)
        self._looked(user)

    def train(self, user):
        self.training.save(f"epoch-{len(self.training.outputs) + 1}.keras")

    def overwrite(self, user):
        self.training.save(user.picked or list(self.training.outputs)[-1])

    def cancel(self, user):
        user.output = f"y{self.rng.randrange(10**6)}"
        user.tab.role("textbox", "Name of output score").fill(user.output)
        workers = self.board.workers()
        for worker in workers:
            worker.suspend()
        with user.tab.page.expect_response(re.compile("/export$")):
            user.tab.button("Export to ONNX").click()
        expect(user.tab.status).to_contain_text("epoch-")
        user.tab.button("Cancel").click()
        expect(user.tab.main).to_contain_text("The export was cancelled.")
        for worker in workers:
            worker.resume()
        self._looked(user)

    def reload(self, user):
        user.tab.reload()
        self._looked(user)

    def reload_data(self, user):
        user.tab.reload_data()
        self._looked(user)

    def restart(self, user):
        self.board.kill()
        self.board.start()

    def clear_cache(self, user):
        shutil.rmtree(self.board.cache)

    def check(self, user):
        tab = user.tab
        tab.settle()
        expect(tab.selected("Opset")).to_have_text(str(user.opset))
        expect(tab.role("textbox", "Name of output score")).to_have_value(user.output)
        shown = tab.selected("Checkpoint").inner_text()
        newest = list(self.training.outputs)[len(user.seen) - 1 :]
        assert shown in ([user.picked] if user.picked else [f"{name} (newest)" for name in newest])
        if not tab.model_link.count():
            expect(tab.main).not_to_contain_text("Exported and verified")
            return
        file = tab.download(self.folder)
        x = X.transpose(0, 2, 1) if user.channels_first else X
        (output,) = onnxruntime.InferenceSession(file).run(None, {"x": x.astype(user.dtype)})
        name, version = self.training.giving(output, 0.01 if user.precision else 1e-4)
        assert name == shown.split()[0] and version >= user.seen.get(name, 0)
        model = onnx.load(file)
        assert (model.opset_import[0].version, model.graph.output[0].name) == (user.opset, user.output)
        assert {entry.key: entry.value for entry in model.metadata_props if entry.key == "note"} == user.metadata
        assert any(each.data_type == onnx.TensorProto.FLOAT16 for each in model.graph.initializer) == bool(
            user.precision
        )
        self.checked[name] += 1
        tab.settle()
        if version < len(self.training.outputs[name]) - 1:
            expect(tab.main).to_contain_text("Out of date")
        elif user.sampled and tab.model_link.count():
            mapping = json.loads(tab.download(self.folder, "Download mapping as JSON").read_text())
            assert mapping["verification"]["inputs"][0]["x"][0] == self.rows

    def _looked(self, user):
        user.seen = {name: len(versions) - 1 for name, versions in self.training.outputs.items()}


def test_whatever_is_offered_arrives_and_is_what_the_screen_shows(window, tmp_path):
    rng = random.Random(os.environ.get("SEED", "1"))
    steps = list(Counter(STEPS | RARE_STEPS).elements())
    rng.shuffle(steps)
    training = Training(tmp_path / "logs/fit", X, width=64)
    training.save("epoch-1.keras")
    tb_onnx_names.export(training.model, training.folder / "first.onnx")
    with TensorBoard("--logdir", tmp_path / "logs") as board:
        world = World(board, training, [window(board), window(board)], rng, tmp_path)
        for step in ["export", "train", "export", *steps]:
            user = rng.choice(world.users)
            print(step, world.users.index(user))
            getattr(world, step)(user)
            for user in world.users:
                world.check(user)
        assert len(world.checked) > 1 and world.checked.total() > STEPS["export"]
        for user in world.users:
            user.tab.page.close()
            user.tab.forgive_the_outage()
