"""Every function in cases/ is right, or refused by name. SWEEP_OPSET chooses the opset."""

import re
import types
from pathlib import Path

import keras
import pytest

from tb_onnx_names.errors import UnsupportedOpsError
from tb_onnx_names.options import DEFAULT_OPSET
from tests.support.functions import NAMESPACE, OPSET, Trial, names_in, read_cases

CASES = [case for path in sorted((Path(__file__).parent / "cases").glob("*.txt")) for case in read_cases(path)]

NOT_IN_A_GRAPH = {
    "bartlett": "ops.bartlett(5) * s",
    "convert_to_numpy": "ops.convert_to_numpy(x)",
    "isin": "ops.isin(i, picks)",
    "vectorize": "ops.vectorize(ops.sin)(x)",
}
"""Keras cannot trace these, so no model holds them."""


@pytest.mark.parametrize("case", CASES, ids=str)
def test_function_is_right_or_refused_by_name(case, tmp_path, record_property):
    try:
        Trial(case.expression, case.dtype).check(tmp_path, case.empty, extensions=case.extensions)
        refusals = []
    except UnsupportedOpsError as error:
        refusals = re.findall(r"^- (\w+) in (.+?): (.+)$", str(error), re.MULTILINE)
        assert refusals
        assert not list(tmp_path.iterdir())
    record_property("refused", bool(refusals))
    assert all(re.match("'custom['/]", where) for _, where, _ in refusals)
    newer = {op for op, _, reason in refusals if OPSET < DEFAULT_OPSET and "opset" in reason}
    assert {op for op, _, _ in refusals} - newer == set(case.refused) - newer, refusals


def test_every_keras_op_is_swept():
    modules = [keras.ops, *(each for each in vars(keras.ops).values() if isinstance(each, types.ModuleType))]
    swept = [eval(name, NAMESPACE) for case in CASES for name in names_in(case.expression) if name.startswith("ops.")]
    missing = {
        name
        for module in modules
        for name, function in vars(module).items()
        if callable(function) and not name.startswith("_") and function not in swept
    }
    assert missing == set(NOT_IN_A_GRAPH)


@pytest.mark.parametrize("expression", NOT_IN_A_GRAPH.values())
def test_what_is_left_out_cannot_be_traced(expression):
    with pytest.raises((TypeError, ValueError, NotImplementedError)):
        Trial(expression).function()
