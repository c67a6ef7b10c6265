"""What the sweep does not show: how few nodes the common layers take, and faults that need size."""

import keras
import numpy as np
import onnx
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
        ("tf.cast(tf.round(tf.clip_by_value(x, 0, 255)), tf.uint8)", ["Min", "Max", "Round", "Cast"]),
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


@pytest.mark.parametrize("dtype", [tf.uint8, tf.int8, tf.uint16, tf.int16], ids=lambda dtype: dtype.name)
def test_a_float_beyond_a_small_integer_type_stops_at_its_limit(dtype, tmp_path):
    function = tf.function(lambda x: tf.cast(x, dtype), input_signature=[tf.TensorSpec([None])], autograph=False)
    model = onnx.load(tb_onnx_names.export(function, tmp_path / "model.onnx", sample=np.float32([0.5, 99])).path)
    x = np.float32([-7e4, -200, -1.5, 0.9, 127.9, 255.9, 256.5, 7e4])
    np.testing.assert_array_equal(run_onnx(model, {"x": x})[0], tf.saturate_cast(x, dtype))


def test_a_refusal_names_the_first_opset_that_will_do(tmp_path):
    with pytest.raises(UnsupportedOpsError, match="opset 13 does not have. Use --opset 18 or later"):
        Trial("tf.bitwise.bitwise_or(i, j)").check(tmp_path, opset=13)


def exported(formula, x, tmp_path):
    """The file's result and TensorFlow's, and the file's types of node."""
    function = tf.function(formula, input_signature=[tf.TensorSpec((None, *x.shape[1:]))], autograph=False)
    model = onnx.load(tb_onnx_names.export(function, tmp_path / "model.onnx", sample=x).path)
    return run_onnx(model, {"x": x})[0], formula(tf.constant(x)).numpy(), node_types(model)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: tf.math.log(tf.sigmoid(x)),
        lambda x: tf.math.log(1 - tf.sigmoid(-x / 2)),
        lambda x: tf.math.log(tf.sigmoid(x + 0.5) - tf.sigmoid(x - 0.5)),
        lambda x: tf.sigmoid(x) / tf.reduce_sum(tf.sigmoid(x), -1, True),
        lambda x: tf.math.rsqrt(tf.reshape(tf.sigmoid(x), [-1])),
        lambda x: tf.sigmoid(x) ** 0.1,
        lambda x: tf.math.log(tf.cond(x[0, 0] < 0, lambda: tf.sigmoid(x), lambda: x)),
        lambda x: tf.math.log(tf.map_fn(tf.sigmoid, x)),
        lambda x: tf.math.top_k(tf.sigmoid(x), 3).indices,
    ],
)
def test_a_sigmoid_is_exact_where_its_tiny_values_matter(formula, tmp_path):
    got, want, _ = exported(formula, np.array([[-20, -19, -22, -25, -12]], "f4"), tmp_path)
    np.testing.assert_allclose(got, want, rtol=1e-4)


@pytest.mark.parametrize("last", [tf.sqrt, lambda x: tf.math.log(x + 1e-6)])
def test_a_tanh_reaches_1_where_tensorflows_does_and_never_passes_it(last, tmp_path):
    x = np.concatenate([np.linspace(-2, 2, 50), np.linspace(8.1, 10, 500), np.linspace(-10, -8.1, 500)])
    got, want, _ = exported(lambda x: last(1 - tf.tanh(x) ** 2), x[None].astype("f4"), tmp_path)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("size", [(50, 50), (77, 31), (128, 128)])
@pytest.mark.parametrize("last", [lambda y: tf.cast(y * 255, tf.uint8), tf.floor, lambda y: y >= 1])
def test_bilinear_resizing_is_exact_before_a_step(size, last, tmp_path):
    mask = np.random.default_rng(0).integers(2, size=(1, 8, 8, 1)).repeat(8, 1).repeat(8, 2).astype("f4")
    got, want, _ = exported(lambda x: last(tf.image.resize(x, size)), mask, tmp_path)
    np.testing.assert_array_equal(got, want)


def test_the_runtimes_own_nodes_are_used_where_nothing_magnifies_their_rounding(tmp_path):
    def gated(x):
        x = tf.image.resize(x, (5, 5))
        return tf.math.log(tf.abs((tf.sigmoid(x) * tf.tanh(x)) @ tf.ones((2, 2)))) / 3

    assert {"Resize", "Sigmoid", "Tanh"} <= set(exported(gated, np.ones((1, 4, 4, 2), "f4"), tmp_path)[2])


def test_the_mean_of_a_selection_of_nothing_is_nan(tmp_path):
    x = np.array([[1, 2, -3], [-1, -2, -3]], "f4")
    got, want, _ = exported(
        lambda x: tf.stack([tf.reduce_mean(row[row > 0] ** 2) for row in (x[0], x[-1])]), x, tmp_path
    )
    np.testing.assert_array_equal(got, want)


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
