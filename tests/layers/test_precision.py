"""A layer in a narrow type comes out in it, where ONNX Runtime can compute it."""

import onnx
import pytest

from tests.support.sweep import among, case, check

DENSE = case("Dense", ("t", 512), units=256)
EINSUM = case("EinsumDense", ("t", 512), equation="abc,cde->abde", output_shape=(None, 4, 64))
EMBEDDING = case("Embedding", among(range(512), ("t",), "int32"), input_dim=512, output_dim=256)


@pytest.mark.parametrize("mode", ["int8", "int4"])
@pytest.mark.parametrize("layer", [DENSE, EINSUM, EMBEDDING], ids=lambda each: each.kind)
def test_a_quantized_weight_takes_about_a_byte_at_most(layer, mode, tmp_path):
    model = check(layer.but(quantize=mode), tmp_path)
    assert model.ByteSize() < 1.2 * 512 * 256


@pytest.mark.parametrize(
    ("policy", "tolerance", "stored"),
    [("mixed_float16", 1e-2, onnx.TensorProto.FLOAT16), ("mixed_bfloat16", 5e-2, onnx.TensorProto.FLOAT)],
)
def test_a_mixed_layer_has_weights_and_outputs_of_one_type(policy, tolerance, stored, tmp_path):
    model = check(case("Dense", (6,), units=3, dtype=policy).but(tolerance=tolerance), tmp_path)
    assert {tensor.data_type for tensor in model.graph.initializer} == {stored}
    assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    assert model.graph.output[0].type.tensor_type.elem_type == stored
