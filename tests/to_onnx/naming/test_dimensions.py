import keras
import pytest
import tensorflow as tf
from keras import layers

import tb_onnx_names
from tests.support.contract import assert_exports
from tests.support.networks import chain, normal


def shapes(source, tmp_path, **options):
    mapping = tb_onnx_names.export(source, tmp_path / "model.onnx", **options).mapping
    return [port["shape"] for port in (*mapping["inputs"], *mapping["outputs"])]


@pytest.mark.parametrize(
    ("shape", "layer", "expected"),
    [
        ((None, 3), lambda: layers.Dense(2), [["batch", "x_length", 3], ["batch", "x_length", 2]]),
        ((4, 3), layers.Flatten, [["batch", 4, 3], ["batch", 12]]),
        (
            (None, 3),
            lambda: layers.RNN(layers.StackedRNNCells([layers.GRUCell(2)])),
            [["batch", "x_length", 3], ["batch", 2]],
        ),
        (
            (None, None, 3),
            lambda: layers.Conv2D(2, 3, padding="same"),
            [["batch", "x_height", "x_width", 3], ["batch", "x_height", "x_width", 2]],
        ),
        (
            (None, None, 3),
            lambda: layers.Conv2D(2, 3, name="y"),
            [["batch", "x_height", "x_width", 3], ["batch", "y_height", "y_width", 2]],
        ),
    ],
)
def test_an_output_shares_the_names_of_the_sizes_that_it_keeps(shape, layer, expected, tmp_path):
    assert shapes(chain(shape, layer()), tmp_path) == expected


def test_a_size_that_is_halved_and_doubled_keeps_its_name_only_if_it_must_be_even(tmp_path):
    def halved_and_doubled(x):
        return layers.Conv2DTranspose(3, 2, 2, name="y")(layers.MaxPool2D()(x))

    assert shapes(chain((None, None, 3), halved_and_doubled), tmp_path)[1] == ["batch", "y_height", "y_width", 3]
    skipping = chain((None, None, 3), lambda x: layers.Concatenate()([x, halved_and_doubled(x)]))
    assert shapes(skipping, tmp_path)[1] == ["batch", "x_height", "x_width", 6]


def test_an_output_with_more_rows_than_the_batch_does_not_call_them_batch(tmp_path):
    net = chain((4, 3), lambda x: keras.ops.reshape(x, (-1, 3)), layers.Dense(2, name="y"))
    assert shapes(net, tmp_path) == [["batch", 4, 3], ["y_count", 2]]


def test_dimensions_share_a_name_only_where_they_must_be_equal(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 3])] * 3)
    def scores(users, extras, items):
        return {"scores": tf.matmul(tf.concat([users, extras], 1)[:, 1:4], items, transpose_b=True)}

    assert shapes(scores, tmp_path) == [["batch", 3], ["batch", 3], ["items_count", 3], ["batch", "items_count"]]


def looped(x):
    return tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.tanh(h)), (0, x))[1]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, z: tf.concat([looped(x), z], 1), ["batch", "batch", "batch"]),
        (lambda x, z: tf.concat([looped(x), looped(z)], -1), ["batch", "batch", "batch"]),
        (lambda x, z: tf.concat([looped(x), z], 0), ["batch", "z_count", "y_count"]),
        (lambda x, z: looped(z), ["batch", "z_count", "z_count"]),
        (lambda x, z: looped(x)[1:], ["batch", "z_count", "y_count"]),
        (lambda x, z: tf.tile(looped(x), [2, 1]), ["batch", "z_count", "y_count"]),
        (lambda x, z: looped(x[::2]), ["batch", "z_count", "y_count"]),
        (lambda x, z: looped(tf.tile(x, [1, 2])), ["batch", "z_count", "batch"]),
        (lambda x, z: tf.concat([looped(x[1:]), z], 1), ["batch", "z_count", "y_count"]),
    ],
)
def test_the_batch_is_followed_through_a_loop_unless_it_is_resized(function, expected, tmp_path):
    traced = tf.function(lambda x, z: {"y": function(x, z)}, input_signature=[tf.TensorSpec([None, 3])] * 2)
    assert [shape[0] for shape in shapes(traced, tmp_path, verify=False)] == expected


def test_the_users_names_for_dimensions_reach_the_outputs(tmp_path):
    net = chain((None, 3), layers.Dense(2))
    assert shapes(net, tmp_path, input_signature={"x": ["rows", "time", 3]}) == [
        ["rows", "time", 3],
        ["rows", "time", 2],
    ]


def test_outputs_may_be_inputs_constants_or_each_other(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def odd(x):
        y = tf.tanh(x)
        return {"echo": x, "fixed": tf.constant([1.0, 2.0]), "one": y, "two": y}

    x = normal(3, 2)
    assert_exports(odd, {"x": x}, odd(x), tmp_path)
