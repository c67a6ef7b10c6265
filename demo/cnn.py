"""A convolutional network. Each block is a nested model, so its layers get paths such as `block1/conv`."""

import sys

import keras
import numpy as np
from keras import layers


def residual_block(channels: int, name: str) -> keras.Model:
    features = keras.Input((None, None, channels), name="features")
    x = layers.Conv2D(channels, 3, padding="same", use_bias=False, name="conv")(features)
    x = layers.BatchNormalization(momentum=0.8, name="bn")(x)
    x = layers.Add(name="shortcut")([features, x])
    return keras.Model(features, layers.ReLU(name="relu")(x), name=name)


def train(logdir: str) -> None:
    stem = keras.Sequential(
        [
            layers.Conv2D(8, 3, padding="same", use_bias=False, name="conv"),
            layers.BatchNormalization(momentum=0.8, name="bn"),
            layers.ReLU(name="relu"),
        ],
        name="stem",
    )
    image = keras.Input((16, 16, 3), name="image")
    x = residual_block(8, "block1")(stem(image))
    x = layers.MaxPooling2D(name="downsample")(x)
    x = residual_block(8, "block2")(x)
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    x = layers.Dropout(0.1, name="head_dropout")(x)
    model = keras.Model(image, layers.Dense(3, activation="softmax", name="probabilities")(x), name="color_classifier")

    random = np.random.default_rng(0)
    colors = random.integers(3, size=256)
    images = (random.random((256, 16, 16, 3)) + np.eye(3)[colors, None, None]).astype("float32") / 2
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"])
    callbacks = [keras.callbacks.TensorBoard(logdir), keras.callbacks.ModelCheckpoint(f"{logdir}/model.keras")]
    model.fit(images, colors, epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
