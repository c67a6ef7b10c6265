"""Classifies image files in TensorFlow, with any ImageNet model in ONNX.

`python demo/classify_images.py resnet50.onnx imagenet_class_index.json cat.jpg dog.png`
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from tb_onnx_names.demo.class_index import read_class_index

import tb_onnx_names
from tb_onnx_names.cli import terminal
from tb_onnx_names.errors import ExportError

PREPROCESSING = {
    "torch": lambda rgb: (rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225),
    "tf": lambda rgb: rgb / 127.5 - 1,
    "caffe": lambda rgb: rgb[..., ::-1] - (103.939, 116.779, 123.68),
    "unit": lambda rgb: rgb / 255,
    "none": lambda rgb: rgb,
}


def classify(args: argparse.Namespace) -> Iterator[str]:
    classes = read_class_index(args.classes)
    rep = tb_onnx_names.prepare(args.model)
    shape = rep.tensor_dict[rep.inputs[0]].shape if len(rep.inputs) == 1 else None
    if shape is None or shape.rank != 4 or 3 not in (shape[1], shape[3]):
        raise ExportError(f"'{args.model}' does not take one batch of color images.")
    channels_first, dtype = shape[1] == 3, rep.tensor_dict[rep.inputs[0]].dtype
    height, width = (size or args.size for size in (shape[2:] if channels_first else shape[1:3]))
    preprocess = args.preprocess or ("none" if dtype.is_integer else "torch" if channels_first else None)
    if preprocess is None:
        raise ExportError("Models that take their channels last scale pixels in many ways. Choose with --preprocess.")
    yield f"Input {height}x{width}, preprocessing '{preprocess}'"
    for path in args.images:
        pixels = PREPROCESSING[preprocess](read_image(path, height, width))
        batch = np.stack([pixels.transpose(2, 0, 1) if channels_first else pixels] * (shape[0] or 1))
        scores = probabilities(rep.run(batch)[0].reshape(len(batch), -1)[0].astype(np.float64))
        names = fitted(classes, len(scores), args.classes)
        yield str(path)
        yield from (f"  {scores[best]:6.1%}  {names[best]}" for best in np.argsort(-scores)[: args.top])


def read_image(path: Path, height: int, width: int) -> np.ndarray:
    """Upright, and cut to the central 87.5% on which ImageNet models are evaluated."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            image = (image.point(lambda level: level / 257) if image.mode == "I;16" else image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ExportError(f"Cannot read the image '{path}': {error}.") from error
    return np.asarray(ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR, bleed=0.0625), np.float32)


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Some models end in a softmax, and some before it."""
    if scores.min() >= 0 and abs(scores.sum() - 1) < 0.01:
        return scores
    powers = np.exp(scores - scores.max())
    return powers / powers.sum()


def fitted(classes: list[str], count: int, path: Path) -> list[str]:
    """TensorFlow's older models, and their indexes, put a background class before ImageNet's 1000."""
    has_background = classes[0].lower().strip("_") in ("background", "dummy")
    if has_background and count == len(classes) - 1:
        return classes[1:]
    if not has_background and (count, len(classes)) == (1001, 1000):
        return ["background", *classes]
    if count != len(classes):
        raise ExportError(f"The model has {count} classes, but '{path}' names {len(classes)}, from '{classes[0]}' on.")
    return classes


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file")
    parser.add_argument("classes", type=Path, help="the names of the classes: JSON, CSV, or one to a line")
    parser.add_argument("images", type=Path, nargs="+")
    about = "how the model wants its pixels (default: torch where the channels come first)"
    parser.add_argument("--preprocess", choices=PREPROCESSING, help=about)
    parser.add_argument("--size", type=int, default=224, help="where the model leaves it free (default: %(default)s)")
    parser.add_argument("--top", type=int, default=5, help="how many classes to show (default: %(default)s)")
    args = parser.parse_args(argv)
    if min(args.size, args.top) < 1:
        parser.error("--size and --top must be 1 or more")
    try:
        for line in classify(args):
            terminal.show([line])
    except ExportError as error:
        terminal.show(f"error: {error}".split("\n"), sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
