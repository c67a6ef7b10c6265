import pytest
from keras import layers

import tb_onnx_names
from tests.support.networks import chain


@pytest.mark.parametrize(
    ("shape", "convolution", "inputs", "outputs"),
    [
        ((None, 3), layers.Conv1D, ["batch", 3, "x_length"], ["batch", 1, "y_length"]),
        ((None, 8, 3), layers.Conv2D, ["batch", 3, "x_height", 8], ["batch", 1, "y_height", 6]),
    ],
)
def test_free_sizes_keep_their_names_with_channels_first(shape, convolution, inputs, outputs, tmp_path):
    net = chain(shape, convolution(1, 3, name="y"))
    mapping = tb_onnx_names.export(net, tmp_path / "model.onnx", channels_first=["x", "y"]).mapping
    assert (mapping["inputs"][0]["shape"], mapping["outputs"][0]["shape"]) == (inputs, outputs)
