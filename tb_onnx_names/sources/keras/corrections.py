"""Keras 3 layers whose trace with a free size fails, or differs from what they compute eagerly."""

from typing import Any

import keras
import tensorflow as tf
from keras.src.utils import numerical_utils

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.hooks import Hooks

_ACROSS_THE_BATCH = (keras.layers.Lambda, keras.layers.MelSpectrogram)
"""These may let one sample's result depend on the others."""


def while_tracing(hooks: Hooks) -> None:
    hooks.add(keras.layers.TimeDistributed, "call", _time_distributed)
    hooks.add(numerical_utils, "encode_categorical_inputs", _encode)


def _time_distributed(call: Any, layer: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    """With a free length, Keras takes as many steps as the batch has rows. With a fixed one, it repeats the layer."""
    inner = layer.layer

    def step(x: tf.Tensor, mask: Any = None) -> tf.Tensor:
        given = {"training": training} if inner._call_has_training_arg else {}
        return inner.call(x, **given, **({"mask": mask} if inner._call_has_mask_arg and mask is not None else {}))

    tensors = [inputs] if mask is None else [inputs, mask]
    if _treats_rows_alone(inner):
        y = step(*(tf.reshape(x, [-1, *keras.ops.shape(x)[2:]]) for x in tensors))
        batch, length = keras.ops.shape(inputs)[:2]
        return tf.reshape(y, [batch, length, *keras.ops.shape(y)[1:]])
    if inputs.shape[1] is not None:
        return call(layer, inputs, training=training, mask=mask)
    by_time = [keras.ops.swapaxes(x, 0, 1) for x in tensors]
    dtype = inner.compute_output_spec(keras.KerasTensor((None, *inputs.shape[2:]), inputs.dtype.name)).dtype
    return keras.ops.swapaxes(tf.map_fn(lambda each: step(*each), by_time, fn_output_signature=dtype), 0, 1)


def _treats_rows_alone(layer: Any) -> bool:
    return all(
        generations.is_builtin(type(each))
        and not isinstance(each, _ACROSS_THE_BATCH)
        and not getattr(each, "stateful", False)
        and all(isinstance(operation, keras.Layer) for operation in getattr(each, "operations", ()))
        for each in layer._flatten_layers()
    )


def _encode(encode: Any, inputs: Any, output_mode: str, depth: int, dtype: Any, **rest: Any) -> Any:
    """Keras drops a last axis of size 1 before a one-hot encoding, and cannot test a free one. That one is kept."""
    if output_mode == "one_hot" and isinstance(inputs, tf.Tensor) and inputs.shape[1:][-1:].as_list() == [None]:
        return keras.ops.one_hot(inputs, depth, dtype=dtype, sparse=rest.get("sparse", False))
    return encode(inputs, output_mode, depth, dtype, **rest)
