"""Layers in other types than float32, and quantized ones."""

from tb_onnx_names.checks.compare import TOLERANCES
from tests.support.sweep import among, case

_IDS = among(range(10), ("t",), "int32")
_EMBEDDING = {"input_dim": 10, "output_dim": 6}
_EINSUM = {"equation": "abc,cde->abde", "output_shape": (None, 2, 4), "bias_axes": "de"}


def _in(policy):
    for each in [
        case("Dense", (5,), units=3, activation="gelu", dtype=policy),
        case("Conv2D", ("h", "w", 3), filters=2, kernel_size=3, activation="relu", dtype=policy),
        case("DepthwiseConv2D", (6, 6, 3), kernel_size=3, dtype=policy),
        case("Conv2DTranspose", (4, 4, 3), filters=2, kernel_size=3, strides=2, dtype=policy),
        case("MaxPooling2D", (6, 6, 3), dtype=policy),
        case("AveragePooling2D", (6, 6, 3), pool_size=2, dtype=policy),
        case("UpSampling2D", (3, 3, 2), interpolation="bilinear", dtype=policy),
        case("BatchNormalization", (4, 3), dtype=policy),
        case("LayerNormalization", ("t", 6), dtype=policy),
        case("GroupNormalization", (4, 4, 6), groups=2, dtype=policy),
        case("Embedding", _IDS, **_EMBEDDING, dtype=policy),
        case("LSTM", ("t", 4), units=3, dtype=policy),
        case("Softmax", (5,), dtype=policy),
        case("MultiHeadAttention", ("t", 4), num_heads=2, key_dim=3, dtype=policy).but(
            use=lambda layer, x: layer(x, x, use_causal_mask=True)
        ),
    ]:
        yield each.but(tolerance=TOLERANCES[policy.removeprefix("mixed_")])


def _quantized(mode):
    yield case("Dense", (7,), units=3, activation="relu").but(quantize=mode)
    yield case("Dense", ("t", 8), units=4).but(quantize=mode)
    yield case("EinsumDense", ("t", 6), **_EINSUM).but(quantize=mode)
    if mode != "float8":
        yield case("Dense", (300,), units=200).but(quantize=mode)
        yield case("Embedding", _IDS, **_EMBEDDING).but(quantize=mode)
        yield case("ReversibleEmbedding", _IDS, **_EMBEDDING).but(
            quantize=mode, use=lambda layer, x: layer(layer(x), reverse=True)
        )


CASES = [
    *(each for policy in ("mixed_float16", "mixed_bfloat16") for each in _in(policy)),
    *(
        case("Dense", (5,), units=3, activation="tanh", dtype=dtype).but(tolerance=TOLERANCES[dtype])
        for dtype in ("float16", "bfloat16", "float64")
    ),
    *(each for mode in ("int8", "int4", "float8") for each in _quantized(mode)),
    case("TernaryDense", (8,), units=3).but(quantize="ternary"),
    case("Dense", (8,), units=3).but(quantize="ternary"),
]
