import numpy as np
import pytest
import tensorflow as tf
from tf_keras.src.layers.rnn import legacy_cell_wrappers, legacy_cells

from tests.support.contract import assert_close, assert_exports, run_onnx
from tests.support.graphs import data, dense, log_run, old_graph, paths, refusal, v1, weight


@pytest.mark.parametrize("switch_and_merge", [True, False])
def test_a_trained_stack_of_cells_with_lengths_and_dropout(tmp_path, switch_and_merge):
    feeds = {"steps": data(3, 5, 2), "lengths": np.int32([5, 2, 4])}
    with old_graph(switch_and_merge) as session:
        x = v1.placeholder(tf.float32, [None, None, 2], name="steps")
        lengths = v1.placeholder(tf.int32, [None], name="lengths")
        keep = v1.placeholder_with_default(1.0, [], name="keep")
        cells = [legacy_cell_wrappers.DropoutWrapper(legacy_cells.LSTMCell(4), output_keep_prob=keep)]
        with tf.name_scope("memory"):
            cell = legacy_cells.MultiRNNCell([*cells, legacy_cells.GRUCell(3)])
            _, state = v1.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
        y = dense(state[1], 2, "head")
        v1.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(y - v1.placeholder(tf.float32, [None, 2]))))
        run = log_run(session, tmp_path / "run")
        want, last = session.run([y, state[1]], {x: feeds["steps"], lengths: feeds["lengths"]})
    _, mapping = assert_exports(run, feeds, {"head/add": want}, tmp_path, scopes={"memory": last})
    assert not [path for path in paths(mapping) if "while" in path or "dropout" in path]
    (inner,) = {op["scope"] for op in mapping["ops"] if op["type"] == "Split" and "gru_cell" in op["scope"]}
    assert "inside a loop" in refusal(run, tmp_path, outputs=inner)
    assert_exports(run, {"memory": last}, [want], tmp_path, inputs="memory")


def test_a_bidirectional_rnn(tmp_path):
    feeds = {"steps": data(2, 4, 3), "lengths": np.int32([4, 3])}
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4, 3], name="steps")
        lengths = v1.placeholder(tf.int32, [None], name="lengths")
        cells = legacy_cells.BasicLSTMCell(2), legacy_cells.BasicRNNCell(3)
        y = tf.concat(v1.nn.bidirectional_dynamic_rnn(*cells, x, lengths, dtype=tf.float32)[0], 2, name="both")
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: feeds["steps"], lengths: feeds["lengths"]})
    model, _ = assert_exports(run, feeds, {"both": want}, tmp_path)
    assert [dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim] == [0, 4, 5]


def nested_conditionals(x, w):
    positive = tf.reduce_sum(x) > 0

    def inner():
        return tf.cond(positive, lambda: x @ w, lambda: -x), tf.cond(x[0, 0] > 0, lambda: 1.0, lambda: 2.0)

    first, second = tf.cond(positive, inner, lambda: (tf.tanh(x), tf.constant(3.0)))
    return first * second


def loops_and_conditionals_in_each_other(x, w):
    def step(i, h):
        def repeated():
            return tf.while_loop(lambda j, g: j < i, lambda j, g: (j + 1, tf.tanh(g @ w)), (0, h))[1]

        return i + 1, tf.cond(tf.reduce_sum(h) > 0, repeated, lambda: h + 0.5)

    return tf.while_loop(lambda i, h: i < 3, step, (0, x))[1]


def a_loop_variable_that_grows(x, w):
    shapes = (tf.TensorShape([]), tf.TensorShape([None, None]))
    grown = tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, tf.concat([h, h * 2], 1)), (0, x @ w), shapes)[1]
    return grown / tf.cast(tf.shape(grown)[1], tf.float32)


def mapping_and_scanning(x, w):
    return tf.scan(lambda total, row: total * 0.5 + row, tf.map_fn(lambda row: tf.tanh(row), x @ w))


@pytest.mark.parametrize(
    "build",
    [nested_conditionals, loops_and_conditionals_in_each_other, a_loop_variable_that_grows, mapping_and_scanning],
)
def test_control_flow_computes_what_the_session_does(tmp_path, build):
    samples = [np.abs(data(3, 2)), -np.abs(data(2, 2)), np.float32([[-1, 5]])]
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        y = tf.identity(build(x, weight("w", 2, 2)), name="y")
        run = log_run(session, tmp_path / "run")
        wanted = [session.run(y, {x: sample}) for sample in samples]
    model, _ = assert_exports(run, {"x": samples[0]}, {"y": wanted[0]}, tmp_path)
    for sample, want in zip(samples, wanted, strict=True):
        assert_close(run_onnx(model, {"x": sample})[0], want)


def test_a_channels_first_graph_from_a_gpu_machine(tmp_path):
    images, kernel = data(2, 3, 6, 6), data(3, 3, 3, 2)
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 3, 6, 6], name="x")
        h = tf.nn.conv2d(x, kernel, 1, "SAME", data_format="NCHW")
        h = tf.cond(v1.placeholder(tf.bool, name="is_training"), lambda: h + tf.random.normal(tf.shape(h)), lambda: h)
        tf.nn.max_pool2d(h, 2, 2, "VALID", data_format="NCHW", name="y")
        run = log_run(session, tmp_path / "run")
    want = tf.nn.max_pool2d(tf.nn.conv2d(images.transpose(0, 2, 3, 1), kernel, 1, "SAME"), 2, 2, "VALID")
    _, mapping = assert_exports(run, {"x": images}, {"y": tf.transpose(want, [0, 3, 1, 2])}, tmp_path)
    assert mapping["verification"]["reference"]
