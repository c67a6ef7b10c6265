"""Whole graphs: layouts, shape arithmetic, control flow, functions and sequences."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names import prepare
from tests.support.onnx_models import assert_matches_runtime, floats, ints, parse, small_cnn


def op_types(rep):
    return Counter(op.type for op in rep.graph.get_operations())


def test_a_convolutional_network_changes_layout_once():
    model = small_cnn()
    rep = assert_matches_runtime(model, {"input.1": floats(2, 3, 9, 12)}, {"input.1": floats(1, 3, 16, 7)})
    types = op_types(rep)
    assert types["Transpose"] == 1
    assert types.total() - types["Const"] < 2 * len(model.graph.node)


HEADS = """g (float[batch, length, 12] x) => (float[batch, 3, length, 4] y) {
    shape = Shape (x)
    leading = Slice (shape, zero, two)
    width = Gather (shape, two)
    each = Div (width, three)
    target = Concat <axis = 0> (leading, three, each)
    split = Reshape (x, target)
    y = Transpose <perm = [0, 2, 1, 3]> (split)
}"""


@pytest.mark.parametrize("strict", [True, False])
def test_sizes_that_are_known_stay_known_beside_free_ones(strict):
    model = parse(HEADS, zero=ints(0), two=ints(2), three=ints(3))
    rep = assert_matches_runtime(model, {"x": floats(2, 5, 12)}, {"x": floats(1, 7, 12)}, strict=strict)
    assert rep.tensor_dict["y"].shape.as_list() == [None, 3, None, 4]


def test_arithmetic_on_fixed_shapes_leaves_no_ops():
    model = parse(HEADS.replace("batch", "2").replace("length", "5"), zero=ints(0), two=ints(2), three=ints(3))
    rep = assert_matches_runtime(model, {"x": floats(2, 5, 12)})
    assert set(op_types(rep)) == {"Placeholder", "Const", "Reshape", "Transpose"}


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["Add", "Sub", "Mul", "Max", "Min", "Pick", "Join"]), st.integers(0, 9), st.integers(0, 9)
        ),
        min_size=1,
        max_size=6,
    )
)
def test_what_is_folded_of_a_partly_known_shape_is_what_runs(steps):
    lines = ["v0 = Shape (x)", "v1 = Identity (numbers)"]
    for index, (op_type, a, b) in enumerate(steps, 2):
        a, b = f"v{a % index}", f"v{b % index}"
        if op_type == "Pick":
            lines += [f"c{index} = Less ({a}, {b})", f"v{index} = Where (c{index}, {a}, numbers)"]
        elif op_type == "Join":
            lines += [f"c{index} = Concat <axis = 0> ({a}, {b})", f"v{index} = Gather (c{index}, picks)"]
        else:
            lines.append(f"v{index} = {op_type} ({a}, {b})")
    lines += [f"y{at} = Gather (v{len(steps) + 1}, at{at})" for at in range(3)]
    text = f"g (float[a, 3, b] x) => (int64 y0, int64 y1, int64 y2) {{ {' '.join(lines)} }}"
    model = parse(text, numbers=ints(2, 1, 4), picks=ints(1, -2, 3), **{f"at{at}": np.int64(at) for at in range(3)})
    assert_matches_runtime(model, {"x": floats(1, 3, 5)}, {"x": floats(4, 3, 2)})


@pytest.mark.parametrize("opset", [11, 18])
def test_nested_subgraphs_read_outer_values(opset):
    text = """g (float[n, 2] turned, int64 count) => (float[2, m] grown, float[k, 2, n] all) {
        x = Transpose (turned)
        grown, all = Loop (count, yes, x) <body = turn (int64 i, bool go, float[2, a] state)
            => (bool on, float[2, b] next, float[2, n] seen) {
            on = Identity (go)
            early = Less (i, two)
            seen = If (early) <
                then_branch = a () => (float[2, n] scaled) { scaled = Mul (x, weight) },
                else_branch = b () => (float[2, n] negated) { negated = Neg (x) }>
            next = Concat <axis = 1> (state, seen)
        }>
    }"""
    model = parse(text, opset, yes=True, two=np.int64(2), weight=floats(2, 1))
    rep = assert_matches_runtime(
        model, *({"turned": floats(n, 2), "count": np.array(count)} for n, count in [(3, 4), (1, 1)])
    )
    grown, stacked = rep.run([floats(3, 2), 0])
    assert (grown.shape, stacked.shape[0]) == ((2, 3), 0)


def test_a_loop_ends_on_its_condition_and_its_state_changes_shape():
    text = """g (float[1] x) => (float[n] y) {
        y = Loop ("", yes, x) <body = turn (int64 i, bool go, float[a] state) => (bool on, float[b] next) {
            next = Concat <axis = 0> (state, state)
            size = Size (next)
            on = Less (size, limit)
        }>
    }"""
    assert_matches_runtime(parse(text, yes=True, limit=np.int64(9)), {"x": floats(1)})


def test_a_branch_that_cannot_be_taken_need_not_fit():
    text = """g (float[n, 3] x) => (float[n, 3] y) {
        width = Shape <start = 1> (x)
        single = Equal (width, one)
        y = If (single) <
            then_branch = a () => (float[n] flat) { flat = Squeeze (x, one) },
            else_branch = b () => (float[n, 3] same) { same = Relu (x) }>
    }"""
    rep = prepare(parse(text, one=ints(1)))
    np.testing.assert_array_equal(rep.run(floats(2, 3)).y, np.maximum(floats(2, 3), 0))


def test_scan_along_other_axes_and_backwards():
    text = """g (float[2] start, float[2, n] x) => (float[2] last, float[2, n] sums) {
        last, sums = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = turn (float[2] total, float[2] item) => (float[2] next, float[2] seen) {
                next = Add (total, item)
                seen = Neg (next)
            }>
    }"""
    assert_matches_runtime(parse(text, 11), {"start": floats(2), "x": floats(2, 5)})


def test_functions_of_the_model_take_attributes_and_call_each_other():
    text = """g (float[n] x) => (float[n] y, float[n] z) {
        ["block/call"] y = local.Outer <slope = 0.5> (x, low)
        z = local.Outer (x)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Outer <slope: float = 0.25> (a, least) => (c) {
        ["inner"] b = local.Inner <factor: float = @slope> (a)
        c = Clip (b, least)
    }
    <domain: "local", opset_import: ["": 18]>
    Inner <factor> (a) => (b) { b = LeakyRelu <alpha: float = @factor> (a) }"""
    rep, x = prepare(parse(text, low=np.float32(-1))), np.float32([-4, -1, 3])
    np.testing.assert_array_equal(rep.run(x), [[-1, -0.5, 3], [-1, -0.25, 3]])
    assert rep.graph.get_operation_by_name("block/call/inner/LeakyRelu")


def test_sequences_are_split_filled_in_a_loop_and_joined():
    text = """g (float[2, n] x) => (float[2, m] joined, float[2, k] last, seq(float[2, k]) parts) {
        parts = SplitToSequence <axis = 1> (x, two)
        count = SequenceLength (parts)
        empty = SequenceEmpty ()
        filled = Loop (count, yes, empty) <body = turn (int64 i, bool go, seq(float) done)
            => (bool on, seq(float) more) {
            on = Identity (go)
            part = SequenceAt (parts, i)
            negated = Neg (part)
            more = SequenceInsert (done, negated, zero)
        }>
        fewer = SequenceErase (filled)
        joined = ConcatFromSequence <axis = -1> (fewer)
        last = SequenceAt (parts, minus)
    }"""
    model = parse(text, yes=True, two=np.int64(2), zero=np.int64(0), minus=np.int64(-1))
    assert_matches_runtime(model, {"x": floats(2, 7)}, {"x": floats(2, 4)})


def test_nodes_out_of_order_are_sorted():
    assert_matches_runtime(parse("g (float[2] x) => (float[2] z) { z = Neg (y) y = Relu (x) }"), {"x": floats(2)})


def test_a_long_chain_needs_no_recursion():
    nodes = " ".join(f"x{index + 1} = Neg (x{index})" for index in range(1500))
    rep = prepare(parse(f"g (float[2] x0) => (float[2] x1500) {{ {nodes} }}"))
    assert len(rep.mapping["ops"]) == 1500
