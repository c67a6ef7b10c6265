"""Layers whose trace fails, or differs from what they compute eagerly at inference."""

from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original
from tb_onnx_names.sources.keras.patches.table import private

_ACROSS_THE_BATCH = (keras.layers.Lambda, keras.layers.MelSpectrogram)
"""These may let one sample's result depend on the others."""


def while_tracing(hooks: Hooks) -> None:
    hooks.add("keras.layers.TimeDistributed.call", _time_distributed)
    hooks.add("keras.src.utils.numerical_utils.encode_categorical_inputs", _encode)
    hooks.add("keras.src.ops.adaptive_average_pool", partial(_adaptive_pool, keras.ops.average_pool, tf.reduce_mean))
    hooks.add("keras.src.ops.adaptive_max_pool", partial(_adaptive_pool, keras.ops.max_pool, tf.reduce_max))
    hooks.add("keras.src.ops.image.resize", _resize)
    hooks.add("keras.ops.image.resize", _resize)
    hooks.add("keras.layers.RandomCrop.get_random_transformation", _crop_offsets)
    hooks.add("keras.layers.CenterCrop._center_crop", _center_crop)
    hooks.add("keras.layers.Flatten.call", _flatten)
    hooks.add("tf_keras.layers.RandomCrop.call", _random_crop)


def while_building(hooks: Hooks) -> None:
    hooks.add("tf_keras.layers.Layer.build_from_config", _build_from_shapes)


def _build_from_shapes(build: Original, layer: Layer, config: dict[str, Any]) -> None:
    """JSON turns a shape into a list. tf-keras 2.18 hands that on, and a recurrent layer takes it for several."""
    if config.get("input_shape") is not None:
        as_shapes = private("tf_keras.src.utils.tf_utils.convert_shapes")
        config = config | {"input_shape": as_shapes(config["input_shape"], to_tuples=False)}
    build(layer, config)


def _time_distributed(call: Original, layer: Layer, inputs: tf.Tensor, training: Any = None, mask: Any = None) -> Any:
    """With a free length, Keras takes as many steps as the batch has rows. With a fixed one, it repeats the layer."""
    inner = layer.layer

    def step(x: tf.Tensor, mask: Any = None) -> tf.Tensor:
        keywords = {}
        if inner._call_has_training_arg:
            keywords["training"] = training
        if inner._call_has_mask_arg and mask is not None:
            keywords["mask"] = mask
        return inner.call(x, **keywords)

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


def _treats_rows_alone(layer: Layer) -> bool:
    return all(
        generations.is_builtin(type(each))
        and not isinstance(each, _ACROSS_THE_BATCH)
        and not getattr(each, "stateful", False)
        and all(isinstance(operation, keras.Layer) for operation in getattr(each, "operations", ()))
        for each in generations.all_layers(layer)
    )


def _encode(encode: Original, inputs: tf.Tensor, output_mode: str, depth: int, dtype: Any, **rest: Any) -> Any:
    """Always dense. Keras drops a last axis of size 1 before a one-hot encoding, and cannot test a free one."""
    if output_mode == "one_hot" and _has_free_last_axis(inputs):
        return keras.ops.one_hot(inputs, depth, dtype=dtype)
    return encode(inputs, output_mode, depth, dtype, **rest | {"sparse": False})


def _has_free_last_axis(x: object) -> bool:
    """The batch axis does not count."""
    return isinstance(x, tf.Tensor) and x.shape[1:][-1:].as_list() == [None]


def _adaptive_pool(
    pool: Original, reduce: Original, adaptive: Original, x: tf.Tensor, output_size: Any, data_format: str
) -> Any:
    """Keras also pools with a window one too long, which does not trace where an axis is pooled whole."""
    axes = range(x.shape.rank)[slice(2, None) if data_format == "channels_first" else slice(1, -1)]
    wanted = dict(zip(axes, [output_size] * len(axes) if isinstance(output_size, int) else output_size, strict=True))
    if whole := [axis for axis in axes if wanted[axis] == 1]:
        if len(whole) < len(axes):
            x = adaptive(x, tuple(x.shape[axis] if axis in whole else wanted[axis] for axis in axes), data_format)
        return reduce(x, whole, keepdims=True)
    if all(x.shape[axis] and x.shape[axis] % wanted[axis] == 0 for axis in axes):
        return pool(x, [x.shape[axis] // wanted[axis] for axis in axes], data_format=data_format)
    return adaptive(x, output_size, data_format)


def _resize(resize: Original, images: tf.Tensor, size: Any, *args: Any, **kwargs: Any) -> Any:
    """Some releases ask whether the size is positive, which a size that is computed cannot answer."""
    if isinstance(images, tf.Tensor) and any(map(tf.is_symbolic_tensor, tf.nest.flatten(size))):
        return private("keras.src.ops.image._resize")(images, (size[0], size[1]), *args, **kwargs)
    return resize(images, size, *args, **kwargs)


def _center_crop(crop: Original, layer: Layer, x: tf.Tensor, interpolation: str = "bilinear") -> Any:
    """An image that is smaller than the crop is resized. Keras's trace takes a free size to be large enough."""
    sides = slice(-2, None) if layer.data_format == "channels_first" else slice(-3, -1)
    if x.shape[sides].is_fully_defined():
        return crop(layer, x, interpolation)
    size, shape = [layer.height, layer.width], x.shape.as_list()
    shape[sides] = size
    cropped = tf.cond(
        tf.reduce_all(tf.shape(x)[sides] >= size),
        lambda: crop(layer, x, interpolation),
        lambda: tf.cast(keras.preprocessing.image.smart_resize(x, size, interpolation, layer.data_format), x.dtype),
    )
    return tf.ensure_shape(cropped, shape)


def _flatten(call: Original, layer: Layer, inputs: tf.Tensor) -> tf.Tensor:
    """Keras writes -1 for each free size, and a reshape takes only one."""
    if inputs.shape[0] is not None or inputs.shape[1:].is_fully_defined():
        return call(layer, inputs)
    if layer.data_format == "channels_first":
        inputs = keras.ops.moveaxis(inputs, 1, -1)
    return tf.reshape(inputs, [tf.shape(inputs)[0], -1])


def _crop_offsets(draw: Original, layer: Layer, data: Any, training: Any = True, **rest: Any) -> Any:
    """Inference does not use them, and they do not trace with free sizes."""
    return None if training is False else draw(layer, data, training=training, **rest)


def _random_crop(call: Original, layer: Layer, inputs: tf.Tensor, training: Any = True) -> Any:
    """Keras 2 traces its random branch even where `training` is false."""
    if training is not False:
        return call(layer, inputs, training=training)
    resize = generations.package(2).preprocessing.image.smart_resize
    return tf.cast(resize(tf.cast(inputs, layer.compute_dtype), [layer.height, layer.width]), layer.compute_dtype)
