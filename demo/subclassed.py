"""A subclassed model, for which Keras logs no graph. `tb_onnx_names.Callback` makes it exportable without its code."""

import sys
from typing import Any

import keras
import numpy as np

import tb_onnx_names


class Gate(keras.layers.Layer):
    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.value = keras.layers.Dense(units, name="value")
        self.switch = keras.layers.Dense(units, activation="sigmoid", name="switch")

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.value.build(input_shape)
        self.switch.build(input_shape)

    def call(self, features: Any) -> Any:
        return self.value(features) * self.switch(features)


class Pricer(keras.Model):
    def __init__(self) -> None:
        super().__init__(name="pricer")
        self.gate = Gate(16, name="gate")
        self.price = keras.layers.Dense(1, name="price")

    def call(self, features: Any) -> Any:  # the argument's name becomes the input's
        return self.price(self.gate(features))


def train(logdir: str) -> None:
    features = np.random.default_rng(0).normal(size=(512, 6)).astype("float32")
    prices = features[:, :1] * (features[:, 1:2] > 0)
    model = Pricer()
    model.compile("adam", "mse")
    callbacks = [keras.callbacks.TensorBoard(logdir), tb_onnx_names.Callback(logdir)]
    model.fit(features, prices, epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
