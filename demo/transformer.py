"""A transformer block that tags tokens. Sums are named `Add` layers, since a bare `x + y` lies in no scope."""

import sys

import keras
import numpy as np
from keras import layers

WIDTH = 16


def encoder_block(name: str) -> keras.Model:
    states = keras.Input((None, WIDTH), name="states")
    attended = layers.MultiHeadAttention(num_heads=2, key_dim=8, name="attention")(states, states)
    x = layers.Add(name="attention_residual")([states, attended])
    x = layers.LayerNormalization(name="attention_norm")(x)
    expanded = layers.Dense(2 * WIDTH, activation="gelu", name="expand")(x)
    x = layers.Add(name="feed_forward_residual")([x, layers.Dense(WIDTH, name="project")(expanded)])
    return keras.Model(states, layers.LayerNormalization(name="feed_forward_norm")(x), name=name)


def train(logdir: str) -> None:
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = encoder_block("encoder")(layers.Embedding(50, WIDTH, name="words")(tokens))
    model = keras.Model(tokens, layers.Dense(4, activation="softmax", name="tags")(x), name="tagger")

    sentences = np.random.default_rng(0).integers(50, size=(256, 12), dtype="int32")
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    callbacks = [keras.callbacks.TensorBoard(logdir), keras.callbacks.ModelCheckpoint(f"{logdir}/model.keras")]
    model.fit(sentences, sentences % 4, epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)


if __name__ == "__main__":
    train(sys.argv[1])
