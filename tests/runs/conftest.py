import pytest

from tests.support.run_folders import log


@pytest.fixture
def fit(tmp_path):
    """The experiment `logs/fit`, whose `train` run logged a Keras model."""
    log(tmp_path / "logs/fit/train")
    return tmp_path / "logs/fit"


@pytest.fixture
def v1(tmp_path):
    """The run `logs/v1`, which logged a 1.x graph with a variable."""
    log(tmp_path / "logs/v1", "v1")
    return tmp_path / "logs/v1"
