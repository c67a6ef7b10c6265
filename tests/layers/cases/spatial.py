"""Convolutions, pools, and layers that move values about."""

from functools import partial

import keras

from tests.support.sweep import case, compiled

FIRST = {"data_format": "channels_first"}
_FIXED = {1: (10,), 2: (9, 10), 3: (6, 7, 8)}
_FREE = {1: ("t",), 2: ("h", "w"), 3: ("d", "h", "w")}


def _instead(layer, model):
    return lambda inputs, training: layer(inputs[0])


def _shapes(rank):
    """Fixed and free sizes with channels last, and free sizes with channels first."""
    return (*_FIXED[rank], 4), (*_FREE[rank], 4), (4, *_FREE[rank])


def _convolutions(kind, rank, nodes, **config):
    fixed, free, first = _shapes(rank)
    uneven = (2, 3, 1)[:rank]
    clean = f"Transpose {nodes} Transpose"
    yield case(kind, fixed, kernel_size=3, **config).gives(clean)
    yield case(kind, fixed, kernel_size=uneven, strides=2, padding="same", **config)
    yield case(kind, free, kernel_size=3, strides=2, padding="same", **config)
    yield case(kind, free, kernel_size=2, strides=3, padding="same", use_bias=False, **config)
    strided = case(kind, first, kernel_size=3, strides=2, **FIRST, **config).gives(nodes)
    if "Transpose" in kind:
        yield strided.but(reference=compiled)
        yield case(kind, free, kernel_size=3, dilation_rate=2, padding="same", **config).but(reference=compiled)
    else:
        yield strided
        yield case(kind, fixed, kernel_size=3, dilation_rate=2, **config).gives(clean)
        yield case(kind, free, kernel_size=2, dilation_rate=(3, 2, 1)[:rank], padding="same", **config).gives(clean)
        yield case(kind, first, kernel_size=3, dilation_rate=2, padding="same", **FIRST, **config).gives(nodes)


def _of_rank(rank):
    fixed, free, first = _shapes(rank)
    conv, transposed = f"Conv{rank}D", f"Conv{rank}DTranspose"
    yield from _convolutions(conv, rank, "Conv", filters=3)
    yield case(conv, free, filters=6, kernel_size=3, groups=2).gives("Transpose Conv Transpose")
    yield case(conv, first, filters=4, kernel_size=2, groups=4, dilation_rate=2, **FIRST).gives("Conv")
    yield from _convolutions(transposed, rank, "ConvTranspose", filters=3)
    yield case(transposed, fixed, filters=3, kernel_size=3, strides=2, output_padding=1)
    yield case(transposed, free, filters=3, kernel_size=3, strides=2, padding="same", output_padding=0)
    yield case(transposed, free, filters=3, kernel_size=4, strides=2, padding="same").gives(
        "Transpose ConvTranspose Transpose"
    )
    if rank < 3:
        yield from _convolutions(f"DepthwiseConv{rank}D", rank, "Conv", depth_multiplier=2)
        yield from _convolutions(f"SeparableConv{rank}D", rank, "Conv Conv", filters=3, depth_multiplier=2)

    for kind, node in (("Max", "MaxPool"), ("Average", "AveragePool")):
        pool, whole, adaptive = (f"{prefix}{kind}Pooling{rank}D" for prefix in ("", "Global", "Adaptive"))
        yield case(pool, free, pool_size=2).gives(f"Transpose {node} Transpose")
        yield case(pool, fixed, pool_size=3, strides=2, padding="same").gives(f"Transpose {node} Transpose")
        yield case(pool, first, pool_size=3, strides=2, padding="same", **FIRST).gives(node)
        yield case(pool, free, pool_size=2, strides=3, padding="same")
        yield case(whole, free)
        yield case(whole, first, keepdims=True, **FIRST)
        yield case(adaptive, fixed, output_size=(4, 3, 5)[:rank] if rank > 1 else 4)
        yield case(adaptive, (4, *_FIXED[rank]), output_size=2, **FIRST)
        yield case(adaptive, (*[6] * rank, 4), output_size=3).gives(f"Transpose {node} Transpose")
        # With oneDNN, Keras's own call of this fails. It equals a global pool.
        pool_whole = getattr(keras.layers, whole)(keepdims=True, **FIRST)
        yield case(adaptive, first, output_size=1, **FIRST).but(reference=partial(_instead, pool_whole))

    sides = ((1, 2), (0, 1), (2, 0))[:rank] if rank > 1 else (1, 2)
    yield case(f"ZeroPadding{rank}D", free, padding=sides).gives("Pad")
    yield case(f"ZeroPadding{rank}D", first, padding=1, **FIRST).gives("Pad")
    yield case(f"Cropping{rank}D", free, cropping=sides).gives("Slice")
    yield case(f"UpSampling{rank}D", fixed, size=2).gives("Resize")
    yield case(f"UpSampling{rank}D", free, size=(3, 1, 2)[:rank] if rank > 1 else 3).gives("Resize")
    if rank > 1:
        yield case(f"Cropping{rank}D", first, cropping=1, **FIRST).gives("Slice")
        yield case(f"UpSampling{rank}D", first, size=(2, 3, 2)[:rank], **FIRST).gives("Resize")


CASES = [
    *(each for rank in (1, 2, 3) for each in _of_rank(rank)),
    case("Conv1D", ("t", 4), filters=3, kernel_size=3, padding="causal").gives("Transpose Conv Transpose"),
    case("Conv1D", ("t", 4), filters=3, kernel_size=3, padding="causal", strides=2),
    case("Conv1D", ("t", 4), filters=3, kernel_size=2, padding="causal", dilation_rate=4).gives(
        "Transpose Conv Transpose"
    ),
    case("Conv1D", (4, 10), filters=3, kernel_size=2, padding="causal", **FIRST).gives("Conv"),
    case("Conv2D", (7, 8, 4), filters=3, kernel_size=3, lora_rank=2).gives("Transpose Conv Transpose"),
    *(
        case("UpSampling2D", shape, size=(2, 3), interpolation=interpolation, **layout)
        for interpolation in ("bicubic", "lanczos3", "lanczos5")
        for shape, layout in (((5, 6, 2), {}), ((2, "h", "w"), FIRST))
    ),
    case("UpSampling2D", (5, 6, 2), interpolation="bilinear").gives("Transpose Resize Transpose"),
    case("UpSampling2D", (2, "h", "w"), size=(2, 3), interpolation="bilinear", **FIRST).gives("Resize"),
    case("UpSampling2D", (1, 3, 2), size=4),
    case("AdaptiveAveragePooling2D", (7, 7, 2), output_size=(1, 3)),
    case("AdaptiveMaxPooling2D", (3, 3, 2), output_size=5),
    case("DepthwiseConv2D", ("h", "w", 3), kernel_size=3, strides=2, dilation_rate=2, padding="same"),
    case("Flatten", (3, 4, 2)).gives("Reshape"),
    case("Flatten", (3, 4, 2), **FIRST).gives("Transpose Reshape"),
    case("Flatten", ("t", 2)),
    case("Flatten", ()),
    case("Permute", (3, "t", 2), dims=(3, 1, 2)).gives("Transpose"),
    case("RepeatVector", (4,), n=3).gives("Reshape Tile"),
    case("Reshape", (3, 4), target_shape=(2, -1, 2)).gives("Reshape"),
    case("Reshape", ("t", 4), target_shape=(-1, 2)).gives("Reshape"),
]
