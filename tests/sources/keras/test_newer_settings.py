import json

import keras
import pytest

from tb_onnx_names.sources.keras import newer_settings
from tests.support.contract import assert_exports
from tests.support.keras_models import chain, floats, refusal, results


@pytest.fixture
def saved_later(tmp_path, monkeypatch):
    """Stores a model whose `Dense` has a setting that this Keras does not know."""
    monkeypatch.setitem(newer_settings._UNUSED_AT, "novelty", False)

    def store(value):
        model = chain(keras, keras.layers.Dense(2, name="head"))
        tree = json.loads(model.to_json())
        tree["config"]["layers"][-1]["config"]["novelty"] = value
        (tmp_path / "model.json").write_text(json.dumps(tree))
        model.save_weights(tmp_path / "model.weights.h5")
        return model, tmp_path / "model.json", {"weights": tmp_path / "model.weights.h5"}

    return store


def test_a_later_setting_that_is_not_in_use_is_left_out(saved_later, tmp_path):
    (model, source, options), data = saved_later(False), floats(3, 4)
    assert_exports(source, [data], results(model, data), tmp_path, **options)


def test_a_later_setting_that_is_in_use_is_refused_by_name(saved_later, tmp_path):
    _, source, options = saved_later(True)
    assert "Layer 'head' has the setting 'novelty'" in refusal(source, tmp_path, **options)
