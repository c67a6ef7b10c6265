"""No input is guessed: neither the parameter that it goes to, nor whether it is there, nor its type."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.pipeline import preview
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, floats, refusal, scrambled

X, SHIFT, MASK = floats(3, 4), floats(3, 4, seed=2), np.tril(np.ones((3, 4), "float32"))


def affine(x, scale=1.0, shift=0.0, *, power=None):
    return x * scale + shift if power is None else tf.abs(x) ** power


def net(call, k=keras, **layers):
    def make_layers(self):
        k.Model.__init__(self, name="net")
        for name, layer in layers.items():
            setattr(self, name, layer)

    return type("Net", (k.Model,), {"__init__": make_layers, "call": call})()


def types(source, **options):
    return {port["name"]: port["dtype"] for port in preview(source, **options)["inputs"]}


@pytest.mark.parametrize("name", ["scale", "shift", "power"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_declared_input_goes_to_the_parameter_of_its_name(name, order, tmp_path):
    signature = ["x=batch,4", f"{name}=batch,4"][::order]
    want = affine(X, **{name: SHIFT})
    assert_exports(tf.function(affine), {"x": X, name: SHIFT}, [want], tmp_path, input_signature=signature)


def test_a_declared_input_joins_those_of_an_earlier_trace(tmp_path):
    function = tf.function(affine)
    function(tf.constant(X), scale=3.0)
    want = affine(X, 3.0, SHIFT)
    assert_exports(function, {"x": X, "shift": SHIFT}, [want], tmp_path, input_signature="shift=3,4")


def test_a_name_that_could_be_any_optional_parameter_is_refused(tmp_path):
    message = refusal(tf.function(affine), tmp_path, input_signature=["x=batch,4", "offset=batch,4"])
    assert "no parameter 'offset'" in message and "'scale' and 'shift'" in message


def test_parameters_name_the_inputs_of_a_signature_in_any_order(tmp_path):
    own = [tf.TensorSpec((None, 4), name=name) for name in "ab"]
    function = tf.function(lambda x, y: x - y, input_signature=own)
    given = [tf.TensorSpec((None, 4), name=name) for name in "yx"]
    assert_exports(function, {"x": X, "y": SHIFT}, [X - SHIFT], tmp_path, input_signature=given)


@both_generations
def test_an_optional_input_of_the_first_call_is_kept(k, tmp_path):
    def call(self, x, scale=None, shift=None):
        return self.dense(x) * (1.0 if scale is None else scale) + (0.0 if shift is None else shift)

    model = net(call, k, dense=k.layers.Dense(4))
    model(tf.constant(X), shift=tf.constant(SHIFT))
    options = {}
    if k is keras:  # It records only the first argument.
        assert "was called with 'scale' and 'shift'" in refusal(model, tmp_path)
        options = {"input_signature": "shift=batch,4"}
    assert_exports(model, {"x": X, "shift": SHIFT}, [model(X, shift=SHIFT)], tmp_path, **options)


def masked(self, x, attention_mask=None):
    return self.dense(x) if attention_mask is None else self.dense(x) * attention_mask


def test_a_mask_that_keras_does_not_record_is_asked_about(tmp_path):
    model = net(masked, dense=keras.layers.Dense(4))
    want = model(X, MASK)
    assert "whether 'net' was called with 'attention_mask'" in refusal(model, tmp_path)
    both = ["x=batch,4", "attention_mask=batch,4"]
    assert_exports(model, {"x": X, "attention_mask": MASK}, [want], tmp_path, input_signature=both)
    assert_exports(model, {"x": X}, [model(X)], tmp_path, input_signature=both[0])


def test_a_mask_is_not_asked_about_where_it_cannot_matter():
    unread = net(lambda self, x, training=None, mask=None: self.dense(x), dense=keras.layers.Dense(4))
    unread(X)
    fitted = net(masked, dense=keras.layers.Dense(4))
    fitted.compile("sgd", "mse")
    fitted.fit(X, SHIFT, verbose=0)
    assert list(types(unread)) == list(types(fitted)) == ["x"]


def test_the_callback_sees_the_mask_that_a_training_step_passes(tmp_path):
    model = net(masked, dense=keras.layers.Dense(4))
    type(model).train_step = lambda self, data: {"loss": tf.reduce_sum(self(data[0], attention_mask=data[1]))}
    model.compile("sgd")
    model.fit(X, MASK, verbose=0, callbacks=[tb_onnx_names.Callback(tmp_path / "run")])
    assert_exports(tmp_path / "run", {"x": X, "attention_mask": MASK}, [model(X, MASK)], tmp_path)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: tf.image.convert_image_dtype(x, tf.float32),
        lambda x: tf.cast(x, tf.float32) / (255.0 if x.dtype == tf.uint8 else 1.0),
    ],
)
def test_a_type_that_would_change_the_result_is_asked_for(convert, tmp_path):
    def call(self, batch):
        return self.dense(convert(batch["image"])) + batch["offset"] * 0.5

    model = net(call, dense=keras.layers.Dense(4))
    feeds = {"image": np.arange(12, dtype="uint8").reshape(3, 4) * 20, "offset": SHIFT}
    want = model(feeds)
    assert "The type of 'image' is not recorded" in refusal(model, tmp_path)
    assert_exports(model, feeds, [want], tmp_path, input_signature="image=batch,4:uint8")


def test_a_type_that_makes_no_difference_is_a_float():
    model = net(lambda self, x: self.dense(keras.ops.round(keras.ops.abs(x)) / 255), dense=keras.layers.Dense(2))
    model(X)
    assert types(model) == {"x": "float32"}


def test_lookups_and_embeddings_tell_types(tmp_path):
    def call(self, batch):
        ids = self.words(batch["word"][:, 0]) + self.numbers(tf.reshape(batch["id"], [-1]))
        table = self.embed(batch["row"][:, 0]) * batch["row"][:, 1:]
        return self.embed(ids) + self.embed(batch["token"]) + table

    layers = keras.layers
    words, numbers = layers.StringLookup(vocabulary=["a", "b"]), layers.IntegerLookup(vocabulary=[2**40 + 1, 7])
    model = net(call, words=words, numbers=numbers, embed=layers.Embedding(5, 2))
    feeds = {
        "id": np.array([[2**40 + 1], [2**40]]),
        "row": np.array([[1, 0.5], [3, 0.25]], "float32"),
        "token": np.array([1, 4], "int32"),
        "word": np.array([["b"], ["z"]], object),
    }
    model({name: tf.constant(value) for name, value in feeds.items()})
    want = scrambled(model)({name: tf.constant(value) for name, value in feeds.items()})
    feeds = {name: feeds[name] for name in types(model)}
    assert_exports(model, feeds, [want], tmp_path)


def test_a_table_tells_the_type_of_its_keys():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
    assert types(tf.function(lambda word: table.lookup(word)), input_signature="word=batch") == {"word": "string"}


def test_the_type_of_a_hashed_input_is_asked_for(tmp_path):
    layers = {"hash": keras.layers.Hashing(50), "embed": keras.layers.Embedding(50, 2)}
    model, ids = net(lambda self, user: self.embed(self.hash(user)), **layers), np.array([[2**40 + 1], [2**40]])
    want = model(ids)
    assert "--shape user=batch,1:int64 or" in refusal(model, tmp_path)
    assert_exports(model, [ids], [want], tmp_path, input_signature="user=batch,1:int64", extensions=True)


@both_generations
def test_inputs_under_equal_keys_are_told_apart_by_their_outer_keys(k, tmp_path):
    model = net(lambda self, pair: pair["left"]["ids"] - 2 * pair["right"]["ids"], k)
    want = model({"left": {"ids": X}, "right": {"ids": SHIFT}})
    feeds = {"pair_left_ids": X, "pair_right_ids": SHIFT}
    assert_exports(model, feeds, [want], tmp_path)
    assert_exports(model, feeds, [want], tmp_path, input_signature="pair_right_ids=3,4")


def test_a_method_that_takes_only_keywords_gets_its_inputs_by_their_names(tmp_path):
    def score(self, **features):
        return self(features["a"]) - features["b"]

    model = net(lambda self, x: x * 2)
    type(model).score = score
    assert "Declare each input that it reads" in refusal(model, tmp_path, signature="score")
    unnamed = [tf.TensorSpec((None, 4))]
    assert "only by keyword" in refusal(model, tmp_path, signature="score", input_signature=unnamed)
    want, shapes = model.score(a=X, b=SHIFT), ["b=batch,4", "a=batch,4"]
    assert_exports(model, {"b": SHIFT, "a": X}, [want], tmp_path, signature="score", input_signature=shapes)


@pytest.mark.parametrize("use", ["whole", "column", "cast"])
def test_mixed_precision_does_not_round_ids(use, tmp_path):
    def call(self, ids):
        taken = {"whole": ids, "column": ids[:, 0], "cast": tf.cast(ids, "int32")}[use]
        return self.embed(taken)

    model, ids = net(call, embed=keras.layers.Embedding(5000, 2)), np.int32([[2049, 4097], [4099, 3]])
    model.dtype_policy = "mixed_float16"
    want, options = model(ids), {}
    if use != "whole":
        assert "--shape ids=batch,2:int32 or" in refusal(model, tmp_path)
        options = {"input_signature": "ids=batch,2:int32"}
    assert_exports(model, [ids], [want], tmp_path, **options)
