"""One browser, one log folder and one TensorBoard serve all these tests. Each test gets a window of its own."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.browser import sample_runs
from tests.browser.training import Training
from tests.support.browser import Tab, launch
from tests.support.tensorboard import TensorBoard


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Never written to."""
    folder = tmp_path_factory.mktemp("originals")
    sample_runs.write_all(folder)
    return folder


@pytest.fixture(scope="session")
def logs(originals, tmp_path_factory):
    return shutil.copytree(originals, tmp_path_factory.mktemp("browser") / "logs")


@pytest.fixture(scope="session")
def board(logs):
    flags = "--logdir", logs, "--reload_interval", "1", *sample_runs.IMPORTS
    with TensorBoard(*flags, env={"GATE": str(logs.parent / "gate")}, cwd=logs.parent) as board:
        yield board


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright keeps an event loop running that other tests would meet."""
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def window(browser, board):
    """Opens windows. A test fails if one of them logs an error, or asks another server for anything."""
    tabs = []
    with ExitStack() as stack:

        def new(other_board=None, **options):
            tabs.append(stack.enter_context(Tab(browser, other_board or board, **options)))
            return tabs[-1]

        yield new
    for tab in tabs:
        origin = "/".join(tab.board.url.split("/")[:3]) + "/"
        assert tab.errors == []
        assert [url for url in tab.requests if not url.removeprefix("blob:").startswith(origin)] == []


@pytest.fixture
def tab(window):
    return window()


@pytest.fixture
def fresh(originals, logs, request):
    """Copies a run for one test, so that the cache holds no export of it. Returns the copy's name."""

    def copy(name):
        folder = shutil.copytree(originals / name, logs / f"z {request.node.name[5:30]}" / name)
        return str((folder / "train" if (folder / "train").exists() else folder).relative_to(logs))

    return copy


@pytest.fixture
def exported(tab):
    """Opens a run that was exported with the default settings, for a test that only looks at it."""

    def show(name, tab=tab):
        tab.open(name).settle()
        if not tab.model_link.count():
            tab.export()
        tab.tf.wait_for()
        return tab

    return show


@pytest.fixture
def training(logs, request):
    """A run of the test's own, with its first checkpoint."""
    training = Training(logs / f"y {request.node.name[5:40]}")
    training.save("epoch-1.keras")
    return training


@pytest.fixture
def gate(logs):
    """While this file exists, the run `gated` stays in its stage of converting, and a precision in calibrating."""
    path = logs.parent / "gate"
    yield path
    path.unlink(missing_ok=True)
