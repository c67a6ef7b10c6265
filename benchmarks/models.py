"""The models that the benchmarks export. Their weights are seeded, and none is downloaded."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import layers


def _application(name: str, **options: object) -> keras.Model:
    return getattr(keras.applications, name)(weights=None, **options)


def _with_named_input(name: str, size: int) -> keras.Model:
    return _application(name, input_tensor=keras.Input((size, size, 3), name="image"))


def _block(x: keras.KerasTensor, width: int, activation: str, name: str) -> keras.KerasTensor:
    attended = layers.MultiHeadAttention(width // 64, 64, name=f"{name}_attention")(x, x)
    x = layers.LayerNormalization(name=f"{name}_norm1")(layers.Add(name=f"{name}_skip1")([x, attended]))
    hidden = layers.Dense(4 * width, activation=activation, name=f"{name}_expand")(x)
    hidden = layers.Dense(width, name=f"{name}_project")(hidden)
    return layers.LayerNormalization(name=f"{name}_norm2")(layers.Add(name=f"{name}_skip2")([x, hidden]))


def encoder(depth: int, width: int, vocabulary: int, activation: str) -> keras.Model:
    tokens = keras.Input((128,), dtype="int32", name="tokens")
    x = layers.Embedding(vocabulary, width, name="embedding")(tokens)
    for index in range(depth):
        x = _block(x, width, activation, f"block{index}")
    return keras.Model(tokens, x, name="encoder")


def vision_transformer() -> keras.Model:
    """The size of ViT-S/16. With ReLU, since Keras's own export of exact GELU does not load."""
    image = keras.Input((224, 224, 3), name="image")
    x = layers.Reshape((196, 384), name="patches")(layers.Conv2D(384, 16, 16, name="embedding")(image))
    for index in range(12):
        x = _block(x, 384, "relu", f"block{index}")
    return keras.Model(image, layers.Dense(1000, name="logits")(layers.GlobalAveragePooling1D(name="pool")(x)))


def recurrent() -> keras.Model:
    tokens = keras.Input((64,), dtype="int32", name="tokens")
    x = layers.Embedding(20000, 256, name="embedding")(tokens)
    x = layers.Bidirectional(layers.LSTM(512, return_sequences=True), name="context")(x)
    x = layers.GRU(512, name="summary")(layers.LSTM(512, return_sequences=True, name="memory")(x))
    return keras.Model(tokens, layers.Dense(10, name="logits")(x))


def unet() -> keras.Model:
    def convolve(x: keras.KerasTensor, filters: int) -> keras.KerasTensor:
        for _ in range(2):
            x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(filters, 3, padding="same")(x)))
        return x

    x = image = keras.Input((None, None, 3), name="image")
    skips = []
    for filters in (32, 64, 128, 256):
        skips.append(convolve(x, filters))
        x = layers.MaxPool2D()(skips[-1])
    x = convolve(x, 512)
    for skip in reversed(skips):
        x = layers.Conv2DTranspose(skip.shape[-1], 2, 2, padding="same")(x)
        x = convolve(layers.Concatenate()([x, skip]), skip.shape[-1])
    return keras.Model(image, layers.Conv2D(2, 1, activation="softmax", name="mask")(x))


def stack(depth: int, width: int) -> keras.Model:
    """Any number of layers or weights. Wide, since Keras walks a long chain by recursion."""
    x = features = keras.Input((width,), name="features")
    for _ in range(depth // 10):
        x = layers.Average()([layers.Dense(width, activation="tanh")(x) for _ in range(10)])
    return keras.Model(features, x)


MODELS: dict[str, Callable[[], keras.Model]] = {
    "MobileNetV2": partial(_application, "MobileNetV2"),
    "EfficientNetB0": partial(_application, "EfficientNetB0"),
    "ResNet-50": partial(_application, "ResNet50"),
    "ResNet-152v2": partial(_application, "ResNet152V2"),
    "BERT-base": partial(encoder, 12, 768, 30522, "gelu"),
    "transformer": partial(encoder, 4, 128, 1000, "relu"),
    "DenseNet121": partial(_application, "DenseNet121"),
    "Xception": partial(_application, "Xception"),
    "ViT-S": vision_transformer,
    "LSTM-GRU": recurrent,
    "U-Net": unet,
    "MobileNet": partial(_with_named_input, "MobileNet", 224),
    "InceptionV3": partial(_with_named_input, "InceptionV3", 299),
}


def seeded(make: Callable[[], keras.Model], seed: int = 0) -> keras.Model:
    """With biases and batch-norm statistics off 0 and 1, as after training, so that no exporter can skip them."""
    keras.utils.set_random_seed(seed)
    model = make()
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            weight.assign(random.uniform(0.8, 1.2, weight.shape))
        elif weight.name in ("bias", "beta", "moving_mean"):
            weight.assign(random.normal(0, 0.05, weight.shape))
    return model


def maker(name: str) -> Callable[[], keras.Model]:
    """By a name from the table above, or as `stack-DEPTH-WIDTH`."""
    if name.startswith("stack-"):
        return partial(stack, *map(int, name.split("-")[1:]))
    return MODELS[name]
