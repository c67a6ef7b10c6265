"""The names that a mapping gives to free sizes."""

import pytest
import tensorflow as tf
from keras import layers

from tb_onnx_names.pipeline import preview
from tests.support.contract import assert_exports, node_types
from tests.support.networks import chain, normal


def test_a_scope_that_was_fused_away_names_its_sizes_as_its_neighbours_do(tmp_path):
    net = chain((None, None, 3), layers.Conv2D(4, 1, name="conv"), layers.BatchNormalization(name="bn"))
    x = normal(2, 4, 5, 3)
    _, mapping = assert_exports(net, [x], [net(x)], tmp_path)
    (output,) = next(scope["outputs"] for scope in mapping["scopes"] if scope["path"] == "conv")
    assert (output["onnx"], output["shape"]) == (None, ["batch", "x_height", "x_width", 4])


def test_a_preview_names_the_batch_of_each_layer_as_the_file_does(tmp_path):
    net, x = chain((5, 3), layers.Conv1D(4, 2), layers.LSTM(3), layers.Dense(2)), normal(2, 5, 3)
    _, mapping = assert_exports(net, [x], [net(x)], tmp_path)
    expected = [["batch", *layer.output.shape[1:]] for layer in net.layers[1:]]
    for each in mapping, preview(net):
        assert [scope["outputs"][0]["shape"] for scope in each["scopes"] if "/" not in scope["path"]] == expected


def test_a_preview_names_the_sizes_of_an_input_with_its_channels_first_as_the_file_does(tmp_path):
    net, x = chain((None, 3), layers.Conv1D(4, 1)), normal(2, 5, 3)
    _, mapping = assert_exports(net, [x.transpose(0, 2, 1)], [net(x)], tmp_path, channels_first="x")
    for each in mapping, preview(net, channels_first="x"):
        assert each["inputs"][0]["shape"] == ["batch", 3, "x_length"]


@pytest.mark.parametrize("opset", [13, 18])
def test_a_product_over_two_free_axes_is_one_node_and_keeps_their_names(opset, tmp_path):
    kernel, x = normal(3, 4), normal(2, 5, 3)
    dense = tf.function(
        lambda x: tf.tensordot(x, kernel, 1), input_signature=[tf.TensorSpec([None, None, 3], name="x")]
    )
    model, mapping = assert_exports(dense, [x], [dense(x)], tmp_path, opset=opset)
    assert node_types(model) == ["MatMul"]
    assert mapping["outputs"][0]["shape"] == ["batch", "x_length", 4]


@pytest.mark.parametrize("opset", [13, 18])
def test_a_computed_shape_keeps_the_names_of_its_sizes(opset, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, None, 3], name="x")])
    def swapped(x):
        return tf.reshape(x, [tf.shape(x)[1], tf.shape(x)[0], 3])

    x = normal(2, 5, 3)
    _, mapping = assert_exports(swapped, [x], [swapped(x)], tmp_path, opset=opset)
    assert mapping["outputs"][0]["shape"] == ["x_length", "batch", 3]
