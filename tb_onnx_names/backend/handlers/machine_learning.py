"""The lookups and scalings of `ai.onnx.ml`."""

from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.handlers.text import positions_in
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue

DOMAIN = "ai.onnx.ml"
_LISTS = {"strings": object, "int64s": np.int64, "floats": np.float32}
_DEFAULTS = {"O": ("default_string", "_Unused"), "i": ("default_int64", -1), "f": ("default_float", -0.0)}


def _listed(node: HandlerNode, prefix: str) -> np.ndarray:
    if tensor := node.attrs.get(f"{prefix}_tensor"):
        return tensor.constant
    (suffix,) = (suffix for suffix in _LISTS if f"{prefix}_{suffix}" in node.attrs)
    return np.array(node.attrs[f"{prefix}_{suffix}"], _LISTS[suffix])


def _look_up(node: HandlerNode, keys: np.ndarray, values: np.ndarray) -> ImportedValue:
    """Of keys that repeat, the last counts."""
    x = node.value(0)
    given = node.attrs.get("default_tensor")
    default = given.item() if given else node.attrs.get(*_DEFAULTS[values.dtype.kind])
    tensor: Any = x.held()
    if x.dtype.is_floating:
        # By their bits, so that NaN finds NaN. Adding 0 gives both zeros the same bits.
        keys = np.where(np.isnan(keys), np.nan, keys.astype(np.float64) + 0.0).view(np.int64)
        tensor = tf.cast(tensor, tf.float64)
        one_zero = tf.where(tf.equal(tensor, 0), np.float64(0), tensor)
        tensor = tf.bitcast(tf.where(tf.math.is_nan(tensor), np.float64("nan"), one_zero), tf.int64)
    table = dict(zip(keys.tolist(), values.tolist(), strict=True))
    results = tf.constant([*table.values(), default], tf.as_dtype(values.dtype))
    return x.like(tf.gather(results, positions_in(list(table), tensor)))


@handles("LabelEncoder", domain=DOMAIN, since=2)
def label_encoder(node: HandlerNode) -> ImportedValue:
    return _look_up(node, _listed(node, "keys"), _listed(node, "values"))


@handles("LabelEncoder", "CategoryMapper", domain=DOMAIN)
def between_strings_and_numbers(node: HandlerNode) -> ImportedValue:
    strings = np.array(node.attrs.get("classes_strings") or node.attrs["cats_strings"], object)
    numbers = np.array(node.attrs.get("cats_int64s", range(len(strings))), np.int64)
    return _look_up(node, *((strings, numbers) if node.value(0).dtype == tf.string else (numbers, strings)))


@handles("ArrayFeatureExtractor", domain=DOMAIN)
def array_feature_extractor(node: HandlerNode) -> tf.Tensor:
    y = tf.gather(node.tensor(0), tf.reshape(node.tensor(1), [-1]), axis=-1)
    return y[None] if node.value(0).rank == 1 else y


@handles("Binarizer", domain=DOMAIN)
def binarizer(node: HandlerNode) -> tf.Tensor:
    x = node.tensor(0)
    return tf.cast(tf.cast(x, tf.float64) > node.attrs["threshold"], x.dtype)


@handles("Scaler", domain=DOMAIN)
def scaler(node: HandlerNode) -> tf.Tensor:
    return (tf.cast(node.tensor(0), tf.float32) - node.attrs["offset"]) * node.attrs["scale"]
