"""Vocabularies, encodings, statistics and spectrograms."""

import keras
import numpy as np

from tests.support.sweep import Feed, among, case

_WORDS, _NUMBERS = ["cat", "größe", "a b", "犬"], [12, 36, -5, 2**40]
_ENCODINGS = ("one_hot", "multi_hot", "count")
_BOUNDARIES = [-1.0, 0.0, 0.5, 2.0]


def _lookups(kind, vocabulary, unknown, mask, dtype):
    def keys(*shape):
        return among([*vocabulary, unknown, mask], shape, dtype)

    yield case(kind, keys("t"), vocabulary=vocabulary).gives("LabelEncoder")
    yield case(kind, keys("t"), vocabulary=vocabulary, mask_token=mask)
    yield case(kind, among(vocabulary, (), dtype), vocabulary=vocabulary, num_oov_indices=0).gives("LabelEncoder")
    yield case(kind, among(range(7), ("t",), "int64"), vocabulary=vocabulary, invert=True).gives("LabelEncoder")
    yield case(kind, among(range(7), (5,), "int64"), vocabulary=vocabulary, invert=True, mask_token=mask)
    yield from (case(kind, keys("t"), vocabulary=vocabulary, output_mode=mode) for mode in _ENCODINGS)
    yield from (case(kind, keys(1), vocabulary=vocabulary, output_mode=mode, mask_token=mask) for mode in _ENCODINGS)
    yield case(kind, keys(3), vocabulary=vocabulary, output_mode="multi_hot", sparse=True).but(
        use=lambda layer, x: keras.layers.Dense(2)(keras.ops.cast(layer(x), "float32"))
    )
    yield case(kind, keys(5), vocabulary=vocabulary, output_mode="count", max_tokens=9, pad_to_max_tokens=True)
    yield case(kind, keys("t"), vocabulary=vocabulary, output_mode="tf_idf", idf_weights=[0.2, 0.4, 0.6, 0.9])


def _adapted(data):
    def use(layer, x):
        layer.adapt(data)
        return layer(x)

    return use


_DATA = np.random.default_rng(0).normal(3, 2, (40, 3)).astype(np.float32)
_VALUES = among([*_BOUNDARIES, -3, 0.2, 0.7, 9], ("t",), "float32")
_TEXT = among(_WORDS, (1,), "string")

CASES = [
    *_lookups("StringLookup", _WORDS, "dog", "", "string"),
    *_lookups("IntegerLookup", _NUMBERS, 7, 0, "int64"),
    case("IntegerLookup", among([12, 36, 7, 8, -9], ("t",), "int32"), vocabulary=[12, 36], num_oov_indices=3),
    case("StringLookup", among(_WORDS, ("t",), "string")).but("adapted", use=_adapted(_WORDS[:3])),
    *(
        case("CategoryEncoding", among(range(5), shape, "int32"), num_tokens=5, output_mode=mode)
        for mode in _ENCODINGS
        for shape in (("t",), (1,), (2, 3))
    ),
    case("CategoryEncoding", among(range(5), ("t",), "int32"), ("t",), num_tokens=5, output_mode="count").but(
        use=lambda layer, x, weights: layer(x, count_weights=weights)
    ),
    *(case("Discretization", _VALUES, bin_boundaries=_BOUNDARIES, output_mode=mode) for mode in ("int", *_ENCODINGS)),
    case("Discretization", among(range(-3, 4), (5,), "int64"), bin_boundaries=_BOUNDARIES),
    case("Discretization", (3,), num_bins=4).but("adapted", use=_adapted(_DATA)),
    case("Normalization", (3,), mean=[1.0, 2.0, 3.0], variance=[0.5, 2.0, 0.0]).gives("Sub Div"),
    case("Normalization", (3,), mean=[1.0, 2.0, 3.0], variance=[0.5, 2.0, 4.0], invert=True),
    case("Normalization", ("t", 3), axis=None, mean=2.0, variance=3.0).gives("Sub Div"),
    case("Normalization", (3,)).but("adapted", use=_adapted(_DATA)).gives("Sub Div"),
    case("Hashing", _TEXT, num_bins=4).but(refused=True),
    case("HashedCrossing", _TEXT, _TEXT, num_bins=4).but(refused=True),
    case("TextVectorization", _TEXT, vocabulary=["cat", "a"], output_sequence_length=3).but(refused=True),
    case("MelSpectrogram", (6000,)),
    case("MelSpectrogram", ("samples",), fft_length=64, sequence_stride=16, num_mel_bins=8),
    case(
        "MelSpectrogram",
        (300,),
        fft_length=50,
        sequence_length=40,
        sequence_stride=15,
        num_mel_bins=8,
        window="hamming",
    ),
    case(
        "MelSpectrogram", ("samples",), fft_length=64, sequence_stride=32, num_mel_bins=8, power_to_db=False, mag_exp=1
    ),
    *(
        case("STFTSpectrogram", ("samples", 2), mode=mode, frame_length=24, frame_step=10, fft_length=32)
        for mode in ("log", "magnitude", "psd", "real", "imag", "angle", "stft")
    ),
    case(
        "STFTSpectrogram",
        Feed((2, 200)),
        frame_length=32,
        padding="same",
        expand_dims=True,
        data_format="channels_first",
    ),
]
