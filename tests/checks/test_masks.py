import numpy as np
import pytest

from tb_onnx_names.checks.masks import find_masks


@pytest.mark.parametrize("mask", [-1e3, -1e4, -1e9, 1e9, np.finfo("float32").min, -np.inf])
def test_a_mask_is_found_also_where_it_was_added_to_a_value(mask):
    is_masked = np.array([[False, True, False], [True, False, True]])
    logits = np.float32([[3, 20, -7], [-2, 0, 1]]) + np.where(is_masked, mask, 0).astype("float32")
    np.testing.assert_array_equal(find_masks(logits), is_masked)


@pytest.mark.parametrize("values", [[], [0.5, -300], [3, 200, 1500, 40_000], [np.nan, 1]])
def test_values_without_a_gap_hold_no_mask(values):
    assert find_masks(np.float32(values)) is None
