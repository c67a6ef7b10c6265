"""Stored graphs that sample at inference export. What only training draws does not."""

import keras
import numpy as np
import onnx
import onnxruntime as ort
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tb_onnx_names.errors import VerificationError
from tb_onnx_names.sources.graphs import loading
from tests.support.contract import assert_well_formed, node_types
from tests.support.graphs import data, dense, log_run, log_trace, old_graph, refusal, v1

ROWS = np.tile(data(1, 4), (4000, 1))


def sampled(source, tmp_path, **options):
    """The file's first output for many equal rows, and the types of its nodes."""
    result = tb_onnx_names.export(source, tmp_path / "model.onnx", **options)
    model = onnx.load(result.path)
    assert_well_formed(model, result.mapping)
    assert "with the same draws" in result.mapping["verification"]["reference"]
    session = ort.InferenceSession(str(result.path))
    first, second = (session.run(None, {model.graph.input[0].name: ROWS})[0] for _ in range(2))
    assert not np.array_equal(first, second)
    return first, node_types(model)


def assert_same_moments(got, want):
    """Each bound is over six standard errors wide."""
    spread = np.std(want, axis=0).max()
    np.testing.assert_allclose(got.mean(0), np.mean(want, axis=0), atol=0.15 * spread)
    np.testing.assert_allclose(got.std(0), np.std(want, axis=0), atol=0.15 * spread)


def log_autoencoder(folder):
    with old_graph() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        mean = dense(x, 3, "mean")
        z = tf.map_fn(lambda row: row + tf.random.normal([3]), mean) + tf.random.uniform(tf.shape(mean))
        out = tf.identity(dense(z, 4, "decoder"), name="out")
        v1.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(out - x)))
        return log_run(session, folder), session.run(out, {x: ROWS})


def test_a_1x_autoencoder_samples_as_its_session_does(tmp_path):
    run, want = log_autoencoder(tmp_path / "run")
    assert_same_moments(sampled(run, tmp_path, outputs=["out"])[0], want)


def test_the_reference_shows_a_wrong_weight_behind_a_draw(tmp_path, monkeypatch):
    run, _ = log_autoencoder(tmp_path / "run")
    read = loading.stored_weights
    monkeypatch.setattr(loading, "stored_weights", lambda *given: {**read(*given), "decoder/b": data(4, seed=9)})
    with pytest.raises(VerificationError, match="misread"):
        tb_onnx_names.export(run, tmp_path / "model.onnx", outputs=["out"])


def test_a_keras_3_saved_model_draws_from_its_seed_generator(tmp_path):
    class Sampling(keras.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator(1)

        def call(self, x):
            shape = keras.ops.shape(x)
            return x + keras.random.normal(shape, seed=self.seeds) - keras.random.normal(shape, seed=self.seeds)

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3), Sampling(), keras.layers.Dense(2)])
    want = model(ROWS)
    model.export(str(tmp_path / "saved"), verbose=False)
    got, types = sampled(tmp_path / "saved", tmp_path)
    assert types.count("RandomNormalLike") == 2
    assert_same_moments(got, want)


def test_a_signature_keeps_the_dropout_that_its_model_asks_for(tmp_path):
    x = tf_keras.Input((4,))
    hidden = tf_keras.layers.Dropout(0.5)(tf_keras.layers.Dense(16)(x), training=True)
    model = tf_keras.Model(x, tf_keras.layers.Dropout(0.5)(tf_keras.layers.Dense(2)(hidden)))
    model.save(tmp_path / "saved")
    got, types = sampled(tmp_path / "saved", tmp_path)
    assert types.count("RandomUniformLike") == 1
    assert_same_moments(got, model(ROWS))


def test_a_saved_generator_draws_anew(tmp_path):
    module = tf.Module()
    module.generator = tf.random.Generator.from_seed(1)
    module.sample = tf.function(lambda x: x + module.generator.normal(tf.shape(x)), [tf.TensorSpec([None, 4])])
    tf.saved_model.save(module, str(tmp_path / "saved"))
    got, types = sampled(tmp_path / "saved", tmp_path)
    assert "RandomNormalLike" in types
    assert_same_moments(got, module.sample(ROWS))


def test_the_noise_of_a_training_step_is_refused(tmp_path):
    weight = tf.Variable(data(4, 2), name="weight")

    @tf.function(autograph=False)
    def step(x, y):
        with tf.GradientTape() as tape:
            with tf.name_scope("noise"):
                x += tf.random.normal(tf.shape(x))
            loss = tf.reduce_mean(tf.square(x @ weight - y))
        weight.assign_sub(tape.gradient(loss, weight))
        return loss

    log_trace(tmp_path / "run", step, tf.ones([3, 4]), tf.ones([3, 2]), weight=weight)
    assert "step of training, and draws random numbers in 'noise'" in refusal(tmp_path / "run", tmp_path)
