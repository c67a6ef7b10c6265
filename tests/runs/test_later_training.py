"""A folder that was trained into twice: the weights of one training must not meet the graph of another unasked."""

import os
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from hypothesis import given, settings
from hypothesis import strategies as st

import tb_onnx_names
from tb_onnx_names import runs
from tb_onnx_names.runs import digests
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, floats, results
from tests.support.run_folders import choice, chosen, refusal, select
from tests.support.traces import trace_on

X = floats(4, 3)
v1 = tf.compat.v1


def build(k, activation, **settings):
    """Each call gives the model and its layers new numbers."""
    return k.Sequential([k.Input((3,)), k.layers.Dense(4, activation, **settings), k.layers.Dense(2)])


def log_json(k, run, model):
    """What `fit()` logs as it begins."""
    time.sleep(0.02)
    callback = k.callbacks.TensorBoard(str(run))
    callback.set_model(model)
    callback._close_writers()
    time.sleep(0.02)
    return model


@both_generations
def test_old_weights_go_into_the_graph_that_the_user_picks(k, tmp_path):
    run = tmp_path / "run"
    first = log_json(k, run, build(k, "relu"))
    first.save_weights(str(run / "model.weights.h5"))
    time.sleep(1.05)
    second = log_json(k, run, build(k, "tanh"))
    for options in {}, {"weights": "model.weights.h5"}, {"signature": "keras"}:
        assert choice(run, **options) == ("signature", ["keras@1", "keras@2"])
    second.set_weights(first.get_weights())
    assert_exports(run, [X], results(first, X), tmp_path, signature="keras@1")
    assert_exports(run, [X], results(second, X), tmp_path, signature="keras@2")
    assert b"tanh" in select(run, untrained=True).graph.data

    look = runs.describe(run)
    info = look.checkpoint(look.default_id)
    assert (look.state, info.signatures) == ("choice", ("keras@1", "keras@2")) and "later training" in info.note

    second.save_weights(str(run / "model.weights.h5"))
    assert b"tanh" in select(run).graph.data


@both_generations
@pytest.mark.parametrize("name", ["model.weights.h5", "model.keras", None])
def test_the_same_model_built_again_is_no_difference(k, name, tmp_path):
    first = log_json(k, tmp_path, build(k, "relu"))
    if name:
        (first.save_weights if "weights" in name else first.save)(str(tmp_path / name))
    else:
        tb_onnx_names.log_model(first, tmp_path)
    log_json(k, tmp_path, build(k, "relu", kernel_initializer="ones", kernel_regularizer="l2", trainable=False))
    assert chosen(tmp_path) == (name or "onnx_names/0")


@both_generations
@pytest.mark.parametrize("first_was_logged", [True, False])
@pytest.mark.parametrize("label", ["onnx_names/0", "model.keras"])
def test_a_whole_model_of_an_earlier_training_must_be_asked_for(k, first_was_logged, label, tmp_path):
    def named(activation):
        return k.Sequential([k.Input((3,), name="x"), k.layers.Dense(2, activation, name="head")], name="net")

    first = log_json(k, tmp_path, named("relu")) if first_was_logged else named("relu")
    first.save(str(tmp_path / label)) if label == "model.keras" else tb_onnx_names.log_model(first, tmp_path)
    log_json(k, tmp_path, named("relu"))
    assert chosen(tmp_path) == label
    log_json(k, tmp_path, named("tanh"))
    assert choice(tmp_path) == ("weights", [label])
    assert chosen(tmp_path, weights=label) == label
    assert b"tanh" in select(tmp_path, untrained=True).graph.data
    look = runs.describe(tmp_path)
    assert "later training" in look.checkpoint(look.default_id).note


def test_a_stored_model_is_not_taken_for_one_with_another_activation(tmp_path):
    for activation in "relu", "tanh":
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, activation, name="head")])
        model.save(tmp_path / f"{activation}.keras")
    model.save_weights(tmp_path / "late.weights.h5")
    assert "cannot take them" in refusal(tmp_path, weights="late.weights.h5")
    assert "is a whole model, and not" in refusal(tmp_path / "relu.keras", weights=tmp_path / "tanh.keras")


def train_v1(run, activation, suffix, saves):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 3), name="x")
        kernel = v1.Variable(np.random.normal(size=(3, 2)).astype("float32"), name="kernel")
        y = tf.identity(activation(x @ kernel), name="y")
        saver = v1.train.Saver()
        v1.summary.FileWriter(str(run), graph, filename_suffix=suffix).close()
        time.sleep(0.02)
        session.run(kernel.initializer)
        if saves:
            saver.save(session, str(run / "ckpt"))
            time.sleep(0.02)
        return session.run(y, {x: X})


def test_a_logged_graph_has_versions_too(tmp_path):
    run = tmp_path / "run"
    expected = train_v1(run, tf.nn.relu, ".1", saves=True)
    train_v1(run, tf.nn.relu, ".2", saves=False)
    assert select(run).graph.name == "graph"
    train_v1(run, tf.tanh, ".3", saves=False)
    option, names = choice(run)
    assert (option, sorted(names)) == ("signature", ["graph@1", "graph@3"])
    assert_exports(run, [X], [expected], tmp_path, signature="graph@1")


def test_a_trace_is_compared_without_the_numbers_of_its_functions(tmp_path):
    scale = tf.Variable(2.0, name="scale")

    def trace(activation):
        time.sleep(0.02)
        writer = tf.summary.create_file_writer(str(tmp_path))
        inner = tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: activation(x), lambda: x))
        x = tf.constant(X)
        with writer.as_default():
            trace_on()
            tf.function(lambda x: inner(x * scale))(x)
            tf.summary.trace_export("net", step=0)
        writer.close()
        time.sleep(0.02)

    trace(tf.nn.relu)  # The first trace of a process may hold functions that ran before it.
    trace(tf.tanh)
    tf.train.Checkpoint(scale=scale).save(str(tmp_path / "ckpt"))
    trace(tf.tanh)
    assert chosen(tmp_path) == "ckpt-1"
    trace(tf.sigmoid)
    assert sorted(choice(tmp_path, signature="net")[1]) == ["net@2", "net@4"]
    stored = select(tmp_path, signature="net@1:inner")
    assert (stored.graph.name, stored.used_signature) == ("net@1", None)


def test_weights_that_are_older_than_the_only_graph_are_its_own(tmp_path):
    model = log_json(keras, tmp_path, build(keras, "relu"))
    model.save_weights(tmp_path / "model.weights.h5")
    os.utime(tmp_path / "model.weights.h5", (1e9, 1e9))
    assert chosen(tmp_path) == "model.weights.h5"


WIRINGS = st.lists(st.tuples(st.sampled_from(["relu", "tanh"]), st.integers(0, 2)), min_size=3, max_size=3)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from([keras, tf_keras]), WIRINGS, st.integers(0, 2), st.booleans())
def test_a_digest_ignores_numbers_and_sees_any_other_change(k, wiring, place, rewires):
    def digest(wiring):
        tensors = [k.Input((3,))]
        for activation, source in wiring:
            tensors.append(k.layers.Dense(3, activation)(tensors[source % len(tensors)]))
        return digests.of_keras(k.Model(tensors[0], tensors[1:]).to_json())

    activation, source = wiring[place]
    changed = (activation, source + 1) if rewires and place else ("elu", source)
    assert digest(wiring) == digest(wiring) != digest([*wiring[:place], changed, *wiring[place + 1 :]])
