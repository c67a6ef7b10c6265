import keras
import numpy as np
import pytest
import tensorflow as tf

from tb_onnx_names import pipeline
from tests.support.contract import assert_exports
from tests.support.graphs import data, dense, log_run, old_graph, paths, refusal, v1

X, Y = data(3, 4), data(3, 2, seed=1)


@pytest.fixture(scope="module")
def model():
    x, y = keras.Input((4,), name="x"), keras.Input((2,), name="y")
    block = keras.Sequential([keras.layers.Dense(5, "tanh", name="a"), keras.layers.Dense(3, name="b")], name="block")
    joined = keras.layers.Concatenate(name="join")([block(x), y])
    return keras.Model([x, y], [keras.layers.Dense(2, name="head")(joined), keras.layers.ReLU(name="plain")(y)])


def dims(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def test_an_output_cut_drops_the_inputs_and_scopes_after_it(model, tmp_path):
    want = model.get_layer("block").get_layer("a")(X)
    _, mapping = assert_exports(model, {"x": X}, {"block/a": want}, tmp_path, outputs="block/a/")
    assert paths(mapping) == ["block", "block/a"]
    assert [variable["name"] for variable in mapping["variables"]] == ["block/a/kernel", "block/a/bias"]


def test_an_input_cut_keeps_the_other_inputs_that_are_needed(model, tmp_path):
    feeds = {"features": np.asarray(model.get_layer("block")(X)), "y": Y}
    want = dict(zip(["logits", "plain"], model([X, Y]), strict=True))
    options = {"inputs": "block", "rename": {"block": "features", "head": "logits"}, "input_signature": "block=rows,3"}
    exported, _ = assert_exports(model, feeds, want, tmp_path, **options)
    assert dims(exported.graph.input[0]) == ["rows", 3]


def test_outputs_are_chosen_by_name_op_or_tensor_in_the_order_given(model, tmp_path):
    (tanh,) = (op["name"] for op in pipeline.preview(model)["ops"] if op["type"] == "Tanh")
    want = {"plain": np.maximum(Y, 0), tanh: model.get_layer("block").get_layer("a")(X)}
    for spelling in tanh, tanh + ":0":
        assert_exports(model, {"x": X, "y": Y}, want, tmp_path, outputs=["plain", spelling])


def test_a_tensor_may_be_asked_for_under_two_names_and_an_input_as_an_output(model, tmp_path):
    want = model.get_layer("block")(X)
    outputs = ["block", "block/b", "x"]
    assert_exports(model, {"x": X}, {"block": want, "block/b": want, "x_1": X}, tmp_path, outputs=outputs)


def test_one_result_of_an_op_can_be_fed_while_another_is_computed(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def halves(x):
        left, right = tf.split(x, 2, axis=1, name="halves")
        return left - 2 * right

    assert_exports(halves, {"halves_1": Y, "x": X}, [X[:, :2] - 2 * Y], tmp_path, inputs="halves:1")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outputs": "blok"}, ["'blok'", "Did you mean 'block'"]),
        ({"inputs": "b"}, ["'block/b'"]),
        ({"outputs": "zzzzzz"}, ["'join'", "'head'"]),
        ({"inputs": "head", "outputs": "block"}, ["not computed from 'head'"]),
        ({"rename": {"z": "w"}}, ["'z'", "'plain'"]),
        ({"rename": {"x": "head"}}, ["two", "'head'"]),
        ({"inputs": "block", "input_signature": "block=n,7"}, ["'block'", "(None, 3)"]),
        ({"inputs": "block", "input_signature": "block=n,3:bool"}, ["float32", "bool"]),
    ],
)
def test_a_wrong_name_or_shape_is_refused_with_what_would_be_right(model, tmp_path, options, words):
    message = refusal(model, tmp_path, **options)
    assert all(word in message for word in words), message


def test_a_scope_that_holds_only_a_placeholder_stands_for_that_input(tmp_path):
    with old_graph() as session:
        with tf.name_scope("feed"):
            x = v1.placeholder(tf.float32, [None, 4], name="x")
        y = tf.identity(dense(x, 2, "head"), name="y")
        run, want = log_run(session, tmp_path / "run"), session.run(y, {x: X})
    assert_exports(run, {"feed/x": X}, [want, X], tmp_path, inputs="feed", outputs=["y", "feed"])


def test_made_up_names_give_way_to_scopes_and_can_still_be_renamed(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def several(x):
        with tf.name_scope("pair"):
            first, second = x + 1, x + 2
        return first, second, tf.tanh(x, name="squashed"), x * 3

    function = several.get_concrete_function()
    want = {"pair": X + 1, "pair_1": X + 2, "squashed": np.tanh(X), "tripled": X * 3}
    exported, _ = assert_exports(function, [X], want, tmp_path, rename={"output_3": "tripled"}, input_signature="x=3,4")
    assert dims(exported.graph.output[0]) == [3, 4]


def test_a_cut_after_a_scope_takes_only_those_of_its_outputs_that_are_needed(tmp_path):
    x = keras.Input((4,), name="x")
    mean, spread = keras.layers.Dense(2, name="mean")(x), keras.layers.Dense(2, name="spread")(x)
    encoder = keras.Model(x, [mean, spread, keras.layers.Add(name="z")([mean, spread])], name="encoder")
    decoder, (mean, _, z) = keras.layers.Dense(6, name="decoder"), encoder(x)
    model = keras.Model(x, [decoder(z), keras.layers.ReLU(name="kept")(mean)])
    model.export(str(tmp_path / "saved"), verbose=False)
    for source in (model, tmp_path / "saved"):
        options = {"inputs": "encoder", "outputs": "decoder"}
        _, mapping = assert_exports(source, {"encoder": Y}, {"decoder": decoder(Y)}, tmp_path, **options)
        assert mapping["verification"]["reference"]
    assert "not computed from 'encoder'. Choose" in refusal(model, tmp_path, inputs="encoder", outputs="x")
