"""Two inputs and two outputs behind a serving signature, whose keys become the names in the ONNX file."""

import sys

import keras
import numpy as np
import tensorflow as tf


def train(logdir: str) -> None:
    user = keras.Input((8,), name="user")
    item = keras.Input((8,), name="item")
    joined = keras.layers.Concatenate(name="join")([user, item])
    combined = keras.layers.Dense(32, activation="relu", name="combined_layer")(joined)
    rating = keras.layers.Dense(1, name="rating")(combined)
    class_probs = keras.layers.Dense(4, activation="softmax", name="class_probs")(combined)
    model = keras.Model([user, item], [rating, class_probs], name="recommender")

    users, items = np.random.default_rng(0).normal(size=(2, 512, 8)).astype("float32")
    targets = [(users * items).sum(axis=1), items[:, :4].argmax(axis=1)]
    model.compile("adam", ["mse", "sparse_categorical_crossentropy"])
    callbacks = [keras.callbacks.TensorBoard(logdir)]
    model.fit([users, items], targets, epochs=3, validation_split=0.2, callbacks=callbacks, verbose=0)

    def serve(user: tf.Tensor, item: tf.Tensor) -> dict[str, tf.Tensor]:
        rating, class_probs = model([user, item], training=False)
        return {"rating": rating, "class_probs": class_probs}

    archive = keras.export.ExportArchive()
    archive.track(model)
    signature = [tf.TensorSpec((None, 8), name="user"), tf.TensorSpec((None, 8), name="item")]
    archive.add_endpoint("serving_default", serve, input_signature=signature)
    archive.write_out(f"{logdir}/export/1", verbose=False)


if __name__ == "__main__":
    train(sys.argv[1])
