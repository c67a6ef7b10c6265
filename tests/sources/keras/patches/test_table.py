import ast
from pathlib import Path

import keras
import onnx
import pytest
import tensorflow as tf
import tf_keras

import tb_onnx_names
from tb_onnx_names.sources.keras.patches import table, twins
from tests.support.contract import assert_exports
from tests.support.keras_models import chain, dense_net, floats, refusal, results

PACKAGE = Path(tb_onnx_names.__file__).parent
SOURCES = {path: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


def targets(*sections):
    listed = [target for section in sections for needs in table.TABLE[section].values() for target in needs]
    return [path for target in listed for path in table.spellings(target)]


def example_of(kind):
    k = tf_keras if kind.startswith("tf_keras") else keras
    normalization = k.layers.Normalization()
    normalization.build((None, 2))
    return {
        "Layer": lambda: k.layers.Dense(1),
        "Model": lambda: dense_net(k),
        "Normalization": lambda: normalization,
        "KerasTensor": lambda: keras.Input((1,)),
        "Variable": lambda: keras.Variable([1.0]),
        "Tensor": lambda: tf.constant(1),
        "SymbolicTensor": lambda: tf.function(lambda: tf.constant(1)).get_concrete_function().outputs[0],
        "Graph": tf.Graph,
        "FuncGraph": lambda: tf.function(lambda: 1).get_concrete_function().graph,
        "function": lambda: tf.function(lambda: 1),
    }[kind.rpartition(".")[2]]()


@pytest.mark.parametrize("target", list(filter(table.is_in_this_release, targets("replaced", "called"))))
def test_each_target_is_found(target):
    assert table.find(target) is not None


@pytest.mark.parametrize("target", targets("read"))
def test_each_attribute_is_found(target):
    kind, _, name = target.rpartition(".")
    assert hasattr(example_of(kind), name)


def test_the_table_lists_nothing_that_is_not_used():
    code = "".join(SOURCES.values())
    assert not [target for target in targets("replaced", "called", "read") if target.rpartition(".")[2] not in code]


def test_private_parts_are_looked_up_and_never_imported():
    importers = set()
    for path, text in SOURCES.items():
        assert "_getframe" not in text
        for node in ast.walk(ast.parse(text)):
            modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            modules += [each.name for each in node.names] if isinstance(node, ast.Import) else []
            if any(each.startswith(("tensorflow.python", "keras.src", "tf_keras.src")) for each in modules):
                importers.add(path.relative_to(PACKAGE).as_posix())
    assert not importers


@pytest.fixture
def looked_up_anew():
    table.find.cache_clear()
    yield
    table.find.cache_clear()


def test_a_missing_target_is_an_error_about_versions(tmp_path, monkeypatch, looked_up_anew):
    monkeypatch.delattr(keras.layers.MultiHeadAttention, "_compute_attention")
    message = refusal(dense_net(keras), tmp_path)
    assert f"does not work with Keras {keras.__version__}" in message and "_compute_attention" in message
    assert "inputs" not in message


def test_a_missing_attribute_is_an_error_about_versions(tmp_path):
    model = chain(keras, keras.layers.Normalization())
    del model.layers[-1].__dict__["_broadcast_shape"]
    assert "does not work with Keras" in refusal(model, tmp_path)


def test_an_untested_version_gets_no_shortcuts_and_the_same_file(tmp_path, monkeypatch):
    model, data = chain(keras, *(keras.layers.Dense(4, "relu") for _ in range(3))), floats(2, 4)
    model.save(tmp_path / "model.keras")
    usual = onnx.load(tb_onnx_names.export(tmp_path / "model.keras", tmp_path / "usual.onnx").path)
    monkeypatch.setitem(table.TABLE["tested"], "keras", ["3.0"])
    monkeypatch.delattr(twins, "_copy")
    assert not any(map(table.to_replace, table.TABLE["replaced"]["speed"]))
    assert assert_exports(tmp_path / "model.keras", [data], results(model, data), tmp_path)[0] == usual
