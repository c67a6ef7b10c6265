"""Layers that draw at inference become random nodes, and are held against Keras under the same draws."""

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.errors import VerificationError
from tb_onnx_names.sources.keras.patches import tracer
from tests.support.contract import node_types
from tests.support.keras_models import both_generations, chain, floats, refusal

ONES = np.ones((4000, 4), "float32")


class Sampling(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.seeds = keras.random.SeedGenerator(7)

    def call(self, mean):
        return mean + 3 * keras.random.normal(keras.ops.shape(mean), seed=self.seeds)


def exported(source, tmp_path, **options):
    """A function that runs the file."""
    result = tb_onnx_names.export(source, tmp_path / "model.onnx", custom_objects={"Sampling": Sampling}, **options)
    assert result.mapping["verification"]["reference"].endswith("with the same draws")
    assert not [each for each in result.mapping["variables"] if "seed" in each["name"]]
    session = onnxruntime.InferenceSession(result.path)
    return lambda x: session.run(None, {"x": x})[0]


def every_source(model, tmp_path):
    model.save(str(tmp_path / "model.keras"))
    tb_onnx_names.log_model(model, tmp_path / "run")
    return model, tmp_path / "model.keras", tmp_path / "run"


def test_a_seed_generator_becomes_a_random_node(tmp_path):
    layer = Sampling(name="sample")
    for source in every_source(chain(keras, layer), tmp_path):
        run = exported(source, tmp_path)
        first, second = run(ONES), run(ONES)
        assert abs(first.mean() - 1) < 0.15 and abs(first.std() - 3) < 0.15 and not np.array_equal(first, second)
        assert sum(kind.startswith("Random") for kind in node_types(onnx.load(tmp_path / "model.onnx"))) == 1
    assert layer.seeds.state.numpy().tolist() == [7, 0]


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: keras.random.uniform(keras.ops.shape(x), -1, 2),
        lambda x: keras.random.truncated_normal(keras.ops.shape(x)),
        lambda x: keras.random.randint(keras.ops.shape(x), 2, 9),
        lambda x: keras.random.categorical(x, 4),
        lambda x: keras.random.shuffle(keras.ops.cumsum(x)),
    ],
)
def test_keras_draws_from_its_global_generator(draw, tmp_path):
    model = chain(keras, type("Draw", (keras.layers.Layer,), {"call": lambda self, x: draw(x)})())
    keras.utils.set_random_seed(1)
    got, want = exported(model, tmp_path)(ONES), np.asarray(model(ONES))
    assert abs(got.mean() - want.mean()) < 0.06 * want.std() and abs(got.std() / want.std() - 1) < 0.05


@both_generations
def test_monte_carlo_dropout(k, tmp_path):
    class AlwaysOn(k.layers.Dropout):
        def call(self, x, training=None):
            return super().call(x, training=True)

    model = chain(k, AlwaysOn(0.25, name="drop"))
    k.saving.get_custom_objects()["AlwaysOn"] = AlwaysOn
    try:
        for source in every_source(model, tmp_path):
            got = exported(source, tmp_path)(ONES)
            assert np.allclose(np.unique(got), [0, 4 / 3]) and abs((got == 0).mean() - 0.25) < 0.03
    finally:
        del k.saving.get_custom_objects()["AlwaysOn"]


@both_generations
@pytest.mark.parametrize("kind", ["Dropout", "SpatialDropout1D", "GaussianDropout", "AlphaDropout", "GaussianNoise"])
def test_a_functional_model_calls_a_layer_with_training(k, kind, tmp_path):
    x = k.Input((2, 4), name="x")
    model, data = k.Model(x, getattr(k.layers, kind)(0.4)(x, training=True)), ONES.reshape(-1, 2, 4)
    want = np.asarray(model(data, training=False))
    tb_onnx_names.export(model, tmp_path / "model.onnx")
    (got,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": data})
    assert abs(got.mean() - want.mean()) < 0.07 and abs(got.std() - want.std()) < 0.05


@both_generations
def test_dropout_inside_other_layers(k, tmp_path):
    class Uncertain(k.Model):
        def __init__(self):
            super().__init__()
            self.read = k.layers.LSTM(4, dropout=0.3, recurrent_dropout=0.3, return_sequences=True)
            self.attend = k.layers.MultiHeadAttention(2, 2, dropout=0.3)

        def call(self, x):
            x = self.read(x, training=True)
            return self.attend(x, x, training=True)

    model, x = Uncertain(), floats(2, 3, 4)
    model(x)
    run = exported(model, tmp_path)
    assert not np.array_equal(run(x), run(x))


@both_generations
def test_the_graph_of_training_stays_refused(k, tmp_path):
    model, spec = chain(k, k.layers.Dropout(0.5, name="drop")), tf.TensorSpec([None, 4])
    assert "'drop' is forced" in refusal(tf.function(lambda x: model(x, training=True), [spec]), tmp_path)
    told = tf.function(lambda x, training: tf.nn.dropout(x, 0.5) if training else x)
    told(ONES[:2], True)
    assert "training mode" in refusal(told, tmp_path)


def test_a_batch_norm_after_monte_carlo_dropout_is_told_where_its_training_comes_from(tmp_path):
    class Leaking(keras.layers.Layer):
        def build(self, shape):
            self.drop, self.norm = keras.layers.Dropout(0.5), keras.layers.BatchNormalization(name="norm")

        def call(self, x):
            return self.norm(self.drop(x, training=True))

    assert "before it. Call it with training=False" in refusal(chain(keras, Leaking()), tmp_path)


def test_a_misread_sampling_layer_fails_against_the_reference(tmp_path, monkeypatch):
    model, call = chain(keras, Sampling(name="sample")), tracer.Tracer._call_layer

    def misread(self, original, layer, *args, **kwargs):
        result = call(self, original, layer, *args, **kwargs)
        return result * 1.1 if isinstance(layer, Sampling) else result

    monkeypatch.setattr(tracer.Tracer, "_call_layer", misread)
    for source in every_source(model, tmp_path):
        with pytest.raises(VerificationError, match="does not compute the model"):
            exported(source, tmp_path)
