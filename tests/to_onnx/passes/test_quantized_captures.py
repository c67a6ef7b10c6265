"""Loops and conditions that read fake-quantized tensors, on which ONNX Runtime could abort."""

import pytest
import tensorflow as tf

from tests.support.contract import assert_exports, node_types
from tests.support.networks import normal

KERNEL = tf.Variable(normal(3, 3, 4, 4) / 9, name="kernel")


def quantized(x, bound=6.0):
    return tf.quantization.fake_quant_with_min_max_args(x, -bound, bound)


def convolved(x):
    return quantized(tf.nn.conv2d(quantized(x), quantized(KERNEL, 1.0), 1, "SAME"))


def in_a_loop(x, y):
    def step(i, total):
        return i + 1, total + tf.reduce_sum(tf.tanh(y + tf.cast(i, y.dtype)))

    return tf.while_loop(lambda i, total: i < tf.shape(x)[0], step, (0, 0.0))[1]


def in_a_condition(x, y):
    return tf.cond(x[0, 0, 0, 0] > 0, lambda: tf.tanh(y), lambda: y)


def made_in_a_loop_and_read_in_its_condition(x):
    def step(i, total):
        return i + 1, total + tf.reduce_sum(in_a_condition(x, convolved(x + tf.cast(i, x.dtype))))

    return tf.while_loop(lambda i, total: i < tf.shape(x)[0], step, (0, 0.0))[1]


def check(compute, tmp_path):
    function = tf.function(compute, input_signature=[tf.TensorSpec([None, 4, 4, 4], name="x")], autograph=False)
    x = normal(2, 4, 4, 4)
    # A runtime's integer kernel may round a value to the level beside TensorFlow's.
    model, _ = assert_exports(function, [x], [function(x)], tmp_path, tolerance=0.05)
    assert "DequantizeLinear" in node_types(model)
    return model


CAPTURED = {
    "an input": quantized,
    "a convolution": convolved,
    "reshaped": lambda x: tf.reshape(convolved(x), [-1, 16, 4]),
    "pooled": lambda x: tf.nn.max_pool2d(convolved(x), 2, 2, "VALID"),
    "a weight": lambda x: tf.transpose(quantized(KERNEL, 1.0)),
}


@pytest.mark.parametrize("reader", [in_a_loop, in_a_condition])
@pytest.mark.parametrize("captured", CAPTURED)
def test_a_subgraph_reads_a_quantized_tensor(captured, reader, tmp_path):
    model = check(lambda x: reader(x, CAPTURED[captured](x)), tmp_path)
    assert node_types(model).count("Sum") == 1


def test_an_inner_subgraph_reads_a_quantized_tensor_of_the_outer_one(tmp_path):
    check(made_in_a_loop_and_read_in_its_condition, tmp_path)


def test_without_a_subgraph_nothing_is_copied(tmp_path):
    assert "Sum" not in node_types(check(convolved, tmp_path))
