"""Trains the demo's convolutional network, exports it to ONNX, and brings it back into TensorFlow.

`python demo/round_trip.py round_trip`, then `tensorboard --logdir round_trip/logs` to see both graphs.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
from tb_onnx_names.demo import cnn

import tb_onnx_names
from tb_onnx_names.backend.importing import import_model


def main(folder: Path) -> None:
    run = folder / "logs" / "cnn"
    cnn.train(str(run))
    exported = tb_onnx_names.export(run, folder / "cnn.onnx")

    rep = tb_onnx_names.prepare(exported.path)
    images = np.random.default_rng(0).random((4, 16, 16, 3), np.float32)
    difference = np.abs(rep.run(images).probabilities - keras.saving.load_model(run / "model.keras")(images)).max()
    print(f"Largest difference from the Keras model: {difference:.1e}")
    for op in rep.mapping["ops"]:
        if op["type"] != "Const":
            print(f"  {op['nodes'][0]:<32} {op['name']}")

    imported = import_model(exported.path, folder / "saved_model", folder / "logs" / "cnn_from_onnx")
    print(f"Wrote {imported.saved_model}. See both graphs with: tensorboard --logdir {folder / 'logs'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default="round_trip", help="a new folder for what it writes")
    target = parser.parse_args().folder
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        parser.error(f"'{target}' already holds files. Give a new folder.")
    main(target)
