"""The model of unnamed.py, with names. Those of the first and last layer become the ONNX input and output.

It also leaves two ONNX files without names in its run, as another tool would make them. They are there to be compared.
"""

import sys

import keras
import numpy as np
import onnx

_NAMELESS = """
<ir_version: 8, opset_import: ["": 15]>
graph (float[n, 10] t0) => (float[n, 1] t4) {
    t1 = Gemm (t0, c0, c1)
    t2 = Relu (t1)
    t3 = Gemm (t2, c2, c3)
    t4 = Sigmoid (t3)
}
"""


def save_without_names(model: keras.Model, path: str) -> None:
    file = onnx.parser.parse_model(_NAMELESS)
    for index, weight in enumerate(model.get_weights()):
        file.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"c{index}"))
    onnx.save(file, path)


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

    save_without_names(model, f"{logdir}/from_elsewhere.onnx")
    model.load_weights(f"{logdir}/checkpoints/epoch-1.keras")
    save_without_names(model, f"{logdir}/last_month.onnx")


if __name__ == "__main__":
    train(sys.argv[1])
