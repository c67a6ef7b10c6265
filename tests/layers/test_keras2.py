"""Keras 2 traces the same layers in other ops. One case of each layer that it has, and the layers that only it has."""

import pytest
import tf_keras

from tests.layers.cases import CASES
from tests.support.sweep import among, case, check

ONLY_IN_KERAS_2 = [
    case("LocallyConnected1D", (6, 3), filters=2, kernel_size=3),
    case("LocallyConnected2D", (5, 4, 3), filters=2, kernel_size=3),
    case("ThresholdedReLU", (9,)),
    case("RandomHeight", (5, 4, 3), factor=0.2),
    case("RandomWidth", (5, 4, 3), factor=0.2),
]
FIRST_OF_EACH = {
    each.kind: each for each in reversed(CASES) if hasattr(tf_keras.layers, each.kind) and not each.refused
}
del FIRST_OF_EACH["SpectralNormalization"]  # Keras 2 cannot build it beside Keras 3.
OTHER_ARGUMENTS = [
    case("Activation", (5,), activation="hard_sigmoid"),
    case("LeakyReLU", (5,), alpha=0.1),
    case("Resizing", ("h", "w", 3), height=7, width=9, crop_to_aspect_ratio=True),
    case("CategoryEncoding", among(range(5), (1,), "int32"), num_tokens=5, output_mode="one_hot"),
]
FIRST_OF_EACH |= {each.kind: each for each in OTHER_ARGUMENTS}


@pytest.mark.parametrize("layer", [*FIRST_OF_EACH.values(), *ONLY_IN_KERAS_2], ids=str)
def test_a_layer_computes_what_keras_2_computes(layer, tmp_path):
    check(layer.but(package=tf_keras), tmp_path, live=True)
