"""The option `signature` chooses a sub-model or a method."""

from shutil import copyfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.errors import ChoiceError
from tb_onnx_names.pipeline import preview
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, dense_net, floats, paths, refusal, scrambled

Z = floats(2, 3)


def write_down(text):
    with open("touched", "w") as file:
        file.write(str(text))


def gan_class(k):
    class Gan(k.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs | {"name": "gan"})
            self.generator = k.Sequential([k.Input((3,), name="z"), k.layers.Dense(4, name="grow")])
            self.judge = k.Sequential([k.Input((4,), name="x"), k.layers.Dense(1, name="weigh")], name="critic")
            self.built = True

        def get_config(self):
            return {}

        def score(self, z):
            return self.judge(self.generator(z))

        def mix(self, z, share, training=True):
            return {"mixed": self.generator(z, training=training) * share}

        def snapshot(self, step):
            self.save(f"{step}.keras")
            return step

        def report(self, x):
            return self._keep(x)

        def _keep(self, x):
            write_down(x)
            return x

        def back_up(self, x):
            return copyfile(__file__, "copy")

        def save_images(self, x):
            return x

        def remember(self, x):
            self.seen = x

    return Gan


@pytest.fixture
def gan(k, tmp_path):
    """The model, the sources that hold it, and the options that they need."""
    model = scrambled(gan_class(k)())
    model.save(str(tmp_path / "gan.keras"))
    return model, (model, tmp_path / "gan.keras"), {"custom_objects": {"Gan": type(model)}}


@both_generations
def test_a_wrapper_without_call_lists_its_parts(gan, tmp_path):
    _, sources, options = gan
    for source in sources:
        with pytest.raises(ChoiceError, match="'generator' and 'critic'") as asked:
            preview(source, **options)
        assert asked.value.candidates == ("score", "mix", "generator", "critic")
        told = preview(source, signature="critic", **options)["source"]
        assert (told["signature"], tuple(told["signatures"])) == ("critic", asked.value.candidates)


@both_generations
def test_a_sub_model_and_a_method_are_held_against_themselves(gan, tmp_path):
    model, sources, options = gan
    x = floats(2, 4)
    for source in sources:
        for name, feeds, want in [
            ("generator", {"z": Z}, model.generator(Z)),
            ("judge", {"x": x}, model.judge(x)),
            ("score", {"z": Z}, model.score(Z)),
        ]:
            _, mapping = assert_exports(source, feeds, [want], tmp_path, signature=name, **options)
            assert mapping["verification"]["reference"]
        assert "method 'score'" in mapping["verification"]["reference"]
        assert mapping["name"] == "gan" and "critic/weigh" in paths(mapping)


@pytest.mark.parametrize("k", [keras])
def test_a_method_asks_for_each_input_that_it_lacks(gan, tmp_path):
    model, _, _ = gan
    assert "'z' and 'share'" in refusal(model, tmp_path, signature="mix")
    assert "signature='mix'" in refusal(model.mix, tmp_path)
    assert "also takes 'share'" in refusal(model, tmp_path, signature="mix", input_signature="z=batch,3")
    feeds = {"z": Z, "share": np.array(0.25, "float32")}
    want = model.mix(**feeds)
    assert_exports(model, feeds, want, tmp_path, signature="mix", input_signature=["z=batch,3", "share="])


@both_generations
def test_no_name_reaches_code_that_does_more_than_compute(gan, tmp_path, monkeypatch):
    _, sources, options = gan
    (folder := tmp_path / "working").mkdir()
    monkeypatch.chdir(folder)
    own = ["snapshot", "report", "_keep", "back_up", "save_images", "remember", "get_config"]
    for name in ["save", "fit", "__init__", "generator.save", "generator.__class__", "call", *own]:
        message = refusal(sources[name == "snapshot"], tmp_path, signature=name, input_signature="x=1", **options)
        assert f"no signature '{name}'" in message and "'generator'" in message
    assert not list(folder.iterdir())


@both_generations
def test_a_model_inside_a_functional_one(k, tmp_path):
    inner = dense_net(k)
    model, x = chain(k, k.layers.Dense(4), inner), floats(2, 4)
    model.save(str(tmp_path / "model.h5"))
    assert preview(model)["source"]["signatures"] == ["call", "net"]
    assert "signatures" not in preview(inner)["source"]
    _, mapping = assert_exports(tmp_path / "model.h5", {"x": x}, {"score": inner(x)}, tmp_path, signature="net")
    assert mapping["verification"]["reference"]


class Encoder(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.jitter, self.project = keras.layers.RandomFlip(), keras.layers.Dense(2, name="project")

    def call(self, image):
        return self.project(image)

    def augmented(self, image):
        return self.project(self.jitter(image))

    def noted(self, image):
        write_down(image)
        return image


class Autoencoder(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.encoder, self.spare = Encoder(), keras.layers.Dense(2, name="spare")

    def call(self, image):
        return self.encoder(image)

    @tf.function(input_signature=[tf.TensorSpec([None, 4, 4, 3], name="picture")])
    def doubled(self, image):
        return self(image) * 2

    def watched(self, image):
        return self.encoder.noted(image)

    def unused(self, x):
        return self.spare(x + 1)


def test_layers_of_the_users_and_their_methods(tmp_path):
    model, image = Autoencoder(name="auto"), floats(2, 4, 4, 3)
    want = model(image)
    _, mapping = assert_exports(model, {"image": image}, [want], tmp_path, signature="encoder")
    assert paths(mapping) == ["project"]
    _, mapping = assert_exports(model, {"picture": image}, [want * 2], tmp_path, signature="doubled")
    assert paths(mapping) == [model.encoder.name, f"{model.encoder.name}/project"]
    options = {"signature": "encoder.augmented", "input_signature": "image=batch,4,4,3"}
    assert assert_exports(model, [image], [want], tmp_path, **options)[1]["verification"]["reference"]


def test_a_method_is_not_offered_if_one_of_a_layer_that_it_calls_does_more_than_compute(tmp_path):
    assert "no signature 'watched'" in refusal(Autoencoder(), tmp_path, signature="watched")


def test_a_method_makes_up_no_weights(tmp_path):
    model = Autoencoder()
    for _ in range(2):
        assert "'spare' was never called" in refusal(model, tmp_path, signature="unused", input_signature="x=batch,3")
    assert not model.weights


@both_generations
@pytest.mark.parametrize("signature", ["call", "counted", "function"])
def test_what_the_code_keeps_on_its_model_is_put_back(k, signature, tmp_path):
    class Keeper(k.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.history, self.by_name = k.layers.Dense(2), [], {}
            self.weight = self.add_weight(name="weight", shape=(), initializer="zeros", trainable=False)
            self.plain = tf.Variable(0.0)

        def call(self, z):
            self.last = self.by_name[str(len(self.history))] = self.dense(z)
            self.history.append(self.last)
            return self.last

        def counted(self, z):
            self.weight.assign_add(1.0)
            self.plain.assign_add(1.0)
            return self(z)

    model = Keeper()
    want = model(Z)
    last, length, names = model.last, len(model.history), list(model.by_name)
    if signature == "function":
        assert_exports(tf.function(lambda z: model(z), [tf.TensorSpec(Z.shape)]), [Z], [want], tmp_path)
    else:
        assert_exports(model, [Z], [want], tmp_path, signature=signature)
    assert model.last is last and len(model.history) == length and list(model.by_name) == names
    assert model.weight.numpy() == model.plain.numpy() == 0
    tf.train.Checkpoint(model).write(str(tmp_path / "still-saves"))


@both_generations
def test_what_a_method_keeps_is_put_back_where_a_function_calls_it(k, tmp_path):
    class Keeper(k.Model):
        def __init__(self):
            super().__init__()
            self.dense = k.layers.Dense(2)

        def encode(self, z):
            self.last = self.dense(z)
            return self.last

    model = Keeper()
    want = model.encode(Z)
    assert_exports(tf.function(lambda z: model.encode(z), [tf.TensorSpec(Z.shape)]), [Z], [want], tmp_path)
    assert model.last is want


@both_generations
def test_log_model_logs_a_part_under_its_name(gan, tmp_path):
    model, _, _ = gan
    with pytest.raises(ChoiceError, match="'generator'"):
        tb_onnx_names.log_model(model, tmp_path / "run")
    for name in "score", "generator":
        tb_onnx_names.log_model(model, tmp_path / "run", 1, signature=name)
    for name in "score", "generator":
        _, mapping = assert_exports(tmp_path / "run", [Z], [getattr(model, name)(Z)], tmp_path, signature=name)
        assert mapping["verification"]["reference"]


@both_generations
def test_the_callback_logs_the_sub_models_of_a_wrapper(k, tmp_path):
    class Embedder(k.Model):
        def __init__(self):
            super().__init__()
            self.table = k.layers.Dense(4)

        def call(self, ids):
            return self.table(tf.cast(ids, "float32"))

    class Wrapper(gan_class(k)):
        def train_step(self, z):
            return {"loss": tf.reduce_mean(self.score(z) + self.judge(self.embedder(tf.cast(z, "int64"))))}

    model = Wrapper()
    model.embedder = Embedder()
    model.compile("sgd")
    model.fit(Z, epochs=3, verbose=0, callbacks=[tb_onnx_names.Callback(tmp_path / "run", keep=1)])
    assert sorted(path.name for path in (tmp_path / "run/onnx_names").iterdir()) == ["3", "3-critic", "3-embedder"]
    assert "'generator'" in refusal(tmp_path / "run", tmp_path)
    assert_exports(tmp_path / "run", [Z], [model.generator(Z)], tmp_path, signature="generator")
    ids = np.int64([[1, 2, 3]])
    assert_exports(tmp_path / "run", [ids], [model.embedder(ids)], tmp_path, signature="embedder")
