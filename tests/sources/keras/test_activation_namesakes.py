"""Keras 2, and Keras 3 before 3.16, save a user's `gelu` by its name alone, as they save their own."""

import importlib
import json
import re
import sys
import zipfile

import h5py
import keras
import pytest
import tf_keras

from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, log_json, refusal, results

X = floats(2, 4)
CODE = """
import numpy as np
import tensorflow as tf
import tf_keras

def gelu(x):
    return x * tf.sigmoid(1.702 * x)

def relu(x):
    return tf.clip_by_value(x, 0, 20)

def hard_sigmoid(x):
    return tf.clip_by_value(x + 0.5, 0, 1)

def silu(x):
    return x * tf.sigmoid(x)

def softmax(x):
    return np.exp(x) / np.exp(x).sum()

class Block(tf_keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.activation = tf_keras.layers.Activation("gelu")

    def call(self, x):
        return self.activation(x)
"""
IMPORTS = ["my_activations"]
IN_DOUBT = "Keras and the module 'my_activations' each define one"
both_formats = pytest.mark.parametrize("name", ["model.keras", "model.h5"])


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_activations.py").write_text(CODE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("my_activations")
    del sys.modules["my_activations"]


def saved(model, path, version="3.12.0"):
    """A Keras 3 model is written as that release writes it."""
    model.save(str(path))
    if not isinstance(model, keras.Model):
        return path
    edit = with_names_alone if version == "3.12.0" else str
    if path.suffix == ".h5":
        with h5py.File(path, "a") as file:
            file.attrs.update(model_config=edit(file.attrs["model_config"]), keras_version=version)
        return path
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["config.json"] = edit(members["config.json"].decode())
    members["metadata.json"] = json.dumps({"keras_version": version})
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def with_names_alone(text):
    function = r'\{"module": "[\w.]+", "class_name": "function", "config": ("\w+"), "registered_name": "\w+"\}'
    text = re.sub(f'activation": {function}', r'activation": \1', text)
    return re.sub(
        function, r'{"module": "builtins", "class_name": "function", "config": \1, "registered_name": "function"}', text
    )


@both_generations
@both_formats
@pytest.mark.parametrize("function", ["gelu", "relu"])
def test_an_imported_namesake_is_in_doubt_and_a_listed_one_is_used(k, name, function, mine, tmp_path):
    own, x = getattr(mine, function), X * 30
    model = chain(k, k.layers.Dense(3, own), k.layers.Dense(2))
    path = saved(model, tmp_path / name)
    assert f"'{function}'. {IN_DOUBT}" in refusal(path, tmp_path, imports=IMPORTS)
    assert_exports(path, [x], results(model, x), tmp_path, imports=IMPORTS, custom_objects={function: own})


@both_formats
def test_the_function_of_a_lambda_layer_is_in_doubt_too(name, mine, tmp_path):
    model = chain(keras, keras.layers.Lambda(mine.gelu))
    path = saved(model, tmp_path / name)
    assert IN_DOUBT in refusal(path, tmp_path, imports=IMPORTS)
    assert_exports(path, [X], results(model, X), tmp_path, custom_objects={"gelu": mine.gelu})


@both_generations
@pytest.mark.parametrize("verify", [True, False])
def test_the_activation_of_a_recurrent_layer_is_in_doubt_too(k, verify, mine, tmp_path):
    model = chain(k, k.layers.LSTM(3, recurrent_activation=mine.hard_sigmoid), shape=(5, 4))
    path = saved(model, tmp_path / "model.keras")
    assert IN_DOUBT in refusal(path, tmp_path, imports=IMPORTS, verify=verify)


@both_generations
def test_a_listed_namesake_is_used_in_a_recurrent_layer(k, mine, tmp_path):
    model, x = chain(k, k.layers.LSTM(3, recurrent_activation=mine.hard_sigmoid), shape=(5, 4)), floats(2, 5, 4)
    path = saved(model, tmp_path / "model.keras")
    assert_exports(path, [x], results(model, x), tmp_path, custom_objects={"hard_sigmoid": mine.hard_sigmoid})


@both_generations
def test_a_namesake_that_is_unused_or_gives_the_same_values_is_no_obstacle(k, mine, tmp_path):
    model = chain(k, k.layers.Dense(3, mine.silu))
    assert_exports(saved(model, tmp_path / "model.keras"), [X], results(model, X), tmp_path, imports=IMPORTS)


def test_a_tool_for_numpy_is_not_taken_for_an_activation(mine, tmp_path):
    model = chain(keras, keras.layers.Dense(3, "softmax"))
    assert_exports(saved(model, tmp_path / "model.keras"), [X], results(model, X), tmp_path, imports=IMPORTS)


@both_generations
def test_a_cut_before_the_doubt_exports(k, mine, tmp_path):
    model = chain(k, k.layers.Dense(3, name="hidden"), k.layers.Dense(2, mine.gelu))
    path, expected = saved(model, tmp_path / "model.keras"), model.get_layer("hidden")(X).numpy()
    assert_exports(path, [X], [expected], tmp_path, imports=IMPORTS, outputs=["hidden"])


@both_formats
def test_a_newer_file_tells_the_two_apart(name, mine, tmp_path):
    model = chain(keras, keras.layers.Dense(3, "gelu"))
    path = saved(model, tmp_path / name, "3.16.0")
    assert_exports(path, [X], results(model, X), tmp_path, imports=IMPORTS, custom_objects={"gelu": mine.gelu})


def test_both_remedies_of_the_command_work_for_keras_2(mine, tmp_path, monkeypatch):
    """`Block` names Keras's gelu in its own code, where no file is asked."""
    block = chain(tf_keras, mine.Block())
    path = saved(block, tmp_path / "block.h5")
    assert IN_DOUBT in refusal(path, tmp_path, imports=IMPORTS)
    (tmp_path / "only_layers.py").write_text("from my_activations import Block")
    assert_exports(path, [X], results(block, X), tmp_path, imports=[str(tmp_path / "only_layers.py")])

    model = chain(tf_keras, tf_keras.layers.Dense(3, mine.gelu))
    path = saved(model, tmp_path / "model.h5")
    monkeypatch.setitem(tf_keras.utils.get_custom_objects(), "gelu", mine.gelu)
    assert_exports(path, [X], results(model, X), tmp_path, imports=IMPORTS)


@both_generations
def test_a_logged_configuration_never_gets_the_wrong_one(k, mine, tmp_path):
    model = chain(k, k.layers.Dense(3, mine.gelu))
    run = log_json(model, tmp_path / "run")
    model.save_weights(str(run / "model.weights.h5"))
    if k.activations.serialize(mine.gelu) == "gelu":
        assert IN_DOUBT in refusal(run, tmp_path, imports=IMPORTS)
    assert_exports(run, [X], results(model, X), tmp_path, custom_objects={"gelu": mine.gelu})
