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


class Autoencoder(keras.Model):
    """It has two sub-models and a method of its own."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.encoder = keras.Sequential(
            [keras.Input((4,), name="x"), keras.layers.Dense(2, name="code")], name="encoder"
        )
        self.decoder = keras.Sequential([keras.Input((2,)), keras.layers.Dense(4, name="logits")], name="decoder")

    def call(self, x):
        return self.decoder(self.encoder(x))

    def generate(self, code):
        return self.decoder(keras.ops.tanh(code))


class Standardized(keras.Model):
    """Only its `predict` scales the input."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.head = keras.layers.Dense(2, name="head")

    def call(self, x):
        return self.head(x)

    def predict_step(self, data):
        return self(data / 255, training=False)
