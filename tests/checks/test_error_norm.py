import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names.checks.error_norm import ErrorNorm, error_norm

SEEDS = st.integers(0, 1000)


@given(SEEDS, st.integers(1, 11))
def test_the_error_of_batches_is_that_of_the_whole(seed, cut):
    got, want = np.random.default_rng(seed).normal(size=(2, 12, 3))
    norm = ErrorNorm()
    norm.add(got[:cut], want[:cut])
    norm.add(got[cut:], want[cut:])
    assert norm.error == pytest.approx(np.linalg.norm(got - want) / np.linalg.norm(want))
    assert norm.upper_bound >= norm.error


@pytest.mark.parametrize(
    ("got", "want", "error"),
    [
        ([np.nan, np.inf, 3.0], [np.nan, np.inf, 2.0], 0.5),
        ([np.inf, 2.0], [1.0, 2.0], np.inf),
        ([1.0, 2.0], [np.nan, 2.0], np.inf),
        ([0.0], [0.0], 0),
        ([1.0], [1.0, 2.0], 1),
        ([1.0], [], 1),
        ([1.0], [0.0, 0.0], 1),
        ([3 * 2.0**-700], [2 * 2.0**-700], 0.5),
        ([3 * 2.0**700], [2 * 2.0**700], 0.5),
        ([1, 2, 3, 900], [1, 2, 3, 4], 0.25),
        (["a", "b"], ["a", "c"], 0.5),
    ],
)
def test_the_error_of_what_has_no_plain_norm(got, want, error):
    assert error_norm(np.array(got), np.array(want)) == error


@given(SEEDS, st.integers(1, 11), st.sampled_from([-1e4, -1e9, float(np.finfo(np.float32).min), 1e9]))
def test_masks_hide_no_error_in_whichever_batch_they_come(seed, cut, mask):
    got, want = np.random.default_rng(seed).normal(size=(2, 12, 3)).astype(np.float32)
    is_masked = np.zeros((12, 3), bool)
    is_masked[5, 1] = is_masked[7, 0] = True
    got[is_masked] = want[is_masked] = mask
    norm = ErrorNorm()
    norm.add(got[:cut], want[:cut])
    norm.add(got[cut:], want[cut:])
    assert norm.error == pytest.approx(np.linalg.norm(got - want) / np.linalg.norm(want[~is_masked]), rel=1e-5)


def test_a_mask_that_is_lost_is_an_error():
    assert error_norm(np.array([1.0, 0.0]), np.array([1.0, -1e9])) == pytest.approx(1)
