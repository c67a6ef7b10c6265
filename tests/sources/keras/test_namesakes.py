"""A name in a stored model is never taken for other code of that name, and a string stays a string."""

import importlib
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, refusal, results

X = floats(2, 4)
LAYERS = """
import {keras} as k
import tensorflow as tf

def squared(x):
    return x * x

class Block(k.layers.Layer):
    def __init__(self, activation=None, vocabulary=None, **kwargs):
        super().__init__(**kwargs)
        self.settings = dict(activation=activation, vocabulary=vocabulary)

    def call(self, x, mode=None):
        x = squared(x) if "squared" in (self.settings["activation"], mode) else x
        return x * {factor} + len(self.settings["vocabulary"] or "")

    def get_config(self):
        return super().get_config() | self.settings
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    names = []

    def write(k, name, factor=2):
        (tmp_path / f"{name}.py").write_text(LAYERS.format(keras=k.__name__, factor=factor))
        monkeypatch.syspath_prepend(tmp_path)
        names.append(name)
        return importlib.import_module(name)

    yield write
    for name in names:
        del sys.modules[name]


def saved(model, tmp_path, name="model.keras"):
    model.save(str(tmp_path / name))
    return tmp_path / name


@both_generations
def test_a_class_of_the_training_script_is_not_taken_for_keras_class_of_that_name(k, tmp_path):
    softmax = type(
        "Softmax", (k.layers.Layer,), {"call": lambda self, x: tf.nn.softmax(x / 3), "__module__": "__main__"}
    )
    model = chain(k, softmax(name="soft"))
    path = saved(model, tmp_path)
    assert "'soft' needs the class 'Softmax'," in refusal(path, tmp_path)
    assert_exports(path, [X], results(model, X), tmp_path, custom_objects={"Softmax": softmax})


def test_a_function_of_the_training_script_is_not_taken_for_the_activation_of_that_name(tmp_path):
    def gelu(x):
        return x * tf.sigmoid(1.702 * x)

    gelu.__module__ = "__main__"
    model = chain(keras, keras.layers.Dense(3, gelu))
    path = saved(model, tmp_path)
    if keras.activations.serialize(gelu) != "gelu":  # Early releases of Keras 3 save no more than that.
        assert "needs the function 'gelu'" in refusal(path, tmp_path)
        assert_exports(path, [X], results(model, X), tmp_path, custom_objects={"gelu": gelu})


@both_generations
def test_a_string_is_not_taken_for_a_function_or_a_file_of_that_name(k, module, tmp_path):
    block = module(k, "my_blocks").Block
    model = chain(k, block(activation="squared"), lambda x: block()(x, mode="squared"), block(vocabulary="abc"))
    assert_exports(saved(model, tmp_path), [X], results(model, X), tmp_path, imports=["my_blocks"])


@both_generations
def test_namesakes_in_two_imports_are_told_apart_by_the_module_or_refused(k, module, tmp_path):
    model = chain(k, module(k, "twice", 2).Block(), module(k, "thrice", 3).Block())
    imports = ["twice", "thrice"]
    assert_exports(saved(model, tmp_path), [X], results(model, X), tmp_path, imports=imports)
    assert "'twice' and 'thrice' each" in refusal(saved(model, tmp_path, "model.h5"), tmp_path, imports=imports)


def test_a_vocabulary_file_may_begin_with_the_token_for_unknown_words(tmp_path):
    (tmp_path / "words.txt").write_text("[UNK]\na\nb\n")
    lookup = tf_keras.layers.StringLookup(vocabulary=str(tmp_path / "words.txt"))
    model, words = chain(tf_keras, lookup, shape=(1,), dtype="string"), np.array([["a"], ["[UNK]"], ["z"]], object)
    assert_exports(saved(model, tmp_path), [words], results(model, tf.constant(words)), tmp_path)
