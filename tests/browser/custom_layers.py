"""A user's own layers, which TensorBoard is given with `--onnx_names_import`."""

import keras
import tensorflow as tf


class Bessel(keras.layers.Layer):
    """`custom_lowerings.py` converts its op, to something else."""

    def call(self, x):
        return tf.math.bessel_i0e(x)


class Zeta(keras.layers.Layer):
    """Its op has no conversion."""

    def call(self, x):
        return tf.math.zeta(tf.abs(x) + 2, 1.0)


class Gate(keras.layers.Layer):
    """`custom_lowerings.py` takes its time over its op, which here adds zero."""

    def call(self, x):
        return x + tf.math.bessel_i1e(x - x)
