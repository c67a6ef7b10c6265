"""The model of unnamed.py, with names. Those of the first and last layer become the ONNX input and output."""

import sys

import keras
import numpy as np


def train(logdir: str) -> None:
    model = keras.Sequential(
        [
            keras.Input((10,), name="input_feature"),
            keras.layers.Dense(32, activation="relu", name="hidden_layer"),
            keras.layers.Dropout(0.1, name="hidden_dropout"),
            keras.layers.Dense(1, activation="sigmoid", name="output_score"),
        ],
        name="scorer",
    )

    features = np.random.default_rng(0).normal(size=(512, 10)).astype("float32")
    scores = (features[:, :3].sum(axis=1) > 0).astype("float32")
    model.compile("adam", "binary_crossentropy")
    callbacks = [
        keras.callbacks.TensorBoard(logdir),
        # With the epoch in their names, the newest checkpoint is found however the folder is copied.
        keras.callbacks.ModelCheckpoint(f"{logdir}/checkpoints/epoch-{{epoch}}.keras"),
    ]
    model.fit(features, scores, epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
