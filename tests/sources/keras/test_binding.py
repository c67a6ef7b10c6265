import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.support.contract import assert_exports
from tests.support.keras_models import chain, dense_net, floats, log_json, refusal, results, scrambled

CHECKPOINTS = [(keras, "model.weights.h5"), (tf_keras, "weights.h5"), (tf_keras, "cp.ckpt")]
every_layout = pytest.mark.parametrize(("k", "name"), CHECKPOINTS, ids=[name for _, name in CHECKPOINTS])


def run_with(logged, saved, name, tmp_path):
    run = log_json(logged, tmp_path / "run")
    saved.save_weights(str(run / name))
    return run


@every_layout
def test_another_shape_is_refused_with_the_layer_and_both_shapes(k, name, tmp_path):
    message = refusal(run_with(dense_net(k, 5), dense_net(k, 7), name, tmp_path), tmp_path)
    assert f"Layer 'hidden' needs a kernel of shape (4, 5), but {name} holds (4, 7)" in message


@every_layout
@pytest.mark.parametrize("names", [("other", "b", "score"), ("b", "a", "score")])
def test_weights_that_fit_under_other_names_are_refused(k, name, names, tmp_path):
    run = run_with(dense_net(k, 4, ("a", "b", "score")), dense_net(k, 4, names), name, tmp_path)
    assert f"layer '{names[0]}' where the model has the layer 'a'" in refusal(run, tmp_path)


@every_layout
def test_names_that_keras_numbered_differently_do_not_matter(k, name, tmp_path):
    saved, data = dense_net(k, names=(None, None), seed=3), floats(2, 4)
    run = run_with(dense_net(k, names=(None, None)), saved, name, tmp_path)
    assert_exports(run, [data], results(saved, data), tmp_path)


@every_layout
def test_more_or_fewer_layers_are_refused(k, name, tmp_path):
    short, long = dense_net(k, 2, ("a", "b")), dense_net(k, 2, ("a", "b", "c"))
    assert "that the model does not have" in refusal(run_with(short, long, name, tmp_path / "1"), tmp_path)
    assert "'c" in refusal(run_with(long, short, name, tmp_path / "2"), tmp_path)


def test_a_variable_that_keras_does_not_save_is_refused(tmp_path):
    class Raw(keras.layers.Layer):
        def build(self, shape):
            self.scale = tf.Variable(tf.random.normal([4]), name="raw_scale")

        def call(self, x):
            return x * self.scale

    chain(keras, Raw(name="raw")).save(tmp_path / "model.keras")
    assert "no value for 'raw/raw_scale'" in refusal(tmp_path / "model.keras", tmp_path, custom_objects={"Raw": Raw})


def test_a_layer_that_loads_itself_sees_the_stored_values(tmp_path):
    class Doubled(keras.layers.Layer):
        def build(self, shape):
            self.scale = self.add_weight(name="scale", shape=(4,))
            self.twice = self.scale * 2

        def load_own_variables(self, store):
            self.scale.assign(store["0"])
            self.twice = self.scale * 2

        def call(self, x):
            return x * self.twice

    data = floats(2, 4)
    for seed in range(2):
        model = chain(keras, Doubled(name="doubled"), seed=seed)
        model.save(tmp_path / "model.keras")
        expected = [data * 2 * model.weights[0].numpy()]
        assert_exports(tmp_path / "model.keras", [data], expected, tmp_path, custom_objects={"Doubled": Doubled})


def test_a_vocabulary_that_the_weights_leave_out_is_refused(tmp_path):
    lookup = keras.layers.IntegerLookup(name="code")
    lookup.adapt([5, 7])
    model = chain(keras, lookup, keras.layers.Embedding(3, 2), dtype="int64")
    assert "'code' has no vocabulary" in refusal(run_with(model, model, "model.weights.h5", tmp_path), tmp_path)


def test_freezing_part_of_a_nested_model_does_not_swap_its_weights(tmp_path):
    inner = tf_keras.Sequential([tf_keras.layers.Dense(4, name=name) for name in "ab"], name="base")
    model, data = chain(tf_keras, inner), floats(2, 4)
    run = log_json(model, tmp_path / "run")
    inner.layers[0].trainable = False
    model.save_weights(str(run / "weights.h5"))
    assert_exports(run, [data], results(model, data), tmp_path)


def test_another_order_under_other_names_is_refused(tmp_path):
    logged, saved = (tf_keras.Sequential([tf_keras.layers.Dense(4) for _ in "ab"], name="base") for _ in range(2))
    saved.layers[0].trainable = False
    run = run_with(chain(tf_keras, logged), chain(tf_keras, saved), "weights.h5", tmp_path)
    assert "'base' in another order" in refusal(run, tmp_path)


def test_two_models_in_one_checkpoint_are_refused(tmp_path):
    model = dense_net(tf_keras)
    run = log_json(model, tmp_path / "run")
    tf.train.Checkpoint(online=model, target=scrambled(dense_net(tf_keras), 1)).save(str(run / "ckpt"))
    assert "'online' and 'target'" in refusal(run, tmp_path)


def test_a_flipped_bit_in_an_archive_is_refused(tmp_path):
    model = dense_net(keras)
    model.save(path := tmp_path / "model.keras")
    data = bytearray(path.read_bytes())
    data[data.index(np.asarray(model.weights[0]).tobytes())] ^= 1
    path.write_bytes(data)
    assert "checksum" in refusal(path, tmp_path)


@every_layout
@pytest.mark.parametrize(("kind", "switches"), [("Dense", ["use_bias"]), ("LayerNormalization", ["center", "scale"])])
def test_weights_that_the_layer_has_switched_off_are_refused(k, name, kind, switches, tmp_path):
    def net(on):
        settings = dict.fromkeys(switches, on) | ({"units": 4} if kind == "Dense" else {})
        return chain(k, k.layers.Dense(4, name="a"), getattr(k.layers, kind)(name="b", **settings))

    assert "--weights" in refusal(run_with(net(False), net(True), name, tmp_path), tmp_path)


@pytest.mark.parametrize("name", ["weights.h5", "model.weights.h5", "cp.ckpt"])
def test_keras_2_layers_compute_what_they_keep_beside_their_weights(name, tmp_path):
    class Frozen(tf_keras.layers.Layer):
        def build(self, shape):
            self.inner, self.factor = tf_keras.layers.Dense(4), 1.0
            self.inner.build(shape)

        def finalize_state(self):
            self.factor = self.inner.bias.numpy() * 2

        def call(self, x):
            return x * self.factor

    bins, data = tf_keras.layers.Discretization(num_bins=9), floats(3, 4)
    model = chain(tf_keras, Frozen(name="frozen"))
    model.get_layer("frozen").finalize_state()
    bins.adapt(results(model, floats(50, 4))[0])
    model = tf_keras.Model(model.input, bins(model.output))
    run = run_with(model, model, name, tmp_path)
    assert_exports(run, [data], results(model, data), tmp_path, custom_objects={"Frozen": Frozen})


def test_a_class_that_changed_in_place_is_traced_again(tmp_path):
    class Scaled(keras.layers.Layer):
        factor = 1

        def call(self, x):
            return x * self.factor

    chain(keras, Scaled()).save(tmp_path / "model.keras")
    data = floats(2, 4)
    for factor in 2, 3:
        Scaled.factor = factor
        assert_exports(tmp_path / "model.keras", [data], [data * factor], tmp_path, custom_objects={"Scaled": Scaled})


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize("base", ["Layer", "Model"])
@pytest.mark.parametrize("lost", ["first", "later"])
def test_a_layer_that_get_config_loses_is_refused(k, base, lost, tmp_path):
    class Block(k.Model if base == "Model" else k.layers.Layer):
        def __init__(self, first=False, later=False, name=None):
            super().__init__(name=name)
            self.first = k.layers.Dense(4, name="first") if first else None
            self.later = [k.layers.Dense(4) for _ in range(1 + later)]

        def call(self, x):
            for layer in filter(None, [self.first, *self.later]):
                x = layer(x)
            return x

        def get_config(self):
            return {"name": self.name}

    chain(k, Block(name="block", **{lost: True})).save(str(tmp_path / "model.keras"))
    message = refusal(tmp_path / "model.keras", tmp_path, custom_objects={"Block": Block})
    assert "'block' was built without the layer" in message


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize(("has_trackers", "has_own_compile"), [(False, False), (True, False), (False, True)])
def test_what_training_adds_to_a_model_is_no_lost_layer(k, has_trackers, has_own_compile, tmp_path):
    class Net(k.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.head = k.layers.Dense(1, "sigmoid")
            self.trackers = [k.metrics.Mean(), k.metrics.AUC()] if has_trackers else []

        def call(self, x):
            return self.head(x)

    def with_a_teacher(self, *args, **kwargs):
        k.Model.compile(self, *args, **kwargs)
        self.critic = dense_net(k)

    if has_own_compile:
        Net.compile = with_a_teacher
    model, data = Net(), floats(4, 4)
    model.compile("adam", "mse", metrics=[k.metrics.AUC()])
    model.fit(data, data[:, :1] > 0, verbose=0)
    model.save(str(tmp_path / "model.keras"))
    assert_exports(tmp_path / "model.keras", [data], results(model, data), tmp_path, custom_objects={"Net": Net})


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])
def test_a_layer_that_a_list_holds_twice_has_one_place(k, tmp_path):
    class Tied(k.layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            shared, other = k.layers.Dense(4), k.layers.Dense(4)
            self.steps = [shared, shared, k.Sequential([other]), other, k.layers.Dense(4)]

        def call(self, x):
            for step in self.steps:
                x = step(x)
            return x

    model, data = chain(k, Tied()), floats(2, 4)
    model.save(str(tmp_path / "model.keras"))
    assert_exports(tmp_path / "model.keras", [data], results(model, data), tmp_path, custom_objects={"Tied": Tied})
