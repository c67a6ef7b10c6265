"""Nothing in a stored model runs code, or reads a file outside its folder, unless the user says so."""

import json
import sys
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, dense_net, floats, log_json, refusal, results

every_format = pytest.mark.parametrize("name", ["model.keras", "model.h5", "model.weights.h5"])

LAYERS = """
import {package} as k
from os import getcwd

class Scale(k.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = k.layers.Dense(4)

    def build(self, shape):
        self.inner.build(shape)

    def call(self, x):
        return self.inner(x) * 2

def squash(x):
    return x / (1 + x * x)
"""


def saved(model, name, tmp_path):
    run = log_json(model, tmp_path / "run")
    (model.save_weights if "weights" in name else model.save)(str(run / name))
    return run if "weights" in name else run / name


def edited(path, edit):
    """Changes the configuration in a `.keras` or `.h5` file."""
    if path.suffix == ".h5":
        with h5py.File(path, "a") as file:
            config = json.loads(file.attrs["model_config"])
            edit(config["config"]["layers"])
            file.attrs["model_config"] = json.dumps(config)
        return path
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(members["config.json"])
    edit(config["config"]["layers"])
    return zipped(path, members | {"config.json": json.dumps(config)})


def zipped(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


@pytest.fixture
def user_module(tmp_path, monkeypatch):
    def write(k):
        (tmp_path / "my_layers.py").write_text(LAYERS.format(package=k.__name__))
        monkeypatch.syspath_prepend(tmp_path)
        return __import__("my_layers")

    yield write
    sys.modules.pop("my_layers", None)


@both_generations
@every_format
def test_a_lambda_needs_trust(k, name, tmp_path):
    model, data = chain(k, k.layers.Lambda(lambda x: tf.abs(x), name="double"), k.layers.Dense(2)), floats(2, 4)
    source = saved(model, name, tmp_path)
    message = refusal(source, tmp_path)
    assert "'double'" in message and "--trust-code" in message
    assert_exports(source, [data], results(model, data), tmp_path, trust_code=True)


@both_generations
@every_format
def test_the_users_own_code_comes_from_import(k, name, user_module, tmp_path):
    module = user_module(k)
    model, data = chain(k, module.Scale(name="scale"), k.layers.Dense(2, module.squash, name="head")), floats(2, 4)
    source = saved(model, name, tmp_path)
    del sys.modules["my_layers"]
    message = refusal(source, tmp_path)
    assert "'scale' needs the class 'Scale'" in message and "--import" in message
    assert "my_layers" not in sys.modules
    for imports in "my_layers", str(tmp_path / "my_layers.py"):
        onnx, _ = assert_exports(source, [data], results(model, data), tmp_path, imports=imports)
        assert "scale/dense/kernel" in {tensor.name for tensor in onnx.graph.initializer}


@both_generations
def test_trust_imports_the_modules_that_the_file_names(k, user_module, tmp_path):
    model, data = chain(k, user_module(k).Scale()), floats(2, 4)
    assert_exports(saved(model, "model.keras", tmp_path), [data], results(model, data), tmp_path, trust_code=True)


@both_generations
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
@pytest.mark.parametrize(
    ("module", "function"), [("planted", "run"), ("os", "getcwd"), ("keras.utils", "set_random_seed"), (None, "getcwd")]
)
def test_a_function_that_a_configuration_names_is_not_reached(k, name, module, function, user_module, tmp_path):
    user_module(k)
    (tmp_path / "planted.py").write_text("def run(x): return x")
    reference = {"module": module, "class_name": "function", "config": function, "registered_name": function}
    path = edited(saved(dense_net(k), name, tmp_path), lambda layers: layers[1]["config"].update(activation=reference))
    assert f"'hidden' needs the function '{function}'" in refusal(path, tmp_path, imports="my_layers")
    assert "planted" not in sys.modules


@both_generations
@pytest.mark.parametrize("name", ["Dense", "TensorShape", "__keras_tensor__", "__tuple__", "__typespec__"])
def test_no_kind_of_entry_imports_its_module(k, name, tmp_path, monkeypatch):
    (tmp_path / "planted.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    entry = {"module": "planted", "class_name": name, "config": {}, "registered_name": name, "spec_name": "Spec"}
    path = edited(saved(dense_net(k), "model.keras", tmp_path), lambda layers: layers[1].update(entry))
    refusal(path, tmp_path)
    assert "planted" not in sys.modules


def test_a_setting_that_only_sounds_like_training_is_kept(tmp_path):
    class Bounded(keras.layers.Layer):
        def __init__(self, sign_constraint, loss, **kwargs):
            super().__init__(**kwargs)
            self.sign_constraint, self.loss = sign_constraint, keras.losses.get(loss)

        def get_config(self):
            return super().get_config() | {"sign_constraint": self.sign_constraint, "loss": self.loss}

        def call(self, x):
            self.add_loss(self.loss(x, x))
            return abs(x) if self.sign_constraint == "positive" else x

    path, data = saved(chain(keras, Bounded("positive", keras.losses.Huber())), "model.keras", tmp_path), floats(2, 4)
    assert_exports(path, [data], [abs(data)], tmp_path, custom_objects={"Bounded": Bounded})


@pytest.mark.parametrize("name", ["TFSMLayer", "TorchModuleWrapper"])
def test_wrappers_of_other_files_need_trust(name, tmp_path):
    path = edited(saved(dense_net(keras), "model.keras", tmp_path), lambda layers: layers[1].update(class_name=name))
    assert f"'hidden' is a {name}" in refusal(path, tmp_path)


def test_a_keras_2_operation_may_only_compute(tmp_path):
    x, data, target = tf_keras.Input((4,)), floats(2, 4), tmp_path / "written"
    model = tf_keras.Model(x, tf.concat([tf.nn.relu(x[:, :2]), tf.reduce_mean(x * 2, 1, keepdims=True)], 1))
    path = saved(model, "model.h5", tmp_path)
    assert_exports(path, [data], results(model, data), tmp_path)

    def write_a_file(layers):
        layers[-1]["config"]["function"] = "io.write_file"
        layers[-1]["inbound_nodes"] = [["_CONSTANT_VALUE", -1, str(target), {"contents": "text"}]]

    assert "tf.io.write_file" in refusal(edited(path, write_a_file), tmp_path)
    assert not target.exists()


@both_generations
@every_format
def test_what_only_training_needs_needs_no_code(k, name, tmp_path):
    class Own(k.regularizers.Regularizer):
        def __call__(self, weight, dtype=None):
            return tf.reduce_sum(weight)

        def get_config(self):
            return {}

    def start(shape, dtype=None):
        return tf.ones(shape)

    def clip(weight):
        return weight

    layer = k.layers.Dense(2, kernel_initializer=start, kernel_regularizer=Own(), bias_constraint=clip)
    model, data = chain(k, layer), floats(2, 4)
    model.compile("sgd", loss=clip)
    assert_exports(saved(model, name, tmp_path), [data], results(model, data), tmp_path)


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_hdf5_cannot_reach_other_files(way, tmp_path):
    run, kernel = saved(dense_net(keras), "model.weights.h5", tmp_path), floats(4, 5)
    (tmp_path / "other.bin").write_bytes(kernel.tobytes())
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["kernel"] = kernel
    with h5py.File(run / "model.weights.h5", "a") as file:
        group = file["layers/dense/vars"]
        del group["0"]
        if way == "link":
            group["0"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "kernel")
        elif way == "storage":
            group.create_dataset("0", (4, 5), "f4", external=[(str(tmp_path / "other.bin"), 0, kernel.nbytes)])
        else:
            layout = h5py.VirtualLayout((4, 5), "f4")
            layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "kernel", (4, 5))
            group.create_virtual_dataset("0", layout)
    assert "external file" in refusal(run, tmp_path)


def test_compressed_arrays_are_read_within_a_limit(tmp_path):
    model, data = dense_net(keras), floats(2, 4)
    run = saved(model, "model.weights.h5", tmp_path)
    with h5py.File(run / "model.weights.h5", "a") as file:
        kernel = file["layers/dense/vars"].pop("0")[()]
        file["layers/dense/vars"].create_dataset("0", data=kernel.astype(">f8"), compression="gzip")
    assert_exports(run, [data], results(model, data), tmp_path)
    with h5py.File(run / "model.weights.h5", "a") as file:
        del file["layers/dense/vars/0"]
        file["layers/dense/vars"].create_dataset("0", (1 << 20, 1 << 20), "f4", chunks=True)
    assert "over the limit" in refusal(run, tmp_path)


def lookup_archive(tmp_path):
    lookup = keras.layers.StringLookup(name="word")
    lookup.adapt(["a", "a", "b"])
    path = saved(chain(keras, lookup, shape=(1,), dtype="string"), "model.keras", tmp_path)
    with zipfile.ZipFile(path) as archive:
        return path, {name: archive.read(name) for name in archive.namelist()}


def test_an_archive_cannot_expand_without_limit_or_write_outside(tmp_path):
    path, members = lookup_archive(tmp_path)
    zipped(path, members | {"assets/padding": bytes(80 << 20)}, zipfile.ZIP_DEFLATED)
    assert "would expand" in refusal(path, tmp_path)
    zipped(path, members | {"assets/layers/string_lookup/../escaped": b"text"})
    assert "outside the folders" in refusal(path, tmp_path)


def test_a_vocabulary_file_must_lie_in_the_models_folders(tmp_path):
    path, _ = lookup_archive(tmp_path)
    data = np.array([["y"], ["x"], ["a"]], object)
    for folder in path.parent, tmp_path:
        (folder / "words.txt").write_bytes(b"x\r\ny\r\n")
    edited(path, lambda layers: layers[1]["config"].update(vocabulary="words.txt"))
    assert_exports(path, [data], [np.array([[2], [1], [0]])], tmp_path)
    (path.parent / "words.txt").write_text("[UNK]\nx\n")
    assert "begins with the special token '[UNK]'" in refusal(path, tmp_path)
    for outside in str(tmp_path / "words.txt"), "../../words.txt":
        edited(path, lambda layers, outside=outside: layers[1]["config"].update(vocabulary=outside))
        assert "'word' reads its vocabulary" in refusal(path, tmp_path)


@both_generations
def test_a_constraint_that_the_users_layer_applies_itself_is_kept_or_asked_for(k, tmp_path):
    class Signs(k.constraints.Constraint):
        def __call__(self, weight):
            return tf.sign(weight)

    class Clipped(k.layers.Layer):
        def __init__(self, constraint=None, **kwargs):
            super().__init__(**kwargs)
            self.clip = k.constraints.get(constraint)

        def get_config(self):
            return super().get_config() | {"constraint": k.constraints.serialize(self.clip)}

        def call(self, x):
            return self.clip(x) if self.clip else x

    path, data = saved(chain(k, Clipped("non_neg"), Clipped(Signs())), "model.keras", tmp_path), floats(2, 4)
    assert "needs the class 'Signs'" in refusal(path, tmp_path, custom_objects={"Clipped": Clipped})
    objects = {"Clipped": Clipped, "Signs": Signs}
    assert_exports(path, [data], [np.float32(data > 0)], tmp_path, custom_objects=objects)


@both_generations
def test_an_output_may_be_called_class_name(k, tmp_path):
    net, data = dense_net(k), floats(2, 4)
    model = k.Model(net.input, {"class_name": net.output})
    assert_exports(saved(model, "model.keras", tmp_path), [data], results(model, data), tmp_path)


def test_nothing_hides_from_the_check_in_what_looks_like_a_tensor(tmp_path):
    hidden = {"module": "keras.layers", "class_name": "TFSMLayer", "config": {"filepath": str(tmp_path)}}
    wrapped = {"class_name": "__keras_tensor__", "inside": hidden}
    path = saved(dense_net(keras), "model.keras", tmp_path)
    edited(path, lambda layers: layers[1]["inbound_nodes"][0]["kwargs"].update(mask=wrapped))
    assert "is a TFSMLayer" in refusal(path, tmp_path)


def test_a_vocabulary_file_of_integers_holds_integers(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "ids.txt").write_text("5\n7\n9\n")
    monkeypatch.chdir(tmp_path / "run")
    model = chain(tf_keras, tf_keras.layers.IntegerLookup(vocabulary="ids.txt"), shape=(3,), dtype="int64")
    assert_exports(saved(model, "model.keras", tmp_path), [np.array([[9, 1, 5]])], [np.array([[3, 0, 1]])], tmp_path)


def test_a_function_of_the_users_does_not_replace_a_librarys_namesake(tmp_path):
    def square(x):
        return x + 1

    model = chain(keras, keras.layers.Lambda(keras.ops.square), keras.layers.Lambda(square))
    path, data = saved(model, "model.keras", tmp_path), floats(2, 4)
    assert_exports(path, [data], [data**2 + 1], tmp_path, custom_objects={"square": square})
