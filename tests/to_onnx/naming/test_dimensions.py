import contextlib
import functools

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers
from onnxruntime.quantization.shape_inference import quant_pre_process

import tb_onnx_names
from tests.support.contract import assert_close, assert_exports, assert_shapes_hold, run_onnx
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
        (lambda x, z: tf.concat([looped(x[1:]), z], 1), ["batch", "z_count", "z_count"]),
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


def inner_shapes(model):
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in model.graph.value_info
    }


class Positions(keras.Layer):
    def __init__(self, take):
        super().__init__(name="positions")
        self.take, self.table = take, self.add_weight((64, 8))

    def call(self, x):
        return x + self.take(self.table, x)


@pytest.mark.parametrize(
    "take",
    [
        lambda table, x: table[: tf.shape(x)[1]],
        lambda table, x: tf.convert_to_tensor(table)[None][:, : tf.shape(x)[1], :],
        lambda table, x: tf.broadcast_to(tf.slice(table, [0, 0], [tf.shape(x)[1], 8]), tf.shape(x)),
        lambda table, x: tf.gather(table, tf.range(tf.shape(x)[1])),
    ],
)
def test_learned_positions_keep_the_length_and_can_be_prepared_for_quantization(take, tmp_path, monkeypatch):
    net, x = chain((None, 8), Positions(take), layers.Dense(2)), normal(3, 5, 8)
    model, mapping = assert_exports(net, [x], [net(x)], tmp_path)
    assert inner_shapes(model)["positions"] == ["batch", "x_length", 8]
    assert mapping["scopes"][0]["outputs"][0]["shape"] == ["batch", "x_length", 8]
    monkeypatch.chdir(tmp_path)
    quant_pre_process("exported.onnx", "ready.onnx")
    assert_close(run_onnx(onnx.load("ready.onnx"), {"x": x})[0], net(x))


def test_a_table_that_may_be_shorter_than_what_is_asked_of_it_is_still_cut_short(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def first(x):
        return tf.constant([1.0, 2.0, 3.0])[: tf.shape(x)[0]]

    assert_exports(first, [normal(5)], [np.array([1, 2, 3], "f4")], tmp_path)


def test_inner_sizes_are_named_for_the_scope_that_first_has_them_in_the_files_layout(tmp_path):
    steps = layers.Conv2D(4, 3, padding="same", name="same"), layers.MaxPool2D(name="pool"), layers.ReLU(name="relu")
    net, x = chain((None, None, 3), *steps, layers.GlobalMaxPool2D()), normal(2, 9, 6, 3)
    model, mapping = assert_exports(net, [x], [net(x)], tmp_path)
    assert inner_shapes(model)["same"] == ["batch", 4, "x_height", "x_width"]
    assert inner_shapes(model)["relu"] == ["batch", 4, "pool_height", "pool_width"]
    (pool,) = (node for node in mapping["nodes"] if node["type"] == "MaxPool")
    assert (pool["shape"], pool["perms"]) == (["batch", 4, "pool_height", "pool_width"], {"pool": [0, 2, 3, 1]})


def test_a_mask_that_takes_the_shape_of_its_tokens_has_their_sizes(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, None])] * 2)
    def masked(mask, tokens):
        return tokens * tf.reshape(mask, tf.shape(tokens))

    assert shapes(masked, tmp_path) == [["batch", "mask_length"]] * 3


STEPS = [
    lambda x: x[:, 1:],
    lambda x: x[:, ::2],
    lambda x: x[:, :3],
    lambda x: x[::-1, -2:],
    lambda x: tf.pad(x, [[0, 0], [1, 0], [0, 0]]),
    lambda x: tf.concat([x, x[:, :1]], 1),
    lambda x: tf.tile(x, [2, 1, 1]),
    lambda x: tf.transpose(x, [1, 0, 2]),
    lambda x: tf.reshape(x, [1, -1, 2]),
    lambda x: tf.reshape(x, [tf.shape(x)[1], -1, 2]),
    lambda x: x + x[:, -1:],
    lambda x: x[:1] * x,
    lambda x: tf.nn.max_pool1d(x, 2, 2, "SAME"),
    lambda x: tf.boolean_mask(x, x[:, 0, 0] > -0.5),
    lambda x: tf.cond(tf.shape(x)[1] > 4, lambda: x[:, 2:], lambda: x),
    looped,
]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(STEPS), min_size=2, max_size=5))
def test_the_declared_shapes_hold_at_any_size(tmp_path_factory, steps):
    def formula(x):
        return functools.reduce(lambda x, step: step(x), steps, x)

    function = tf.function(formula, input_signature=[tf.TensorSpec([None, None, 2])], autograph=False)
    model = onnx.load(tb_onnx_names.export(function, tmp_path_factory.mktemp("m") / "model.onnx", verify=False).path)
    for batch, length in (1, 2), (2, 3), (3, 8), (5, 5):
        x = np.abs(normal(batch, length, 2))
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            if np.size(formula(tf.constant(x))):
                assert_shapes_hold(model, {"x": x})


def test_outputs_may_be_inputs_constants_or_each_other(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def odd(x):
        y = tf.tanh(x)
        return {"echo": x, "fixed": tf.constant([1.0, 2.0]), "one": y, "two": y}

    x = normal(3, 2)
    assert_exports(odd, {"x": x}, odd(x), tmp_path)
