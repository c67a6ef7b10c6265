from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.options import NEWEST_OPSET, OLDEST_OPSET, InputSpec, Options
from tb_onnx_names.to_onnx.lowering.kernels import newest_opset
from tests.support.contract import assert_exports
from tests.support.networks import cnn, normal


@pytest.mark.parametrize(
    "text",
    ["x=batch,8,?", "x=(batch, 8, None)", " x = [batch,8,-1] ", "x=batch,8,?,", "x=batch × 8 × ?", "x=batch ８ ?"],
)
def test_a_shape_is_read_as_people_type_it(text):
    assert InputSpec.parse(text) == InputSpec("x", ("batch", 8, None))


def test_specs_strings_and_dicts_say_the_same():
    forms = [tf.TensorSpec([None, 3], name="x")], "x=?,3:float32", {"x": tf.TensorSpec([None, 3])}
    assert {Options.of(input_signature=form).input_signature for form in forms} == {
        (InputSpec("x", (None, 3), "float32"),)
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opsett": 18}, "no option 'opsett'"),
        ({"opset": 12}, "13 or higher"),
        ({"opset": "18"}, "whole number"),
        ({"opset": 1000}, "does not run opset 1000"),
        ({"verify": "no"}, "True or False"),
        ({"input_signature": "x=3x3"}, "'3x3' in the shape of 'x'"),
        ({"input_signature": [3]}, "tf.TensorSpec"),
        ({"progress": True}, "'progress' cannot be True"),
        ({"averaged": "yes"}, "True or False"),
        ({"weights": ""}, "'weights' cannot be ''"),
        ({"weights": b"a.h5"}, "path of a checkpoint"),
        ({"rename": "a=b"}, "Give a dict"),
        ({"outputs": [3]}, "must be a string"),
        ({"weights": "a.h5", "untrained": True}, "exclude each other"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, message, tmp_path):
    with pytest.raises(tb_onnx_names.ExportError, match=message):
        tb_onnx_names.export("logs", tmp_path / "model.onnx", **options)


def test_a_path_or_a_numpy_number_serves_as_well():
    assert Options.of(imports=Path("layers.py"), opset=np.int64(17)) == Options.of(imports=["layers.py"], opset=17)


def test_every_opset_exports(tmp_path):
    net, x = cnn(), normal(2, 8, 8, 3)
    for opset in range(OLDEST_OPSET, min(NEWEST_OPSET, newest_opset()) + 1):
        model, _ = assert_exports(net, [x], [net(x)], tmp_path, opset=opset)
        assert model.opset_import[0].version == opset
