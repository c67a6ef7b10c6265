"""Inputs and outputs whose rank is open, graphs with no input, and samples with no values."""

import numpy as np
import onnx
import pytest
import tensorflow as tf

import tb_onnx_names
from tests.support.contract import assert_close, assert_exports, run_onnx
from tests.support.graphs import data, log_run, old_graph, refusal, v1, weight


def function_of(code, *shapes):
    return tf.function(code, input_signature=[tf.TensorSpec(shape) for shape in shapes], autograph=False)


def dims(value):
    return [dim.dim_value if dim.HasField("dim_value") else None for dim in value.type.tensor_type.shape.dim]


def test_an_input_gets_the_only_rank_and_sizes_that_its_ops_take(tmp_path):
    with old_graph() as session:
        x, image = v1.placeholder(tf.float32, name="x"), v1.placeholder(tf.float32, name="image")
        outputs = [
            tf.raw_ops.MatMul(a=x, b=weight("w", 700, 2), name="scores"),
            tf.raw_ops.Conv2D(input=image, filter=weight("k", 3, 3, 5, 2), strides=[1] * 4, padding="SAME", name="map"),
        ]
        run = log_run(session, tmp_path / "run")
        feeds = {"x": data(3, 700), "image": data(3, 6, 7, 5)}
        want = session.run(outputs, {x: feeds["x"], image: feeds["image"]})
    model, mapping = assert_exports(run, feeds, want, tmp_path)
    assert list(map(dims, model.graph.input)) == [[None, 700], [None, None, None, 5]]
    assert mapping["verification"]["reference"]


@pytest.mark.parametrize("is_concrete", [False, True])
def test_an_input_that_takes_any_rank_gets_that_of_the_sample(is_concrete, tmp_path):
    function = function_of(lambda x: tf.nn.softmax(x * 2), None)
    source = function.get_concrete_function() if is_concrete else function
    assert "or inputs with --sample" in refusal(source, tmp_path)
    other = data(4, 1, 5)
    model, mapping = assert_exports(source, [other], [function(other)], tmp_path, sample=data(2, 3, 2))
    assert dims(model.graph.input[0]) == dims(model.graph.output[0]) == [None] * 3
    assert mapping["verification"]["reference"]


@pytest.mark.parametrize(
    "code",
    [
        lambda x: tf.squeeze(x) + 1,
        lambda x: tf.cond(tf.shape(x)[0] > 1, lambda: x + 1, lambda: x[0]),
        lambda x: tf.reshape(x, tf.boolean_mask(tf.shape(x), tf.shape(x) > 1)),
    ],
)
def test_an_output_whose_rank_depends_on_the_data_is_declared_with_the_usual_one(code, tmp_path):
    function = function_of(code, [None, 3])
    model = onnx.load(tb_onnx_names.export(function, tmp_path / "model.onnx").path)
    onnx.checker.check_model(model, full_check=True)
    assert dims(model.graph.output[0]) == [None, None]
    for rows in (1, 4):
        assert_close(run_onnx(model, {"x": data(rows, 3)})[0], function(data(rows, 3)))


def test_a_graph_needs_no_input(tmp_path):
    module = tf.Module()
    module.table = tf.Variable(data(3, 2), name="table")
    module.read = tf.function(lambda: {"rows": tf.nn.softmax(module.table)}, autograph=False)
    want = {"rows": tf.nn.softmax(module.table)}
    assert_exports(module.read, {}, want, tmp_path)
    tf.saved_model.save(module, str(tmp_path / "saved"), signatures=module.read.get_concrete_function())
    assert assert_exports(tmp_path / "saved", {}, want, tmp_path)[1]["verification"]["reference"]

    with old_graph() as session:
        out = tf.tanh(weight("w", 3, 2), name="out")
        run = log_run(session, tmp_path / "run")
        want = {"out": session.run(out)}
    assert "--output" in refusal(run, tmp_path)
    assert assert_exports(run, {}, want, tmp_path, outputs="out")[1]["verification"]["reference"]


def test_an_empty_sample_is_checked_after_seeded_inputs(tmp_path):
    function, empty = function_of(lambda x: tf.nn.relu(x) + 1, [None, 3]), np.zeros((0, 3), np.float32)
    _, mapping = assert_exports(function, [empty], [function(empty)], tmp_path, sample=empty)
    assert [trial["x"][0] for trial in mapping["verification"]["inputs"]] == [13, 1, 0]


def test_a_scalar_does_not_fill_an_empty_sample(tmp_path):
    function = function_of(lambda x, y: x * y, [None, 3], [])
    feeds = {"x": data(0, 3), "y": np.array(2, np.float32)}
    _, mapping = assert_exports(function, feeds, [function(**feeds)], tmp_path, sample=feeds)
    assert [trial["x"][0] for trial in mapping["verification"]["inputs"]] == [13, 1, 0]


def test_an_input_may_be_declared_empty(tmp_path):
    function = function_of(lambda x, y: tf.concat([x, y], 1), [2, 0], [2, 3])
    feeds = {"x": data(2, 0), "y": data(2, 3)}
    for sample in (None, feeds):
        assert_exports(function, feeds, [function(**feeds)], tmp_path, sample=sample)


def test_a_function_may_create_its_variables_when_it_is_first_traced(tmp_path):
    made = []

    @tf.function(input_signature=[tf.TensorSpec([None, 3])], autograph=False)
    def project(x):
        if not made:
            made.append(tf.Variable(tf.random.normal([3, 2]), name="kernel"))
        return x @ made[0]

    model = onnx.load(tb_onnx_names.export(project, tmp_path / "model.onnx").path)
    assert [tensor.name for tensor in model.graph.initializer] == ["kernel"]
    assert_close(run_onnx(model, {"x": data(2, 3)})[0], project(data(2, 3)))
