import tb_onnx_names
from tb_onnx_names.sources.keras.patches.definitions import Definitions
from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, chain, floats, results


@both_generations
def test_layers_share_a_trace_only_where_they_compute_alike(k, tmp_path, monkeypatch):
    traced, trace = [], Definitions._traced
    monkeypatch.setattr(Definitions, "_traced", lambda *given: traced.append(given[2].scope) or trace(*given))
    settings = {"a": {}, "b": {}, "loose": {"epsilon": 0.5}, "bare": {"center": False}, "c": {}}
    layers = [k.layers.LayerNormalization(name=name, **each) for name, each in settings.items()]
    model, x = chain(k, *layers, k.layers.Dense(3), k.layers.LayerNormalization(name="narrow")), floats(2, 4)
    # Below opset 17 the file is made of the definitions themselves.
    onnx, _ = assert_exports(model, [x], results(model, x), tmp_path, opset=16)
    assert traced == ["a", "loose", "bare", "narrow"]
    assert any(node.name.startswith("c/") for node in onnx.graph.node)
    tb_onnx_names.log_model(model, tmp_path / "run")
    assert_exports(tmp_path / "run", [x], results(model, x), tmp_path)
