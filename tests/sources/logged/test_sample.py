"""A sample is left in the run only when the user gives one."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tb_onnx_names import Callback, ExportError, export, log_model
from tests.support.keras_models import dense_net, floats

X = floats(6, 4)


def samples(run):
    return {path.name: dict(np.load(path)) for path in run.rglob("*.npz")}


def test_the_sample_is_written_once_and_an_export_reads_it(tmp_path):
    model, file = dense_net(keras), tmp_path / "onnx_names/sample.npz"
    log_model(model, tmp_path)
    assert not samples(tmp_path)
    log_model(model, tmp_path, sample=X)
    written = file.stat().st_mtime_ns, file.stat().st_ino
    log_model(model, tmp_path, sample={"x": X})
    assert (file.stat().st_mtime_ns, file.stat().st_ino) == written
    assert np.array_equal(samples(tmp_path)["sample.npz"]["x"], X)
    assert {"x": [6, 4]} in export(tmp_path, tmp_path / "m.onnx", sample=file).mapping["verification"]["inputs"]


def test_each_model_has_its_own_and_text_needs_no_pickle(tmp_path):
    same = tf.function(lambda word: word == "é", [tf.TensorSpec([None], tf.string)])
    same.__name__ = "same"
    for step, words in enumerate([["a"], ["é", "b"]]):
        log_model(dense_net(keras), tmp_path, 2 * step, sample=X)
        log_model(same, tmp_path, 2 * step + 1, sample=np.array(words))
    found = samples(tmp_path)
    assert list(found["sample.npz"]) == ["x"] and found["sample-same.npz"]["word"].tolist() == ["é", "b"]


def test_a_sample_that_does_not_fit_is_an_error_or_in_training_a_warning(tmp_path):
    model = dense_net(keras)
    with pytest.raises(ExportError, match="'x' has shape"):
        log_model(model, tmp_path, sample=X[:, :3])
    assert not list(tmp_path.iterdir())
    model.compile("sgd", "mse", run_eagerly=True)
    with pytest.warns(UserWarning, match="did not log the sample"):
        model.fit(X, X[:, :2], verbose=0, callbacks=[Callback(tmp_path, sample=X[:, :3])])
    assert [path.name for path in (tmp_path / "onnx_names").iterdir()] == ["1"]
    model.fit(X, X[:, :2], epochs=2, verbose=0, callbacks=[Callback(tmp_path, keep=1, sample=X)])
    assert np.array_equal(samples(tmp_path)["sample.npz"]["x"], X)
