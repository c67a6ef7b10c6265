"""How long text layers take in ONNX Runtime with its extensions, and in TensorFlow. Both get one thread.

python -m benchmarks.text
"""

import functools
import tempfile
import timeit
from pathlib import Path

import keras
import numpy as np
import onnxruntime as ort
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.checks import runtime


def main() -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    random, letters = np.random.default_rng(0), list("abcdefghijklmnop")
    words = sorted({"".join(random.choice(letters, random.integers(2, 10))) for _ in range(25_000)})
    vectorization = keras.layers.TextVectorization
    layers = {  # With the words in a text, and the texts in a large batch.
        "ids of 200 words": (vectorization(vocabulary=words, output_sequence_length=256), 200, 256),
        "counts of 200 words and their pairs": (
            vectorization(vocabulary=words, ngrams=2, output_mode="count"),
            200,
            256,
        ),
        "characters of 30 words": (vectorization(vocabulary=letters, split="character"), 30, 256),
        "hash of one word": (keras.layers.Hashing(1000), 1, 10_000),
    }
    print("| each text | batch | ONNX Runtime, ms | TensorFlow, ms |\n|---|---|---|---|")
    for name, (layer, length, large_batch) in layers.items():
        text = keras.Input((), dtype="string", name="text")
        model = keras.Model(text, layer(text))
        session, traced = _session_of(model), tf.function(model)
        for batch in (1, large_batch):
            texts = np.array([" ".join(row) for row in random.choice(words, (batch, length))], object)
            runs = functools.partial(session.run, None, {"text": texts}), functools.partial(traced, tf.constant(texts))
            ours, theirs = (1000 * min(timeit.repeat(run, number=1, repeat=10)) for run in runs)
            print(f"| {name} | {batch} | {ours:.2f} | {theirs:.2f} |")


def _session_of(model: keras.Model) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        result = tb_onnx_names.export(model, Path(folder, "model.onnx"), extensions=True)
        return runtime.load(result.path.read_bytes(), options)


if __name__ == "__main__":
    main()
