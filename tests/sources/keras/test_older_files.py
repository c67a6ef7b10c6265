"""Files as other releases and other systems write them, made by editing what the installed Keras writes."""

import json
import zipfile

import h5py
import keras
import tf_keras

from tests.support.contract import assert_exports
from tests.support.keras_models import chain, dense_net, floats, log_json, results

X = floats(2, 4)


def rewritten_weights(model, run, rename):
    """Saves the weights, with each group of variables at another path."""
    model.save_weights(str(run.parent / "saved.weights.h5"))
    with h5py.File(run.parent / "saved.weights.h5") as saved, h5py.File(run / "model.weights.h5", "w") as file:
        saved.visit(lambda path: saved.copy(path, file, rename(path)) if path.endswith("vars") else None)
    return run


def test_tensorflow_2_13_counts_a_layer_with_weights_twice(tmp_path):
    def rename(path):
        path = path.replace("dense_2", "dense_4").replace("dense_1", "dense_2")
        return path.replace("layers/", "_layer_checkpoint_dependencies/")

    model = dense_net(tf_keras, 4, ("a", "b", "score"))
    run = rewritten_weights(model, log_json(model, tmp_path / "run"), rename)
    assert_exports(run, [X], results(model, X), tmp_path)


def test_keras_2_on_windows_joins_groups_with_backslashes(tmp_path):
    def rename(path):
        folder, slash, last = path.rpartition("/")
        return folder.replace("/", "\\") + slash + last

    model = chain(tf_keras, dense_net(tf_keras), tf_keras.layers.Dense(3))
    run = rewritten_weights(model, log_json(model, tmp_path / "run"), rename)
    assert_exports(run, [X], results(model, X), tmp_path)


def test_a_random_rotation_of_keras_3_0(tmp_path):
    model = chain(keras, keras.layers.RandomRotation(0.1), keras.layers.Conv2D(2, 3), shape=(6, 6, 3))
    model.save(tmp_path / "saved.keras")
    with zipfile.ZipFile(tmp_path / "saved.keras") as saved, zipfile.ZipFile(tmp_path / "old.keras", "w") as old:
        config = json.loads(saved.read("config.json"))
        config["config"]["layers"][1]["config"]["value_range"] = [0, 255]
        for name in saved.namelist():
            old.writestr(name, json.dumps(config) if name == "config.json" else saved.read(name))
    data = floats(2, 6, 6, 3)
    assert_exports(tmp_path / "old.keras", [data], results(model, data), tmp_path)
