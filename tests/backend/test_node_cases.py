"""ONNX's own node tests. Each gives ONNX's result, or is refused and listed in refused_cases.txt."""

import functools
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

from tb_onnx_names import ExportError, prepare
from tb_onnx_names.onnx_walk import all_nodes

LINES = Path(__file__).with_name("refused_cases.txt").read_text().splitlines()
REFUSED = {line for line in LINES if line and not line.startswith("#")}
SHARES = 8
PLAIN_TYPES = range(onnx.TensorProto.FLOAT, onnx.TensorProto.BFLOAT16 + 1)


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(collect_testcases(None), key=lambda case: case.name)


def is_random(case):
    """Their expected values come from NumPy's generator, so only shapes and types can be held to them."""
    drops = case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name
    return drops or any(node.op_type.startswith(("Random", "Bernoulli")) for node in case.model.graph.node)


def is_plain(case):
    graph = case.model.graph
    types = [info.type.tensor_type.elem_type for info in [*graph.input, *graph.output]]
    return all(each in PLAIN_TYPES for each in types) and not any(node.domain for node in all_nodes(graph.node))


def arrays(value):
    if isinstance(value, list | tuple):
        return [arrays(each) for each in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def assert_same(got, want, case):
    if isinstance(want, list):
        assert isinstance(got, list | tuple)
        for pair in zip(got, want, strict=True):
            assert_same(*pair, case)
    elif want is None:
        assert got is None
    elif want.dtype.kind in "OU":
        assert got.dtype == object and got.shape == want.shape and got.tolist() == want.tolist()
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biu" and not is_random(case):
            np.testing.assert_array_equal(got, want)
        elif not is_random(case):
            Runner.assert_similar_outputs([want], [got], case.rtol, case.atol)


def outcome(case):
    """None if it passes."""
    try:
        rep = prepare(case.model)
        for inputs, outputs in case.data_sets:
            assert_same(rep.run(arrays(inputs)), arrays(outputs), case)
    except ExportError as error:
        return None if case.name in REFUSED else f"refused: {error}"
    except AssertionError as error:
        return f"wrong: {error}"
    return "passes: take it off refused_cases.txt" if case.name in REFUSED else None


@pytest.mark.parametrize("share", range(SHARES))
def test_each_case_is_right_or_listed_as_refused(share):
    faults = {case.name: fault for case in cases()[share::SHARES] if (fault := outcome(case))}
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())


def test_the_list_names_real_cases_and_can_only_shrink():
    assert {case.name for case in cases()} >= REFUSED
    assert sum(is_plain(case) and not is_random(case) for case in cases()) >= 1999
    assert len(REFUSED) <= 17
    assert len([case for case in cases() if is_plain(case) and case.name in REFUSED]) <= 4
