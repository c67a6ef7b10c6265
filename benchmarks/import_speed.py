"""An imported ResNet-50 against the Keras model that it was exported from."""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.harness import clocked, fresh, saved, table

_PAIRS = 30


def _export(source: Path, path: Path) -> None:
    import tb_onnx_names

    tb_onnx_names.export(source, path, verify=False)


def _measure(source: Path, path: Path) -> list[float | int]:
    import keras
    import numpy as np
    import tensorflow as tf

    from tb_onnx_names import prepare

    image = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
    start = time.perf_counter()
    rep = prepare(path)
    (got,) = rep.run(image)
    first = time.perf_counter() - start

    model = keras.saving.load_model(source)
    function = tf.function(lambda images: model(images, training=False))
    np.testing.assert_allclose(got, function(image), rtol=1e-3, atol=1e-6)
    # In turns, since the machine's noise is larger than the difference.
    pairs = [(clocked(rep.run, image), clocked(lambda: function(image).numpy())) for _ in range(_PAIRS)]
    ours, theirs = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
    ratio = statistics.median(imported / original for imported, original in pairs)
    return [len(rep.mapping["nodes"]), len(rep.mapping["ops"]), first, ours, theirs, ratio]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, path = saved(Path(folder), "ResNet-50"), Path(folder, "model.onnx")
        fresh(_export, source, path)
        header = ["model", "nodes", "ops", "prepare and first run, s", "warm run, ms", "Keras, ms", "ratio"]
        table("Import, batch of 1", header, [["ResNet-50", *fresh(_measure, source, path)]])


if __name__ == "__main__":
    main()
