import numpy as np
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names import ExportError
from tests.support.contract import run_onnx
from tests.support.networks import normal
from tests.support.precision import error_on, lowered, relative

X, KERNEL = normal(64, 64), normal(64, 64, seed=3) / 8


def traced(function, shape=(None, 64), dtype=tf.float32):
    return tf.function(function, input_signature=[tf.TensorSpec(shape, dtype, "x")], autograph=False)


@pytest.mark.parametrize("exponent", [-500, 500])
def test_the_error_of_float64_outputs_is_measured_at_any_magnitude(exponent, tmp_path):
    x, kernel = X.astype(np.float64), tf.Variable(KERNEL.astype(np.float64))
    source = traced(lambda x: tf.exp(x @ kernel + exponent), dtype=tf.float64)
    model, mapping = lowered(source, tmp_path, "float16", sample=x)
    error = relative(run_onnx(model, {"x": x})[0] / np.exp(exponent), source(x) / np.exp(exponent))
    assert mapping["precision"]["error"] == pytest.approx(error, rel=0.01)


def test_outputs_that_are_all_zero_or_empty_do_not_pass_for_exact(tmp_path):
    kernel = tf.Variable(KERNEL)
    silent = traced(lambda x: {"zeros": tf.nn.relu(x @ kernel - 50), "none": (x @ kernel)[x[:, 0] > 50]})
    with pytest.raises(ExportError, match="only zeros, infinities or no values .* no error can be measured"):
        lowered(silent, tmp_path, "int8", sample=X)
    partly = traced(lambda x: {"zeros": tf.nn.relu(x @ kernel - 50), "scores": x @ kernel})
    _, mapping = lowered(partly, tmp_path, "int8", sample=X)
    assert "for 'zeros', so the error there is unknown" in mapping["precision"]["note"]


def test_a_convolution_may_get_no_rows_from_a_batch(tmp_path):
    kernel, images = tf.Variable(normal(3, 3, 32, 32) / 17), normal(192, 4, 4, 32)
    source = traced(
        lambda x: tf.concat([x, tf.nn.conv2d(x[x[:, 0, 0, 0] > 50], kernel, 1, "SAME")], 0), (None, 4, 4, 32)
    )
    model, _ = lowered(source, tmp_path, "int8", sample=images)
    assert error_on(model, source, images) < 0.03


@pytest.mark.parametrize("make", [lambda empty: empty, lambda empty: iter([empty])])
def test_a_sample_without_rows_is_refused(make, tmp_path):
    kernel = tf.Variable(KERNEL)
    signature = [tf.TensorSpec([None, 64], name="x"), tf.TensorSpec([], name="gain")]
    source = tf.function(lambda x, gain: x @ kernel * gain, input_signature=signature, autograph=False)
    with pytest.raises(ExportError, match="The sample holds no values"):
        lowered(source, tmp_path, "int8", sample=make({"x": X[:0], "gain": 2.0}))


@pytest.mark.parametrize("shape", ["(4, -1)", f"({10**30}, 64)", "(4, 64", "{[]: 1}"])
def test_a_sample_file_with_a_damaged_header_is_refused(shape, tmp_path):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    start = np.lib.format.magic(1, 0) + len(header).to_bytes(2, "little")
    (tmp_path / "x.npy").write_bytes(start + header + X.tobytes())
    with pytest.raises(ExportError, match="Cannot read the sample"):
        tb_onnx_names.export(traced(tf.tanh, (None, None)), tmp_path / "m.onnx", sample=tmp_path / "x.npy")


def test_masked_logits_are_held_to_the_budget(tmp_path):
    kernel, is_allowed = tf.Variable(KERNEL), np.arange(64) % 4 > 0
    source = traced(lambda x: tf.where(is_allowed, x @ kernel, -1e9))
    model, mapping = lowered(source, tmp_path, "int8")
    error = relative(run_onnx(model, {"x": X})[0][:, is_allowed], source(X).numpy()[:, is_allowed])
    assert mapping["precision"]["error"] == pytest.approx(error, rel=0.2)
    with pytest.raises(ExportError, match="max.error"):
        lowered(source, tmp_path, "int8", max_error=error / 10)


def test_a_state_that_the_sample_leaves_at_zero_is_not_clipped(tmp_path):
    first, second, third = (tf.Variable(normal(256, 256, seed=seed) / 16) for seed in range(3))
    signature = [tf.TensorSpec([None, 256], name="x"), tf.TensorSpec([None, 256], name="state")]
    source = tf.function(lambda x, state: (x @ first + state @ second) @ third, input_signature=signature)
    x, state = normal(200, 256), 3 * normal(200, 256, seed=9)
    model, mapping = lowered(source, tmp_path, "int8", sample={"x": x, "state": np.zeros_like(state)})
    assert relative(run_onnx(model, {"x": x, "state": state})[0], source(x, state)) < 0.03
    assert "only zeros for 'state'" in mapping["precision"]["note"]
    assert sum(node.op_type == "QuantizeLinear" for node in model.graph.node) == 1  # That of x.


@pytest.mark.parametrize("kernel_shape", [(256, 256), (3, 3, 32, 32)])
def test_a_branch_that_the_sample_never_wakes_is_not_clipped(kernel_shape, tmp_path):
    first, second = (tf.Variable(normal(*kernel_shape, seed=seed) / 16) for seed in range(2))
    shape = (256,) if len(kernel_shape) == 2 else (8, 8, 32)
    layer = tf.matmul if len(kernel_shape) == 2 else lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME")
    source = traced(lambda x: layer(x, first) + layer(tf.nn.relu(-x), second), (None, *shape))
    x = normal(200, *shape)
    model, _ = lowered(source, tmp_path, "int8", sample=np.abs(x))
    waking = np.abs(x)
    waking[..., :4] *= -1
    (got,) = run_onnx(model, {"x": waking})
    (without_the_branch,) = run_onnx(model, {"x": np.maximum(waking, 0)})
    assert relative(got - without_the_branch, layer(tf.nn.relu(-waking), second)) < 0.05


def test_the_scores_of_a_head_survive_beside_its_pixels(tmp_path):
    body, head = (tf.Variable(normal(3, 3, 32, 32, seed=seed) / 17) for seed in range(2))
    sizes = np.where(np.arange(32) < 4, 300, 1).astype(np.float32)

    def detect(x):
        features = tf.nn.relu(tf.nn.conv2d(x, body, 1, "SAME"))
        boxes, scores = tf.split(tf.nn.conv2d(features, head * sizes, 1, "SAME"), [4, 28], -1)
        return tf.concat([boxes, tf.sigmoid(scores)], -1)

    source, x = traced(detect, (None, 8, 8, 32)), normal(64, 8, 8, 32)
    model, _ = lowered(source, tmp_path, "int8", sample=x)
    assert relative(run_onnx(model, {"x": x})[0][..., 4:], source(x)[..., 4:]) < 0.03
