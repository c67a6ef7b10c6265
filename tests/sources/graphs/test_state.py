"""A stateful layer's state becomes inputs and outputs. An update that is switched off is no state."""

from dataclasses import replace

import keras
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tb_onnx_names.errors import VerificationError
from tb_onnx_names.sources.graphs import saved_model, state
from tests.support.contract import assert_close, assert_exports, run_onnx
from tests.support.graphs import data, dense, log_run, old_graph, refusal, v1, weight


def saved_stateful_model(k, folder):
    x = k.Input((2, 3), batch_size=2, name="x")
    hidden = k.layers.LSTM(4, stateful=True, return_sequences=True, name="memory")(x)
    both = k.layers.Bidirectional(k.layers.GRU(2, stateful=True, return_sequences=True, name="gru"), name="both")
    twice = k.layers.SimpleRNN(4, stateful=True, return_sequences=True, name="twice")
    model = k.Model(x, k.layers.Dense(1, name="head")(twice(twice(both(hidden)))))
    model(data(2, 2, 3))  # The state that is saved is not the one to start from.
    layers = [model.get_layer("memory"), both.forward_layer, both.backward_layer, twice]
    spec = tf.TensorSpec((2, 2, 3), name="x")
    if k is keras:
        model.export(str(folder), verbose=False, input_signature=[spec])
    else:
        serve = tf.function(lambda x: model(x), autograph=False).get_concrete_function(spec)
        model.held = [each for layer in layers for each in layer.states]  # Without the slow traces, nothing saves them.
        model.save(folder, save_traces=False, signatures=serve)
    return model, layers


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
def test_a_saved_models_state_has_the_ports_of_the_keras_model(k, tmp_path, monkeypatch):
    model, layers = saved_stateful_model(k, tmp_path / "saved")
    variables = [variable for layer in layers for variable in layer.states]
    names = ["memory/state_h", "memory/state_c", "both/forward_gru/state", "both/backward_gru/state", "twice/state"]
    states = [variable.numpy() for variable in variables]
    x = data(2, 2, 3, seed=1)
    expected = {"head": model(x)}
    expected |= {name.replace("state", "next_state"): each.numpy() for name, each in zip(names, variables, strict=True)}
    feeds = {"x": x, **dict(zip(names, states, strict=True))}
    exported, mapping = assert_exports(tmp_path / "saved", feeds, expected, tmp_path)
    assert "Session" in mapping["verification"]["reference"]

    _, *states = run_onnx(exported, feeds)
    assert_close(run_onnx(exported, {"x": x, **dict(zip(names, states, strict=True))})[0], model(x))

    cut = tb_onnx_names.export(tmp_path / "saved", tmp_path / "cut.onnx", outputs=["memory/next_state_c"]).mapping
    assert [port["name"] for port in cut["inputs"]] == ["x", *names[:2]]
    assert cut["verification"]["reference"]

    cut = tb_onnx_names.export(tmp_path / "saved", tmp_path / "cut.onnx", inputs=["memory"], outputs=["head"]).mapping
    assert [port["name"] for port in cut["inputs"]] == ["memory", *names[2:]]
    assert cut["verification"]["reference"]

    def with_two_states_swapped(graph):
        graph = state.with_state_ports(graph)
        h, c, *others = graph.states.values()
        return replace(graph, states=dict(zip(graph.states, [c, h, *others], strict=True)))

    monkeypatch.setattr(saved_model, "with_state_ports", with_two_states_swapped)
    with pytest.raises(VerificationError, match="misread"):
        tb_onnx_names.export(tmp_path / "saved", tmp_path / "wrong.onnx")


def by_hand(h, phase, resource):
    moments, average = tf.nn.moments(h, [0]), tf.train.ExponentialMovingAverage(0.5)

    def update():
        with tf.control_dependencies([average.apply(moments)]):
            return [tf.identity(each) for each in moments]

    mean, variance = v1.cond(phase, update, lambda: [average.average(each) for each in moments])
    return tf.nn.batch_normalization(h, mean, abs(variance), None, None, 1e-3)


def running_range(h, phase, resource):
    largest = weight("largest", 3, resource=resource)
    return h / v1.cond(phase, lambda: v1.assign(largest, tf.reduce_max(h, 0)), lambda: tf.identity(largest))


def counted_on_the_side(h, phase, resource):
    calls = weight("calls", 3, resource=resource)
    with tf.control_dependencies([v1.cond(~phase, tf.no_op, lambda: tf.group(v1.assign_add(calls, tf.ones(3))))]):
        return h * calls


def in_a_loop(h, phase, resource):
    last = weight("last", 3, resource=resource)
    return tf.map_fn(lambda row: row - v1.cond(phase, lambda: v1.assign(last, row), lambda: last + 0), h)


@pytest.mark.parametrize(
    ("layer", "switch_and_merge", "resource"),
    [
        (by_hand, True, False),
        *((layer, True, False) for layer in (running_range, counted_on_the_side, in_a_loop)),
        (running_range, True, True),
        *((layer, False, True) for layer in (running_range, counted_on_the_side, in_a_loop)),
    ],
)
def test_an_update_behind_a_switch_is_no_state(layer, switch_and_merge, resource, tmp_path):
    with old_graph(switch_and_merge) as session:
        x, phase = v1.placeholder(tf.float32, [None, 4], name="x"), v1.placeholder(tf.bool, (), name="phase")
        out = tf.identity(layer(dense(x, 3, "dense"), phase, resource), name="out")
        run = log_run(session, tmp_path / "run")
        want = session.run(out, {x: data(5, 4), phase: False})
    _, mapping = assert_exports(run, {"x": data(5, 4)}, {"out": want}, tmp_path, outputs=["out"])
    assert mapping["verification"]["reference"]


@pytest.mark.parametrize("switch_and_merge", [True, False])
@pytest.mark.parametrize("condition", [lambda x: x[0, 0] > 0, lambda x: tf.constant(True)], ids=["data", "always"])
def test_an_update_that_cannot_be_switched_off_is_refused(condition, switch_and_merge, tmp_path):
    with old_graph(switch_and_merge) as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        tf.identity(counted_on_the_side(dense(x, 3, "dense"), condition(x), resource=True), name="out")
        run = log_run(session, tmp_path / "run")
    assert "depends on 'calls'" in refusal(run, tmp_path, outputs=["out"])


def test_a_constant_that_only_an_assertion_ties_to_its_loop(tmp_path):
    def double(row):
        with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.size(row) > 0, data=["empty"])]):
            return row * 2.0

    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        out = tf.identity(tf.map_fn(double, dense(x, 3, "dense")), name="out")
        run = log_run(session, tmp_path / "run")
        want = session.run(out, {x: data(5, 4)})
    _, mapping = assert_exports(run, {"x": data(5, 4)}, {"out": want}, tmp_path, outputs=["out"])
    assert mapping["verification"]["reference"]
