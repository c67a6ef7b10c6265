"""Verification can fail: each test breaks the conversion in one way, and expects the right scope to be named."""

import keras
import numpy as np
import onnx_ir as ir
import pytest
import tensorflow as tf
from keras import layers

import tb_onnx_names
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
    assert result.mapping["verification"] == {"status": "passed", "inputs": [{"x": [1, 1009]}]}


def test_inputs_past_the_limit_are_refused(tmp_path):
    with pytest.raises(tb_onnx_names.ExportError, match="the limit for verification"):
        tb_onnx_names.export(chain((2**20, 2**20), layers.ReLU()), tmp_path / "model.onnx")
