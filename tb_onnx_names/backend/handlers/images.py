"""Decoding of image files."""

import tensorflow as tf

from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles


@handles("ImageDecoder")
def decode_image(node: HandlerNode) -> tf.Tensor:
    """TensorFlow reads JPEG, PNG, BMP, GIF and WebP. Any other format fails when the node runs."""
    each_byte = tf.constant([bytes([byte]) for byte in range(256)])
    data = tf.strings.reduce_join(tf.gather(each_byte, tf.cast(node.tensor(0), tf.int32)))
    rgb = tf.cond(
        tf.io.is_jpeg(data),
        lambda: tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE"),
        lambda: tf.io.decode_image(data, 3, expand_animations=False),
    )
    rgb.set_shape([None, None, 3])
    return node.choice("pixel_format", {"RGB": tf.convert_to_tensor, "BGR": _reversed, "Grayscale": _gray})(rgb)


def _reversed(rgb: tf.Tensor) -> tf.Tensor:
    return tf.reverse(rgb, [2])


def _gray(rgb: tf.Tensor) -> tf.Tensor:
    """ITU-R 601 luma, in libjpeg's fixed point."""
    luma = tf.reduce_sum(tf.cast(rgb, tf.int32) * [19595, 38470, 7471], 2, keepdims=True)
    return tf.cast((luma + (1 << 15)) // (1 << 16), tf.uint8)
