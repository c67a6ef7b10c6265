"""Traces the core of the attention in keras-hub's language models as one `KerasAttention` op.

keras-hub is no dependency, so its layers are known by the names of their classes. One that looks different from what is
expected here is traced op by op, as any other layer is.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.composites import (
    Composites,
    as_boolean,
    have_fixed_heads,
    softmax_zeroes_masked,
)
from tb_onnx_names.sources.keras.patches.definitions import Composite
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original, overridden

_WINDOW_SWITCHES = {
    "LlamaAttention": None,
    "CachedMistralAttention": None,
    "CachedMixtralAttention": None,
    "Phi3Attention": None,
    "QwenAttention": "use_sliding_window_attention",
    "Qwen3Attention": "sliding_window_size",
    "CachedGemmaAttention": "use_sliding_window_attention",
    "CachedGemma3Attention": "use_sliding_window_attention",
}
"""Each class, with the attribute that makes its `_compute_attention` narrow the mask to a sliding window."""
_OTHER_PARAMETERS = {"attention_mask", "training", "cache_update_index"}


def watch(hooks: Hooks, composites: Composites) -> None:
    if "keras_hub" in sys.modules:
        hooks.add("keras.layers.Layer.__call__", partial(_call_layer, composites))


def _call_layer(composites: Composites, call: Original, layer: Layer, /, *args: Any, **kwargs: Any) -> Any:
    kind = type(layer)
    is_known = kind.__name__ in _WINDOW_SWITCHES and kind.__module__.startswith("keras_hub.")
    if not is_known or not hasattr(kind, "_compute_attention"):
        return call(layer, *args, **kwargs)

    @tf.autograph.experimental.do_not_convert
    def attend(*args: Any, **kwargs: Any) -> tf.Tensor:
        return _attention(composites, partial(kind._compute_attention, layer), layer, *args, **kwargs)

    with overridden(layer, _compute_attention=attend):
        return call(layer, *args, **kwargs)


def _attention(
    composites: Composites, attend: Callable[..., tf.Tensor], layer: Layer, *args: Any, **kwargs: Any
) -> Any:
    given = inspect.signature(attend).bind(*args, **kwargs).arguments
    query, key, value = list(given.values())[:3]
    mask, scale = given.get("attention_mask"), _scale_of(layer)
    if (
        scale is None
        or given.get("training")
        or not _OTHER_PARAMETERS.issuperset(list(given)[3:])
        # Releases of ONNX Runtime disagree on whether the cap comes before the mask.
        or getattr(layer, "logit_soft_cap", None) is not None
        or not have_fixed_heads(query, key, value)
        or mask is None
        or mask.shape.rank != 3
        or mask.dtype.is_floating
    ):
        return attend(*args, **kwargs)
    switch = _WINDOW_SWITCHES[type(layer).__name__]
    without_window = {switch: None} if switch else {}
    if switch and getattr(layer, switch, None):
        index = given.get("cache_update_index")
        mask = layer._mask_sliding_window(mask, cache_update_index=0 if index is None else index)

    def compute(*tensors: tf.Tensor) -> list[tf.Tensor]:
        with overridden(layer, **without_window):
            return [attend(*tensors)]

    attrs = {"scale": scale, "causal": False, "zero_masked": softmax_zeroes_masked()}
    composite = Composite("KerasAttention", attrs, compute, [query, key, value, as_boolean(mask)], layer=layer)
    return composites.add(composite, value.dtype, [[*query.shape[:3], value.shape[3]]])[0]


def _scale_of(layer: Layer) -> float | None:
    """What the scores are multiplied by."""
    if hasattr(layer, "_inv_norm_factor"):
        return float(layer._inv_norm_factor)
    if hasattr(layer, "query_head_dim_normalize"):
        size = layer.head_dim if layer.query_head_dim_normalize else layer.hidden_dim // layer.num_query_heads
        return size**-0.5
    return None
