import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names.checks.compare import compare


@given(exponent=st.integers(-25, 25), error=st.sampled_from([0, 1e-5, 1e-3, 1]), index=st.integers(0, 3))
def test_the_verdict_does_not_depend_on_the_scale(exponent, error, index):
    want = np.array([1, -0.5, 0, 0.25], np.float32) * np.float32(10.0**exponent)
    got = want.copy()
    got[index] += np.float32(error * 10.0**exponent)
    assert compare(got, want)["status"] == ("passed" if error < 1e-4 else "failed")


@pytest.mark.parametrize(
    ("got", "want", "status"),
    [
        ([np.nan, 1.0], [np.nan, 1.0], "passed"),
        ([np.nan, 1.0], [1.0, 1.0], "failed"),
        ([1.0, 1.0], [np.nan, 1.0], "failed"),
        ([np.inf, 1.0], [-np.inf, 1.0], "failed"),
        ([np.inf, 1.0], [np.inf, 2.0], "failed"),
        ([[1.0, 2.0]], [1.0, 2.0], "failed"),
        ([1_000_000], [1_000_001], "failed"),
        ([1], [1.0], "failed"),
        (["é"], ["é".encode()], "passed"),
        (["a"], [b"b"], "failed"),
        ([], [], "passed"),
    ],
)
def test_special_values_shapes_and_types(got, want, status):
    assert compare(np.array(got), np.array(want))["status"] == status
