import importlib
import shutil
import sys
import zipfile

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tb_onnx_names import runs, sources
from tb_onnx_names.options import Options
from tb_onnx_names.pipeline import preview
from tb_onnx_names.sources.keras.patches import twins
from tb_onnx_names.sources.memory import Memory
from tests.support.contract import assert_exports, run_onnx
from tests.support.keras_models import both_generations, chain, dense_net, floats, log_json, paths, results, scrambled


def varied(k, seed=0):
    """Has a nested model that is partly frozen, layers inside layers, equal layers, and a layer without a name."""
    layers = k.layers
    block = k.Sequential([layers.Dense(4, name="a", trainable=False), layers.Dense(4, name="b")], name="block")
    x = k.Input((5, 4), name="x")
    y = block(layers.Normalization(name="norm")(x))
    for index in range(2):
        y = layers.BatchNormalization(name=f"bn{index}")(layers.Dense(4, "relu", name=f"fc{index}")(y)) + y
    y = layers.MultiHeadAttention(2, 3, name="attention")(y, y)
    y = layers.Dense(3)(layers.Bidirectional(layers.GRU(2), name="both")(y))
    return scrambled(k.Model(x, layers.Activation("softmax", name="label")(y), name="net"), seed)


def with_checkpoint(model, path):
    tf.train.Checkpoint(step=tf.Variable(1), net=model).save(str(path))


SAVERS = {
    "model.keras": lambda model, path: model.save(str(path)),
    "model.h5": lambda model, path: model.save(str(path)),
    "model.weights.h5": lambda model, path: model.save_weights(str(path)),
    "ckpt": with_checkpoint,
    "unzipped": lambda model, path: model.save(path, zipped=False),
    "model.weights.json": lambda model, path: model.save_weights(path, max_shard_size=200 / 2**30),
    "weights.h5": lambda model, path: model.save_weights(str(path)),
    "cp.ckpt": lambda model, path: model.save_weights(str(path)),
}
FORMATS = [(keras, name) for name in list(SAVERS)[:6]]
FORMATS += [(tf_keras, name) for name in [*list(SAVERS)[:4], *list(SAVERS)[6:]]]


@pytest.fixture(scope="module")
def models():
    return {k: varied(k) for k in (keras, tf_keras)}


@pytest.mark.parametrize(("k", "name"), FORMATS, ids=[f"{k.__name__}-{name}" for k, name in FORMATS])
def test_every_format_gives_the_model(models, k, name, tmp_path):
    model, data = models[k], floats(3, 5, 4)
    run = log_json(model, tmp_path / "run")
    SAVERS[name](model, run / name)
    _, mapping = assert_exports(run, {"x": data}, {"label": results(model, data)[0]}, tmp_path, verify=False)
    assert {"block/a", "attention/query", "both"} <= set(paths(mapping))
    assert mapping["source"]["kind"] == f"Keras {3 if k is keras else 2} model"


@both_generations
def test_a_subclassed_model_in_an_archive(k, tmp_path):
    class Stack(k.Model):
        def __init__(self):
            super().__init__(name="stack")
            self.blocks, self.top = [k.layers.Dense(3), k.layers.Dense(3)], k.layers.Dense(2, name="top")

        def call(self, features):
            return self.top(self.blocks[1](self.blocks[0](features)))

        def get_config(self):
            return {}

    model, data = Stack(), floats(5, 4)
    model(data[:2])
    scrambled(model).save(str(tmp_path / "model.keras"))
    expected, objects = {"top": results(model, data)[0]}, {"Stack": Stack}
    _, mapping = assert_exports(
        tmp_path / "model.keras", {"features": data}, expected, tmp_path, custom_objects=objects
    )
    assert paths(mapping) == ["dense", "dense_1", "top"]


def test_a_keras_2_saved_model_folder(tmp_path):
    model, data = dense_net(tf_keras), floats(3, 4)
    model.save(log_json(model, tmp_path / "run") / "saved")
    _, mapping = assert_exports(tmp_path / "run", {"x": data}, {"score": results(model, data)[0]}, tmp_path)
    assert paths(mapping) == ["hidden", "score"]


def test_an_archive_that_was_zipped_again(tmp_path):
    model, data = dense_net(keras), floats(3, 4)
    model.save(tmp_path / "folder", zipped=False)
    shutil.move(shutil.make_archive(tmp_path / "model", "zip", tmp_path / "folder"), tmp_path / "model.keras")
    assert zipfile.ZipFile(tmp_path / "model.keras").getinfo("model.weights.h5").compress_type
    assert_exports(tmp_path / "model.keras", [data], results(model, data), tmp_path)


@both_generations
def test_another_checkpoint_reuses_the_program_and_equals_a_fresh_export(k, tmp_path):
    first, second = (tmp_path / name / "model.keras" for name in ("first", "second"))
    model = chain(k, k.layers.Normalization(), k.layers.Dense(3), k.layers.BatchNormalization())
    for seed, path in enumerate((first, second)):
        path.parent.mkdir()
        scrambled(model, seed).compile(k.optimizers.SGD(0.1 / (seed + 1)), "mse")
        model.save(str(path))
    memory, stages = Memory(), []
    tb_onnx_names.export(first, tmp_path / "first.onnx", memory=memory)
    reused = tb_onnx_names.export(second, tmp_path / "reused.onnx", memory=memory, progress=stages.append)
    assert "convert" not in stages
    data = floats(2, 4)
    fresh, _ = assert_exports(second, [data], results(model, data), tmp_path)
    assert onnx.load(reused.path) == fresh
    memory.release()
    tb_onnx_names.export(second, tmp_path / "again.onnx", memory=memory, progress=stages.append)
    assert "convert" in stages


def test_a_global_of_an_imported_module_is_read_at_every_export(tmp_path, monkeypatch):
    (tmp_path / "scaled_layer.py").write_text(
        "import keras\nSCALE = 2.0\nclass Scaled(keras.Layer):\n    def call(self, x):\n        return x * SCALE\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module, memory, data = importlib.import_module("scaled_layer"), Memory(), floats(2, 4)
    model = chain(keras, module.Scaled())
    model.save(tmp_path / "model.keras")
    for module.SCALE in 2.0, 5.0:
        options = {"imports": ["scaled_layer"], "memory": memory}
        assert_exports(tmp_path / "model.keras", [data], results(model, data), tmp_path, **options)


def test_copies_of_equal_layers_give_the_file_that_building_each_gives(tmp_path, monkeypatch):
    layers, x = keras.layers, keras.Input((6, 6, 4), name="x")
    y, shared = x, layers.Conv2D(4, 1, name="shared")
    for _ in range(3):
        z = layers.ReLU(6.0)(layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same")(y)))
        y = layers.Add()([shared(layers.Conv2D(4, 1)(z)), y])
        y = layers.MaxPool2D(2, 1)(layers.Multiply()([y, y]))
    y = keras.Sequential([layers.Dense(4, "relu") for _ in range(3)])(y)
    model, data = scrambled(keras.Model(x, y)), floats(2, 6, 6, 4)
    model.save(tmp_path / "model.keras")
    copied, mapping = assert_exports(tmp_path / "model.keras", [data], results(model, data), tmp_path)
    monkeypatch.setattr(twins, "copy_equal_layers", lambda hooks: None)
    built = tb_onnx_names.export(tmp_path / "model.keras", tmp_path / "built.onnx")
    assert onnx.load(built.path) == copied
    assert {op["name"] for op in built.mapping["ops"]} == {op["name"] for op in mapping["ops"]}


@both_generations
def test_vocabularies_are_the_checkpoints(k, tmp_path):
    data = np.array([["b"], ["c"], ["?"]], object)
    for words in ["a", "a", "b"], ["c", "c", "b"]:
        lookup = k.layers.StringLookup(name="word")
        lookup.adapt(words)
        model = chain(k, lookup, k.layers.Embedding(3, 2), shape=(1,), dtype="string")
        model.save(str(tmp_path / "model.keras"))
        assert_exports(tmp_path / "model.keras", [data], results(model, tf.constant(data)), tmp_path)


def test_a_lookup_without_its_vocabulary_exports_untrained(tmp_path):
    lookup = keras.layers.StringLookup(name="word")
    lookup.adapt(["a", "b"])
    run = log_json(chain(keras, lookup, keras.layers.Embedding(3, 2), dtype="string"), tmp_path / "run")
    assert "word" in paths(tb_onnx_names.export(run, tmp_path / "model.onnx", untrained=True).mapping)


def test_a_model_deeper_than_python_recurses(tmp_path):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit * 3)
    try:
        chain(keras, *(keras.layers.ReLU() for _ in range(limit))).save(tmp_path / "model.keras")
    finally:
        sys.setrecursionlimit(limit)
    assert len(preview(tmp_path / "model.keras")["scopes"]) == limit


def test_quantized_weights_are_the_checkpoints(tmp_path):
    model = chain(keras, keras.layers.Embedding(9, 4), keras.layers.Dense(3, name="fc"), dtype="int32")
    model.quantize("int8")
    model.save(tmp_path / "model.keras")
    loaded = sources.load(runs.select(str(tmp_path / "model.keras"), Options()), Options())
    weights = {variable.name: loaded.weights[op] for op, variable in loaded.program.variables.items()}
    assert weights["fc/kernel"].dtype == np.int8
    np.testing.assert_equal(weights["fc/kernel"], model.layers[-1]._kernel.numpy())


@pytest.mark.parametrize("policy", ["mixed_float16", "bfloat16"])
def test_half_precision_weights(policy, tmp_path):
    model = chain(keras, keras.layers.Dense(3, dtype=policy), keras.layers.Dense(2))
    model.save(tmp_path / "model.keras")
    data = floats(2, 4)
    assert_exports(tmp_path / "model.keras", [data], results(model, data), tmp_path, tolerance=3e-2)


@both_generations
def test_untrained_weights_are_seeded_and_are_not_the_checkpoints(k, tmp_path):
    model, data = chain(k, k.layers.Dense(3), k.layers.BatchNormalization()), floats(2, 4)
    run = log_json(model, tmp_path / "run")
    assert preview(run)["variables"]
    files = []
    for index in range(2):
        result = tb_onnx_names.export(run, tmp_path / f"{index}.onnx", untrained=True)
        files.append(result.path.read_bytes())
        model.save(str(run / "model.keras"))
    assert files[0] == files[1]
    assert result.mapping["source"]["untrained"]
    for source in run, model:
        path = tb_onnx_names.export(source, tmp_path / "untrained.onnx", untrained=True).path
        (got,) = run_onnx(onnx.load(path), {"x": data})
        assert got.std() > 0.01 and not np.allclose(got, results(model, data)[0], atol=0.01)


@both_generations
def test_a_sequential_model_logged_before_it_was_built_takes_a_shape(k, tmp_path):
    model = k.Sequential([k.layers.Dense(3, name="hidden"), k.layers.Dense(1, name="score")])
    run, data = log_json(model, tmp_path / "run"), floats(2, 4)
    model(data)
    scrambled(model).save_weights(str(run / "model.weights.h5"))
    assert_exports(run, {"x": data}, {"score": results(model, data)[0]}, tmp_path, input_signature=["x=batch,4"])
