import numpy as np
import onnx
import pytest
import tensorflow as tf

from tests.support.contract import assert_exports, node_types
from tests.support.networks import normal

TABLE = tf.Variable(normal(300, 16), name="table")
BIAS = tf.Variable(normal(300), name="bias")
IDS = np.int32([[1, 299, 7]])


def in_a_loop(x):
    def step(i, h):
        return i + 1, tf.tanh(tf.matmul(h, TABLE, transpose_b=True))[..., :16]

    return tf.while_loop(lambda i, h: i < tf.shape(x)[1], step, (0, x))[1]


HEADS = {
    "transposed": lambda x: tf.matmul(x, tf.transpose(TABLE)),
    "with a bias": lambda x: tf.matmul(x[:, 0], TABLE, transpose_b=True) + BIAS,
    "scaled after a bias": lambda x: (tf.matmul(x, TABLE, transpose_b=True) + BIAS) * 0.5,
    "capped": lambda x: tf.tanh(tf.matmul(x, TABLE, transpose_b=True) / 30),
    "einsum": lambda x: tf.einsum("btd,vd->btv", x, TABLE),
    "tensordot": lambda x: tf.tensordot(x, TABLE, [[2], [1]]),
    "convolution": lambda x: tf.nn.conv1d(x, tf.expand_dims(tf.transpose(TABLE), 0), 1, "SAME") * 2,
    "as it is, and scaled": lambda x: tf.matmul(tf.tile(x[..., :1], [1, 1, 300]), TABLE) * 2,
    "in mixed precision": lambda x: tf.cast(x[:, 0] > 0, tf.float16) @ tf.transpose(tf.cast(TABLE, tf.float16)),
    "in bfloat16": lambda x: (
        tf.cast(x[:, 0] > 0, tf.float32) @ tf.transpose(tf.cast(tf.cast(TABLE, tf.bfloat16), tf.float32))
    ),
    "in a loop": in_a_loop,
}


def function_of(compute):
    return tf.function(compute, input_signature=[tf.TensorSpec([None, None], "int32", "ids")], autograph=False)


@pytest.mark.parametrize("head", HEADS)
def test_a_table_that_is_also_a_kernel_is_stored_once(head, tmp_path):
    function = function_of(lambda ids: HEADS[head](tf.gather(TABLE, ids)))
    expected = function(IDS)
    tolerance = 1e-2 if expected.dtype == tf.float16 else 1e-4
    model, mapping = assert_exports(function, [IDS], [expected], tmp_path, tolerance=tolerance)
    assert [tensor.name for tensor in model.graph.initializer if np.prod(tensor.dims) > 1000] == ["table"]
    assert {each["name"]: each["initializers"] for each in mapping["variables"]}["table"] == ["table"]


def test_a_kernel_that_is_only_read_transposed_is_stored_so(tmp_path):
    function = function_of(lambda ids: tf.matmul(tf.one_hot(ids % 16, 16), TABLE, transpose_b=True))
    model, _ = assert_exports(function, [IDS], [function(IDS)], tmp_path)
    assert "Transpose" not in node_types(model)


@pytest.mark.parametrize("half", [tf.float16, tf.bfloat16])
def test_a_table_that_mixed_precision_casts_becomes_int8(half, tmp_path):
    function = function_of(
        lambda ids: tf.cast(tf.cast(tf.gather(TABLE, ids), half) @ tf.transpose(tf.cast(TABLE, half)), tf.float32)
    )
    ids = np.arange(300, dtype=np.int32).reshape(30, 10)
    model, _ = assert_exports(function, [IDS], [function(IDS)], tmp_path, precision="int8", sample=ids, tolerance=0.05)
    large = [tensor for tensor in model.graph.initializer if np.prod(tensor.dims) > 1000]
    assert [tensor.data_type for tensor in large] == [onnx.TensorProto.INT8]
