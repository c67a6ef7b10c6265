"""Networks of common layers come out with few nodes, and stay channels first from end to end."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.support.contract import assert_exports, node_types
from tests.support.sweep import unsettle


def u_net(x):
    skip = layers.Conv2D(4, 3, padding="same", activation="relu")(x)
    y = layers.Conv2D(4, 3, padding="same", dilation_rate=2)(layers.MaxPooling2D()(skip))
    y = layers.ReLU()(layers.BatchNormalization()(y))
    ups = [layers.UpSampling2D(), layers.UpSampling2D(interpolation="bilinear")]
    ups.append(layers.Conv2DTranspose(2, 2, strides=2, padding="same"))
    return layers.Conv2D(1, 1)(layers.Concatenate()([skip, *(up(y) for up in ups)]))


def mobile_block(x):
    y = layers.DepthwiseConv2D(3, strides=2)(layers.ZeroPadding2D(((0, 1), (0, 1)))(x))
    y = layers.Activation("hard_swish")(layers.BatchNormalization()(y))
    gate = layers.Conv2D(3, 1, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(y))
    return layers.Dense(2)(layers.GlobalAveragePooling2D()(layers.SeparableConv2D(4, 3)(y * gate)))


def decoder(x):
    y = layers.Cropping2D(1)(layers.PReLU(shared_axes=[1, 2])(layers.Conv2D(4, 3)(x)))
    return layers.Conv2D(2, 3, groups=2)(layers.UpSampling2D(3)(layers.AveragePooling2D(2)(y)))


def wave_net(x):
    x = layers.Conv1D(4, 1)(x)
    for rate in (1, 2, 4):
        x = x + layers.Conv1D(4, 2, padding="causal", dilation_rate=rate, activation="tanh")(x)
    return layers.Conv1D(1, 1)(layers.UpSampling1D()(layers.MaxPooling1D()(x)))


NETWORKS = {
    u_net: (2, "Transpose Conv Relu MaxPool Conv Relu Resize Resize ConvTranspose Concat Conv Transpose"),
    mobile_block: (
        2,
        "Transpose Conv HardSwish GlobalAveragePool Conv Sigmoid Mul Conv Conv GlobalAveragePool Flatten Gemm",
    ),
    decoder: (2, "Transpose Conv PRelu Slice AveragePool Resize Conv Transpose"),
    wave_net: (1, "Transpose Conv" + " Conv Tanh Add" * 3 + " MaxPool Resize Conv Transpose"),
}


@pytest.mark.parametrize("size", [12, None], ids=["fixed", "free"])
@pytest.mark.parametrize("network", NETWORKS, ids=lambda each: each.__name__)
def test_a_network_has_just_the_nodes_that_it_needs(network, size, tmp_path):
    rank, nodes = NETWORKS[network]
    keras.utils.set_random_seed(0)
    inputs = keras.Input((*[size] * rank, 3))
    model = unsettle(keras.Model(inputs, network(inputs)))
    x = np.random.default_rng(0).normal(size=(2, *[12] * rank, 3)).astype(np.float32)
    exported, _ = assert_exports(model, [x], [model(x)], tmp_path)
    assert sorted(node_types(exported)) == sorted(nodes.split())


@pytest.mark.parametrize(
    "between",
    [
        lambda: layers.GroupNormalization(groups=2),
        lambda: layers.UpSampling2D(interpolation="bicubic"),
        lambda: layers.Resizing(5, 7, "nearest"),
        lambda: layers.Resizing(5, 7, antialias=True),
        lambda: layers.AdaptiveAveragePooling2D(1),
        lambda: layers.Lambda(lambda x: tf.nn.depth_to_space(x, 2)),
    ],
    ids=["group norm", "bicubic", "nearest", "antialiased", "adaptive", "pixel shuffle"],
)
def test_no_transpose_lies_between_two_convolutions(between, tmp_path):
    keras.utils.set_random_seed(0)
    inputs = keras.Input((None, None, 3))
    model = unsettle(keras.Model(inputs, layers.Conv2D(2, 1)(between()(layers.Conv2D(4, 3)(inputs)))))
    x = np.random.default_rng(0).normal(size=(2, 9, 12, 3)).astype(np.float32)
    types = node_types(assert_exports(model, [x], [model(x)], tmp_path)[0])
    assert "Transpose" not in types[types.index("Conv") : -1]
