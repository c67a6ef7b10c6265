import numpy as np
import pytest
import tensorflow as tf

from tests.support.contract import assert_exports, node_types
from tests.support.keras_models import floats

X, SCALE = floats(2, 4, 4), floats(4, seed=2)


def mean_square(x, axis=-1):
    return tf.reduce_mean(tf.square(x), axis, keepdims=True)


@pytest.mark.parametrize(
    ("normalize", "opset", "is_fused"),
    [
        (lambda x, scale: x * tf.math.rsqrt(tf.reduce_mean(x**2, -1, keepdims=True) + 0.1) * scale, 23, True),
        (lambda x, scale: x * tf.math.reciprocal(tf.sqrt(mean_square(x) + 0.1)) * (1 + scale), 23, True),
        (lambda x, scale: scale * (x / tf.sqrt(0.1 + mean_square(x))), 23, True),
        (lambda x, scale: x * tf.math.rsqrt(mean_square(x) + 0.1) * scale, 22, False),
        (lambda x, scale: x * tf.math.rsqrt(mean_square(x, 1) + 0.1) * scale, 23, False),
        (lambda x, scale: x * tf.math.rsqrt(mean_square(x) + 0.1) * scale[:, None], 23, False),
        (lambda x, scale: tf.tanh(x) * tf.math.rsqrt(mean_square(x) + 0.1) * scale, 23, False),
    ],
)
def test_rms_normalization_that_is_spelled_out_becomes_one_node(normalize, opset, is_fused, tmp_path):
    scale = tf.Variable(SCALE, name="scale")
    function = tf.function(lambda x: normalize(x, scale), [tf.TensorSpec([None, 4, 4])])
    model, _ = assert_exports(function, [X], [np.asarray(function(X))], tmp_path, opset=opset)
    assert (node_types(model) == ["RMSNormalization"]) is is_fused
