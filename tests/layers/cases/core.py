"""Activations, dense layers, merges, normalization and layers that only training uses."""

import keras

from tests.support.sweep import Feed, Fresh, among, case

ACTIVATIONS = sorted(
    {getattr(keras.activations, name).__name__ for name in dir(keras.activations) if not name.startswith("_")}
    - {"get", "serialize", "deserialize", "threshold"}
)
WITH_ARGUMENTS = [
    ("threshold", {"threshold": 0.5, "default_value": -2.0}),
    ("gelu", {"approximate": True}),
    ("celu", {"alpha": 0.5}),
    ("elu", {"alpha": 0.3}),
    ("leaky_relu", {"negative_slope": 0.05}),
    ("hard_shrink", {"threshold": 1.5}),
    ("soft_shrink", {"threshold": 1.5}),
    ("squareplus", {"b": 2}),
    *((name, {"axis": 1}) for name in ("glu", "softmax", "log_softmax", "sparsemax")),
]
_ONE_NODE = {
    "elu": "Elu", "exponential": "Exp", "hard_sigmoid": "HardSigmoid", "hard_silu": "HardSwish", "mish": "Mish",
    "leaky_relu": "LeakyRelu", "log_softmax": "LogSoftmax", "relu": "Relu", "relu6": "Clip", "selu": "Selu",
    "sigmoid": "Sigmoid", "softmax": "Softmax", "softplus": "Softplus", "softsign": "Softsign", "tanh": "Tanh",
}  # fmt: skip


def _activation(name, arguments):
    def activation(x):
        return getattr(keras.activations, name)(x, **arguments)

    return case("Activation", (4, 6), activation=activation).but("_".join([name, *arguments]))


def _ids(shape):
    return among(range(10), shape, "int32")


_MERGES = {
    "Add": "Add Add",
    "Multiply": "Mul Mul",
    "Maximum": "Max Max",
    "Minimum": "Min Min",
    "Average": "Add Add Div",
}
_MASK = Feed((5,), "bool", lambda random, shape: random.random(shape) < 0.7)

CASES = [
    *(case("Activation", ("t", 6), activation=name).gives(_ONE_NODE.get(name, "")) for name in ACTIVATIONS),
    *(_activation(name, arguments) for name, arguments in WITH_ARGUMENTS),
    case("ELU", (5,), alpha=0.5),
    case("LeakyReLU", (5,), negative_slope=0.1).gives("LeakyRelu"),
    case("PReLU", (4, 5)),
    case("PReLU", ("h", "w", 3), shared_axes=[1, 2]).gives("PRelu"),
    case("ReLU", (5,)).gives("Relu"),
    case("ReLU", (9,), max_value=6.0).gives("Clip"),
    case("ReLU", (9,), max_value=1.5),
    case("ReLU", (9,), max_value=2.0, negative_slope=0.1, threshold=0.5),
    case("Softmax", (3, 4, 5), axis=1),
    case("Softmax", (3, 4, 5), axis=[1, 2]),
    case("Softmax", (5,), _MASK).but("masked", use=lambda layer, x, mask: layer(x, mask=mask)),
    case("Dense", (5,), units=3, activation="relu").gives("Gemm Relu"),
    case("Dense", ("t", 5), units=3).gives("MatMul Add"),
    case("Dense", (2, "t", 5), units=3, use_bias=False).gives("MatMul"),
    case("Dense", (5,), units=3, lora_rank=2).gives("Gemm"),
    case("TernaryDense", (8,), units=3),
    case("TernaryDense", ("t", 8), units=3, threshold=0.2),
    case("EinsumDense", (5,), equation="ab,bc->ac", output_shape=3, bias_axes="c").gives("Gemm"),
    case("EinsumDense", ("t", 5), equation="abc,cde->abde", output_shape=(None, 2, 3), bias_axes="de"),
    case("EinsumDense", ("t", 2, 3), equation="abcd,cde->abe", output_shape=(None, 4), bias_axes="e"),
    case("EinsumDense", (2, "t", 5), equation="...x,xy->...y", output_shape=3).gives("MatMul"),
    case("EinsumDense", (4, 5), equation="abc,bcd->abd", output_shape=(4, 3), bias_axes="bd"),
    case("Embedding", _ids(("t",)), input_dim=10, output_dim=4).gives("Gather"),
    case("Embedding", among(range(10), (3,), "float32"), input_dim=10, output_dim=4, mask_zero=True),
    case("Embedding", _ids((2, 3)), input_dim=10, output_dim=4, lora_rank=2).gives("Gather"),
    *(
        case("ReversibleEmbedding", _ids(("t",)), input_dim=10, output_dim=4, **config).but(
            use=lambda layer, x: layer(layer(x), reverse=True)
        )
        for config in ({}, {"tie_weights": False, "logit_soft_cap": 0.01})
    ),
    case("Identity", (3,)).gives("Identity"),
    case("Lambda", (3,), function=lambda x: x * x + 1).but("square").gives("Mul Add"),
    case("Masking", among([0, 0, 1.5], ("t", 2), "float32")),
    case("Masking", among([-1, -1, 1.5], ("t", 2), "float32"), mask_value=-1.0),
    *(case(kind, *[("t", 4)] * 3).gives(nodes) for kind, nodes in _MERGES.items()),
    *(case(kind, (3, 4), (4,)) for kind in (*_MERGES, "Subtract")),
    case("Subtract", (3, 4), (1, 4)).gives("Sub"),
    case("Concatenate", ("t", 4), ("t", 2)).gives("Concat"),
    case("Concatenate", ("t", 4), ("s", 4), axis=1).gives("Concat"),
    case("Dot", (5,), (5,), axes=1),
    case("Dot", (5,), (5,), axes=-1, normalize=True),
    case("Dot", ("t", 4), ("s", 4), axes=2),
    case("Dot", (3, 4), (2, 3), axes=(1, 2)),
    case("Dot", (2, 3, 4), (4, 5), axes=(3, 1)),
    case("BatchNormalization", (5,)).gives("BatchNormalization"),
    case("BatchNormalization", ("h", "w", 3)).gives("Mul Add"),
    case("BatchNormalization", (3, "h", "w"), axis=1).gives("BatchNormalization"),
    case("BatchNormalization", ("t", 3), center=False, scale=False, epsilon=0.1),
    case("GroupNormalization", (5, 6, 8), groups=4).gives(
        "Transpose Reshape InstanceNormalization Reshape BatchNormalization Transpose"
    ),
    case("GroupNormalization", ("h", "w", 6), groups=2),
    case("GroupNormalization", (6, "h", "w"), groups=3, axis=1),
    case("GroupNormalization", ("t", 4), groups=-1, center=False, scale=False).gives(
        "Transpose InstanceNormalization Transpose"
    ),
    case("GroupNormalization", (6,), groups=2),
    case("GroupNormalization", (3, 6, 4), groups=2, axis=2),
    case("GroupNormalization", (4, 5), groups=4, axis=1, scale=False),
    case("GroupNormalization", (5, 4), groups=2, center=False, epsilon=0.1),
    case("LayerNormalization", ("t", 6)).gives("LayerNormalization"),
    case("LayerNormalization", (3, 4, 5), axis=[1, 2]),
    case("LayerNormalization", (3, 4, 5), axis=[2, 3], center=False),
    case("LayerNormalization", (4, "t"), axis=1, scale=False, epsilon=0.1),
    case("RMSNormalization", ("t", 6)),
    case("RMSNormalization", (3, 4), axis=[1, 2], epsilon=0.1),
    case("UnitNormalization", ("t", 6)),
    case("UnitNormalization", (3, 4, 5), axis=[1, 2]),
    case("SpectralNormalization", (5,), layer=Fresh("Dense", 3)).gives("Gemm"),
    case("SpectralNormalization", (6, 6, 2), layer=Fresh("Conv2D", 3, 3)),
    case("ActivityRegularization", (5,), l1=0.1, l2=0.1).gives("Identity"),
    *(case(kind, (5,), rate=0.5).gives("Identity") for kind in ("Dropout", "AlphaDropout", "GaussianDropout")),
    case("GaussianNoise", (5,), stddev=1.0).gives("Identity"),
    *(case(f"SpatialDropout{rank}D", (3,) * (rank + 1), rate=0.5).gives("Identity") for rank in (1, 2, 3)),
]
