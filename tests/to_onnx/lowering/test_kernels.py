"""A file uses only the kernels of the oldest supported ONNX Runtime, whichever is installed."""

import numpy as np
import onnx_ir as ir
import pytest
from onnxruntime.capi import _pybind_state

from tb_onnx_names.to_onnx.lowering.kernels import RUNS
from tests.support.contract import all_nodes
from tests.support.functions import Trial


def test_the_installed_runtime_has_every_kernel_of_the_table():
    installed = {node: set() for node in RUNS}
    for kernel in _pybind_state.get_all_opkernel_def():
        if kernel.op_name in RUNS and kernel.provider == "CPUExecutionProvider" and not kernel.domain:
            installed[kernel.op_name].update(name for names in kernel.type_constraints.values() for name in names)
    assert not [
        (node, elem) for node in RUNS for elem in RUNS[node] if f"tensor({elem.name.lower()})" not in installed[node]
    ]


@pytest.mark.parametrize(
    ("expression", "dtype", "node_type"),
    [
        ("tf.maximum(ids, ids[::-1])", "uint8", "Max"),
        ("tf.where(b, i, j)", "int8", "Where"),
        ("i * j + i", "int16", "Mul"),
        ("tf.cos(x * 100)", "float64", "Cos"),
        ("i < j", "uint64", "Less"),
    ],
)
def test_a_kernel_that_came_after_1_20_is_not_used(expression, dtype, node_type, tmp_path):
    graph = Trial(expression, dtype).check(tmp_path, opset=18).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    used = [types.get(node.input[-1]) for node in all_nodes(graph) if node.op_type == node_type]
    assert ir.DataType.from_numpy(np.dtype(dtype)) not in used
