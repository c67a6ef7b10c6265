import keras
import pytest
import tf_keras

import tb_onnx_names


@pytest.mark.parametrize(("k", "name"), [(keras, "model.keras"), (keras, "model.h5"), (tf_keras, "model.h5")])
def test_the_reference_draws_no_weights_that_the_file_replaces(k, name, tmp_path, monkeypatch):
    k.Sequential([k.Input((4,)), k.layers.Dense(3)]).save(tmp_path / name)
    drawn = []
    monkeypatch.setattr(k.initializers.GlorotUniform, "__call__", lambda self, shape, **_: drawn.append(shape))
    result = tb_onnx_names.export(tmp_path / name, tmp_path / "model.onnx")
    assert result.mapping["verification"]["reference"]
    assert not drawn


def test_keras_builds_no_empty_layer_for_each_that_it_loads(tmp_path, monkeypatch):
    layers = [keras.layers.Dense(4) for _ in range(20)]
    keras.Sequential([keras.Input((4,)), *layers]).save(tmp_path / "model.keras")
    made, init = [], keras.Layer.__init__

    def counting(layer, *args, **kwargs):
        made.append(type(layer))
        init(layer, *args, **kwargs)

    monkeypatch.setattr(keras.Layer, "__init__", counting)
    assert tb_onnx_names.export(tmp_path / "model.keras", tmp_path / "model.onnx").mapping["verification"]["reference"]
    assert made.count(keras.Layer) < len(layers)
