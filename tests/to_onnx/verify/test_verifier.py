"""Verification can fail: each test breaks the conversion in one way, and expects the right scope to be named."""

import signal
import subprocess
import sys

import keras
import numpy as np
import onnx_ir as ir
import pytest
import tensorflow as tf
from keras import layers

import tb_onnx_names
from tb_onnx_names.checks import runtime, stopping
from tb_onnx_names.program import execute
from tb_onnx_names.to_onnx import passes
from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.edit import replace
from tests.support.networks import chain, cnn, normal


@pytest.fixture
def failure(monkeypatch, tmp_path):
    def export(model, scope, op_type, corrupt, **options):
        def break_node(draft, node):
            if (node.origin.scope, node.op_type) == (scope, op_type):
                corrupt(Builder.beside(draft, node), node)

        monkeypatch.setattr(passes, "PASSES", [*passes.PASSES, break_node])
        with pytest.raises(tb_onnx_names.VerificationError) as caught:
            tb_onnx_names.export(model, tmp_path / "model.onnx", **options)
        assert list(tmp_path.iterdir()) == []
        verification = caught.value.mapping["verification"]
        assert verification["status"] == "failed"
        assert f"'{verification['first_difference']}'" in str(caught.value)
        return caught.value.mapping

    return export


def first_difference(mapping):
    return mapping["verification"]["first_difference"]


def scale_weight(b, node):
    node.replace_input_with(1, b.Mul(node.inputs[1], 1.001))


def test_a_weight_that_is_off_by_a_thousandth_is_caught_at_its_scope(failure):
    mapping = failure(cnn(), "hidden", "Gemm", scale_weight)
    assert first_difference(mapping) == "hidden"
    statuses = {s["path"]: s["outputs"][0]["check"]["status"] for s in mapping["scopes"] if s["outputs"][0]["onnx"]}
    assert [statuses[path] for path in ("bn", "second", "pool", "hidden")] == ["passed"] * 3 + ["failed"]


def test_a_wrong_layout_is_caught_at_its_scope(failure):
    def swap_height_and_width(b, node):
        node.replace_input_with(0, b.transpose(node.inputs[0], [0, 1, 3, 2]))

    assert first_difference(failure(cnn(), "second", "Conv", swap_height_and_width)) == "second"


def test_a_wrong_op_is_caught_at_its_scope(failure):
    mapping = failure(cnn(), "relu", "Relu", lambda b, node: replace(node.output, b.Abs(node.inputs[0])))
    assert first_difference(mapping) == "relu"


def test_a_wrong_middle_is_caught_though_the_output_is_right(failure):
    net = chain(
        (4,), layers.Dense(4, name="middle"), layers.Rescaling(1e-12, name="tiny"), layers.Activation("sigmoid")
    )
    assert first_difference(failure(net, "middle", "Gemm", scale_weight, optimize=False)) == "middle"


def test_a_fault_is_not_hidden_by_the_scale_of_a_mask(failure):
    class Masked(layers.Layer):
        def call(self, x):
            return tf.nn.softmax(tf.tanh(x) + tf.constant([0, 0, 0, -1e9]))

    mapping = failure(
        chain((4,), Masked(name="masked")),
        "masked",
        "Add",
        lambda b, node: node.replace_input_with(0, b.Neg(node.inputs[0])),
    )
    assert first_difference(mapping) == "masked"


@pytest.mark.parametrize("mask", [-1e4, -1e9, 1e9, np.finfo("float32").min])
def test_a_fault_is_not_hidden_by_a_mask_in_the_output_itself(failure, mask):
    class Masked(layers.Layer):
        def call(self, x):
            return tf.where([True, True, True, False], tf.tanh(x), float(mask))

    def stretch(b, node):
        node.replace_input_with(0, b.Mul(node.inputs[0], 1.01))

    assert first_difference(failure(chain((4,), Masked(name="masked")), "masked", "Tanh", stretch)) == "masked"


@pytest.mark.parametrize(("part", "loudness"), [(tf.abs, 1), (tf.abs, 32767), (tf.math.real, -1)])
def test_the_peak_of_a_spectrum_is_no_mask(part, loudness, tmp_path):
    spectrum = tf.function(lambda x: part(tf.signal.rfft(x)), [tf.TensorSpec((None, 4096))])
    tone = loudness * np.cos(np.arange(4096) * 2 * np.pi / 64)[None]
    verification = tb_onnx_names.export(spectrum, tmp_path / "model.onnx", sample=tone).mapping["verification"]
    assert verification["error"] < 1e-4


@pytest.mark.parametrize("baked", [[13, -1], [-1, 21]])
def test_a_size_that_was_baked_into_the_graph_is_caught(failure, baked):
    net = chain((None, 3), layers.Flatten(name="flat"), layers.Activation("tanh"))

    def bake(b, node):
        node.replace_input_with(1, b.const(baked, ir.DataType.INT64))

    assert first_difference(failure(net, "flat", "Reshape", bake)) == "flat"


def test_rounding_that_a_model_magnifies_is_no_failure_and_is_reported(tmp_path):
    steps = [step for _ in range(3) for step in (layers.Dense(200), layers.Rescaling(300.0), keras.ops.sin)]
    result = tb_onnx_names.export(chain((200,), *steps), tmp_path / "model.onnx")
    assert result.mapping["verification"]["status"] == "passed"
    assert "magnifies rounding" in result.mapping["verification"]["message"]
    assert result.mapping["verification"]["error"] > 0.1
    assert result.mapping["outputs"][0]["check"]["error"] == result.mapping["verification"]["error"]


def test_a_model_of_tokens_shows_its_sensitivity_through_its_weights(tmp_path):
    steps = [step for _ in range(2) for step in (layers.Dense(200), layers.Rescaling(3000.0), keras.ops.sin)]
    model = keras.Sequential([keras.Input((3,), dtype="int32"), layers.Embedding(5, 200), *map(as_layer, steps)])
    assert "magnifies rounding" in tb_onnx_names.export(model, tmp_path / "m.onnx").mapping["verification"]["message"]


def as_layer(step):
    return step if isinstance(step, keras.Layer) else layers.Activation(step)


@pytest.mark.parametrize("last", [lambda gap: gap * 1e6, lambda gap: tf.sqrt(gap)], ids=["value", "NaN"])
def test_a_small_fault_that_is_magnified_fails_where_the_model_itself_is_steady(failure, last):
    """Each step is within its tolerance. But the gap is exactly 0 for any input, so no rounding explains it."""

    @tf.function(input_signature=[tf.TensorSpec((None, 4))])
    def steady(x):
        with tf.name_scope("size"):
            size = tf.abs(x)
        with tf.name_scope("gap"):
            return last(size - tf.maximum(x, -x))

    def shrink(b, node):
        replace(node.output, b.Mul(b.Abs(node.inputs[0]), 1 - 1e-6))

    mapping = failure(steady, "size", "Abs", shrink)
    assert first_difference(mapping) == "gap"
    assert mapping["verification"]["error"] is None or mapping["verification"]["error"] > 1


@pytest.mark.parametrize("after", [layers.Identity, layers.ReLU, lambda: keras.ops.argmax])
def test_weights_that_are_all_nan_fail_by_their_layers_name(after, tmp_path):
    net = chain((4,), layers.Dense(4, name="sound"), layers.Dense(2, name="head"), after())
    net.get_layer("head").kernel.assign(np.full((4, 2), np.nan))
    with pytest.raises(tb_onnx_names.VerificationError, match="'head/kernel' of 'head' is all NaN") as caught:
        tb_onnx_names.export(net, tmp_path / "model.onnx")
    assert first_difference(caught.value.mapping) == "head"
    assert not list(tmp_path.iterdir())


def test_an_output_that_is_all_nan_fails_at_the_scope_where_that_begins(tmp_path):
    net = chain((None, 4), layers.Dense(4, name="partly"), layers.Dense(3, name="wholly"), layers.Dense(2))
    net.get_layer("partly").bias.assign([0, np.nan, 0, 0])
    with pytest.raises(tb_onnx_names.VerificationError, match="nothing but NaN .* from the scope 'wholly' on"):
        tb_onnx_names.export(net, tmp_path / "model.onnx")


def test_inputs_that_give_only_nan_are_passed_over_for_other_values_or_sizes(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec((None, None))])
    def late_mean(x):
        return tf.reduce_sum(tf.math.log(x)) + tf.reduce_sum(x[:, 15:]) / tf.cast(tf.size(x[:, 15:]), tf.float32)

    verification = tb_onnx_names.export(late_mean, tmp_path / "model.onnx").mapping["verification"]
    assert verification["inputs"] == [{"x": [13, 19]}, {"x": [1, 26]}]


@tf.function(input_signature=[tf.TensorSpec((None, 4))])
def root(x):
    """Newton's method, which never settles for a negative number."""
    y = tf.ones_like(x)
    return tf.while_loop(lambda y: tf.reduce_max(tf.abs(y * y - x)) > 1e-3, lambda y: [(y + x / y) / 2], [y])[0]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(stopping, "BRIEF_SECONDS", 0.1)
    monkeypatch.setattr(stopping, "PATIENT_SECONDS", 0.2)


def test_a_loop_that_never_ends_on_some_inputs_is_verified_on_others(impatient, tmp_path):
    result = tb_onnx_names.export(root, tmp_path / "model.onnx")
    assert result.mapping["verification"]["inputs"] == [{"x": [13, 4]}, {"x": [1, 4]}]


def test_a_loop_that_never_ends_on_the_sample_is_refused_by_name(impatient, tmp_path):
    with pytest.raises(tb_onnx_names.ExportError, match="The loop '.*while' still runs"):
        tb_onnx_names.export(root, tmp_path / "model.onnx", sample=-np.ones((1, 4)) * 3)


def test_a_loop_that_ends_in_tensorflow_alone_fails(impatient, monkeypatch, tmp_path):
    def never_settle(draft, node):
        if node.op_type == "Greater":
            node.replace_input_with(1, Builder.beside(draft, node).const(-1, ir.DataType.FLOAT))

    monkeypatch.setattr(stopping, "MOST_SECONDS", 0.3)
    monkeypatch.setattr(passes, "PASSES", [*passes.PASSES, never_settle])
    with pytest.raises(tb_onnx_names.VerificationError, match="ONNX Runtime fails .* still runs"):
        tb_onnx_names.export(root, tmp_path / "model.onnx", sample=np.full((1, 4), 2.0))


STOPPED_EXPORT = """
import os, signal, sys, threading
import tb_onnx_names
from tb_onnx_names.checks import runtime, stopping
from tests.to_onnx.verify.test_verifier import root

signal.signal(signal.SIGINT, signal.default_int_handler)
stopping.BRIEF_SECONDS, start = 1000, runtime.start
for number in signal.SIGINT, signal.SIGTERM:
    def start_and_stop(*arguments):
        threading.Timer(0.2, signal.raise_signal, [number]).start()
        return start(*arguments)
    runtime.start = start_and_stop
    try:
        tb_onnx_names.export(root, os.path.join(sys.argv[1], "new", "model.onnx"))
    except KeyboardInterrupt:
        print("interrupted", os.listdir(sys.argv[1]), flush=True)
"""


def test_ctrl_c_and_sigterm_stop_onnx_runtime_and_leave_no_folder(tmp_path):
    command = [sys.executable, "-c", STOPPED_EXPORT, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert (done.stdout, done.returncode) == ("interrupted []\n", -signal.SIGTERM), done.stderr
    assert not list(tmp_path.iterdir())


def large(*steps):
    return chain((5000,), *steps)


def test_a_large_model_is_computed_once_in_tensorflow_unless_its_rows_depend_on_each_other(monkeypatch, tmp_path):
    batches, observe = [], execute.observe

    def counting(program, feeds, *rest):
        batches.extend(len(array) for array in feeds.values())
        observe(program, feeds, *rest)

    monkeypatch.setattr(execute, "observe", counting)
    for step, expected in (layers.Dense(2), [2]), (lambda x: x - keras.ops.sum(x, 0), [2, 1]):
        batches.clear()
        result = tb_onnx_names.export(large(step), tmp_path / "model.onnx")
        assert result.mapping["verification"]["inputs"] == [{"x": [2, 5000]}, {"x": [1, 5000]}]
        assert batches == expected


def test_a_batch_that_was_baked_into_a_large_model_is_caught(failure):
    def bake(b, node):
        node.replace_input_with(1, b.const([2, -1, 50], ir.DataType.INT64))

    assert first_difference(failure(large(layers.Reshape((100, 50), name="fold")), "fold", "Reshape", bake)) == "fold"


def test_each_free_dimension_is_tried_at_two_sizes_that_the_model_takes(tmp_path):
    def down_and_up(x):
        return layers.Concatenate()([x, layers.Conv2DTranspose(2, 16, 16)(layers.MaxPool2D(16)(x))])

    result = tb_onnx_names.export(chain((None, None, 2), down_and_up), tmp_path / "model.onnx")
    assert result.mapping["verification"]["inputs"] == [{"x": [2, 32, 64, 2]}, {"x": [1, 48, 48, 2]}]


def test_sizes_that_leave_a_window_nothing_are_passed_over(tmp_path):
    result = tb_onnx_names.export(chain((None, 2), layers.Conv1D(2, 8)), tmp_path / "model.onnx")
    assert result.mapping["verification"]["inputs"] == [{"x": [13, 19, 2]}, {"x": [1, 12, 2]}]


def test_a_model_that_takes_no_generated_size_asks_for_a_sample(tmp_path):
    net = chain((None,), lambda x: keras.ops.reshape(x, (-1, 1009)))
    with pytest.raises(tb_onnx_names.ExportError, match="--sample"):
        tb_onnx_names.export(net, tmp_path / "model.onnx")
    np.savez(tmp_path / "sample.npz", x=normal(1, 1009).astype(np.float64))
    result = tb_onnx_names.export(net, tmp_path / "model.onnx", sample=tmp_path / "sample.npz")
    assert result.mapping["verification"]["inputs"] == [{"x": [1, 1009]}]
    assert result.mapping["verification"]["error"] == 0


def test_inputs_past_the_limit_are_refused(tmp_path):
    with pytest.raises(tb_onnx_names.ExportError, match="the limit for verification"):
        tb_onnx_names.export(chain((2**20, 2**20), layers.ReLU()), tmp_path / "model.onnx")


def test_an_empty_sample_does_not_stand_in_for_inputs_that_the_model_takes(tmp_path):
    net = chain((None,), lambda x: keras.ops.reshape(x, (-1, 1009)))
    with pytest.raises(tb_onnx_names.ExportError, match="--sample"):
        tb_onnx_names.export(net, tmp_path / "model.onnx", sample=np.zeros((0, 1009)))


def negate(b, node):
    node.replace_input_with(0, b.Neg(node.inputs[0]))


@pytest.mark.parametrize("last", [tf.identity, lambda frames: tf.reduce_sum(frames, 1)], ids=["output", "inside"])
def test_sizes_that_leave_a_scope_empty_do_not_hide_its_fault(failure, last):
    @tf.function(input_signature=[tf.TensorSpec((None, None))])
    def framed(signal):
        with tf.name_scope("frames"):
            frames = tf.tanh(tf.signal.frame(signal, 100, 40))
        with tf.name_scope("last"):
            return last(frames)

    assert first_difference(failure(framed, "frames", "Tanh", negate)) == "frames"


def test_an_output_that_is_always_empty_does_not_make_attention_outgrow_the_memory(tmp_path):
    class Rest(layers.Layer):
        def call(self, x):
            return x[:, tf.shape(x)[1] :]

    net = chain((None, 2), lambda x: layers.MultiHeadAttention(1, 2)(x, x), Rest(name="rest"))
    verification = tb_onnx_names.export(net, tmp_path / "model.onnx").mapping["verification"]
    assert "'rest' empty" in verification["message"]
    assert all(shape[1] <= 3000 for trial in verification["inputs"] for shape in trial.values())


@pytest.mark.parametrize("divide", [tf.math.floordiv, tf.math.floormod, tf.truncatediv])
def test_no_integer_is_divided_by_zero(divide, tmp_path):
    """Older releases of ONNX Runtime would end the process."""
    function = tf.function(lambda i, j: divide(i, j), [tf.TensorSpec([None], tf.int32)] * 2)
    assert tb_onnx_names.export(function, tmp_path / "model.onnx").mapping["verification"]["status"] == "passed"
    with pytest.raises(tb_onnx_names.ExportError, match="TensorFlow itself says"):
        tb_onnx_names.export(function, tmp_path / "model.onnx", sample={"i": [4], "j": [0]})


@pytest.mark.parametrize("gain", [100, 1000])
def test_a_failure_names_a_cast_only_if_that_overflows(failure, gain):
    @tf.function(input_signature=[tf.TensorSpec((None, 64))])
    def to_bytes(x):
        with tf.name_scope("scaled"):
            x = tf.tanh(x)
            return tf.cast((x + 1) * gain, tf.uint8)

    message = failure(to_bytes, "scaled", "Tanh", negate)["verification"]["message"]
    assert ("tf.saturate_cast" in message) == (gain == 1000)


def test_an_output_that_no_inputs_fill_is_reported(tmp_path):
    above = tf.function(lambda x: {"peaks": tf.boolean_mask(x, x > 50)}, [tf.TensorSpec((None, None), name="x")])
    verification = tb_onnx_names.export(above, tmp_path / "model.onnx").mapping["verification"]
    assert "empty, so none of its values were compared" in verification["message"]
    assert verification["inputs"] == [{"x": [13, 7]}, {"x": [1, 12]}]
    filled = tb_onnx_names.export(above, tmp_path / "model.onnx", sample=np.full((1, 2), 60.0))
    assert "message" not in filled.mapping["verification"]


def test_an_empty_sample_does_not_hide_a_fault_of_the_optimized_file(tmp_path, monkeypatch):
    spec = tf.TensorSpec([None, 3], name="x")
    other = tb_onnx_names.export(tf.function(lambda x: x * 3, [spec]), tmp_path / "other.onnx").path
    session = runtime.session
    monkeypatch.setattr(runtime, "session", lambda model, *tapped: session(model if tapped else other, *tapped))
    with pytest.raises(tb_onnx_names.VerificationError, match="first to differ"):
        tb_onnx_names.export(tf.function(lambda x: x * 2, [spec]), tmp_path / "model.onnx", sample=np.zeros((0, 3)))
