import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program import execute, inline
from tb_onnx_names.program.edit import tensors_of
from tb_onnx_names.program.flatten import flatten
from tb_onnx_names.program.program import Port, Program, Variable, walk
from tb_onnx_names.program.scope_names import user_scopes
from tb_onnx_names.program.scopes import scope_outputs
from tests.support.graphs import data

W = tf.Variable(data(2, 2))


def program_of(function, shape=(None, 2)):
    graph = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape)).graph
    variables = {handle.name: Variable("w", "") for handle in graph.inputs[1:]}
    flat = flatten(graph, graph.inputs[:1], graph.outputs, variables, lambda op, outer: "")
    ops, top = user_scopes(flat.body.ops)
    outputs = tuple(Port(tensor.name, tensor) for tensor in flat.outputs)
    return Program(top, (Port("x", flat.body.inputs[0]),), outputs, ops, flat.variables), flat


def looped(step):
    def body(i, x, spare):
        return i + 1, step(x), spare * 2

    return lambda x: tf.while_loop(lambda i, *_: i < 2, body, (0, x, x))[1]


STEPS = st.recursive(
    st.sampled_from([lambda x: tf.tanh(x @ W), lambda x: x + tf.gather(W, 1), lambda x: x]),
    lambda steps: st.one_of(
        st.builds(lambda f: tf.function(f, autograph=False), steps),
        st.builds(lambda f, g: lambda x: g(f(x)) - f(x), steps, steps),
        st.builds(lambda f, g: lambda x: tf.cond(x[0, 0] > 0, lambda: f(x), lambda: g(x)), steps, steps),
        st.builds(looped, steps),
    ),
    max_leaves=4,
)


@settings(max_examples=20)
@given(STEPS)
def test_nested_calls_branches_and_loops_flatten_to_the_same_computation(function):
    program, flat = program_of(function)
    ops = list(walk(program.ops))
    assert len({op.name for op in ops}) == len(ops)
    assert not [op for op in ops if "Call" in op.type or "Resource" in op.type]
    assert not [tensor for tensor in tensors_of(flat.body).values() if tensor.dtype == tf.resource]
    weights = dict.fromkeys(program.variables, W.numpy())
    for x in data(3, 2), -data(3, 2):
        (got,) = execute.run(program, {program.inputs[0].tensor.name: x}, weights, [program.outputs[0].tensor.name])
        np.testing.assert_allclose(got, function(tf.constant(x)), rtol=1e-5, atol=1e-6)


def test_a_loop_keeps_only_the_variables_that_are_needed():
    (loop,) = (op for op in program_of(looped(tf.tanh))[0].ops if op.type == "While")
    assert [tensor.dtype for tensor in loop.outputs] == [tf.int32, tf.float32]


def test_a_function_takes_on_the_shapes_that_it_is_called_with():
    loose = tf.function(lambda x: tf.tanh(x), input_signature=[tf.TensorSpec(None)])
    assert program_of(lambda x: loose(x), (5, 2))[0].outputs[0].tensor.shape == (5, 2)


def test_calls_that_multiply_are_refused_at_the_limit(monkeypatch):
    def twice(inner):
        return tf.function(lambda x: inner(inner(x)), autograph=False)

    function = tf.tanh
    for _ in range(6):
        function = twice(function)
    monkeypatch.setattr(inline, "MOST_OPS", 100)
    with pytest.raises(ExportError, match="more than 100 ops"):
        program_of(function)


def test_a_users_scope_may_have_the_name_of_one_of_tensorflows_functions():
    steps = {
        "one_hot": lambda x: tf.one_hot(tf.argmax(x, 1), 2) + x,
        "cond": lambda x: x @ W,
        "l2_normalize": lambda x: tf.nn.l2_normalize(x, 1),
        "map": lambda x: tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row, lambda: -row), x),
        "resize": lambda x: tf.image.resize(x[None, ..., None], [3, 2])[0, ..., 0],
        "norm": lambda x: x / tf.norm(x) + tf.zeros([tf.shape(x)[0], 2]),
        "dropout": lambda x: tf.nn.gelu(tf.einsum("ab,cb->ac", x, x)),
    }

    def function(x):
        for scope, step in steps.items():
            with tf.name_scope(scope):
                x = step(x)
        return x

    assert list(scope_outputs(program_of(function)[0])) == list(steps)


def test_a_scope_gives_its_data_rather_than_the_shapes_and_constants_that_leave_it():
    def function(x):
        with tf.name_scope("outer"):
            with tf.name_scope("inner"):
                y, rows, factor = tf.tanh(x, name="y"), tf.shape(x)[0], tf.constant(2.0)
            z = tf.exp(y, name="z")
        with tf.name_scope("count"):
            count = tf.cast(rows, tf.float32, name="rows")
        return z * count * factor + y

    found = {path: [t.name for t in tensors] for path, tensors in scope_outputs(program_of(function)[0]).items()}
    assert found == {
        "outer": ["outer/inner/y:0", "outer/z:0"],
        "outer/inner": ["outer/inner/y:0"],
        "count": ["count/rows:0"],
    }
