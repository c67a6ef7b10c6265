import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers

from tb_onnx_names import ExportError
from tests.support.contract import node_types, run_onnx, scope_values
from tests.support.networks import chain, cnn, normal, value_of
from tests.support.precision import error_on, lowered, precisions, relative, scope, stored


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def dense_chain(*names, width=64):
    return chain((width,), *(layers.Dense(width, name=name) for name in names))


def scale(model, name, factor):
    layer = model.get_layer(name)
    layer.kernel.assign(layer.kernel * factor)


def largest_half(model, x):
    """Of all float16 tensors, each of which is made an output."""
    halves = [
        each.name for each in model.graph.value_info if each.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    ]
    return max(np.abs(array).max() for array in run_onnx(model, {"x": x}, halves))


def test_the_file_is_half_the_size_with_a_cast_at_each_port(tmp_path):
    source, x = dense_chain("first", "second", "third", width=128), normal(8, 128)
    model, mapping = lowered(source, tmp_path, "float16")
    assert node_types(model) == ["Cast", "Gemm", "Gemm", "Gemm", "Cast"]
    assert precisions(mapping) == dict.fromkeys(["first", "second", "third"], "float16")
    assert mapping["precision"]["float_bytes"] > 1.9 * mapping["precision"]["bytes"]
    assert mapping["precision"]["measured_on"] == "generated" and "generated" in mapping["precision"]["note"]
    assert 0 < error_on(model, source, x) < 0.002
    np.testing.assert_array_equal(stored(model)["second/kernel"], np.float16(source.get_layer("second").kernel))
    assert {each["name"]: each["initializers"] for each in mapping["variables"]}["second/bias"] == ["second/bias"]


def test_each_scope_keeps_its_tensor_and_a_fused_one_has_the_precision_of_its_node(tmp_path):
    source, x = cnn(), normal(4, 8, 8, 3)
    model, mapping = lowered(source, tmp_path, "float16", sample=x)
    assert precisions(mapping)["bn"] == "float16"
    for path in "bn", "relu", "second", "hidden", "scores":
        assert relative(scope_values(model, mapping, {"x": x}, path)[0], value_of(source, path, x)) < 0.005
    assert 0 < scope(mapping, "second")["added_error"] < 0.002


def test_scopes_that_overflow_stay_float32(tmp_path):
    source, x = dense_chain("before", "grow", "shrink", "after"), normal(16, 64)
    scale(source, "grow", 1e5)
    scale(source, "shrink", 1e-5)
    assert np.abs(value_of(source, "grow", x)).max() > 65504
    model, mapping = lowered(source, tmp_path, "float16", sample=x)
    assert precisions(mapping) == {"before": "float16", "grow": "float32", "shrink": "float32", "after": "float16"}
    assert "overflow" in scope(mapping, "grow")["precision_reason"]
    assert scope(mapping, "grow")["added_error"] < 1e-5
    assert node_types(model).count("Cast") == 4
    assert largest_half(model, x) < 100
    assert error_on(model, source, normal(16, 64, seed=2)) < 0.01


def test_an_overflow_that_only_a_late_row_of_the_sample_has_is_found(tmp_path):
    source, x = chain((64,), layers.Dense(64, "tanh", name="first"), layers.Dense(64, name="second")), normal(300, 64)
    x[-1] *= 1e5
    _, mapping = lowered(source, tmp_path, "float16", sample=x)
    assert precisions(mapping) == {"first": "float32", "second": "float16"}


def test_a_scope_that_costs_too_much_stays_float32_though_a_cpu_would_hide_its_rounding(tmp_path):
    steps = [layers.Dense(64, name="before"), layers.Rescaling(1, 300, name="up"), layers.ReLU(name="high")]
    source = chain((64,), *steps, layers.Rescaling(1, -300, name="down"), layers.Dense(64, name="after"))
    x = normal(16, 64)
    model, mapping = lowered(source, tmp_path, "float16", sample=x, optimize=False)
    found = precisions(mapping)
    assert [found[path] for path in ("before", "up", "high", "after")] == ["float16", "float32", "float32", "float16"]
    assert "budget" in scope(mapping, "high")["precision_reason"]
    assert largest_half(model, x) < 100


def test_constants_that_float16_cannot_hold_stay_even_if_the_sample_does_not_need_them(tmp_path):
    kernel = tf.Variable(normal(32, 32))

    @tf.function(input_signature=[tf.TensorSpec([None, 32], name="x"), tf.TensorSpec([None, 32], name="mask")])
    def source(x, mask):
        y = x @ kernel
        y = y * tf.math.rsqrt(tf.reduce_sum(y * y, 1, keepdims=True) + 1e-12)
        return tf.nn.softmax(y + (1 - mask) * -1e9) @ kernel

    model, _ = lowered(source, tmp_path, "float16", sample=[normal(4, 32), np.ones((4, 32))])
    assert {np.float32(1e-12), np.float32(-1e9)} <= {each[()] for each in stored(model).values() if not each.ndim}
    x, mask = np.zeros((2, 32), np.float32), np.float32([[0] * 32, [1] * 32])
    assert relative(run_onnx(model, {"x": x, "mask": mask})[0], source(x, mask)) < 0.01


def test_ids_that_come_as_floats_stay_exact(tmp_path):
    source = chain((3,), layers.Reshape((3, 1)), layers.Flatten(), layers.Embedding(5000, 8, name="table"))
    model, _ = lowered(source, tmp_path, "float16", sample=np.float32([[1, 2, 3]]))
    assert error_on(model, source, np.float32([[2049, 4097, 4999]])) < 0.001


def test_the_weights_of_a_loop_are_stored_in_float16(tmp_path):
    kernel = tf.Variable(normal(64, 64) / 16)

    @tf.function(input_signature=[tf.TensorSpec([None, 64], name="x")])
    def source(x):
        with tf.name_scope("repeat"):
            for _ in tf.range(tf.shape(x)[0]):
                x = tf.tanh(x @ kernel) if tf.reduce_max(x) < 100 else x
        return x

    model, mapping = lowered(source, tmp_path, "float16")
    assert "Loop" in node_types(model)
    assert [array.dtype for array in stored(model).values() if array.ndim == 2] == [np.float16]
    assert precisions(mapping)["repeat"] == "float16 weights"
    assert error_on(model, source, normal(3, 64)) < 0.01


def test_a_model_that_overflows_everywhere_is_refused(tmp_path):
    with pytest.raises(ExportError, match="nothing to gain from float16: the values"):
        lowered(dense_chain("only"), tmp_path, "float16", sample=1e6 * normal(4, 64))
    assert not list(tmp_path.iterdir())
