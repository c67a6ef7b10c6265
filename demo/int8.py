"""A network that is wide enough to gain from int8. Its run holds a sample, on which an export can calibrate."""

import sys

import keras
import numpy as np
from keras import layers

import tb_onnx_names


def stripes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy images of stripes, and which of four directions each has."""
    random = np.random.default_rng(0)
    directions = random.integers(4, size=count)
    angles = directions[:, None, None] * np.pi / 4
    rows, columns = np.mgrid[:16, :16]
    waves = np.sin(rows * np.sin(angles) + columns * np.cos(angles) + random.uniform(0, 2 * np.pi, angles.shape))
    return (waves + random.normal(size=waves.shape))[..., None].astype("float32"), directions


def train(logdir: str) -> None:
    image = keras.Input((16, 16, 1), name="image")
    x = layers.Conv2D(32, 3, strides=2, padding="same", activation="relu", name="conv1")(image)
    x = layers.Conv2D(64, 3, padding="same", activation="relu", name="conv2")(x)
    x = layers.Conv2D(64, 3, padding="same", activation="relu", name="conv3")(x)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    model = keras.Model(image, layers.Dense(4, activation="softmax", name="direction")(x), name="stripes")

    images, directions = stripes(512)
    model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy", metrics=["accuracy"])
    callbacks = [keras.callbacks.TensorBoard(logdir), tb_onnx_names.Callback(logdir, keep=1, sample=images[:256])]
    model.fit(images, directions, epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
