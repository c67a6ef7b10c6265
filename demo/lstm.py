"""A forecaster for series of any length. Each recurrent layer becomes one ONNX `LSTM` node in its own scope."""

import sys

import keras
import numpy as np


def train(logdir: str) -> None:
    series = keras.Input((None, 1), name="series")
    x = keras.layers.LSTM(16, return_sequences=True, name="encoder")(series)
    x = keras.layers.LSTM(8, name="summary")(x)
    model = keras.Model(series, keras.layers.Dense(1, name="forecast")(x), name="forecaster")

    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, size=(256, 1, 1))
    waves = np.sin(phases + 0.4 * np.arange(13)[:, None]).astype("float32")
    model.compile(keras.optimizers.Adam(0.01), "mse")
    callbacks = [keras.callbacks.TensorBoard(logdir), keras.callbacks.ModelCheckpoint(f"{logdir}/model.keras")]
    model.fit(waves[:, :-1], waves[:, -1], epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
