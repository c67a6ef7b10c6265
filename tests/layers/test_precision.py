"""A layer in a narrow type comes out in it, where ONNX Runtime can compute it."""

import onnx
import pytest

from tb_onnx_names.errors import UnsupportedOpsError
from tests.support.sweep import among, case, check

DENSE = case("Dense", ("t", 512), units=256)
EINSUM = case("EinsumDense", ("t", 512), equation="abc,cde->abde", output_shape=(None, 4, 64))
EMBEDDING = case("Embedding", among(range(512), ("t",), "int32"), input_dim=512, output_dim=256)


QUANTIZED = [layer.but(quantize=mode) for layer in (DENSE, EINSUM, EMBEDDING) for mode in ("int8", "int4")]


@pytest.mark.parametrize("layer", [*QUANTIZED, DENSE.but(quantize="ternary")], ids=str)
def test_a_quantized_weight_takes_about_a_byte_at_most(layer, tmp_path):
    assert check(layer, tmp_path).ByteSize() < 1.2 * 512 * 256


def test_a_float64_convolution_is_refused_by_name(tmp_path):
    with pytest.raises(UnsupportedOpsError, match=r"'layer' \(Conv1D\).*float32"):
        check(case("Conv1D", (5, 2), filters=2, kernel_size=2, dtype="float64"), tmp_path)


@pytest.mark.parametrize(
    ("policy", "tolerance", "stored"),
    [("mixed_float16", 1e-2, onnx.TensorProto.FLOAT16), ("mixed_bfloat16", 5e-2, onnx.TensorProto.FLOAT)],
)
def test_a_mixed_layer_has_weights_and_outputs_of_one_type(policy, tolerance, stored, tmp_path):
    model = check(case("Dense", (6,), units=3, dtype=policy).but(tolerance=tolerance), tmp_path)
    assert {tensor.data_type for tensor in model.graph.initializer} == {stored}
    assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    assert model.graph.output[0].type.tensor_type.elem_type == stored
