import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

from tb_onnx_names.pipeline import preview
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, paths, refusal, results, scrambled


def gated(k):
    class Gated(k.layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.value, self.switch = k.layers.Dense(3, name="value"), k.layers.Dense(3, name="switch")

        def call(self, x):
            with tf.name_scope("mix"):
                switch = self.switch(x)
                with tf.name_scope("norm"):
                    switch = tf.nn.l2_normalize(switch, -1)
            return self.value(x) * switch

    return Gated


@both_generations
def test_scopes_are_layers_and_the_users_name_scopes(k, tmp_path):
    inner = k.Sequential([k.layers.Dense(4, name="fc"), k.layers.BatchNormalization(name="bn")], name="block")
    x = k.Input((4,), name="x")
    model = scrambled(k.Model(x, gated(k)(name="gate")(inner(x) + x), name="net"))
    data = floats(3, 4)
    expected, scopes = {"gate": results(model, data)[0]}, {"block/bn": inner(data)}
    onnx, mapping = assert_exports(model, {"x": data}, expected, tmp_path, scopes=scopes, optimize=False)
    assert onnx.graph.name == "net"
    assert set(paths(mapping)) == {
        *("block", "block/fc", "block/bn", "gate", "gate/mix", "gate/mix/switch", "gate/mix/norm", "gate/value")
    }
    types = {scope["path"]: scope.get("type") for scope in mapping["scopes"]}
    assert (types["gate"], types["gate/mix"], types["block/bn"]) == ("Gated", None, "BatchNormalization")
    assert {"gate/value/kernel", "block/fc/bias"} <= {tensor.name for tensor in onnx.graph.initializer}
    assert [op["type"] for op in mapping["ops"] if not op["scope"]] == ["AddV2"]


@both_generations
def test_a_layer_that_is_called_twice_has_one_scope_and_two_outputs(k, tmp_path):
    a, b, tower = k.Input((4,), name="a"), k.Input((4,), name="b"), k.layers.Dense(3, name="tower")
    model = scrambled(k.Model([a, b], k.layers.Dense(1, name="tower_1")(tower(a) - tower(b))))
    feeds = {"a": floats(2, 4), "b": floats(2, 4, seed=2)}
    onnx, mapping = assert_exports(model, feeds, {"tower_1": results(model, *feeds.values())[0]}, tmp_path)
    assert {scope["path"]: len(scope["outputs"]) for scope in mapping["scopes"]} == {"tower": 2, "tower_1": 1}
    assert len(onnx.graph.initializer) == 4


def test_names_that_tensorflow_forbids_survive_as_typed(tmp_path):
    names = ["<b>first</b".replace("/", ""), "two words", "слой", "_{x}'\""]
    model = chain(keras, *(keras.layers.Dense(4, name=name) for name in names))
    model.save(tmp_path / "model.keras")
    data = floats(2, 4)
    for source in model, tmp_path / "model.keras":
        onnx, mapping = assert_exports(source, [data], {names[-1]: results(model, data)[0]}, tmp_path)
        assert paths(mapping) == names
        assert "слой/kernel" in {tensor.name for tensor in onnx.graph.initializer}


@both_generations
def test_code_that_branches_on_a_tensor_is_converted(k, tmp_path):
    class Clip(k.Model):
        def __init__(self):
            super().__init__(name="clip")
            self.head = k.layers.Dense(2, name="head")

        def call(self, x):
            if tf.reduce_sum(x) > 0:
                with tf.name_scope("positive"):
                    x = x * 2
            return self.head(x)

    model = Clip()
    model.head.build((None, 4))
    for data in np.abs(floats(2, 4)), -np.abs(floats(2, 4)):
        expected = {"head": results(model, data)[0]}
        _, mapping = assert_exports(model, {"x": data}, expected, tmp_path)
        assert paths(mapping) == ["positive", "head"]


@both_generations
def test_a_live_model_is_left_as_it_was(k, tmp_path):
    class Cached(k.layers.Layer):
        def build(self, shape):
            self.scale = self.add_weight(name="scale", shape=(4,), initializer="ones")

        @tf.function
        def scaled(self, x):
            return x * self.scale

        def call(self, x):
            self.add_loss(tf.reduce_mean(x))
            return self.scaled(x)

    model = chain(k, Cached(name="cached"), k.layers.Dropout(0.5), k.layers.Dense(1))
    data = floats(2, 4)
    expected = results(model, data)
    before = [set(vars(layer)) for layer in model.layers], [np.array(v) for v in model.variables], model.losses
    hooked = k.layers.Layer.__call__, tf.Graph.name_scope
    assert_exports(model, [data], expected, tmp_path)
    np.testing.assert_equal(
        ([set(vars(layer)) for layer in model.layers], [np.array(v) for v in model.variables], model.losses), before
    )
    assert (k.layers.Layer.__call__, tf.Graph.name_scope) == hooked
    np.testing.assert_equal(results(model, data), expected)


def test_other_threads_do_not_notice_a_trace():
    other, data, seen = chain(keras, keras.layers.Dense(2)), floats(2, 4), []

    class Waits(keras.layers.Layer):
        def compute_output_shape(self, shape):
            return shape

        def call(self, x):
            thread = threading.Thread(target=lambda: seen.append(other(data).numpy()))
            thread.start()
            thread.join()
            return -x

    assert paths(preview(chain(keras, Waits(name="waits")))) == ["waits"]
    np.testing.assert_equal(seen, results(other, data))


@both_generations
def test_dropout_and_augmentation_vanish(k, tmp_path):
    noisy = k.layers.RandomFlip(), k.layers.RandomZoom(0.3), k.layers.GaussianNoise(1.0), k.layers.Dropout(0.5)
    model = chain(k, *noisy, k.layers.Dense(2, name="head"), shape=(4, 4, 3))
    data = floats(2, 4, 4, 3)
    onnx, _ = assert_exports(model, [data], results(model, data), tmp_path)
    assert {node.name.split("/")[0] for node in onnx.graph.node} == {"head"}


@both_generations
@pytest.mark.parametrize("kind", ["RandomBrightness", "BatchNormalization"])
def test_a_layer_forced_into_training_mode_is_refused_by_name(k, kind, tmp_path):
    x = k.Input((2, 2, 3), name="x")
    hidden = k.layers.Dense(3, name="hidden")(x)
    forced = getattr(k.layers, kind)(**{"factor": 0.5} if kind == "RandomBrightness" else {}, name="always_on")
    model = k.Model(x, forced(hidden, training=True))
    message = refusal(model, tmp_path)
    assert "'always_on'" in message and "training" in message
    data = floats(2, 2, 2, 3)
    assert_exports(model, [data], results(k.Model(x, hidden), data), tmp_path, outputs=["hidden"])


def test_a_variable_that_changes_at_every_call_is_refused(tmp_path):
    class Counts(keras.layers.Layer):
        def build(self, shape):
            self.calls = self.add_weight(name="calls", initializer="zeros", trainable=False)

        def call(self, x):
            self.calls.assign_add(1.0)
            return x * self.calls

    model = chain(keras, Counts(name="counter"))
    calls = model.weights[0].numpy()
    assert "'counter' changes its variable 'calls'" in refusal(model, tmp_path)
    assert model.weights[0].numpy() == calls


def test_code_that_cannot_be_traced_is_refused_with_its_layer(tmp_path):
    layer = keras.layers.Lambda(lambda x: x.numpy() * 2, output_shape=lambda shape: shape, name="eager_only")
    message = refusal(chain(keras, layer), tmp_path)
    assert "Layer 'eager_only'" in message and "numpy" in message


@both_generations
def test_normalization_reads_its_variables_unless_keras_does_not(k, tmp_path):
    layer = k.layers.Normalization(name="norm")
    layer.adapt(floats(20, 4) * 3 + 1)
    model, data = chain(k, layer), floats(2, 4)
    _, mapping = assert_exports(model, [data], results(model, data), tmp_path)
    assert [variable["name"] for variable in mapping["variables"]] == ["norm/mean", "norm/variance"]
    layer.adapt_mean.assign(np.full(4, 9, "float32"))
    assert_exports(model, [data], results(model, data), tmp_path)
