"""Small Keras models whose weights are far from their initial values, so that a wrong one shows."""

import keras
import numpy as np
from keras import layers


def shake(model, seed=0):
    """Moves biases and batch-norm statistics off 0 and 1."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if "variance" in weight.name or "gamma" in weight.name:
            weight.assign(random.uniform(0.5, 1.5, weight.shape))
        elif len(weight.shape) == 1 or "bias" in weight.name:
            weight.assign(random.normal(0, 0.3, weight.shape))
    return model


def chain(shape, *steps):
    x = inputs = keras.Input(shape, name="x")
    for step in steps:
        x = step(x)
    return shake(keras.Model(inputs, x, name="net"))


def cnn(size=8):
    return chain(
        (size, size, 3),
        layers.Conv2D(4, 3, padding="same", name="conv"),
        layers.BatchNormalization(name="bn"),
        layers.ReLU(name="relu"),
        layers.Dropout(0.5, name="drop"),
        layers.Conv2D(4, 3, padding="same", activation="tanh", name="second"),
        layers.GlobalAveragePooling2D(name="pool"),
        layers.Dense(5, name="hidden"),
        layers.Dense(2, name="scores"),
    )


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def value_of(model, layer, x):
    return np.asarray(keras.Model(model.input, model.get_layer(layer).output)(x, training=False))
