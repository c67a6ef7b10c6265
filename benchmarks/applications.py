"""Exports one member of each `keras.applications` family, verified, and holds the file to Keras's own result.

python -m benchmarks.applications [NAME ...]
"""

import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import keras
import numpy as np
import onnxruntime

import tb_onnx_names
from benchmarks.models import seeded
from tb_onnx_names.checks.compare import compare

MEMBERS = {
    "convnext": "ConvNeXtTiny",
    "densenet": "DenseNet121",
    "efficientnet": "EfficientNetB0",
    "efficientnet_v2": "EfficientNetV2B0",
    "inception_resnet_v2": "InceptionResNetV2",
    "inception_v3": "InceptionV3",
    "mobilenet": "MobileNet",
    "mobilenet_v2": "MobileNetV2",
    "mobilenet_v3": "MobileNetV3Small",
    "nasnet": "NASNetMobile",
    "resnet": "ResNet50",
    "resnet_v2": "ResNet50V2",
    "vgg16": "VGG16",
    "vgg19": "VGG19",
    "xception": "Xception",
}
"""By the module of Keras that defines the family."""


def check(name: str) -> bool:
    """Prints a row of the table."""
    model = seeded(partial(getattr(keras.applications, name), weights=None, classifier_activation=None))
    images = np.random.default_rng(0).uniform(0, 255, (2, *(size or 224 for size in model.input_shape[1:])))
    images = images.astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        model.save(saved := Path(folder, "model.keras"))
        try:
            result = tb_onnx_names.export(saved, Path(folder, "model.onnx"))
        except tb_onnx_names.ExportError as error:
            print(f"| {name} | {error} |")
            return False
        session = onnxruntime.InferenceSession(result.path)
        (logits,) = session.run(None, {session.get_inputs()[0].name: images})
    outcome = compare(logits, model(images, training=False).numpy())
    types = Counter(node["type"] for node in result.mapping["nodes"])
    cells = [name, result.mapping["verification"]["status"], outcome["error"], types.total(), types["Transpose"]]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return outcome["status"] == "passed"


def main(names: list[str]) -> int:
    builders = (each for name, each in vars(keras.applications).items() if name[0].isupper())
    if missing := {each.__module__.rpartition(".")[2] for each in builders} - MEMBERS.keys():
        sys.exit(f"No member is listed for {', '.join(sorted(missing))}.")
    print("| model | verification | error against Keras | nodes | transposes |\n|---|---|---|---|---|")
    passed = [check(name) for name in names or MEMBERS.values()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
