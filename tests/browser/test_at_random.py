"""Two windows, a training and a server do things in a random order. Every file on offer is fetched after each step.

The variable `SEED` gives another order.
"""

import os
import random
import re
import shutil
from collections import Counter

import onnx
from playwright.sync_api import expect

from tests.browser.training import Training
from tests.support.tensorboard import TensorBoard

STEPS = {"export": 14, "pick": 8, "edit": 6, "train": 4, "overwrite": 4, "cancel": 3, "reload": 4, "reload_data": 4}
RARE_STEPS = {"restart": 1, "clear_cache": 2}


class User:
    """What one window should hold, as far as its user can know."""

    def __init__(self, tab):
        self.tab = tab
        self.picked, self.opset, self.output = None, 18, "score"
        self.seen = {}
        """The version of each checkpoint when the page last had reason to look. It may have seen later ones."""


class World:
    def __init__(self, board, training, tabs, rng, folder):
        self.board, self.training, self.rng, self.folder = board, training, rng, folder
        self.users = [User(tab.open(training.run)) for tab in tabs]
        self.checked = Counter()
        for user in self.users:
            self._looked(user)

    def export(self, user):
        assert user.tab.export() == "Exported and verified"
        expect(user.tab.model_link).to_be_visible()
        self._looked(user)

    def pick(self, user):
        user.picked = self.rng.choice([None, *user.seen])
        user.tab.pick_checkpoint(user.picked)

    def edit(self, user):
        user.opset, user.output = self.rng.choice([17, 18]), self.rng.choice(["score", "y"])
        user.tab.role("combobox", "Opset").select_option(str(user.opset))
        user.tab.role("textbox", "Name of output score").fill(user.output)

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
        name, version = self.training.found_in(file)
        assert name == shown.split()[0] and version >= user.seen.get(name, 0)
        model = onnx.load(file)
        assert (model.opset_import[0].version, model.graph.output[0].name) == (user.opset, user.output)
        self.checked[name] += 1
        tab.settle()
        if version < len(self.training.outputs[name]) - 1:
            expect(tab.main).to_contain_text("Out of date")

    def _looked(self, user):
        user.seen = {name: len(versions) - 1 for name, versions in self.training.outputs.items()}


def test_whatever_is_offered_arrives_and_is_what_the_screen_shows(window, tmp_path):
    rng = random.Random(os.environ.get("SEED", "1"))
    steps = list(Counter(STEPS | RARE_STEPS).elements())
    rng.shuffle(steps)
    training = Training(tmp_path / "logs/fit")
    training.save("epoch-1.keras")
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
