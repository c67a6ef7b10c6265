import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tests.support.contract import assert_exports


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([None, 6, 2, None, 4, 8], ["batch", 6, 2, "x_length", 4, 8]),
        ([None, 2, None, 4, 8], ["batch", 2, "x_length", 4, 8]),
        ([None, 4, None, 8], ["batch", 4, "x_length", 8]),
        ([2, None, 4, None, 8], [2, "x_axis1", 4, "x_length", 8]),
        ([None, 32, None, 1], ["batch", 32, "x_width", 1]),
        ([None, 3, None, None], ["batch", 3, "x_height", "x_width"]),
        ([None, None, 8, 8, 3], ["batch", "x_depth", 8, 8, 3]),
        ([None, 5, None, None, 16], ["batch", 5, "x_height", "x_width", 16]),
    ],
)
def test_a_cache_has_a_length_and_an_image_has_sides(shape, expected, tmp_path):
    function = tf.function(lambda x: -x, [tf.TensorSpec(shape)])
    mapping = tb_onnx_names.export(function, tmp_path / "model.onnx", verify=False).mapping
    assert mapping["inputs"][0]["shape"] == expected


def test_ids_and_their_mask_meet_in_a_causal_mask_that_is_counted_in_floats(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)] * 2)
    def allowed(ids, mask):
        batch, length = tf.shape(ids)[0], tf.shape(ids)[1]
        positions = tf.range(length, dtype=tf.float32)
        causal = tf.broadcast_to(positions[:, None] >= positions, [batch, length, length])
        return tf.minimum(mask[:, None], tf.cast(causal, tf.int32))

    feeds = [np.int32([[3, 4, 5]]), np.int32([[1, 1, 0]])]
    _, mapping = assert_exports(allowed, feeds, [allowed(*feeds)], tmp_path)
    assert [port["shape"] for port in mapping["inputs"]] == [["batch", "ids_length"]] * 2


class TiedAsInGpt2(tf_keras.Model):
    def __init__(self):
        super().__init__(name="tied")
        self.words = tf_keras.layers.Embedding(500, 16, name="words")

    def call(self, ids):
        return tf.matmul(self.words(ids), self.words.weights, transpose_b=True)


def test_an_embedding_that_is_read_as_a_list_is_stored_once_and_named_alike_each_time(tmp_path):
    model, ids = TiedAsInGpt2(), np.int32([[1, 2]])
    first, second = (assert_exports(model, [ids], [model(ids)], tmp_path)[1] for _ in range(2))
    assert first["variables"][0]["initializers"] == ["words/embeddings"]
    assert first == second
