import keras
import numpy as np
import tensorflow as tf

from tb_onnx_names.pipeline import preview
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, dense_net, floats, refusal, results, scrambled


def ports(mapping, side):
    return {port["name"]: port["shape"] for port in mapping[side]}


@both_generations
def test_dictionaries_give_names_and_order(k, tmp_path):
    inputs = {"user": k.Input((4,), name="user"), "item": k.Input((4,), name="item")}
    joined = k.layers.Subtract()(list(inputs.values()))
    model = scrambled(k.Model(inputs, {"z": k.layers.Dense(2)(joined), "a": k.layers.Dense(2)(joined)}))
    model.save(tmp_path / "model.keras")
    feeds = {"user": floats(3, 4), "item": floats(3, 4, seed=2)}
    outputs = model(feeds)
    for source in model, tmp_path / "model.keras":
        _, mapping = assert_exports(source, feeds, {"z": outputs["z"], "a": outputs["a"]}, tmp_path)
        assert ports(mapping, "inputs") == {"user": ["batch", 4], "item": ["batch", 4]}


def test_further_outputs_of_a_layer_do_not_take_another_layers_name():
    x = keras.Input((3, 4))
    output, state = keras.layers.GRU(2, return_state=True, name="gru")(keras.layers.Dense(4, name="gru_1")(x))
    assert list(ports(preview(keras.Model(x, [output, state])), "outputs")) == ["gru", "gru_2"]


@both_generations
def test_a_subclassed_model_has_the_inputs_of_its_first_call(k, tmp_path):
    class Ranker(k.Model):
        def __init__(self):
            super().__init__()
            self.embed, self.head = k.layers.Embedding(9, 4, name="embed"), k.layers.Dense(1, name="head")

        def call(self, batch):
            return self.head(self.embed(batch["word"]) + batch["context"])

    model = Ranker()
    feeds = {"word": np.array([1, 8, 2], "int32"), "context": floats(3, 4)}
    model({name: tf.constant(value[:2]) for name, value in feeds.items()})
    names = list(ports(preview(scrambled(model)), "inputs"))
    feeds = {name: feeds[name] for name in names}
    assert_exports(model, feeds, {"head": model(feeds)}, tmp_path)


@both_generations
def test_labels_that_only_a_loss_reads_are_no_input(k):
    class Endpoint(k.layers.Layer):
        def call(self, prediction, label):
            self.add_loss(tf.reduce_mean(tf.square(prediction - label)))
            return prediction

    inputs = [k.Input((4,), name=name) for name in ("x", "label", "spare")]
    model = k.Model(inputs, Endpoint()(k.layers.Dense(4)(inputs[0]), inputs[1]))
    assert list(ports(preview(model), "inputs")) == ["x", "spare"]


def test_input_signature_fixes_frees_and_names(tmp_path):
    model = chain(keras, keras.layers.Conv1D(2, 3, name="conv"), shape=(8, 4))
    assert ports(preview(model, input_signature=["x=1,8,4"]), "outputs") == {"conv": [1, 6, 2]}
    data = floats(2, 11, 4)
    expected = [model.layers[1](data)]
    _, mapping = assert_exports(model, [data], expected, tmp_path, input_signature=["x=n,length,4"])
    assert ports(mapping, "inputs") == {"x": ["n", "length", 4]}
    named = [tf.TensorSpec((None, 8, 4), name="series")]
    assert ports(preview(model, input_signature=named), "inputs") == {"series": ["batch", 8, 4]}


@both_generations
def test_the_first_batch_of_a_sequential_model_does_not_fix_its_size(k, tmp_path):
    model, data = k.Sequential([k.layers.Dense(2)]), floats(5, 4)
    model(data[:2])
    model.save(str(tmp_path / "model.keras"))
    for source in model, tmp_path / "model.keras":
        assert_exports(source, [data], results(model, data), tmp_path)


def test_a_signature_that_does_not_fit_is_refused(tmp_path):
    model = dense_net(keras)
    assert "has the inputs 'x'" in refusal(model, tmp_path, input_signature=["y=1,4"])
    assert "batch included" in refusal(model, tmp_path, input_signature=["x=4"])
    assert "(1, 7)" in refusal(model, tmp_path, input_signature=["x=1,7"])


def test_a_model_that_was_never_called_needs_untrained_and_a_signature(tmp_path):
    model = keras.Sequential([keras.layers.Dense(2, name="head")], name="fresh")
    assert "never called" in refusal(model, tmp_path)
    assert "--shape" in refusal(model, tmp_path, untrained=True)
    assert ports(preview(model, input_signature=["x=?,4"]), "outputs") == {"head": ["batch", 2]}
    assert results(model, floats(1, 4))[0].shape == (1, 2)


def test_what_is_no_model_is_refused(tmp_path):
    assert "A dict is no model" in refusal({}, tmp_path)
    assert "'weights' is for stored models" in refusal(dense_net(keras), tmp_path, weights="other.keras")
