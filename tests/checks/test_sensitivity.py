import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names.checks.compare import compare
from tb_onnx_names.checks.sensitivity import Nudge, explained, on_inputs
from tb_onnx_names.checks.tolerances import Tolerances

X = np.random.default_rng(0).uniform(1, 2, 50).astype(np.float32)


def status(model, got, x=X):
    expected = {"y": model(x)}
    rerun = on_inputs(lambda feeds: {"y": model(feeds["x"])}, {"x": x})
    return explained({"y": compare(got, expected["y"])}, expected, rerun, Tolerances())["y"]["status"]


def chaotic(x):
    return np.sin(x * np.float32(1e6))


def test_only_a_model_that_moves_as_far_itself_explains_a_difference():
    assert status(chaotic, chaotic(np.nextafter(X, 3))) == "passed"
    assert status(np.sin, np.sin(X) + np.float32(1e-3)) == "failed"


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_nothing_explains_an_infinity_or_a_nan(value):
    assert status(chaotic, np.where(np.arange(50) == 7, np.float32(value), chaotic(X))) == "failed"


def test_a_near_tie_explains_another_choice_and_a_clear_lead_does_not():
    def select(x):
        return np.flatnonzero(x > np.float32(1.1))

    assert status(select, np.array([0, 1]), np.array([1.1, 1.5], np.float32)) == "passed"
    assert status(select, np.array([0, 1]), np.array([1.09, 1.5], np.float32)) == "failed"


@given(st.lists(st.floats(-1e6, 1e6, width=32, allow_subnormal=False), min_size=1, max_size=20))
def test_a_nudge_moves_fractions_by_their_last_place_and_leaves_whole_numbers(values):
    array = np.array(values, np.float32)
    steps = np.abs(Nudge(2.0**-23)(array).view(np.int32) - array.view(np.int32))
    assert all(step == 0 if value.is_integer() else step in (1, 2) for step, value in zip(steps, values, strict=True))
