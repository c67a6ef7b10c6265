import numpy as np
import pytest
import tensorflow as tf
from tf_keras.src.legacy_tf_layers.normalization import batch_normalization

from tb_onnx_names import pipeline
from tests.support.contract import assert_close, assert_exports, node_types, run_onnx
from tests.support.graphs import data, dense, log_run, old_graph, refusal, v1, weight

X = data(3, 4)
BOTH_KINDS_OF_FLOW = pytest.mark.parametrize("switch_and_merge", [True, False])


def rows():
    return v1.placeholder(tf.float32, [None, 4], name="x")


def flag(name, default=None):
    return v1.placeholder(tf.bool, [], name) if default is None else v1.placeholder_with_default(default, [], name)


def dropped_if(condition, h):
    return tf.cond(condition, lambda: tf.nn.dropout(h, 0.5), lambda: h)


def opposite(h):
    is_inference = flag("is_inference")
    return dropped_if(~is_inference, h), {is_inference: True}


def opposite_and_named_for_training(h):
    done = flag("training_is_over", False)
    return tf.cond(done, lambda: h * 0.5, lambda: tf.nn.dropout(h, 0.5)), {done: True}


def either_of_two(h):
    first, second = flag("a"), flag("b", True)
    return dropped_if(first | second, h), {first: False, second: False}


def two_of_opposite_sense(h):
    first, second = flag("a"), flag("b")
    return dropped_if(~second, dropped_if(first, h) + 1), {first: False, second: True}


def through_the_rate(h):
    mode = flag("mode")
    return tf.nn.dropout(h, 0.3 * tf.cast(mode, tf.float32)), {mode: False}


def around_a_rate_that_is_fed(h):
    mode, rate = flag("mode"), v1.placeholder(tf.float32, [], name="rate")
    return tf.cond(mode, lambda: tf.nn.dropout(h, rate), lambda: h), {mode: False, rate: 0}


def a_rate_whose_default_is_on(h):
    keep = v1.placeholder_with_default(0.5, [])
    return v1.nn.dropout(h, keep_prob=keep), {keep: 1}


def by_where(h):
    mode = flag("mode")
    return v1.where(mode, h + tf.random.normal(tf.shape(h)), h), {mode: False}


def by_hand_with_moving_averages(h):
    mode, average = flag("mode"), tf.train.ExponentialMovingAverage(0.5)
    moments = tf.nn.moments(h, [0])

    def update():
        with tf.control_dependencies([average.apply(moments)]):
            return [tf.identity(each) for each in moments]

    mean, variance = v1.cond(mode, update, lambda: [average.average(each) for each in moments])
    return tf.nn.batch_normalization(h, mean, tf.abs(variance), None, None, 1e-3), {mode: False}


@pytest.mark.parametrize(
    "build",
    [
        opposite,
        opposite_and_named_for_training,
        either_of_two,
        two_of_opposite_sense,
        through_the_rate,
        around_a_rate_that_is_fed,
        a_rate_whose_default_is_on,
        by_where,
        by_hand_with_moving_averages,
    ],
)
def test_a_switch_is_known_by_what_it_switches(tmp_path, build):
    with old_graph() as session:
        x = rows()
        h, inference = build(dense(x, 5, "layer"))
        y = tf.identity(h, name="y")
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: X, **inference})
    model, mapping = assert_exports(run, {"x": X}, {"y": want}, tmp_path, outputs="y")
    assert "If" not in node_types(model) and mapping["verification"]["reference"]
    assert [port["name"] for port in pipeline.preview(run, outputs="y")["inputs"]] == ["x"]


@BOTH_KINDS_OF_FLOW
def test_a_boolean_that_switches_something_else_stays_whatever_its_name(tmp_path, switch_and_merge):
    with old_graph(switch_and_merge) as session:
        x, head, scaled = rows(), flag("use_trained_head"), flag("is_training_scale", True)
        keep = v1.placeholder(tf.float32, [], name="keep")
        first, second = dense(x, 2, "first"), dense(x, 2, "second")
        h = tf.cond(head, lambda: v1.nn.dropout(first, keep_prob=keep), lambda: second)
        y = tf.identity(tf.cond(scaled, lambda: h * 3, lambda: h), name="y")
        run = log_run(session, tmp_path / "run")
        wanted = {value: session.run(y, {x: X, head: value, keep: 1}) for value in (True, False)}
    feeds = {"x": X, "use_trained_head": np.array(True)}
    model, _ = assert_exports(run, feeds, {"y": wanted[True]}, tmp_path, outputs="y")
    assert_close(run_onnx(model, feeds | {"use_trained_head": np.array(False)})[0], wanted[False])


def test_of_two_flags_that_must_both_be_on_the_one_with_another_job_stays(tmp_path):
    with old_graph() as session:
        x, mode, wide = rows(), flag("mode"), flag("wide")
        h = dropped_if(mode & wide, x)
        y = tf.identity(tf.cond(wide, lambda: h * 2, lambda: h - 1), name="y")
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: X, mode: False, wide: True})
    assert_exports(run, {"x": X, "wide": np.array(True)}, {"y": want}, tmp_path, outputs="y")


@BOTH_KINDS_OF_FLOW
@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 2, 4), (2, 2, 2, 4)])
def test_batch_normalization_behind_an_unnamed_switch_is_turned_off(tmp_path, switch_and_merge, shape):
    values = data(3, *shape)
    with old_graph(switch_and_merge) as session:
        x, training = v1.placeholder(tf.float32, [None, *shape], name="x"), flag(None, True)
        y = tf.identity(batch_normalization(x, training=training), name="y")
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: values, training: False})
    assert_exports(run, {"x": values}, {"y": want}, tmp_path, outputs="y")


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 2, 4), (2, 2, 2, 4)])
def test_batch_normalization_that_stays_in_training_mode_is_refused(tmp_path, shape, is_frozen):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, *shape], name="x")
        tf.identity(batch_normalization(x, training=True, name="bn1"), name="y")
        source = log_run(session, tmp_path / "run")
        if is_frozen:
            frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
            (source := tmp_path / "frozen.pb").write_bytes(frozen.SerializeToString())
    assert "training mode in 'bn1'" in refusal(source, tmp_path, outputs="y")


@pytest.mark.parametrize("scope", ["center", "policy_gradient"])
def test_statistics_that_are_taken_by_hand_and_averaged_are_refused(tmp_path, scope):
    with old_graph() as session:
        x, running = rows(), weight("running", 4)
        with tf.name_scope(scope):
            mean = tf.reduce_mean(x, 0)
            v1.assign(running, running * 0.9 + mean * 0.1)
        tf.identity(x - mean, name="y")
        run = log_run(session, tmp_path / "run")
    assert f"training mode in '{scope}'" in refusal(run, tmp_path, outputs="y")


def test_normalizing_over_time_is_no_batch_normalization(tmp_path):
    with old_graph() as session:
        x = rows()
        with tf.name_scope("utterance"):
            h = tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), None, None, 0.1)
        y = dense(h, 2, "head")
        run = log_run(session, tmp_path / "run")
        want = session.run(y, {x: X})
    assert_exports(run, [X], [want], tmp_path)
