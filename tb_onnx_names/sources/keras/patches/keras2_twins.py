"""Finds the twins of a Keras 2 model as it is built, and spares most layers a trace.

Keras 2 traces each layer to learn the shape of its result. A twin has the result of the first of its family, and the
commonest layers can be asked for theirs. A configuration may not record the shapes of a layer's weights, so twins are
found at their first call: they have equal settings, and arguments of equal types and shapes.
"""

import json
from typing import Any

import tensorflow as tf

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original
from tb_onnx_names.sources.keras.patches.shortcuts import PLAIN
from tb_onnx_names.sources.keras.patches.table import private
from tb_onnx_names.sources.keras.patches.twins import set_family

_KNOW_THEIR_SHAPE = frozenset({"Conv2D", "DepthwiseConv2D", "BatchNormalization"})
_KNOW_FIXED_SHAPES = frozenset(
    {"Activation", "ReLU", "Add", "Multiply", "Concatenate", "Dropout", "ZeroPadding2D", "GlobalAveragePooling2D"}
)
"""Where a size other than the batch is free, a trace of these may tell more than they do."""


def find_equal_layers(hooks: Hooks) -> None:
    families = _Families()
    hooks.add("tf_keras.src.layers.deserialize", families.deserialize)
    hooks.add("tf_keras.layers.Layer._infer_output_signature", families.result)


class _Families:
    """The twins of one model."""

    def __init__(self) -> None:
        self._settings: dict[Layer, str] = {}
        """Of each simple layer that was not called yet."""
        self._families: dict[tuple[object, ...], tuple[int, tf.TensorSpec]] = {}
        """The number and the result of each family, by its settings and arguments."""

    def deserialize(self, deserialize: Original, config: Any, *args: Any, **kwargs: Any) -> Any:
        is_in_a_graph = type(config) is dict and "inbound_nodes" in config and "layers" not in config["config"]
        if not is_in_a_graph:
            return deserialize(config, *args, **kwargs)
        settings = json.dumps([config["config"] | {"name": None}, config.get("build_config")], default=id)
        layer = deserialize(config, *args, **kwargs)
        if _is_simple(layer):
            self._settings[layer] = settings
        return layer

    def result(self, by_tracing: Original, layer: Layer, inputs: Any, args: Any, kwargs: Any, masks: Any) -> Any:
        settings, arguments = self._settings.pop(layer, None), _described(inputs, args, kwargs)
        if arguments is None or masks is not None:
            return by_tracing(layer, inputs, args, kwargs, masks)
        key = type(layer), settings, arguments
        if key in self._families:
            number, spec = self._families[key]
            set_family(layer, number)
            _build(layer, inputs)
            return _symbolic()(spec)
        if _knows_its_shape(layer, inputs):
            _build(layer, inputs)
            shapes = [each.shape for each in inputs] if type(inputs) is list else inputs.shape
            result = _symbolic()(tf.TensorSpec(layer.compute_output_shape(shapes), layer.compute_dtype))
        else:
            result = by_tracing(layer, inputs, args, kwargs, masks)
        if settings and _is_plain(result) and not generations.sublayers(layer):
            set_family(layer, len(self._families))
            self._families[key] = len(self._families), result.type_spec
        return result


def _is_simple(layer: Layer) -> bool:
    """Whether its settings and variables are all that it computes with. `adapt` leaves state in other places."""
    return generations.is_builtin(type(layer)) and not hasattr(layer, "adapt") and not generations.is_a(layer, "Lambda")


def _knows_its_shape(layer: Layer, inputs: Any) -> bool:
    tensors = inputs if type(inputs) is list else [inputs]
    code = type(layer), getattr(layer, "activation", type(layer))
    if not all(map(generations.is_builtin, code)) or generations.sublayers(layer):
        return False
    if not all(_is_plain(each) and each.shape.rank and each.dtype == layer.compute_dtype for each in tensors):
        return False
    if type(layer).__name__ in _KNOW_FIXED_SHAPES:
        rank = tensors[0].shape.rank
        return all(_frees_only_the_batch(each.shape) and each.shape.rank == rank for each in tensors)
    return type(layer).__name__ in _KNOW_THEIR_SHAPE


def _frees_only_the_batch(shape: tf.TensorShape) -> bool:
    batch, *sizes = shape.as_list()
    return batch is None and None not in sizes


def _build(layer: Layer, inputs: Any) -> None:
    with tf.name_scope(layer._name_scope()):
        layer._maybe_build(inputs)


def _described(inputs: Any, args: Any, kwargs: Any) -> str | None:
    """The arguments of a call, with the type and shape of each tensor. None if that would not tell them apart."""
    if not all(type(leaf) in PLAIN or _is_plain(leaf) for leaf in tf.nest.flatten([inputs, args, kwargs])):
        return None
    return json.dumps([inputs, args, kwargs], default=lambda tensor: {tensor.dtype.name: str(tensor.shape)})


def _is_plain(tensor: Any) -> bool:
    """Whether it is a dense symbolic tensor with no mask. Keras also tracks the values of integers, for shapes."""
    return type(tensor) is _symbolic() and tensor.dtype.is_floating and getattr(tensor, "_keras_mask", None) is None


def _symbolic() -> Any:
    return private("tf_keras.src.engine.keras_tensor.KerasTensor")
