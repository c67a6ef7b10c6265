"""A model with no names. It exports, but its callers must feed `input_layer` and read `dense_1`. Compare named.py."""

import sys

import keras
import numpy as np


def train(logdir: str) -> None:
    model = keras.Sequential(
        [
            keras.Input((10,)),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.Dropout(0.1),
            keras.layers.Dense(1, activation="sigmoid"),
        ]
    )

    features = np.random.default_rng(0).normal(size=(512, 10)).astype("float32")
    scores = (features[:, :3].sum(axis=1) > 0).astype("float32")
    model.compile("adam", "binary_crossentropy")
    callbacks = [
        keras.callbacks.TensorBoard(logdir),
        keras.callbacks.ModelCheckpoint(f"{logdir}/model.weights.h5", save_weights_only=True),
    ]
    model.fit(features, scores, epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
