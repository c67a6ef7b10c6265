"""Models from quantization-aware training. The function sweep holds each form of the ops to TensorFlow's rounding."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.errors import VerificationError
from tb_onnx_names.to_onnx.lowering.registry import HANDLERS
from tests.support.contract import assert_exports, node_types, run_onnx

STEP = 4 / 255
"""Between two levels of an activation."""
X = np.random.default_rng(0).normal(size=(5, 16, 16, 3)).astype(np.float32)


def on_levels(x):
    return tf.quantization.fake_quant_with_min_max_args(x, -2, 2)


class Convolution(keras.layers.Layer):
    def __init__(self, rounds_kernel=True, **config):
        super().__init__(**config)
        self.rounds_kernel = rounds_kernel

    def build(self, shape):
        self.kernel = self.add_weight((3, 3, shape[-1], 4), "he_normal", name="kernel")
        self.bias = self.add_weight((4,), "random_normal", name="bias")
        self.limit = self.add_weight((4,), keras.initializers.Constant([0.5, 0.6, 0.7, 0.8]), name="limit")

    def call(self, x):
        kernel = self.kernel
        if self.rounds_kernel:
            kernel = tf.quantization.fake_quant_with_min_max_vars_per_channel(kernel, -self.limit, self.limit, 8, True)
        return on_levels(tf.nn.conv2d(x, kernel, 1, "SAME") + self.bias)


def network(**config):
    keras.utils.set_random_seed(0)
    x = keras.Input(X.shape[1:], name="x")
    first = Convolution(name="first", **config)(keras.layers.Lambda(on_levels)(x))
    return keras.Model(x, Convolution(name="second", **config)(first))


def test_a_quantized_network_has_the_form_for_integer_kernels_and_is_within_a_level(tmp_path):
    model = network()
    path = tb_onnx_names.export(model, tmp_path / "model.onnx").path
    file = onnx.load(path)
    kernels = {each.name: each.data_type for each in file.graph.initializer if len(each.dims) == 4}
    assert kernels == {"first/kernel": onnx.TensorProto.UINT8, "second/kernel": onnx.TensorProto.UINT8}
    assert node_types(file).count("Transpose") == 2

    makers = {node.output[0]: node for node in file.graph.node}
    second = makers[next(node for node in file.graph.node if node.name == "second/QuantizeLinear").input[0]]
    assert second.op_type == "Conv"
    assert [makers[name].op_type for name in second.input[:2]] == ["DequantizeLinear"] * 2

    levels_off = np.round(np.abs(run_onnx(file, {"x": X})[0] - model(X)) / STEP)
    assert levels_off.max() <= 1
    assert levels_off.mean() < 0.05


def test_a_runtime_is_not_led_to_round_weights_that_the_model_leaves_alone(tmp_path):
    model = network(rounds_kernel=False)
    file = onnx.load(tb_onnx_names.export(model, tmp_path / "model.onnx").path)
    assert (np.abs(run_onnx(file, {"x": X})[0] - model(X)) > STEP / 2).mean() < 0.005


def test_a_narrow_range_after_a_product_leaves_out_the_lowest_level(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 1], "float32", "x")])
    def model(x):
        product = tf.matmul(on_levels(x), on_levels([[2.0, 1.0]]))
        return (
            tf.quantization.fake_quant_with_min_max_args(product, -1, 1, narrow_range=True),
            tf.quantization.fake_quant_with_min_max_vars_per_channel(product, [-1, -0.5], [1, 0.5], narrow_range=True),
        )

    x = np.array([[-2], [2]], np.float32)
    assert_exports(model, [x], model(x), tmp_path)


def test_signed_levels_are_int8_around_zero(tmp_path):
    weight = tf.Variable(np.random.default_rng(0).normal(size=(3, 2)).astype(np.float32), name="weight")

    @tf.function(input_signature=[tf.TensorSpec([None, 3], "float32", "x")])
    def model(x):
        return x @ tf.quantization.quantize_and_dequantize_v2(weight, [0.0, 0], [0.0, 0], axis=1, narrow_range=True)

    file, _ = assert_exports(model, [X[0, 0]], [model(X[0, 0])], tmp_path)
    (node,) = (node for node in file.graph.node if node.op_type == "DequantizeLinear")
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in file.graph.initializer}
    assert node.input[0] == "weight"
    assert stored["weight"].dtype == np.int8
    assert stored[node.input[2]].tolist() == [0, 0]


def test_verification_notices_a_result_that_is_a_few_levels_off(tmp_path, monkeypatch):
    right = HANDLERS["FakeQuantWithMinMaxArgs"]

    def wrong(b, op, x):
        return right(b, op, b.Add(x, 4 * STEP) if op.scope == "second" else x)

    monkeypatch.setitem(HANDLERS, "FakeQuantWithMinMaxArgs", wrong)
    with pytest.raises(VerificationError, match="'second'"):
        tb_onnx_names.export(network(), tmp_path / "model.onnx")


def test_an_embedding_turns_only_the_rows_that_it_reads_into_floats(tmp_path):
    table = tf.Variable(np.random.default_rng(0).normal(size=(9, 2)).astype(np.float32), name="table")

    @tf.function(input_signature=[tf.TensorSpec([None, 3], "int32", "ids")])
    def model(ids):
        return tf.gather(tf.quantization.fake_quant_with_min_max_vars_per_channel(table, [-1, -2], [1, 3]), ids)

    ids = np.array([[8, 0, 3]], np.int32)
    file, _ = assert_exports(model, [ids], [model(ids)], tmp_path)
    assert node_types(file) == ["Gather", "DequantizeLinear"]
