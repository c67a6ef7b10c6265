import pytest

from tests.support.run_folders import log, save
from tests.support.tensorboard import TensorBoard


@pytest.fixture
def logs(tmp_path):
    """One experiment, `fit`, as Keras's callbacks leave it."""
    log(tmp_path / "logs/fit/train")
    save(tmp_path / "logs/fit/epoch-1.keras")
    return tmp_path / "logs"


@pytest.fixture
def board(logs):
    with TensorBoard("--logdir", logs) as board:
        yield board
