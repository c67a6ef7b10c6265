"""Each step between a model and its Program is broken on purpose. The file then still matches the Program."""

import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names import VerificationError
from tb_onnx_names.sources.keras import binding, eager, own_loader
from tb_onnx_names.sources.keras.patches import composites, corrections, twins
from tb_onnx_names.to_onnx.verify.reference_check import ReferenceCheck
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, dense_net, floats, log_json, scrambled

layers = keras.layers


@pytest.fixture
def caught(tmp_path, monkeypatch):
    """Gives the first layer that differs, after showing that the export passes without the reference."""

    def first_difference(source, **options):
        with pytest.raises(VerificationError, match="does not compute the model") as failure:
            tb_onnx_names.export(source, tmp_path / "broken.onnx", **options)
        assert not (tmp_path / "broken.onnx").exists()
        with monkeypatch.context() as without:
            without.setattr(ReferenceCheck, "difference", lambda self: None)
            tb_onnx_names.export(source, tmp_path / "unseen.onnx", **options)
        return failure.value.mapping["verification"]["first_difference"]

    return first_difference


def saved(model, path):
    model.save(str(path))
    return path


def swap_weights(monkeypatch, one, other):
    bind, variables = binding.Binding.bind, {}

    def swapping(self, path, variable, array):
        bind(self, path, variable, array)
        variables[path, len(array.shape)] = binding.generations.key_of(variable)
        if (path, len(array.shape)) == (other, 2):
            first, second = variables[one, 2], variables[other, 2]
            self.arrays[first], self.arrays[second] = self.arrays[second], self.arrays[first]

    monkeypatch.setattr(binding.Binding, "bind", swapping)


@both_generations
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_weights_bound_to_the_wrong_layers(k, name, caught, tmp_path, monkeypatch):
    path = saved(dense_net(k, 4, ("a", "b", "c", "score")), tmp_path / name)
    swap_weights(monkeypatch, "b", "c")
    assert caught(path) == "b"


class Best(keras.Layer):
    """All its scores are equal, so the last bit decides which values it picks."""

    def call(self, x):
        scores = tf.sigmoid(x[:, :1]) + tf.zeros(8)
        return tf.gather(x, tf.math.top_k(scores, 4).indices, batch_dims=1)


class Wave(keras.Layer):
    def call(self, x):
        return tf.sin(x * 1e7)


@pytest.mark.parametrize("sensitive", [Best, Wave])
def test_a_sensitive_layer_does_not_excuse_a_later_one_that_was_misread(sensitive, caught, tmp_path, monkeypatch):
    later = [layers.Dense(4), layers.Dense(4, name="b"), layers.Dense(4, name="c")]
    path = saved(chain(keras, layers.Dense(8), sensitive(), *later), tmp_path / "model.keras")
    swap_weights(monkeypatch, "b", "c")
    assert caught(path, custom_objects={sensitive.__name__: sensitive}) == "b"


@pytest.mark.parametrize("last_bits", ["before", "inside"])
def test_a_near_tie_that_falls_otherwise_in_the_reference_is_no_misreading(last_bits, tmp_path):
    def rounded_otherwise(scores):
        return scores * np.float32([1] * 7 + [1 + 2.0**-22]) if tf.executing_eagerly() else scores

    class Scores(keras.Layer):
        def call(self, x):
            scores = tf.sigmoid(x[:, :1]) + tf.zeros(8)
            return rounded_otherwise(scores) if last_bits == "before" else scores

    class Pick(keras.Layer):
        def call(self, x, scores):
            scores = rounded_otherwise(scores * 0.7) if last_bits == "inside" else scores
            return tf.gather(x, tf.math.top_k(scores, 4).indices, batch_dims=1)

    x = keras.Input((8,))
    model = keras.Model(x, layers.Dense(2)(Pick()(x, Scores()(x))))
    data = floats(2, 8)
    assert not np.allclose(model(data), tf.function(model)(data))
    assert tb_onnx_names.export(model, tmp_path / "model.onnx").mapping["verification"]["reference"]


def test_the_reference_is_not_run_on_sizes_that_the_model_rejects(tmp_path, monkeypatch):
    x = keras.Input((None, 2))
    model = keras.Model(x, layers.Add()([x, layers.UpSampling1D(4)(layers.MaxPool1D(4)(x))]))
    answer, requests = eager.answer, []
    monkeypatch.setattr(eager, "answer", lambda *arguments: requests.append(arguments) or answer(*arguments))
    result = tb_onnx_names.export(saved(model, tmp_path / "model.keras"), tmp_path / "model.onnx")
    assert result.mapping["verification"]["reference"]
    assert len(requests) == 1


def test_a_wrong_correction(caught, tmp_path, monkeypatch):
    right = corrections._time_distributed
    monkeypatch.setattr(corrections, "_time_distributed", lambda *args, **kwargs: right(*args, **kwargs)[::-1])
    model = chain(keras, layers.Dense(3), layers.TimeDistributed(layers.Dense(2), name="steps"), shape=(None, 4))
    tb_onnx_names.log_model(model, tmp_path / "run")
    for source in model, saved(model, tmp_path / "model.keras"), tmp_path / "run":
        assert caught(source) == "steps"


@both_generations
def test_a_wrong_composite(k, caught, monkeypatch):
    add = composites.Composites.add

    def with_other_input(self, composite, dtype, shapes):
        return add(self, composite._replace(inputs=[tf.square(composite.inputs[0])]), dtype, shapes)

    monkeypatch.setattr(composites.Composites, "add", with_other_input)
    assert caught(chain(k, k.layers.Dense(5), k.layers.LayerNormalization(name="norm"), k.layers.Dense(2))) == "norm"


def test_a_twin_that_is_none(caught, tmp_path, monkeypatch):
    def without_activation(parts, default):
        return json.dumps([parts[0], parts[1] | {"activation": None}, parts[2]], default=default)

    monkeypatch.setattr(twins, "json", type("json", (), {"dumps": staticmethod(without_activation)}))
    model = chain(keras, layers.ReLU(), layers.Dense(4, "relu"), layers.Dense(4, "tanh", name="second"))
    assert caught(saved(model, tmp_path / "model.keras")) == "second"


def test_a_function_that_computes_something_else_each_time(caught):
    factors = itertools.count(2)
    assert caught(tf.function(lambda x: x * next(factors), [tf.TensorSpec((None, 4))])) == ""


def test_a_model_may_compute_what_it_does_in_predict(tmp_path):
    model = chain(keras, layers.Resizing(3, 5), layers.Dense(2), shape=(7, 8, 3), dtype="uint8")
    data = np.arange(2 * 7 * 8 * 3).reshape(2, 7, 8, 3).astype("uint8")
    for source in model, saved(model, tmp_path / "model.keras"), tb_onnx_names.log_model(model, tmp_path / "run"):
        _, mapping = assert_exports(source, [data], [model.predict(data, verbose=0)], tmp_path)
        assert mapping["verification"]["reference"]


def test_a_constant_that_each_load_draws_anew(caught, tmp_path):
    class Projection(keras.Layer):
        def build(self, shape):
            self.matrix = np.random.default_rng().normal(size=(4, 4)).astype("float32")

        def call(self, x):
            return x @ self.matrix

    path = saved(chain(keras, Projection(name="features")), tmp_path / "model.keras")
    assert caught(path, custom_objects={"Projection": Projection}) == "features"


def test_a_cut_is_held_against_the_whole_model(caught, tmp_path, monkeypatch):
    model, data = dense_net(keras, 4, ("a", "b", "c", "score")), floats(2, 4)
    path = saved(model, tmp_path / "model.keras")
    swap_weights(monkeypatch, "b", "c")
    assert caught(path, inputs="a") == "b"
    _, mapping = assert_exports(path, [data], [model.get_layer("a")(data)], tmp_path, outputs="a")
    assert mapping["verification"]["reference"]


def test_the_part_after_a_random_layer_is_checked_too(caught, tmp_path, monkeypatch):
    class Noise(keras.Layer):
        def call(self, x):
            return x + tf.random.normal(tf.shape(x))

    model = chain(keras, layers.Dense(4), Noise(name="z"), layers.Dense(4, name="b"), layers.Dense(4, name="c"))
    path, options = saved(model, tmp_path / "model.keras"), {"custom_objects": {"Noise": Noise}, "inputs": "z"}
    assert tb_onnx_names.export(path, tmp_path / "decoder.onnx", **options).mapping["verification"]["reference"]
    swap_weights(monkeypatch, "b", "c")
    assert caught(path, **options) == "b"


@both_generations
def test_every_kind_of_keras_source_says_what_it_was_held_against(k, tmp_path):
    lookup = k.layers.StringLookup()
    lookup.adapt(["a", "b"])
    words = chain(k, lookup, k.layers.Embedding(3, 2), shape=(1,), dtype="string")
    x = k.Input((3, 4), batch_size=2)
    stateful = scrambled(k.Model(x, k.layers.LSTM(2, stateful=True)(x)))
    model = dense_net(k)
    model.save_weights(str(log_json(model, tmp_path / "run") / "model.weights.h5"))
    tf.train.Checkpoint(net=model).save(str(log_json(model, tmp_path / "objects") / "ckpt"))
    function = tf.function(model, input_signature=[tf.TensorSpec((None, 4))])
    sources = {
        "own loader": [tmp_path / "run", tmp_path / "objects", saved(words, tmp_path / "words.keras")],
        "an eager call": [model, stateful, saved(stateful, tmp_path / "stateful.keras")],
        "the tf.function": [function, function.get_concrete_function()],
        "recorded": [tb_onnx_names.log_model(each, tmp_path / each.name) for each in (words, stateful)],
    }
    for said, alike in sources.items():
        for source in alike:
            verification = tb_onnx_names.export(source, tmp_path / "model.onnx").mapping["verification"]
            assert said in (verification["reference"] or ""), verification


def test_where_no_reference_can_run_the_mapping_says_why(tmp_path, monkeypatch):
    def reason(source, **options):
        verification = tb_onnx_names.export(source, tmp_path / "model.onnx", **options).mapping["verification"]
        assert verification["reference"] is None
        return verification["no_reference"]

    path = saved(dense_net(keras), tmp_path / "model.h5")
    assert "skipped" in reason(path, verify=False)
    assert "made up" in reason(path, untrained=True)
    format_1 = Path(__file__).parents[2] / "sources/logged/format_1"
    assert "format 1" in reason(shutil.copytree(format_1, tmp_path / "run/onnx_names/1"))
    with h5py.File(path, "a") as file:
        file["unread"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "/")
    assert "holds a link" in reason(path)
    monkeypatch.setattr(own_loader, "deserialize", lambda config: 1 / 0)
    assert "Keras 3 itself cannot build the model: division by zero" in reason(path)


@both_generations
def test_the_call_leaves_a_live_model_as_it_was(k, tmp_path):
    class Restless(k.layers.Layer):
        def build(self, shape):
            self.calls = self.add_weight(name="calls", shape=(), initializer="zeros", trainable=False)

        def call(self, x):
            self.calls.assign_add(1.0)
            if tf.executing_eagerly():
                self.last = x
            self.add_loss(tf.reduce_sum(x))
            return x * 2

    x = k.Input((3, 4), batch_size=2)
    model = k.Model(x, Restless(name="restless")(k.layers.LSTM(2, stateful=True, name="memory")(x)))
    model(floats(2, 3, 4))

    def state():
        variables = [*model.weights, *model.get_layer("memory").states]
        return [np.array(each).tolist() for each in (*variables, *model.losses, model.get_layer("restless").last)]

    before = state()
    result = tb_onnx_names.export(model, tmp_path / "model.onnx", outputs="memory")
    assert result.mapping["verification"]["reference"]
    assert state() == before


def test_the_command_runs_the_reference_in_a_process_of_its_own(tmp_path):
    """A layer that tells the processes apart differs exactly if there are two."""
    (tmp_path / "telling.py").write_text(
        "import keras, os\nHERE = os.getpid()\n"
        "class Telling(keras.Layer):\n    def call(self, x):\n        return x * (1.0 + (os.getpid() != HERE))\n"
    )
    stand_in = type("Telling", (keras.Layer,), {"call": lambda self, x: x})
    model = chain(keras, layers.Dense(3, name="sound"), stand_in(name="telling"))
    saved(model, tmp_path / "model.keras")
    command = [sys.executable, "-m", "tb_onnx_names", "export", "model.keras", "--import", "telling.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ("the scope 'telling' is the first to differ" in done.stderr) == (sys.platform == "linux"), done.stderr
    done = subprocess.run([*command, "--output", "sound"], cwd=tmp_path, capture_output=True, text=True)
    assert "Keras 3's own loader and an eager call" in done.stdout, done.stderr
