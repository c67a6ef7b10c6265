import numpy as np
import onnx
import tensorflow as tf

import tb_onnx_names
from tests.support.contract import run_onnx
from tests.support.networks import normal


def test_a_convolution_of_no_rows_verifies_on_any_cpu(tmp_path):
    """As in a detector's second stage, when the first found nothing."""
    kernel = normal(3, 3, 3, 5)

    @tf.function(input_signature=[tf.TensorSpec([None, 7, 6, 3], name="crops")])
    def model(crops):
        with tf.name_scope("features"):
            found = tf.boolean_mask(crops, crops[:, 0, 0, 0] > 1e6)
            features = tf.nn.conv2d(found, kernel, 2, "SAME")
        with tf.name_scope("total"):
            return tf.reduce_sum(features) + tf.reduce_sum(crops)

    result = tb_onnx_names.export(model, tmp_path / "model.onnx")
    crops = normal(2, 7, 6, 3)
    crops[0, 0, 0, 0] = 2e6
    np.testing.assert_allclose(run_onnx(onnx.load(result.path), {"crops": crops})[0], model(crops), rtol=1e-4)
