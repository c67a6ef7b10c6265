"""What must hold of the ONNX graph after every pass, so that a fault shows in the pass that has it."""

import functools

import pytest

from tb_onnx_names.to_onnx import passes
from tb_onnx_names.to_onnx.ir import schemas
from tb_onnx_names.to_onnx.ir.draft import nodes_of


@pytest.fixture(autouse=True)
def checked_passes(monkeypatch):
    """A folder's tests get it by importing it in their conftest.py."""
    monkeypatch.setattr(passes, "optimize", functools.partial(passes.optimize, after_each=assert_sound))


def assert_sound(draft):
    alive = set(nodes_of(draft.graph))
    _assert_graph_is_sound(draft, draft.graph, set(), alive)


def _assert_graph_is_sound(draft, graph, outer, alive):
    visible = outer | set(graph.inputs)
    for node in graph:
        where = f"{node.op_type} of '{node.origin.op}'"
        assert node.origin.op, f"{where} stands for no op"
        for value in node.inputs:
            assert value is None or value.constant or value in visible, f"{where} reads what is not computed before it"
        for body in node.bodies:
            _assert_graph_is_sound(draft, body, visible, alive)
        for value in node.outputs:
            assert set(value.consumers()) <= alive, f"{where} is read by a node that was removed"
            for held in value.holds:
                assert not held.perm or value.dims is None or len(held.perm) == len(value.dims), where
        if not node.bodies and not node.domain:
            _assert_types_follow(draft, node, where)
        visible.update(node.outputs)
    for value in graph.outputs:
        assert value.made_by("Identity") and value.producer().graph is graph, "an output has no Identity of its own"


def _assert_types_follow(draft, node, where):
    """ONNX's own inference must not contradict a type or a fixed size."""
    inferred = schemas.infer(node.op_type, draft.opset, node.inputs, node.attrs(), len(node.outputs)).outputs
    for value, (elem, dims) in zip(node.outputs, inferred, strict=True):
        assert value.elem == elem, f"{where} gives {elem}, not {value.elem}"
        if dims is not None and value.dims is not None:
            pairs = zip(dims, value.dims, strict=False)
            agrees = len(dims) == len(value.dims) and all(None in pair or pair[0] == pair[1] for pair in pairs)
            assert agrees, f"{where} gives the shape {dims}, not {value.dims}"
