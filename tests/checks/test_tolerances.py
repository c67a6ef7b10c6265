import numpy as np
import pytest
import tensorflow as tf

from tb_onnx_names.checks.tolerances import Tolerances


def verdict(values, levels_off):
    tolerances = Tolerances()
    tolerances.add("FakeQuantWithMinMaxArgs", [], ["rounded"], ["float32", "8 bits"])
    want = tf.quantization.fake_quant_with_min_max_args(np.float32(values), 0, 6).numpy()
    return tolerances.check("rounded", want - np.float32(levels_off * 6 / 255), want)["status"]


def test_a_tensor_that_uses_few_of_its_levels_may_be_off_by_one():
    values = np.linspace(0, 0.2, 2000)
    assert [verdict(values, levels) for levels in (1, 2)] == ["passed", "failed"]


@pytest.mark.parametrize("values", [np.linspace(3, 6, 2000), np.tile([-9, 9], 2000)])
def test_the_distance_from_zero_is_not_taken_for_a_level(values):
    assert [verdict(values, levels) for levels in (1, 10)] == ["passed", "failed"]
