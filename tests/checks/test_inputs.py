import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from keras import layers

import tb_onnx_names
from tb_onnx_names.checks.domains import Domain
from tb_onnx_names.checks.inputs import generated, offers_for
from tb_onnx_names.checks.sample import Input, read_sample


def first_inputs(x, y, tmp_path):
    result = tb_onnx_names.export(keras.Model(x, y), tmp_path / "model.onnx")
    return next(offers_for(onnx.load(result.path))[0])["x"]


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_tokens_lie_in_the_embedding_and_are_padded_at_both_ends(dtype, tmp_path):
    x = keras.Input((30,), dtype=dtype, name="x")
    tokens = first_inputs(x, layers.GlobalAveragePooling1D()(layers.Embedding(9, 2, mask_zero=True)(x)), tmp_path)
    assert set(tokens.flat) == set(range(9))
    assert tokens[0, -1] == tokens[-1, 0] == tokens[-1, 15] == 0


def test_strings_come_from_the_vocabulary_and_from_outside_it(tmp_path):
    x = keras.Input((2,), dtype="string", name="x")
    words = set(first_inputs(x, layers.StringLookup(vocabulary=["ash", "elm", "oak"])(x), tmp_path).flat)
    assert words & {"ash", "elm", "oak"}
    assert words - {"ash", "elm", "oak"}


def look_up(*keys):
    return layers.IntegerLookup(vocabulary=list(keys))


@pytest.mark.parametrize(
    ("dtype", "make"),
    [
        ("int32", lambda: look_up(5, 2**31 - 1)),
        ("int64", lambda: look_up(5, 2**63 - 1)),
        ("uint8", lambda: look_up(5, 255, 300)),
        ("int32", lambda: layers.Lambda(lambda x: tf.equal(tf.cast(x, tf.float32), np.inf))),
        ("int32", lambda: lambda x: layers.StringLookup(vocabulary=["1", "a"])(layers.Lambda(tf.as_string)(x))),
    ],
)
def test_values_that_the_inputs_type_cannot_hold_are_left_out(dtype, make, tmp_path):
    x = keras.Input((6,), dtype=dtype, name="x")
    assert first_inputs(x, make()(x), tmp_path).dtype == dtype


def test_inputs_are_generated_without_an_onnx_model():
    inputs = [Input.of("tokens", np.dtype("int32"), (None, None)), Input.of("image", np.dtype("float32"), (None, 4))]
    feeds = next(generated(inputs, {"tokens": Domain(bound=3)}))
    assert [(array.dtype, array.shape) for array in feeds.values()] == [("int32", (1, 12)), ("float32", (1, 4))]
    assert set(feeds["tokens"].flat) == {0, 1, 2}


INPUTS = [Input("a", np.dtype("float32"), ("batch", 2)), Input("b", np.dtype("int32"), ("batch",))]


@pytest.mark.parametrize("save", [lambda path, a, b: np.savez(path, b=b, a=a, labels=b), np.savez, np.savez_compressed])
def test_a_sample_is_read_as_people_save_it(save, tmp_path):
    save(tmp_path / "sample.npz", np.ones((3, 2)), np.arange(3))
    feeds = read_sample(tmp_path / "sample.npz", INPUTS)
    assert [(name, array.dtype, array.shape) for name, array in feeds.items()] == [
        ("a", "float32", (3, 2)),
        ("b", "int32", (3,)),
    ]


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"a": np.ones((3, 2))}, "no array for 'b'"),
        ({"a": np.ones((3, 5)), "b": np.ones(3)}, r"'a' has shape \(3, 5\)"),
        ({"a": np.ones((3, 2)), "b": np.ones(4)}, "batch=3"),
        ({"a": np.ones((3, 2)), "b": np.full(3, 0.5)}, "not int32"),
        ({"a": np.ones((0, 3)), "b": np.ones(0)}, "'a' has shape"),
        ("missing.npz", "Cannot read the sample"),
    ],
)
def test_a_sample_that_does_not_fit_is_refused_by_name(sample, message):
    with pytest.raises(tb_onnx_names.ExportError, match=message):
        read_sample(sample, INPUTS)


@pytest.mark.parametrize(("dtype", "values"), [("float16", [1.0, 1e9]), (object, np.array(["a", np.nan], object))])
def test_values_that_the_input_cannot_hold_are_refused(dtype, values):
    with pytest.raises(tb_onnx_names.ExportError, match="'x' holds .* values that are not"):
        read_sample({"x": values}, [Input("x", np.dtype(dtype), ("batch",))])


def test_a_sample_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "sample.npz", a=np.array([{}], object))
    with pytest.raises(tb_onnx_names.ExportError, match="Cannot read the sample"):
        read_sample(tmp_path / "sample.npz", INPUTS)


@pytest.mark.parametrize(("dtype", "rows"), [("float32", [[1, 2], [3]]), (object, np.array([[b"\xff", b"a"]]))])
def test_uneven_rows_and_bytes_that_are_no_text_are_refused(dtype, rows):
    with pytest.raises(tb_onnx_names.ExportError, match="The sample for 'x' cannot be read"):
        read_sample({"x": rows}, [Input("x", np.dtype(dtype), ("batch", 2))])
