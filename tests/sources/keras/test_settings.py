"""Settings of a user's layer whose code is not at hand, and configurations that were edited by hand."""

import json
import zipfile

import keras
import pytest
import tensorflow as tf

from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, refusal, results

X = floats(3, 4)


def distance(one, other):
    return tf.reduce_sum(tf.abs(one - other), axis=-1, keepdims=True)


def scorer(k, call):
    class Scorer(k.layers.Layer):
        def __init__(self, loss_fn=None, **kwargs):
            super().__init__(**kwargs)
            self.loss_fn = loss_fn

        def get_config(self):
            return super().get_config() | {"loss_fn": k.saving.serialize_keras_object(self.loss_fn)}

        @classmethod
        def from_config(cls, config):
            return cls(**config | {"loss_fn": k.saving.deserialize_keras_object(config["loss_fn"])})

    Scorer.call = call
    return Scorer


@both_generations
def test_a_setting_that_an_output_needs_is_never_none(k, tmp_path):
    layer = scorer(k, lambda self, x: x if self.loss_fn is None else x + self.loss_fn(x, -x))
    model, path = chain(k, layer(distance, name="score")), tmp_path / "model.keras"
    model.save(str(path))
    assert "Layer 'score' needs the function 'distance'" in refusal(path, tmp_path, custom_objects={"Scorer": layer})
    assert_exports(path, [X], results(model, X), tmp_path, custom_objects={"Scorer": layer, "distance": distance})


@both_generations
def test_a_setting_that_only_a_loss_needs_is_still_there(k, tmp_path):
    def call(self, x):
        if self.loss_fn is None:
            return x
        self.add_loss(tf.reduce_mean(self.loss_fn(x, -x)))
        return x * 2

    layer = scorer(k, call)
    model, path = chain(k, layer(distance)), tmp_path / "model.keras"
    model.save(str(path))
    _, mapping = assert_exports(path, [X], results(model, X), tmp_path, custom_objects={"Scorer": layer})
    assert mapping["verification"]["reference"]


@pytest.mark.parametrize(
    "edit", [7, "4", [4], {"input_shape": "4"}, {"input_shape": [[None, "a"]]}, {"shapes_dict": 1}]
)
def test_a_build_config_that_was_edited_is_refused(edit, tmp_path):
    class Net(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.head = keras.layers.Dense(1)

        def call(self, x):
            return self.head(x)

    model = Net()
    model(X)
    model.save(tmp_path / "saved.keras")
    with zipfile.ZipFile(tmp_path / "saved.keras") as saved, zipfile.ZipFile(tmp_path / "model.keras", "w") as edited:
        for name in saved.namelist():
            data = saved.read(name)
            edited.writestr(name, json.dumps(json.loads(data) | {"build_config": edit}) if "config" in name else data)
    assert refusal(tmp_path / "model.keras", tmp_path, custom_objects={"Net": Net})
