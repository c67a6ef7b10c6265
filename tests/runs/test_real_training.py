"""Runs as real training leaves them, moved elsewhere, give the model's last weights."""

import os
import shutil
import time

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tb_onnx_names import runs
from tests.support import contract
from tests.support.keras_models import both_generations, results
from tests.support.run_folders import choice, chosen, refusal, select

X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")


def build(library, activation="tanh"):
    layers = [library.layers.Dense(40, activation=activation, name="hidden"), library.layers.Dense(1, name="score")]
    model = library.Sequential([library.Input((3,), name="x"), *layers])
    model.compile("sgd", "mse")
    return model


def fit(library, run, *callbacks, model=None, epochs=11):
    model = model or build(library)
    model.fit(X, X[:, 0], epochs=epochs, callbacks=[library.callbacks.TensorBoard(str(run)), *callbacks], verbose=0)
    return model


def assert_exports(run, expected, checkpoint):
    moved = shutil.move(run, run.with_name("moved [1] é"))
    result = tb_onnx_names.export(moved, run.with_name("model.onnx"))
    assert result.mapping["source"]["checkpoint"].startswith(checkpoint)
    (got,) = onnxruntime.InferenceSession(result.path).run(None, {"x": X})
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
@pytest.mark.parametrize(
    "library, pattern, weights_only, newest",
    [
        (keras, "models/{epoch}-{loss:.2f}.keras", False, "models/11-"),
        (keras, "weights.{epoch:02d}-{loss:.3f}.weights.h5", True, "weights.11-"),
        (keras, "epoch{epoch}_loss{loss:.1f}.h5", False, "epoch11_"),
        (tf_keras, "weights.{epoch}-{loss:.2f}.hdf5", True, "weights.11-"),
        (tf_keras, "epoch_{epoch}/cp.ckpt", True, "epoch_11/"),
        (tf_keras, "kept/", True, "kept"),
    ],
)
def test_model_checkpoint_patterns(tmp_path, library, pattern, weights_only, newest):
    run = tmp_path / "run"
    model = fit(library, run, library.callbacks.ModelCheckpoint(f"{run}/{pattern}", save_weights_only=weights_only))
    assert_exports(run, model(X), newest)


def test_sharded_weights(tmp_path):
    model = fit(keras, run := tmp_path / "run", epochs=1)
    model.save_weights(run / "model.weights.json", max_shard_size=500 / 2**30)
    assert_exports(run, model(X), "model.weights.json")


def test_an_unzipped_model(tmp_path):
    model = fit(keras, run := tmp_path / "run", epochs=1)
    model.save(run / "final", zipped=False)
    assert_exports(run, model(X), "final")


def test_the_callback_beside_other_checkpoints(tmp_path):
    run = tmp_path / "run"
    others = [keras.callbacks.ModelCheckpoint(f"{run}/{name}.keras") for name in ("last", "epoch-{epoch}")]
    model = fit(keras, run, tb_onnx_names.Callback(run), *others, epochs=3)
    assert_exports(run, model(X), "onnx_names/")


def test_the_graph_that_log_model_draws_is_shown_and_never_exported(tmp_path):
    model = build(keras)
    tb_onnx_names.log_model(model, tmp_path, step=1)
    run = runs.describe(tmp_path)
    assert (run.state, run.graphs) == ("ready", ())
    assert {"hidden", "score"} <= {scope["path"] for scope in run.outline()["scopes"]}
    model.save_weights(tmp_path / "epoch-2.weights.h5")
    assert "'onnx_names/1' and 'epoch-2.weights.h5'" in refusal(tmp_path)
    assert "'onnx_names/1' cannot take them" in refusal(tmp_path, weights="epoch-2.weights.h5")


def test_a_checkpoint_manager(tmp_path):
    run, scale = tmp_path / "run", tf.Variable(tf.ones(3), name="scale")
    function = tf.function(lambda x: x * scale, input_signature=[tf.TensorSpec((None, 3), name="x")])
    with tf.summary.create_file_writer(str(run)).as_default():
        tf.summary.graph(function.get_concrete_function().graph)
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(scale=scale), str(run / "ckpts"), max_to_keep=3)
    for _ in range(11):
        scale.assign_add(tf.ones(3))
        manager.save()
    assert_exports(run, X * 12, "ckpts/ckpt-11")


def copied(run):
    """As `cp -r` or `scp -r` leave it, a while later: each file has the time of its copying."""
    copy = shutil.copytree(run, run.with_name("copy"))
    for file in copy.rglob("*"):
        os.utime(file, (time.time() + 60,) * 2)
    return copy


@both_generations
def test_a_second_fit_that_follows_at_once_is_a_choice_also_in_a_copy(k, tmp_path):
    run = tmp_path / "run"
    saver = k.callbacks.ModelCheckpoint(f"{run}/epoch-{{epoch}}.weights.h5", save_weights_only=True)
    model = fit(k, run, saver, epochs=4)
    fit(k, run, saver, model=model, epochs=2)
    for folder in run, copied(run):
        assert choice(folder) == ("weights", ["epoch-2.weights.h5", "epoch-4.weights.h5"])


def test_a_second_fit_that_logs_nothing_is_a_choice(tmp_path):
    saver = keras.callbacks.ModelCheckpoint(f"{tmp_path}/epoch-{{epoch}}.keras")
    model = fit(keras, tmp_path, saver, epochs=4)
    model.fit(X, X[:, 0], callbacks=[saver], verbose=0)
    assert choice(tmp_path) == ("weights", ["epoch-1.keras", "epoch-4.keras"])


def test_a_second_fit_that_goes_on_counting_is_no_choice_in_a_copy(tmp_path):
    saver = keras.callbacks.ModelCheckpoint(f"{tmp_path}/run/epoch-{{epoch}}.keras")
    model = fit(keras, run := tmp_path / "run", saver, epochs=2)
    callbacks = [keras.callbacks.TensorBoard(run), saver]
    model.fit(X, X[:, 0], initial_epoch=2, epochs=3, callbacks=callbacks, verbose=0)
    model.evaluate(X, X[:, 0], callbacks=callbacks, verbose=0)
    assert chosen(run) == chosen(copied(run)) == "epoch-3.keras"


def test_a_copy_keeps_the_weights_of_a_longer_first_training_from_the_second_graph(tmp_path):
    saver = keras.callbacks.ModelCheckpoint(f"{tmp_path}/run/{{epoch}}.weights.h5", save_weights_only=True)
    first = fit(keras, run := tmp_path / "run", saver, epochs=3)
    second = fit(keras, run, saver, model=build(keras, "relu"), epochs=1)
    copy = copied(run)
    assert choice(copy) == ("weights", ["1.weights.h5", "3.weights.h5"])
    assert sorted(choice(copy, weights="3.weights.h5")[1]) == ["keras@1", "keras@2"]
    contract.assert_exports(copy, [X], results(first, X), tmp_path, weights="3.weights.h5", signature="keras@1")
    contract.assert_exports(copy, [X], results(second, X), tmp_path, weights="1.weights.h5")


def test_a_model_that_holds_the_last_graph_is_not_outdated_by_a_number_in_its_name(tmp_path):
    saver = keras.callbacks.ModelCheckpoint(f"{tmp_path}/run/model_v3.keras")
    fit(keras, run := tmp_path / "run", saver, epochs=3)
    second = fit(keras, run, saver, model=build(keras, "relu"), epochs=1)
    contract.assert_exports(copied(run), [X], results(second, X), tmp_path)


def test_checkpoints_of_one_time_are_offered_by_their_numbers(tmp_path):
    saver = keras.callbacks.ModelCheckpoint(f"{tmp_path}/{{epoch}}-{{batch}}.keras", save_freq=1)
    model = build(keras)
    model.fit(X, X[:, 0], batch_size=4, initial_epoch=8, epochs=10, callbacks=[saver], verbose=0)
    for file in tmp_path.iterdir():
        os.utime(file, (1e9, 1e9))
    last_first = ["10-2.keras", "10-1.keras", "9-2.keras", "9-1.keras"]
    assert choice(tmp_path) == ("weights", last_first)
    assert [each.label for each in runs.describe(tmp_path).checkpoints()] == last_first


def test_a_model_whose_saving_was_interrupted_is_refused_with_an_older_one_offered(tmp_path, monkeypatch):
    def interrupt(layer, store):
        raise KeyboardInterrupt

    model = build(keras)
    model.save(tmp_path / "epoch-1.keras")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(keras.layers.Dense, "save_own_variables", interrupt)
        model.save(tmp_path / "epoch-2.keras")
    message = refusal(tmp_path)
    assert "'epoch-2.keras' cannot be used" in message and "'epoch-1.keras'" in message


def test_a_saved_model_and_a_checkpoint_of_one_name_can_each_be_chosen(tmp_path):
    model = fit(tf_keras, run := tmp_path / "run", epochs=1)
    model.save(str(run / "model"))
    earlier = results(model, X)
    model.fit(X, X[:, 0], verbose=0)
    model.save_weights(str(run / "model"))
    assert choice(run) == ("weights", ["model.index", "model"])
    contract.assert_exports(run, [X], earlier, tmp_path, weights="model")
    contract.assert_exports(run, [X], results(model, X), tmp_path, weights="model.index")
    listed = runs.describe(run).checkpoints()
    assert len({each.id for each in listed}) == 2
    assert [select(run, weights=each.path).checkpoint.kind for each in listed] == ["tf_checkpoint", "saved_model"]


def test_a_checkpoint_may_be_called_checkpoint(tmp_path):
    model = fit(tf_keras, run := tmp_path / "run", epochs=1)
    for name in "checkpoint", "later":
        model.save_weights(str(run / "kept" / name))
    assert (chosen(run), chosen(run, weights="kept/checkpoint")) == ("kept/later", "kept/checkpoint")
