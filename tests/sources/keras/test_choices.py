"""What only the user can decide of a Keras model: `call` or `predict`, and weights or their moving averages."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tb_onnx_names.errors import ChoiceError
from tb_onnx_names.pipeline import preview
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, dense_net, floats, log_json, refusal, results

X = floats(8, 4) * 50


def choice(source, tmp_path, **options):
    """An export and a preview ask alike."""
    with pytest.raises(ChoiceError) as asked:
        tb_onnx_names.export(source, tmp_path / "refused.onnx", **options)
    with pytest.raises(ChoiceError, match=asked.value.option):
        preview(source, **options)
    return asked.value.option, asked.value.candidates


def task_class(k, **methods):
    def make_layers(self, **kwargs):
        k.Model.__init__(self, **kwargs)
        self.scale, self.head = k.layers.Rescaling(1 / 255), k.layers.Dense(2, name="head")

    return type("Task", (k.Model,), {"__init__": make_layers, "call": lambda self, x: self.head(x), **methods})


def in_the_step(k):
    return task_class(k, predict_step=lambda self, data: self(self.scale(data), training=False))


def around_predict(k):
    return task_class(k, predict=lambda self, x, **kwargs: k.Model.predict(self, x / 255, **kwargs))


@both_generations
@pytest.mark.parametrize("make", [in_the_step, around_predict])
def test_predict_and_call_are_a_choice_where_they_differ(k, make, tmp_path):
    task = make(k)
    model = task()
    wanted = {"call": model(X), "predict": model.predict(X, verbose=0)}
    model.save(str(tmp_path / "model.keras"))
    tb_onnx_names.log_model(model, tmp_path / "run")
    for source in model, tmp_path / "model.keras", tmp_path / "run":
        options = {"custom_objects": {"Task": task}}
        assert choice(source, tmp_path, **options) == ("signature", ("predict", "call"))
        for name, want in wanted.items():
            _, mapping = assert_exports(source, [X], [want], tmp_path, signature=name, **options)
            assert mapping["source"]["signature"] == name and mapping["verification"]["reference"]


@pytest.mark.parametrize(
    "step", [lambda self, data: self(data, training=False), lambda self, data: self(data["features"])]
)
def test_a_step_that_computes_the_same_or_takes_other_inputs_is_no_choice(step, tmp_path):
    model = task_class(keras, predict_step=step)()
    assert_exports(model, [X], [model(X)], tmp_path)


def test_a_predict_that_cannot_be_traced_is_asked_about(tmp_path):
    model = task_class(keras, predict=lambda self, x: np.argmax(keras.Model.predict(self, x), -1))()
    want = model(X)
    assert choice(model, tmp_path) == ("signature", ("call",))
    assert_exports(model, [X], [want], tmp_path, signature="call")


def test_an_unknown_signature_is_refused_for_every_kind(tmp_path):
    task = task_class(keras)
    model, functional = task(), dense_net(keras)
    model(X)
    model.save(tmp_path / "model.keras")
    functional.save_weights(log_json(functional, tmp_path / "run") / "model.weights.h5")
    logged = tb_onnx_names.log_model(model, tmp_path / "logged")
    for source in model, tmp_path / "model.keras", tmp_path / "run", logged:
        assert "'nonsense'" in refusal(source, tmp_path, signature="nonsense", custom_objects={"Task": task})


def fit_with_averages(k, run, name, *callbacks, **settings):
    """Returns the results of the last epoch's weights, and of their averages."""
    model = chain(k, k.layers.Dense(16, "tanh"), k.layers.Dense(16, trainable=False), k.layers.Dense(1))
    model.compile(k.optimizers.Adam(0.02, ema_momentum=0.8, **{"use_ema": True} | settings), "mse")
    log_json(model, run)
    raw = []

    def save(epoch, logs):
        (model.save_weights if "weights" in name else model.save)(str(run / name))
        raw[:] = results(model, X)

    callbacks = [*callbacks, k.callbacks.LambdaCallback(on_epoch_end=save)]
    model.fit(X, X[:, :1], batch_size=2, epochs=2, verbose=0, callbacks=callbacks)
    return model, raw, results(model, X)


@pytest.mark.parametrize(
    ("k", "name"),
    [
        *((k, name) for k in (keras, tf_keras) for name in ("last.keras", "last.h5", "last.weights.h5")),
        (tf_keras, "weights.ckpt"),
    ],
)
def test_moving_averages_are_a_choice(k, name, tmp_path):
    run = tmp_path / "run"
    _, raw, averaged = fit_with_averages(k, run, name)
    assert choice(run, tmp_path) == ("averaged", (True, False))
    for wanted, want in (True, averaged), (False, raw):
        _, mapping = assert_exports(run, [X], want, tmp_path, averaged=wanted)
        assert mapping["source"]["averaged"] is wanted and mapping["verification"]["reference"]


@both_generations
def test_averages_that_equal_the_weights_are_no_choice(k, tmp_path):
    model, _, averaged = fit_with_averages(k, tmp_path / "run", "last.keras")
    model.save(str(tmp_path / "final.keras"))
    assert_exports(tmp_path / "final.keras", [X], averaged, tmp_path)
    assert_exports(tmp_path / "final.keras", [X], averaged, tmp_path, averaged=True)


@both_generations
def test_momentum_is_not_taken_for_averages(k, tmp_path):
    model, raw, _ = fit_with_averages(k, tmp_path / "run", "last.weights.h5", use_ema=False, amsgrad=True)
    assert_exports(tmp_path / "run", [X], raw, tmp_path)
    for source in tmp_path / "run", model:
        assert "holds no moving averages" in refusal(source, tmp_path, averaged=True)


@both_generations
def test_predict_is_held_against_its_eager_result_where_a_graph_rounds_otherwise(k, tmp_path):
    def step(self, data):
        # TensorFlow's optimizer multiplies by the reciprocal, which gives a little less than 1.
        return self(data) + tf.floor((tf.round(tf.abs(data[:, :1]) * 1e-9) + 41.0) / 41.0)

    model = task_class(k, predict_step=step)()
    _, mapping = assert_exports(model, [X], [model(X) + 1], tmp_path, signature="predict")
    assert mapping["verification"]["reference"] == "the model's own predict" and not model.run_eagerly
