"""keras-hub does not run on the newest Keras, so a layer of the same form stands in for its attention here.

scripts/check_hub_models.py exports the real ones.
"""

import sys
import types

import keras
import numpy as np
import pytest
from keras import ops

from tests.support.contract import assert_exports, node_types
from tests.support.keras_models import floats


class CachedGemmaAttention(keras.layers.Layer):
    __module__ = "keras_hub.stand_in"

    def __init__(self, key_heads, window=False, cap=None):
        super().__init__(name="attention")
        self.key_heads, self.use_sliding_window_attention, self.logit_soft_cap = key_heads, window, cap
        self.query_head_dim_normalize, self.hidden_dim, self.num_query_heads = False, 20, 4
        self.softmax = keras.layers.Softmax()

    def call(self, x, mask_of_keys):
        key = x[:, :, : self.key_heads]
        return self._compute_attention(x, key, ops.tanh(key), mask_of_keys)

    def _mask_sliding_window(self, allowed, cache_update_index):
        positions = ops.arange(ops.shape(allowed)[1])
        return ops.logical_and(allowed, ops.abs(positions[:, None] - positions) < 2)

    def _compute_attention(self, q, k, v, attention_mask):
        if self.use_sliding_window_attention:
            attention_mask = self._mask_sliding_window(attention_mask, 0)
        k, v = (ops.repeat(each, 4 // self.key_heads, 2) for each in (k, v))
        scores = ops.einsum("bqhd,bkhd->bhqk", q, k) / 5**0.5
        if self.logit_soft_cap:
            scores = ops.tanh(scores / self.logit_soft_cap) * self.logit_soft_cap
        return ops.einsum("bhqk,bkhd->bqhd", self.softmax(scores, mask=attention_mask[:, None]), v)


@pytest.mark.parametrize(
    ("settings", "opset", "is_one_node"),
    [
        ({"key_heads": 2}, 23, True),
        ({"key_heads": 1, "window": True}, 23, True),
        ({"key_heads": 2, "window": True}, 18, False),
        ({"key_heads": 4, "cap": 2.0}, 23, False),
    ],
)
def test_grouped_attention_with_a_scale_of_its_own(settings, opset, is_one_node, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", types.ModuleType("keras_hub"))
    inputs = [keras.Input((None, 4, 8), name="x"), keras.Input((None, None), dtype="int32", name="allowed")]
    model = keras.Model(inputs, CachedGemmaAttention(**settings)(*inputs))
    allowed = np.tril(np.ones((2, 5, 5), "int32"))
    allowed[1, :, :2] = 0  # The first two queries of this row see no key.
    feeds = [floats(2, 5, 4, 8), allowed]
    onnx, _ = assert_exports(model, feeds, [model(feeds)], tmp_path, opset=opset, sample=feeds)
    assert ("Attention" in node_types(onnx)) is is_one_node
