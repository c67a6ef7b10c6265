import onnx
import pytest
import tf_keras

import tb_onnx_names
from tb_onnx_names.sources.keras.patches import stamps, table
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, results, scrambled


@pytest.fixture
def exports_alike(tmp_path, monkeypatch):
    """Exports a model's file with and without the shortcuts. Gives the scopes whose ops were copied from a twin."""

    def check(model, data, suffix):
        source, copied, stamp = tmp_path / f"model{suffix}", set(), stamps.Stamps._stamped
        model.save(str(source))
        monkeypatch.setattr(
            stamps.Stamps, "_stamped", lambda self, op, *rest: copied.add(op.scope) or stamp(self, op, *rest)
        )
        quick, mapping = assert_exports(source, [data], results(model, data), tmp_path)
        monkeypatch.setitem(table.TABLE["tested"], "keras", ["3.0"])
        plain = tb_onnx_names.export(source, tmp_path / "plain.onnx", verify=False)
        assert onnx.load(plain.path) == quick
        assert sorted(map(str, plain.mapping["ops"])) == sorted(map(str, mapping["ops"]))
        return copied if table_is_tested else None

    table_is_tested = table.is_tested()
    return check


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_twins_of_keras_2_give_the_file_that_tracing_each_gives(exports_alike, suffix):
    layers, x = tf_keras.layers, tf_keras.Input((6, 6, 4), name="x")
    y = x
    for block in "ab":
        z = layers.Conv2D(4, 3, padding="same", name=f"{block}/conv")(y)
        z = layers.ReLU(6.0, name=f"{block}/relu")(layers.BatchNormalization(name=f"{block}/conv/norm")(z))
        y = layers.Add(name=f"{block}/add")([z * 0.5, y])
    copied = exports_alike(scrambled(tf_keras.Model(x, y)), floats(2, 6, 6, 4), suffix)
    assert copied in (None, {"b/conv", "b/conv/norm", "b/relu", "b/add"})


def test_a_twin_that_is_called_again_keeps_the_names_of_its_ops(exports_alike):
    dense = tf_keras.layers.Dense
    tower = chain(tf_keras, dense(4, "gelu", name="first"), dense(4, "gelu", name="second"), shape=(3, 4))
    shared = dense(4, "gelu", name="shared")
    model = chain(tf_keras, tower, shared, tower, shared, shape=(3, 4))
    assert exports_alike(model, floats(2, 3, 4), ".keras") in (None, {"net/second", "shared"})


def test_equal_settings_on_other_shapes_make_no_twins(exports_alike):
    layers = tf_keras.layers
    model = chain(tf_keras, layers.Dense(5), layers.Dense(5), layers.Reshape((5, 1)), layers.Dense(5))
    assert not exports_alike(model, floats(2, 4), ".h5")


def test_an_activation_with_weights_is_built(exports_alike):
    layers = tf_keras.layers
    model = chain(tf_keras, layers.Conv2D(2, 1, activation=layers.PReLU()), shape=(3, 3, 2))
    exports_alike(model, floats(2, 3, 3, 2), ".keras")


@both_generations
def test_layers_that_adapted_to_other_data_make_no_twins(k, exports_alike):
    x, binned = k.Input((4,), name="x"), []
    for scale in 0.1, 3:
        layer = k.layers.Discretization(num_bins=4)
        layer.adapt(floats(50, 4) * scale)
        binned.append(layer(x))
    whole_numbers = (3 * floats(8, 4)).round()  # In a graph, Keras 3.8 drops the fractions.
    assert not exports_alike(k.Model(x, binned), whole_numbers, ".keras")


def test_twins_with_variables_that_inference_does_not_read(exports_alike):
    model = chain(tf_keras, *(tf_keras.layers.BatchNormalization(renorm=True) for _ in range(2)))
    exports_alike(model, floats(2, 4), ".h5")
