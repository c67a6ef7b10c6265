"""Which input an entry of `input_signature` is for, when other options rename or cut the model."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.contract import assert_exports
from tests.support.graphs import data

A, B = data(2, 4, 5, 3), data(2, 4, 5, 2, seed=1)
SWAP = {"a": "b", "b": "a"}


def pair(a, b):
    with tf.name_scope("twice"):
        doubled = a * 2
    return {"p": doubled + 1, "q": b / 3}


def declared():
    return tf.function(pair, [tf.TensorSpec([None, 4, 5, 3]), tf.TensorSpec([None, 4, 5, 2])])


def shapes(mapping):
    return {port["name"]: port["shape"] for port in mapping["inputs"]}


@pytest.mark.parametrize(
    ("rename", "first"), [(SWAP, "a"), ({"a": "a"}, "a"), ({"a": "image"}, "a"), ({"a": "image"}, "image")]
)
def test_inputs_that_are_declared_can_be_renamed(rename, first, tmp_path):
    signature = [f"{first}=2,4,5,3:float32", "b=2,4,5,2:float32"]
    feeds = {rename["a"]: A, rename.get("b", "b"): B}
    assert_exports(tf.function(pair), feeds, pair(A, B), tmp_path, input_signature=signature, rename=rename)


@pytest.mark.parametrize("source", [declared, lambda: declared().get_concrete_function()], ids=["traced", "concrete"])
def test_a_swapped_name_is_the_models_in_a_shape_and_the_files_in_channels_first(source, tmp_path):
    feeds = {"b": A, "a": np.moveaxis(B, -1, 1).copy()}
    options = {"rename": SWAP, "input_signature": "a=2,4,5,3", "channels_first": "a", "sample": feeds}
    _, mapping = assert_exports(source(), feeds, pair(A, B), tmp_path, **options)
    assert shapes(mapping) == {"b": [2, 4, 5, 3], "a": ["batch", 2, 4, 5]}


def test_an_input_does_not_get_the_type_of_one_that_was_cut_away(tmp_path):
    signature = [tf.TensorSpec(A.shape, "uint8"), tf.TensorSpec(B.shape)]
    assert_exports(declared(), {"b": B}, {"q": pair(A, B)["q"]}, tmp_path, input_signature=signature, outputs="q")


@pytest.mark.parametrize("signature", [["a=2,4,5,3", "a:uint8"], ["a:uint8", "a=2,4,5,3"]])
def test_a_shape_and_a_type_may_be_given_apart(signature, tmp_path):
    pixels = np.uint8(abs(A) * 50)
    _, mapping = assert_exports(
        declared(), [pixels, B], pair(np.float32(pixels), B), tmp_path, input_signature=signature
    )
    assert shapes(mapping)["a"] == [2, 4, 5, 3]


@pytest.mark.parametrize(("place", "name"), [("twice/", "twice"), ("twice/mul:0", "twice/mul")])
def test_the_input_of_a_cut_is_shaped_under_the_name_that_it_gets(place, name, tmp_path):
    options = {"inputs": place, "outputs": "p", "input_signature": f"{name}=2,4,5,3"}
    _, mapping = assert_exports(declared(), [A * 2], [pair(A, B)["p"]], tmp_path, **options)
    assert shapes(mapping) == {name: [2, 4, 5, 3]}


@pytest.mark.parametrize("name", ["memory/state", "h"])
def test_the_state_of_a_layer_is_shaped_under_either_name(name, tmp_path):
    x, steps = keras.Input((3, 2), batch_size=2, name="x"), data(2, 3, 2)
    net = keras.Model(x, keras.layers.SimpleRNN(4, stateful=True, name="memory")(x))
    want = net(steps)
    options = {"rename": {"memory/state": "h"}, "input_signature": ["x=rows,3,2", f"{name}=rows,4"]}
    _, mapping = assert_exports(net, [steps, np.zeros((2, 4), np.float32)], [want, want], tmp_path, **options)
    assert shapes(mapping) == {"x": ["rows", 3, 2], "h": ["rows", 4]}
