"""The arithmetic behind a plan, against brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names.checks.error_norm import error_norm
from tb_onnx_names.to_onnx.precision.int8 import rounding
from tb_onnx_names.to_onnx.precision.int8.grids import Histogram
from tb_onnx_names.to_onnx.precision.min_cut import SINK, SOURCE, Network

VERTICES = range(6)
SEEDS = st.integers(0, 1000)


@given(
    st.lists(
        st.tuples(st.sampled_from([SOURCE, *VERTICES]), st.sampled_from([SINK, *VERTICES]), st.floats(0, 9)),
        max_size=30,
    )
)
def test_no_cut_is_cheaper_than_the_minimum_cut(edges):
    def cost(side):
        return sum(size for start, end, size in edges if start in (SOURCE, *side) and end not in side)

    network = Network()
    for edge in edges:
        network.connect(*edge)
    every = itertools.chain.from_iterable(itertools.combinations(VERTICES, count) for count in range(7))
    assert cost(network.source_side()) == pytest.approx(min(map(cost, every)), abs=1e-9)


@given(SEEDS, st.integers(1, 3), st.integers(2, 70), st.sampled_from([1, 5, 9]), st.sampled_from([0, 3]))
def test_rounded_kernels_stay_near_and_never_saturate(seed, groups, inputs, taps, mean):
    random = np.random.default_rng(seed)
    kernel = random.normal(mean, size=(4 * groups, inputs, taps)).astype(np.float32)
    moments = rounding.Moments(groups, inputs * taps)
    moments.add(random.normal(1, size=(groups, inputs * taps, 50)).astype(np.float32))
    integers, scale = rounding.for_arithmetic(kernel, groups, moments, np.zeros(len(kernel)), None)
    assert error_norm(integers * scale[:, None, None], kernel) < 0.02
    in_order = integers.transpose(0, 2, 1).reshape(len(kernel), -1).astype(int)
    assert 255 * np.abs(in_order[:, :-1:2] + in_order[:, 1::2]).max() <= 32767


def test_rounding_with_feedback_halves_the_error_on_inputs_that_go_together():
    random = np.random.default_rng(0)
    kernel, mixing = random.normal(size=(32, 300)).astype(np.float32), random.normal(size=(300, 20))
    seen, unseen = np.float32(mixing @ random.normal(size=(2, 20, 2000)) + random.normal(size=(2, 300, 2000)) / 4)
    moments = rounding.Moments(1, 300)
    moments.add(seen[None])
    integers, scale = rounding.for_arithmetic(kernel[:, :, None], 1, moments, np.zeros(32), None)
    nearest = np.rint(kernel / scale[:, None])
    errors = [error_norm(each * scale[:, None] @ unseen, kernel @ unseen) for each in (integers[:, :, 0], nearest)]
    assert errors[0] < errors[1] / 2


@given(SEEDS, st.integers(-6, 6), st.booleans())
def test_a_grid_holds_0_and_is_no_worse_than_the_whole_range(seed, exponent, rectified):
    values = np.float32(np.random.default_rng(seed).laplace(size=20_000) * 10.0**exponent)
    values = np.maximum(values, 0) if rectified else values
    histogram = Histogram()
    histogram.add(values)
    step = (values.max() - values.min()) / 255
    assert histogram.grid().rounded(np.zeros(1, np.float32)) == 0
    assert error_norm(histogram.grid().rounded(values), values) < 1.05 * error_norm(
        np.rint(values / step) * step, values
    )
