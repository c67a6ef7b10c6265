import keras
import numpy as np
import tensorflow as tf

from tb_onnx_names.pipeline import preview
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, dense_net, floats, paths, refusal, results

SPEC = tf.TensorSpec((None, 4))


class Affine(tf.Module):
    def __init__(self, name, seed):
        super().__init__(name=name)
        with self.name_scope:
            self.w = tf.Variable(floats(4, 4, seed=seed), name="w")

    @tf.Module.with_name_scope
    def __call__(self, x):
        return tf.tanh(x @ self.w)


def test_scopes_arguments_and_keys_name_a_function(tmp_path):
    first, second, offset = Affine("first", 1), Affine("second", 2), tf.constant(floats(100, 4))

    @tf.function(input_signature=[SPEC, SPEC])
    def score(query, document):
        with tf.name_scope("compare"):
            distance = tf.norm(first(query) - second(document) + tf.reduce_mean(offset, 0), axis=1)
        return {"z": distance, "a": -distance}

    feeds = {"query": floats(3, 4), "document": floats(3, 4, seed=5)}
    expected = {key: score(**feeds)[key] for key in "za"}
    onnx, mapping = assert_exports(score, feeds, expected, tmp_path)
    assert (onnx.graph.name, set(paths(mapping))) == ("score", {"first", "second", "compare"})
    assert [variable["name"] for variable in mapping["variables"]] == ["first/w", "second/w"]
    _, mapping = assert_exports(score.get_concrete_function(), feeds, expected, tmp_path)
    assert set(paths(mapping)) == {"first", "second", "compare"}


@both_generations
def test_a_function_around_a_model_has_the_models_scopes(k, tmp_path):
    model = chain(k, k.layers.RandomBrightness(0.5), k.layers.Dense(2, name="head"), shape=(2, 2, 3))

    @tf.function
    def serve(image):
        with tf.name_scope("scale"):
            image = tf.cast(image, tf.float32) / 255
        return model(image)

    data = np.arange(24, dtype="uint8").reshape(2, 2, 2, 3)
    expected = {"head": results(model, data.astype("float32") / 255)[0]}
    signature = [tf.TensorSpec((None, 2, 2, 3), tf.uint8)]
    _, mapping = assert_exports(serve, {"image": data}, expected, tmp_path, input_signature=signature)
    assert {"scale", "head"} <= set(paths(mapping))


def test_inputs_of_a_concrete_function_that_share_a_key_get_their_parameters_names(tmp_path):
    function = tf.function(lambda query, *, answer: query["ids"] - answer["ids"])
    query, answer = floats(3, 4), floats(3, 4, seed=5)
    expected = [function({"ids": query}, answer={"ids": answer})]
    concrete = function.get_concrete_function({"ids": SPEC}, answer={"ids": SPEC})
    assert_exports(concrete, {"query_ids": query, "answer_ids": answer}, expected, tmp_path)


def test_several_models_keep_their_names():
    models = [keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, name="fc")], name=name) for name in "ab"]
    function = tf.function(lambda x: models[1](models[0](x)), input_signature=[SPEC])
    assert paths(preview(function)) == ["a", "a/fc", "b", "b/fc"]


def test_loops_branches_and_tables(tmp_path):
    layer = dense_net(keras, 4, ("in", "out")).layers[1]
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["x", "y"], [2, 3]), 1)

    @tf.function
    def repeat(state, word):
        for _ in tf.range(table.lookup(word)[0]):
            with tf.name_scope("step"):
                state = layer(state)
        return state

    feeds = {"state": floats(2, 4), "word": np.array(["y"], object)}
    expected = [repeat(*map(tf.constant, feeds.values()))]
    _, mapping = assert_exports(repeat, feeds, expected, tmp_path)
    assert "step/in" in paths(mapping)


def test_a_function_must_know_its_inputs(tmp_path):
    double = tf.function(lambda x, factor=2: x * factor)
    assert "input_signature" in refusal(double, tmp_path)
    double(tf.ones(3), 5)
    assert_exports(double, {"x": floats(3)}, {"output": floats(3) * 5}, tmp_path)
    double(tf.ones(4))
    assert "2 kinds of arguments" in refusal(double, tmp_path)


def test_the_functions_of_a_loaded_saved_model(tmp_path):
    model, data = dense_net(keras), floats(2, 4)
    model.export(str(tmp_path / "saved"), verbose=False)
    loaded = tf.saved_model.load(str(tmp_path / "saved"))
    for function in loaded.serve, loaded.signatures["serving_default"]:
        _, mapping = assert_exports(function, {"x": data}, results(model, data), tmp_path)
        assert len(mapping["variables"]) == 4
