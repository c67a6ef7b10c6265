import keras
import numpy as np
import pytest
import tf_keras

from tests.support.contract import assert_exports, node_types
from tests.support.keras_models import both_generations, chain, floats, results, scrambled


@both_generations
@pytest.mark.parametrize("opset", [13, 18])
def test_layer_normalization_is_one_node_where_onnx_has_it(k, opset, tmp_path):
    variants = [{}, {"axis": [1, 2], "epsilon": 0.1}, {"scale": False}, {"center": False}, {"axis": 1}]
    model = chain(k, *(k.layers.LayerNormalization(**options) for options in variants), shape=(3, 4))
    data = floats(2, 3, 4)
    onnx, _ = assert_exports(model, [data], results(model, data), tmp_path, opset=opset)
    assert node_types(onnx).count("LayerNormalization") == (4 if opset >= 17 else 0)


@pytest.mark.parametrize("opset", [18, 23])
def test_rms_normalization_is_one_node_where_onnx_has_it(opset, tmp_path):
    model, data = chain(keras, keras.layers.RMSNormalization(), shape=(3, 4)), floats(2, 3, 4)
    onnx, _ = assert_exports(model, [data], results(model, data), tmp_path, opset=opset)
    assert ("RMSNormalization" in node_types(onnx)) == (opset >= 23)


@pytest.mark.parametrize(("k", "opset"), [(keras, 13), (keras, 23), (tf_keras, 18), (tf_keras, 23)])
def test_attention_with_every_kind_of_mask(k, opset, tmp_path):
    tokens, memory = k.Input((None,), dtype="int32"), k.Input((None, 4))
    padded = k.layers.Embedding(9, 4, mask_zero=True, name="embed")(tokens)
    attention = k.layers.MultiHeadAttention
    outputs = [
        attention(2, 3, value_dim=5, name="plain")(memory, memory),
        attention(2, 3, name="causal")(memory, memory, use_causal_mask=True),
        attention(2, 3, name="cross")(memory, padded),
        attention(2, 3, name="padded")(padded, padded, use_causal_mask=True),
        attention(2, 3, dropout=0.1, name="dropping")(padded, padded),
    ]
    if k is keras:
        outputs.append(keras.layers.GroupQueryAttention(3, 4, 2, name="grouped")(padded, memory))
    model = scrambled(k.Model([tokens, memory], outputs))
    feeds = [np.array([[1, 2, 0], [0, 3, 4], [0, 0, 0]], "int32"), floats(3, 5, 4)]
    onnx, mapping = assert_exports(model, feeds, results(model, *feeds), tmp_path, opset=opset)
    assert node_types(onnx).count("Attention") == (len(outputs) if opset >= 23 else 0)
    assert "Einsum" not in node_types(onnx)
    assert all(node["scope"] for node in mapping["nodes"])


@both_generations
def test_attention_that_returns_its_scores(k, tmp_path):
    x, data = k.Input((3, 4)), floats(2, 3, 4)
    model = scrambled(k.Model(x, k.layers.MultiHeadAttention(2, 3)(x, x, return_attention_scores=True)))
    assert_exports(model, [data], results(model, data), tmp_path, opset=23)


def test_mixed_precision(tmp_path):
    half, x = {"dtype": "mixed_float16"}, keras.Input((3, 4))
    y = keras.layers.LayerNormalization(**half)(keras.layers.MultiHeadAttention(2, 3, **half)(x, x))
    model = scrambled(keras.Model(x, keras.layers.Dense(2)(keras.layers.GRU(3, **half)(y))))
    data = floats(2, 3, 4)
    assert_exports(model, [data], results(model, data), tmp_path, tolerance=2e-2)
