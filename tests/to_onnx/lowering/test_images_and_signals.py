"""The image, window and Fourier ops that no Keras layer reaches, and forms of them that none does."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.contract import assert_close, assert_exports, node_types, run_onnx

v1, image, signal = tf.compat.v1.image, tf.image, tf.signal
KERNEL = np.random.default_rng(0).normal(size=(3, 2, 3, 3)).astype(np.float32)
BOXES = np.float32([[0.1, 0.2, 0.7, 0.9], [-0.2, 0.9, 0.6, 0.13], [0.3, 0.3, 1.2, 0.6]])


def check(function, shapes, tmp_path, free=True, **options):
    """Exports with a free batch, and free sizes where `shapes` differ. Runs on each of them."""
    shapes = shapes if free else shapes[:1]
    dims = [None, *(sizes[0] if len(set(sizes)) == 1 else None for sizes in list(zip(*shapes, strict=True))[1:])]
    first, *others = (np.random.default_rng(1).normal(size=shape).astype(np.float32) for shape in shapes)
    traced = tf.function(lambda x: function(x), [tf.TensorSpec(dims, name="x")], autograph=False)
    model, _ = assert_exports(traced, [first], [function(tf.constant(first))], tmp_path, **options)
    for x in others:
        assert_close(run_onnx(model, {"x": x})[0], function(tf.constant(x)))
    return model


def warp(mode, interpolation):
    return lambda x: tf.raw_ops.ImageProjectiveTransformV3(
        images=x,
        transforms=[[2.31, 0.917, -13.3, -0.713, 3.17, -8.11, 0.0031, 0.0017]],
        output_shape=[15, 18],
        fill_value=0.5,
        interpolation=interpolation,
        fill_mode=mode,
    )


def spectrum(x):
    return tf.complex(x, tf.sin(x))


def flat(z):
    return tf.stack([tf.math.real(z), tf.math.imag(z)])


IMAGES = {
    **{
        f"{method} {corners}": lambda x, method=method, corners=corners: v1.resize(x, [7, 19], method, corners)
        for method in ("bilinear", "nearest", "bicubic", "area")
        for corners in (False, True)
    },
    **{m: lambda x, m=m: image.resize(x, [5, 17], m, antialias=True) for m in ("gaussian", "mitchellcubic", "area")},
    "shifted": lambda x: tf.raw_ops.ScaleAndTranslate(
        images=x, size=[9, 9], scale=[1.3, 0.6], translation=[2.2, -1.1], kernel_type="box"
    ),
    "doubled": lambda x: image.resize(x, tf.shape(x)[1:3] * 2, "nearest"),
    "whole numbers": lambda x: image.resize(tf.cast(x * 9, tf.int32), [5, 30], "nearest"),
    "depth": lambda x: tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2)[..., :8], 2),
    "batch": lambda x: tf.batch_to_space(tf.space_to_batch(x, [2, 4], [[1, 1], [0, 4]]), [4, 2], [[1, 0], [2, 1]]),
    "atrous": lambda x: tf.nn.atrous_conv2d(x, KERNEL, 2, "SAME"),
    "dilated pool": lambda x: tf.nn.pool(x, [2, 2], "MAX", dilations=[2, 3]),
    "patches": lambda x: image.extract_patches(x, [1, 3, 2, 1], [1, 2, 3, 1], [1, 1, 2, 1], "SAME"),
    "valid patches": lambda x: image.extract_patches(x, [1, 3, 2, 1], [1, 2, 3, 1], [1, 2, 1, 1], "VALID"),
    "volumes": lambda x: tf.extract_volume_patches(
        image.resize(x, [5, 6])[..., None], [1, 2, 3, 2, 1], [1, 2, 1, 1, 1], "SAME"
    ),
    "argmax pool": lambda x: tf.nn.max_pool_with_argmax(x, 3, 2, "SAME")[1],
    "pool v2": lambda x: tf.raw_ops.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 3, 2, 1], padding="SAME"),
    "float8": lambda x: tf.cast(tf.cast(x**7, tf.dtypes.experimental.float8_e4m3fn), tf.float32) / x**7,
    "morphology": lambda x: tf.nn.dilation2d(x, KERNEL[..., 0], [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
    "response": lambda x: tf.nn.local_response_normalization(x, 1, 2.0, 0.3, 0.6),
    "crops": lambda x: image.crop_and_resize(x, BOXES, [0, 1, 0], [4, 5], extrapolation_value=3),
    "nearest crops": lambda x: image.crop_and_resize(x, BOXES, [1, 1, 0], [1, 6], "nearest"),
    **{mode: warp(mode, "BILINEAR") for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")},
    "nearest warp": warp("CONSTANT", "NEAREST"),
    "to hsv": image.rgb_to_hsv,
    "to rgb": lambda x: image.hsv_to_rgb(tf.sigmoid(x)),
    "hue": lambda x: image.adjust_hue(x, -0.3),
    "saturation": lambda x: image.adjust_saturation(tf.sigmoid(x), 1.7),
}

SIGNALS = {
    "fft": lambda x: flat(signal.fft(spectrum(x))),
    "ifft2d": lambda x: flat(signal.ifft2d(spectrum(x))),
    "fft3d": lambda x: flat(signal.fft3d(spectrum(x))),
    "rfft": lambda x: flat(signal.rfft(x)),
    "cropped rfft": lambda x: flat(signal.rfft(x, [8])),
    "long rfft": lambda x: tf.abs(signal.rfft(x, [1000])),
    "rfft2d": lambda x: flat(signal.rfft2d(x, [4, 15])),
    "irfft": lambda x: signal.irfft(spectrum(x)),
    "odd irfft": lambda x: signal.irfft(spectrum(x), [9]),
    "irfft2d": lambda x: signal.irfft2d(signal.rfft2d(x, [8, 8]), [8, 8]),
    "round trip": lambda x: signal.inverse_stft(signal.stft(x, 6, 2), 6, 2),
    "dct": lambda x: signal.dct(x, norm="ortho"),
    "arithmetic": lambda x: flat(tf.math.conj(spectrum(x)) * spectrum(x[..., :1]) / (tf.exp(spectrum(x)) + 9j) - 1),
    "product": lambda x: flat(tf.matmul(spectrum(x), spectrum(x + 1), adjoint_b=True)),
    "moved": lambda x: tf.math.angle(tf.transpose(tf.concat([spectrum(x), tf.cast(x, tf.complex64) + 1j], 1))[::2]),
}


@pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
@pytest.mark.parametrize("name", IMAGES)
def test_an_image_op_computes_what_tensorflow_computes(name, free, tmp_path):
    check(IMAGES[name], [(2, 10, 12, 3), (3, 14, 8, 3)], tmp_path, free)


@pytest.mark.parametrize(("free", "opset"), [(False, 18), (True, 13), (True, 20)])
@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_op_computes_what_tensorflow_computes(name, free, opset, tmp_path):
    check(SIGNALS[name], [(2, 5, 12), (3, 6, 17)], tmp_path, free, opset=opset)


@settings(max_examples=20)
@given(st.lists(st.integers(1, 700), min_size=2, max_size=2), st.sampled_from(["nearest", "bilinear", "bicubic"]))
def test_resizing_reads_the_same_pixels_at_any_size(tmp_path_factory, sizes, method):
    given, wanted = sizes
    check(lambda x: image.resize(x, [wanted, 3], method), [(1, given, 2, 1)], tmp_path_factory.mktemp("resize"))


def test_resizing_by_a_whole_factor_is_one_node_with_free_sizes(tmp_path):
    model = check(IMAGES["doubled"], [(2, 10, 12, 3), (3, 14, 8, 3)], tmp_path)
    assert node_types(model) == ["Resize"]


def test_a_repeat_that_is_reshaped_otherwise_stays_a_tile(tmp_path):
    def shuffled(x):
        sizes = tf.shape(x)
        return tf.reshape(tf.tile(x[:, :, None], [1, 1, 2, 1]), [sizes[0], sizes[2] * 2, sizes[1]])

    assert "Tile" in node_types(check(shuffled, [(2, 5, 12), (3, 6, 17)], tmp_path))
