"""Trained models with real data for each: a ResNet and a BERT from Hugging Face, and a network that is trained here.

Each function returns the model, a sample, and inputs that are kept apart from the sample.
"""

import gzip
import re
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import keras
import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from keras import layers, ops
from PIL import Image
from safetensors.numpy import load_file
from tokenizers import Tokenizer

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
"""Where Debian's package `dataset-fashion-mnist` puts Zalando's images and labels."""
_PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee", "coins", "clock", "rocket", "immunohistochemistry")
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_TOKENS = 64


class Trained(NamedTuple):
    model: keras.Model
    sample: np.ndarray
    unseen: np.ndarray


def resnet18() -> Trained:
    """timm's ResNet-18, trained on ImageNet, with crops of the photographs that come with scikit-image."""
    stored = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def convolve(x: keras.KerasTensor, conv: str, norm: str, stride: int) -> keras.KerasTensor:
        kernel = stored[f"{conv}.weight"].transpose(2, 3, 1, 0)
        if len(kernel) > 1:
            x = layers.ZeroPadding2D(len(kernel) // 2, name=f"{conv}.pad")(x)
        x = _called(layers.Conv2D(kernel.shape[3], len(kernel), stride, use_bias=False, name=conv), x, [kernel])
        statistics = [stored[f"{norm}.{name}"] for name in ("weight", "bias", "running_mean", "running_var")]
        return _called(layers.BatchNormalization(epsilon=1e-5, name=norm), x, statistics)

    image = keras.Input((224, 224, 3), name="image")
    x = layers.ReLU(name="relu")(convolve(image, "conv1", "bn1", 2))
    x = layers.MaxPool2D(3, 2, name="pool")(layers.ZeroPadding2D(1, name="pool.pad")(x))
    for block in (f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in stored
        y = layers.ReLU(name=f"{block}.relu1")(convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if shrinks:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = layers.ReLU(name=f"{block}.relu2")(layers.Add(name=f"{block}.add")([x, y]))
    x = layers.GlobalAveragePooling2D(name="average")(x)
    logits = _called(layers.Dense(1000, name="logits"), x, [stored["fc.weight"].T, stored["fc.bias"]])
    crops = (_crops(192) - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return Trained(keras.Model(image, logits, name="resnet18"), *np.split(crops.astype(np.float32), [128]))


def _crops(count: int) -> np.ndarray:
    random = np.random.default_rng(0)
    photographs = [Image.fromarray(getattr(skimage.data, name)()).convert("RGB") for name in _PHOTOGRAPHS]
    crops = []
    for index in random.integers(len(photographs), size=count):
        photograph = photographs[index]
        side = min(photograph.size) * random.uniform(0.4, 1)
        left, top = (random.uniform(0, size - side) for size in photograph.size)
        crops.append(photograph.resize((224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side)))
    return np.stack(crops) / 255


def minilm() -> Trained:
    """A BERT of six layers that embeds sentences, with passages of Python's language reference."""
    stored = load_file(hf_hub_download(_MINILM, "model.safetensors"))

    def dense(x: keras.KerasTensor, name: str, activation: str | None = None) -> keras.KerasTensor:
        kernel, bias = stored[f"{name}.weight"].T, stored[f"{name}.bias"]
        return _called(layers.Dense(len(bias), activation, name=name), x, [kernel, bias])

    def normalize(x: keras.KerasTensor, name: str) -> keras.KerasTensor:
        weights = [stored[f"{name}.weight"], stored[f"{name}.bias"]]
        return _called(layers.LayerNormalization(epsilon=1e-12, name=name), x, weights)

    def attend(x: keras.KerasTensor, name: str) -> keras.KerasTensor:
        weights = []
        for part in "self.query", "self.key", "self.value":
            weights.append(stored[f"{name}.{part}.weight"].T.reshape(384, 12, 32))
            weights.append(stored[f"{name}.{part}.bias"].reshape(12, 32))
        weights += [stored[f"{name}.output.dense.weight"].T.reshape(12, 32, 384), stored[f"{name}.output.dense.bias"]]
        attention = layers.MultiHeadAttention(12, 32, name=name)
        attended = attention(x, x)
        attention.set_weights(weights)
        return attended

    tokens = keras.Input((_TOKENS,), dtype="int32", name="tokens")
    words = stored["embeddings.word_embeddings.weight"]
    places = stored["embeddings.position_embeddings.weight"][:_TOKENS]
    x = _called(layers.Embedding(*words.shape, name="words"), tokens, [words])
    x = normalize(ops.add(x, places + stored["embeddings.token_type_embeddings.weight"][0]), "embeddings.LayerNorm")
    for block in (f"encoder.layer.{index}" for index in range(6)):
        x = layers.Add(name=f"{block}.skip1")([x, attend(x, f"{block}.attention")])
        x = normalize(x, f"{block}.attention.output.LayerNorm")
        hidden = dense(dense(x, f"{block}.intermediate.dense", "gelu"), f"{block}.output.dense")
        x = normalize(layers.Add(name=f"{block}.skip2")([x, hidden]), f"{block}.output.LayerNorm")
    model = keras.Model(tokens, layers.GlobalAveragePooling1D(name="sentence")(x), name="minilm")
    return Trained(model, *np.split(_passages(256), [128]))


def _passages(count: int) -> np.ndarray:
    """Paragraphs that fill the model's length, so that none needs padding."""
    tokenizer = Tokenizer.from_file(hf_hub_download(_MINILM, "tokenizer.json")).compile()
    paragraphs = {" ".join(each.split()) for text in topics.values() for each in re.split(r"\n\s*\n", text)}
    rows = []
    for paragraph in sorted(paragraphs):
        ids = [token for token in tokenizer.encode(paragraph).ids if token]
        if len(ids) >= _TOKENS:
            rows.append([*ids[: _TOKENS - 1], ids[-1]])
    return np.random.default_rng(0).permutation(np.array(rows, np.int32))[:count]


def depthwise() -> Trained:
    """Inverted residual blocks, as in MobileNetV2, trained briefly on Fashion-MNIST."""
    keras.utils.set_random_seed(0)

    def normalized(x: keras.KerasTensor, layer: keras.Layer, clipped: bool = True) -> keras.KerasTensor:
        x = layers.BatchNormalization(momentum=0.9, name=f"{layer.name}_norm")(layer(x))
        return layers.ReLU(6, name=f"{layer.name}_relu")(x) if clipped else x

    image = keras.Input((28, 28, 1), name="image")
    x = normalized(image, layers.Conv2D(16, 3, 2, "same", use_bias=False, name="stem"))
    for index, (width, stride) in enumerate([(24, 1), (24, 1), (48, 2), (48, 1), (96, 2), (96, 1)]):
        y = normalized(x, layers.Conv2D(4 * x.shape[-1], 1, use_bias=False, name=f"expand{index}"))
        y = normalized(y, layers.DepthwiseConv2D(3, stride, "same", use_bias=False, name=f"depthwise{index}"))
        y = normalized(y, layers.Conv2D(width, 1, use_bias=False, name=f"project{index}"), clipped=False)
        x = layers.Add(name=f"skip{index}")([x, y]) if x.shape == y.shape else y
    x = layers.GlobalAveragePooling2D(name="average")(normalized(x, layers.Conv2D(384, 1, use_bias=False, name="top")))
    model = keras.Model(image, layers.Dense(10, name="logits")(x), name="depthwise")
    model.compile(keras.optimizers.Adam(3e-3), keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    images, labels = _fashion_mnist("train")
    model.fit(images[:16000], labels[:16000], batch_size=64, verbose=0)
    images, labels = _fashion_mnist("t10k")
    print(f"The depthwise network is right on {model.evaluate(images[:2000], labels[:2000], verbose=0)[1]:.1%}.")
    return Trained(model, images[:512], images[512:1536])


def _fashion_mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((FASHION_MNIST / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION_MNIST / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28, 1)
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)


def _called(layer: keras.Layer, x: keras.KerasTensor, weights: list[np.ndarray]) -> keras.KerasTensor:
    y = layer(x)
    layer.set_weights(weights)
    return y


TRAINED: dict[str, Callable[[], Trained]] = {"ResNet-18": resnet18, "MiniLM": minilm, "Depthwise": depthwise}
