"""Holds exports in other runtimes against Keras, and prints the table of docs/runtimes.md.

`python -m scripts.check_runtimes PYTHON [MODEL ...]`, where that Python has onnxruntime, openvino and OpenCV.
"""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from onnxruntime.quantization.shape_inference import quant_pre_process

import tb_onnx_names
from benchmarks import models

RUNNER = Path(__file__).with_name("run_elsewhere.py").resolve()


def application(name: str, size: int | None) -> keras.Model:
    """Without the classifier, whose softmax would hide differences between seeded logits."""
    return getattr(keras.applications, name)(weights=None, include_top=False, input_shape=(size, size, 3))


def of_tokens(step: Callable[[keras.KerasTensor], keras.KerasTensor], masked: bool = True) -> keras.Model:
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    return keras.Model(tokens, step(layers.Embedding(100, 16, mask_zero=masked)(tokens)))


def pyramid() -> keras.Model:
    image = keras.Input((64, 64, 3), name="image")
    fine = layers.Conv2D(8, 3, 2, "same")(image)
    return keras.Model(image, fine + layers.UpSampling2D()(layers.Conv2D(8, 3, 2, "same")(fine)))


MODELS: dict[str, Callable[[], keras.Model]] = {
    **{
        name: partial(application, name, 224)
        for name in ("MobileNetV2", "MobileNetV3Small", "ResNet50", "DenseNet121", "ConvNeXtTiny")
    },
    "EfficientNetB0, any size": partial(application, "EfficientNetB0", None),
    "U-Net, any size": models.unet,
    "feature pyramid": pyramid,
    "ViT-S": models.vision_transformer,
    "BERT-style encoder": partial(models.encoder, 2, 128, 100, "gelu"),
    "masked causal attention": lambda: of_tokens(lambda x: layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True)),
    "LSTM-GRU": models.recurrent,
    "masked LSTM, both ways": lambda: of_tokens(layers.Bidirectional(layers.LSTM(8))),
    "masked LSTM": lambda: of_tokens(layers.LSTM(8)),
    "masked GRU": lambda: of_tokens(layers.GRU(8)),
    "masked GRU, both ways": lambda: of_tokens(layers.Bidirectional(layers.GRU(8))),
    "a cell in a loop": lambda: of_tokens(layers.RNN([layers.GRUCell(8), layers.GRUCell(8)]), masked=False),
}


def export(model: keras.Model, fixed: bool) -> None:
    """Writes model.onnx and trial.npz. With `fixed`, the file takes just one example of one size."""
    (port,) = model.inputs
    shape = [1 if fixed else 2, *(size or 96 for size in port.shape[1:])]
    random = np.random.default_rng(0)
    array = random.integers(3, size=shape) * 7 if "int" in port.dtype else random.uniform(0, 255, shape)
    array = array.astype(port.dtype)
    signature = [tf.TensorSpec(shape, port.dtype)] if fixed else None
    (entry,) = tb_onnx_names.export(model, "model.onnx", input_signature=signature, verify=False).mapping["inputs"]
    np.savez("trial.npz", expected=model(array, training=False), **{entry["name"]: array})


def run_in(python: str, runtime: str) -> str:
    done = subprocess.run([python, RUNNER, runtime, "model.onnx", "trial.npz"], capture_output=True, text=True)
    return "no" if done.returncode else done.stdout.strip()


def prepare_to_quantize() -> str:
    for answer, auto_merge in ("yes", False), ("with `auto_merge`", True):
        with contextlib.suppress(Exception):  # It raises no more specific one.
            quant_pre_process("model.onnx", "ready.onnx", auto_merge=auto_merge)
            return answer
    return "no"


if __name__ == "__main__":
    python, *names = sys.argv[1:]
    python = str(Path(python).absolute())
    print(
        "| model | ONNX Runtime | OpenVINO | OpenCV | OpenCV, sizes fixed | `quant_pre_process` |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in names or MODELS:
            network = models.seeded(MODELS[name])
            export(network, fixed=False)
            row = [run_in(python, runtime) for runtime in ("onnxruntime", "openvino", "cv2")]
            prepared = prepare_to_quantize()
            export(network, fixed=True)
            print("|", " | ".join([name, *row, run_in(python, "cv2"), prepared]), "|", flush=True)
