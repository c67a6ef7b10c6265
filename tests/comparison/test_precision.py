import functools
import tempfile
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
from keras import layers
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from tb_onnx_names.mapping.summary import by_added_error, summary
from tests.support.comparisons import (
    assert_claims_hold,
    change_weight,
    claims,
    compared,
    copy_of,
    first_difference,
    node_named,
    ours,
    residual,
)
from tests.support.contract import run_onnx
from tests.support.networks import chain, normal

SAMPLE = normal(32, 8, 8, 3)
UNSIGNED = dict.fromkeys(["activation_type", "weight_type"], quantization.QuantType.QUInt8)
"""Signed weights saturate on CPUs without VNNI."""


class Reader(quantization.CalibrationDataReader):
    def __init__(self, batches):
        self._batches = iter(batches)

    def get_next(self):
        return next(self._batches, None)


@functools.cache
def quantized(form):
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(ours(residual()), source)
        if form == "dynamic":
            quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
        else:
            reader = Reader([{"image": SAMPLE}])
            quantization.quantize_static(source, path, reader, quantization.QuantFormat[form], **UNSIGNED)
        return onnx.load(path)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_quantized_file_is_matched_by_closeness(tmp_path, form):
    mapping = compared(residual(), quantized(form), tmp_path, sample=SAMPLE, max_error=0.1)
    assert mapping["verification"]["status"] == "passed"
    assert mapping["comparison"]["unplaced_nodes"] == 0
    assert [node["scope"] for node in mapping["nodes"] if "Conv" in node["type"]] == ["stem", "conv", "second"]
    assert_claims_hold(residual(), tmp_path / "theirs.onnx", mapping, tolerance=0.2)
    added = {scope["path"]: scope["added_error"] for scope in by_added_error(mapping)}
    assert all(1e-3 < added[path] < 0.05 for path in ("stem", "conv", "second", "hidden", "scores"))
    (got,), want = run_onnx(quantized(form), {"image": SAMPLE}), np.asarray(residual()(SAMPLE))
    assert mapping["verification"]["error"] == pytest.approx(np.linalg.norm(got - want) / np.linalg.norm(want), 0.01)


def test_without_a_sample_the_inputs_stay_in_the_range_that_was_calibrated(tmp_path):
    model = copy_of(quantized("QDQ"))
    mapping = compared(residual(), model, tmp_path)
    assert mapping["comparison"]["max_error"] == 0.03
    assert mapping["verification"]["error"] < 0.1


def scale_of(model, layer, which):
    """The name of the scale of a layer's weight, or of its result."""
    node = next(node for node in model.graph.node if node.name in (f"{layer}/Conv", f"{layer}/Gemm"))
    if which == "weight":
        return next(each for each in model.graph.node if each.output[0] == node.input[1]).input[1]
    return next(each for each in model.graph.node if each.input[0] == node.output[0]).input[1]


@pytest.mark.parametrize(
    ("layer", "which", "factor"),
    [
        ("stem", "result", 30),
        ("conv", "weight", 8),
        ("conv", "result", 0.1),
        ("second", "weight", 0.2),
        ("second", "result", 1000),
        ("hidden", "weight", 1.3),
        ("scores", "result", 0.2),
    ],
)
def test_the_layer_with_a_spoiled_scale_is_ranked_first(tmp_path, layer, which, factor):
    model = copy_of(quantized("QDQ"))
    change_weight(model, scale_of(model, layer, which), lambda scale: scale * factor)
    mapping = compared(residual(), model, tmp_path, sample=SAMPLE, max_error=0.05)
    assert (by_added_error(mapping)[0]["path"], first_difference(mapping)) == (layer, layer)
    assert any(line.split()[:3] == ["Most", "error", layer] for line in summary(mapping))


def test_a_float16_file_is_held_to_its_own_limit(tmp_path):
    model = convert_float_to_float16(copy_of(ours(residual())), keep_io_types=False)
    mapping = compared(residual(), model, tmp_path)
    assert (mapping["verification"]["status"], mapping["comparison"]["max_error"]) == ("passed", 0.01)
    assert [path for path, tensor in claims(mapping).items() if not tensor] == ["conv"]
    assert_claims_hold(residual(), tmp_path / "theirs.onnx", mapping, tolerance=0.01)
    assert compared(residual(), model, tmp_path, max_error=1e-5)["verification"]["status"] == "failed"
    node_named(model, "skip/Add").op_type = "Sub"
    assert first_difference(compared(residual(), model, tmp_path)) == "skip"


def test_rounded_weights_in_a_float_file_pass_only_with_a_limit(tmp_path):
    model = copy_of(ours(residual()))
    for tensor in model.graph.initializer:
        if tensor.data_type == tensor.FLOAT:
            change_weight(model, tensor.name, lambda array: np.round(array * 512) / 512)
    assert first_difference(compared(residual(), model, tmp_path)) == "stem"
    mapping = compared(residual(), model, tmp_path, max_error=0.05)
    assert mapping["verification"]["status"] == "passed"
    assert [path for path, tensor in claims(mapping).items() if not tensor] == ["conv"]


def test_a_relu_that_is_left_to_the_rounding_adds_no_error_in_a_file_of_few_values(tmp_path):
    keras.utils.set_random_seed(1)
    model = chain((4,), layers.Dense(6, "relu", name="a"), layers.Dense(4, "tanh", name="b"), layers.Dense(3, name="c"))
    rows = normal(20, 4)
    onnx.save(ours(model, input_signature="x=1,4"), tmp_path / "float.onnx")
    reader = Reader([{"x": row[None]} for row in rows])
    quantization.quantize_static(tmp_path / "float.onnx", tmp_path / "int8.onnx", reader, **UNSIGNED)
    theirs = onnx.load(tmp_path / "int8.onnx")
    assert by_added_error(compared(model, theirs, tmp_path, sample=rows))[0]["added_error"] < 0.05
    change_weight(theirs, scale_of(theirs, "b", "weight"), lambda scale: scale * 3)
    assert by_added_error(compared(model, theirs, tmp_path, sample=rows))[0]["path"] == "b"


@pytest.mark.parametrize("max_error", [None, 0.01])
def test_masked_logits_hide_no_wrong_layer(tmp_path, max_error):
    is_allowed = np.arange(16) % 4 > 0
    x = keras.Input((8,), name="x")
    scores = layers.Dense(16, name="scores")(layers.Dense(16, activation="tanh", name="hidden")(x))
    model = keras.Model(x, layers.Lambda(lambda x: keras.ops.where(is_allowed, x, -1e9), name="masked")(scores))
    options = {"sample": normal(32, 8), "max_error": max_error}
    assert compared(model, ours(model), tmp_path, **options)["verification"]["status"] == "passed"
    wrong = copy_of(ours(model))
    change_weight(wrong, "scores/kernel", lambda kernel: kernel * 1.5)
    assert first_difference(compared(model, wrong, tmp_path, **options)) == "scores"
