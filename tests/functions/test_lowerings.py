"""What the sweep does not show: how few nodes the common layers take, and faults that need size."""

import keras
import numpy as np
import onnxruntime as ort
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.errors import UnsupportedOpsError
from tests.support.contract import assert_exports, node_types, run_onnx
from tests.support.functions import Trial


@pytest.mark.parametrize(
    ("expression", "nodes"),
    [
        ("ops.celu(x, 0.5)", ["Celu"]),
        ("ops.take(fixed(4, 3), ids - 2, axis=0)", ["Sub", "Gather"]),
        ("tf.linalg.band_part(x, -1, 0)", ["Trilu"]),
        ("tf.one_hot(ids, 4)", ["Cast", "Unsqueeze", "Equal", "Cast"]),
        ("x[:, : tf.shape(x)[1] // 2]", ["Shape", "Gather", "Div", "Unsqueeze", "Slice"]),
        ("x[:, ::-1]", ["Slice"]),
    ],
)
def test_common_functions_take_few_nodes(expression, nodes, tmp_path):
    assert node_types(Trial(expression).check(tmp_path, opset=18)) == nodes


@pytest.mark.parametrize(
    ("layer", "dtype", "nodes"),
    [
        (keras.layers.Embedding(5, 3), "int32", ["Gather"]),
        (keras.layers.Rescaling(1 / 255), "float32", ["Mul"]),
        (keras.layers.Rescaling(1 / 127.5, -1), "float32", ["Mul", "Add"]),
    ],
)
def test_common_layers_take_few_nodes(layer, dtype, nodes, tmp_path):
    model = keras.Sequential([keras.Input((None,), dtype=dtype), layer])
    x = np.array([[0, 4, -1, -5]], dtype)
    assert node_types(assert_exports(model, [x], [model(x)], tmp_path)[0]) == nodes


def test_a_scatter_on_several_threads_loses_no_update(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec((None, 1), tf.int32), tf.TensorSpec((None, 64))])
    def total(indices, updates):
        return tf.scatter_nd(indices, updates, [8, 64])

    settings = ort.SessionOptions()
    settings.intra_op_num_threads = 4
    session = ort.InferenceSession(tb_onnx_names.export(total, tmp_path / "model.onnx").path, settings)
    (result,) = session.run(None, {"indices": np.zeros((100_000, 1), "i4"), "updates": np.ones((100_000, 64), "f4")})
    assert (result[0] == 100_000).all()


def test_a_singular_matrix_has_no_inverse_and_spoils_no_other(tmp_path):
    model = Trial("tf.linalg.inv(square)").check(tmp_path, opset=18)
    (result,) = run_onnx(model, {"square": np.array([np.ones((4, 4)), np.eye(4) * 2], "f4")})
    assert np.isnan(result[0]).all()
    np.testing.assert_array_equal(result[1], np.eye(4) / 2)


@pytest.mark.parametrize("depth", [30, 31])
def test_conditions_nest_as_deep_as_a_file_can_hold(depth, tmp_path):
    def nested(x, level):
        return tf.cond(x > -level, lambda: nested(x, level - 1), lambda: x + 1) if level else x * 2

    function = tf.function(lambda x: nested(x, depth), input_signature=[tf.TensorSpec(())], autograph=False)
    if depth == 30:
        assert_exports(function, [np.array(2, "f4")], [np.float32(4)], tmp_path)
    else:
        with pytest.raises(UnsupportedOpsError, match="cannot nest more than 30"):
            tb_onnx_names.export(function, tmp_path / "model.onnx")
