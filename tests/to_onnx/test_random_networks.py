"""Random small networks, with branches, shared layers, nested models and both layouts."""

import itertools

import keras
import numpy as np
import pytest
from keras import layers

from tests.support.contract import assert_close, assert_exports, scope_values
from tests.support.networks import normal, shake

CHANNELS = 4


class Maker:
    """Every step keeps the shape (batch, height, width, CHANNELS), so any step may follow any other."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.numbers = itertools.count()
        self.shared = []

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def layer(self, kind, *args, **kwargs):
        return kind(*args, name=f"{kind.__name__.lower()}{next(self.numbers)}", **kwargs)

    def step(self, tensors, depth):
        x, y = self.pick(*tensors[-2:]), self.pick(*tensors)
        new = self.layer
        match self.random.integers(15):
            case 0 | 1:
                self.shared.append(
                    new(layers.Conv2D, CHANNELS, self.pick(1, 2, 3), padding="same", use_bias=self.pick(True, False))
                )
                return self.shared[-1](x)
            case 2:
                return new(layers.DepthwiseConv2D, 3)(new(layers.ZeroPadding2D, self.pick(1, ((0, 2), (2, 0))))(x))
            case 3 | 4:
                return new(layers.BatchNormalization)(x)
            case 5:
                return new(layers.Activation, self.pick("relu", "gelu", "silu", "softmax", "hard_silu", "linear"))(x)
            case 6:
                return new(self.pick(layers.Add, layers.Multiply, layers.Maximum, layers.Subtract))([x, y])
            case 7:
                return new(layers.Dense, CHANNELS)(new(layers.Concatenate)([x, y]))
            case 8:
                first = new(layers.Permute, (3, 1, 2))(x)
                scaled = new(layers.BatchNormalization, axis=1)(first)
                return new(layers.Permute, (2, 3, 1))(new(layers.Add)([scaled, new(layers.Permute, (3, 1, 2))(y)]))
            case 9:
                return new(self.pick(layers.MaxPool2D, layers.AveragePooling2D), 2, 1, "same")(x)
            case 10:
                pooled = new(layers.GlobalAveragePooling2D)(x)
                return new(layers.Multiply)(
                    [y, new(layers.Reshape, (1, 1, CHANNELS))(new(layers.Dense, CHANNELS)(pooled))]
                )
            case 11:
                return self.pick(
                    new(layers.LayerNormalization), new(layers.Dropout, 0.3), new(layers.Rescaling, 0.5, 1)
                )(x)
            case 12 if self.shared:
                return self.pick(*self.shared)(x)
            case 13 if depth < 2:
                outer, self.shared = self.shared, []
                inner, _ = self.model(x.shape[1:], 3, depth + 1)
                self.shared = outer
                return inner(x)
        return new(layers.Cropping2D, ((1, 0), (0, 1)))(new(layers.Conv2DTranspose, CHANNELS, 2)(x))

    def model(self, shape, steps, depth=0):
        tensors = [keras.Input(shape, name=f"input{next(self.numbers)}")]
        for _ in range(steps):
            tensors.append(self.step(tensors, depth))
        joined = self.layer(layers.Add)(tensors[-2:])
        return keras.Model(tensors[0], joined, name=f"block{next(self.numbers)}"), tensors


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("seed", range(15))
def test_values_names_and_mapping_hold(seed, optimize, tmp_path):
    maker = Maker(seed)
    net, tensors = maker.model((*maker.pick((4, 4), (5, 7), (None, None)), CHANNELS), steps=9)
    shake(net, seed)
    x = normal(3, *(size or 6 for size in net.input.shape[1:]), seed=seed)
    feeds = {net.input.name: x}
    opset = maker.pick(13, 18, 24)
    source = net
    if optimize:  # A stored model is built and traced another way than a live one.
        net.save(source := tmp_path / "net.keras")
    model, mapping = assert_exports(
        source, feeds, {net.layers[-1].name: net(x)}, tmp_path, optimize=optimize, opset=opset
    )

    scopes = {scope["path"]: scope for scope in mapping["scopes"]}
    assert {layer.name for layer in net.layers[1:]} == {path for path in scopes if "/" not in path}
    assert optimize or all(output["onnx"] for scope in scopes.values() for output in scope["outputs"])
    for tensor in tensors[1:]:
        name = tensor._keras_history.operation.name
        outputs = scopes[name]["outputs"] if name in scopes else []
        if len(outputs) == 1 and outputs[0]["onnx"] and len(tensor._keras_history.operation._inbound_nodes) == 1:
            assert_close(scope_values(model, mapping, feeds, name)[0], keras.Model(net.input, tensor)(x))


@pytest.mark.parametrize(
    "kinds", [(layers.Add, layers.Multiply, layers.Subtract), (layers.MaxPool2D, layers.AveragePooling2D)]
)
def test_layers_of_different_classes_with_equal_settings_stay_different(kinds, tmp_path):
    image = keras.Input((4, 4, 2), name="image")
    outputs = [
        kind()([image, keras.ops.sin(image)]) if "Pool" not in kind.__name__ else kind(2)(image) for kind in kinds
    ]
    net, x = keras.Model(image, outputs), normal(2, 4, 4, 2)
    net.save(tmp_path / "net.keras")
    assert_exports(tmp_path / "net.keras", [x], net(x), tmp_path)
