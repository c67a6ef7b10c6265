import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.support.contract import node_types, run_onnx, scope_values
from tests.support.networks import chain, normal, shake, value_of
from tests.support.precision import error_on, kernels, lowered, precisions, relative, scope, stored

IMAGES = normal(32, 8, 8, 16)


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def residual_network():
    x = image = keras.Input((8, 8, 16), name="x")
    skip = layers.Conv2D(32, 3, padding="same", activation="relu", name="first")(x)
    x = layers.Conv2D(32, 3, padding="same", use_bias=False, name="second")(skip)
    x = layers.ReLU(6, name="clip")(layers.BatchNormalization(name="bn")(x))
    x = layers.Conv2D(32, 3, padding="same", name="third")(x)
    x = layers.MaxPool2D(name="pool")(layers.ReLU(name="relu")(layers.Add(name="add")([skip, x])))
    x = layers.GlobalAveragePooling2D(name="average")(layers.Conv2D(64, 3, name="fourth")(x))
    x = layers.Dense(128, "relu", name="hidden")(x)
    return shake(keras.Model(image, layers.Dense(64, name="scores")(x)))


def transformer(batch):
    tokens = keras.Input((12,), batch, dtype="int32", name="tokens")
    x = layers.Embedding(200, 64, mask_zero=True, name="embedding")(tokens)
    x = layers.LayerNormalization(name="norm")(x + layers.MultiHeadAttention(2, 32, name="attention")(x, x))
    return shake(keras.Model(tokens, x + layers.Dense(64, name="project")(layers.Dense(128, "gelu", name="expand")(x))))


@pytest.mark.parametrize("options", [{}, {"opset": 13, "optimize": False}], ids=["default", "opset 13, unfused"])
def test_onnx_runtime_fuses_every_node_of_a_convolutional_network(options, tmp_path):
    source = residual_network()
    model, mapping = lowered(source, tmp_path, "int8", sample=IMAGES, **options)
    assert error_on(model, source, normal(16, 8, 8, 16, seed=2)) < 0.03 * 1.25
    assert mapping["precision"]["float_bytes"] > 3 * mapping["precision"]["bytes"]
    assert (mapping["precision"]["calibration_rows"], mapping["precision"]["measured_rows"]) == (16, 16)
    for path in "first", "bn", "relu", "hidden":
        assert relative(scope_values(model, mapping, {"x": IMAGES}, path)[0], value_of(source, path, IMAGES)) < 0.05
    if not options:
        assert set(precisions(mapping).values()) == {"int8"}
        found = kernels(model, tmp_path)
        assert (found["QLinearConv"], found["QLinearAdd"], found["QGemm"]) == (4, 1, 2)
        assert not found.keys() & {"Conv", "FusedConv", "Gemm", "FusedGemm", "Clip"}


@pytest.mark.parametrize("batch", [None, 2])
def test_a_transformer_multiplies_in_int8_and_gathers_from_an_int8_table(batch, tmp_path):
    source, tokens = transformer(batch), np.random.default_rng(0).integers(200, size=(34, 12), dtype=np.int32)
    model, mapping = lowered(source, tmp_path, "int8", sample=tokens[2:])
    assert error_on(model, source, tokens[:2]) < 0.03 * 1.25
    found = kernels(model, tmp_path)
    assert found["MatMulIntegerToFloat"] == 6 and not found["DequantizeLinear"]
    assert (precisions(mapping)["attention"], precisions(mapping)["embedding"]) == ("int8", "int8 weights")
    (gather,) = (node for node in model.graph.node if node.input[0] == "embedding/embeddings")
    assert gather.op_type == "Gather" and stored(model)["embedding/embeddings"].dtype == np.int8


def test_without_a_sample_only_weights_are_int8_and_the_runtime_folds_them(tmp_path):
    steps = [
        layers.Conv1D(32, 3),
        layers.Conv1DTranspose(32, 2),
        layers.Bidirectional(layers.LSTM(16)),
        layers.Dense(32),
    ]
    source = chain((9, 16), *steps)
    model, mapping = lowered(source, tmp_path, "int8")
    assert set(precisions(mapping).values()) == {"int8 weights"}
    assert all(array.dtype == np.int8 for array in stored(model).values() if array.size > 500)
    assert not {"QuantizeLinear", "DequantizeLinear"} & set(node_types(model))
    assert not kernels(model, tmp_path).keys() & {"Cast", "Mul"}
    assert mapping["precision"]["calibration_rows"] == 0 and "Without a sample" in mapping["precision"]["note"]
    assert error_on(model, source, normal(8, 9, 16)) < 0.03


def test_scopes_that_int8_would_slow_down_compute_in_float(tmp_path):
    steps = [layers.DepthwiseConv2D(5, padding="same", name=name) for name in ("narrow", "again")]
    source = chain((8, 8, 24), *steps, layers.Conv2D(64, 3, name="wide"))
    model, mapping = lowered(source, tmp_path, "int8", sample=normal(16, 8, 8, 24))
    assert precisions(mapping) == {"narrow": "int8 weights", "again": "int8 weights", "wide": "int8"}
    assert "slower" in scope(mapping, "narrow")["precision_reason"]
    assert kernels(model, tmp_path)["QLinearConv"] == 1


def test_a_kept_scope_stays_float_in_the_runtime_too(tmp_path):
    source = residual_network()
    model, mapping = lowered(source, tmp_path, "int8", sample=IMAGES, keep_float=["bn"])
    assert [path for path, precision in precisions(mapping).items() if precision != "int8"] == ["second", "bn", "clip"]
    assert "kept" in scope(mapping, "second")["precision_reason"]
    assert scope(mapping, "second")["added_error"] < 1e-5 < scope(mapping, "third")["added_error"]
    assert stored(model)["second/kernel"].dtype == np.float32
    assert kernels(model, tmp_path)["QLinearConv"] == 3


def with_an_outlier_channel(source, maker, reader, factor=3000):
    """The model computes what it did, but one channel between the two layers is far larger than the others."""
    maker, reader = source.get_layer(maker), source.get_layer(reader)
    factors = np.ones(maker.bias.shape, np.float32)
    factors[5] = factor
    maker.set_weights([weight * factors for weight in maker.get_weights()])
    reader.kernel.assign(reader.kernel / factors[:, None])
    return source


def test_an_outlier_channel_between_convolutions_sends_just_those_back_to_float(tmp_path):
    names = "first", "second", "maker", "reader", "last"
    source = chain((8, 8, 16), *(layers.Conv2D(32, 3, padding="same", name=name) for name in names))
    model, mapping = lowered(with_an_outlier_channel(source, "maker", "reader"), tmp_path, "int8", sample=IMAGES)
    assert [path for path in names if precisions(mapping)[path] == "int8"] == ["first", "second", "last"]
    assert "budget" in scope(mapping, "reader")["precision_reason"]
    assert error_on(model, source, normal(16, 8, 8, 16, seed=2)) < 0.03 * 1.25


def test_an_outlier_channel_between_dense_layers_is_evened_out(tmp_path):
    source = chain((128,), layers.Dense(128, name="maker"), layers.Dense(128, name="reader"))
    source, x = with_an_outlier_channel(source, "maker", "reader"), normal(256, 128)
    model, mapping = lowered(source, tmp_path, "int8", sample=x)
    assert precisions(mapping) == {"maker": "int8", "reader": "int8"}
    assert error_on(model, source, normal(64, 128, seed=2)) < 0.03 * 1.25
    assert relative(run_onnx(model, {"x": x}, ["maker"])[0], value_of(source, "maker", x)) < 0.03


def test_a_dead_channel_keeps_its_bias(tmp_path):
    source = chain((8, 8, 16), layers.Conv2D(32, 3, name="conv"))
    kernel, bias = source.get_weights()
    kernel[..., 0], kernel[..., 1], bias[:2] = 0, 1e-12, 2
    source.set_weights([kernel, bias])
    model, mapping = lowered(source, tmp_path, "int8", sample=IMAGES)
    assert precisions(mapping) == {"conv": "int8"}
    np.testing.assert_allclose(run_onnx(model, {"x": IMAGES})[0][..., :2], 2, atol=0.05)


def test_a_layer_that_is_called_twice_is_stored_once(tmp_path):
    twice = layers.Dense(128, "tanh", name="twice")
    source = chain((128,), twice, twice)
    model, _ = lowered(source, tmp_path, "int8", sample=normal(64, 128))
    assert [name for name, array in stored(model).items() if array.ndim == 2] == ["twice/kernel"]
    assert kernels(model, tmp_path)["QGemm"] == 2
    assert error_on(model, source, normal(64, 128, seed=2)) < 0.03 * 1.25


def test_a_table_that_is_also_the_last_kernel_is_stored_once(tmp_path):
    table = tf.Variable(normal(200, 64), name="table")

    @tf.function(input_signature=[tf.TensorSpec([None, 6], tf.int32, name="ids")])
    def source(ids):
        return tf.matmul(tf.tanh(tf.gather(table, ids)), table, transpose_b=True)

    ids = np.arange(96, dtype=np.int32).reshape(16, 6)
    model, _ = lowered(source, tmp_path, "int8", sample=ids)
    assert [array.dtype for array in stored(model).values() if array.size > 1000] == [np.int8]
    assert error_on(model, source, ids + 100) < 0.03


def test_no_two_neighbouring_weights_can_saturate_16_bits(tmp_path):
    """As a CPU without VNNI adds them. Weights that are all alike are the worst case."""
    source = chain((8, 8, 16), layers.Conv2D(32, 3, name="conv"), layers.Flatten(), layers.Dense(64, name="dense"))
    source.set_weights([np.abs(weight) + 0.2 for weight in source.get_weights()])
    model, mapping = lowered(source, tmp_path, "int8", sample=np.abs(IMAGES))
    assert precisions(mapping)["conv"] == precisions(mapping)["dense"] == "int8"
    weights = stored(model)
    for by_output in weights["conv/kernel"].transpose(0, 2, 3, 1).reshape(32, -1), weights["dense/kernel"].T:
        sums = 255 * by_output.astype(int).reshape(len(by_output), -1, 2).sum(axis=2)
        assert 30000 < np.abs(sums).max() <= 32767


def test_a_loop_can_read_what_an_int8_convolution_gives(tmp_path):
    kernel = tf.Variable(normal(3, 3, 16, 32))

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 16], name="x")])
    def source(x):
        return tf.map_fn(lambda row: 2 * row, tf.nn.conv2d(x, kernel, 1, "SAME"))

    model, _ = lowered(source, tmp_path, "int8", sample=IMAGES)
    found = kernels(model, tmp_path)
    assert found["QLinearConv"] == found["Loop"] == 1
    assert error_on(model, source, IMAGES) < 0.03
