"""Convolutions, pools and resizing, with drawn settings, against ONNX Runtime."""

import os
import subprocess
import sys

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support.onnx_models import assert_matches_runtime, floats, ints, one_node

SETTINGS = st.fixed_dictionaries({"free": st.booleans(), "turned": st.booleans()})


def each_axis(draw, count, low, high):
    return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))


@st.composite
def windows(draw, dilated=True):
    """The spatial sizes of an input, and attributes that fit it."""
    count = draw(st.sampled_from([2, 2, 1, 3]))
    kernel = each_axis(draw, count, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": each_axis(draw, count, 1, 3)}
    if padding := draw(st.sampled_from([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"])):
        # ONNX Runtime pads by negative amounts where a stride is longer than the kernel.
        attributes |= {"auto_pad": padding, "strides": list(map(min, kernel, attributes["strides"]))}
    else:
        attributes["pads"] = [draw(st.integers(0, size - 1)) for size in kernel * 2]
        if dilated:
            attributes["dilations"] = each_axis(draw, count, 1, 2)
    return each_axis(draw, count, 5, 9), attributes


@given(windows(), st.sampled_from([(1, 3, 4), (2, 2, 3), (3, 1, 1), (3, 1, 2)]), st.integers(1, 2), SETTINGS)
def test_conv(window, channels, fed, settings):
    (sizes, attributes), (groups, ins, outs) = window, channels
    inputs = [floats(2, groups * ins, *sizes), floats(groups * outs, ins, *attributes["kernel_shape"])]
    assert_matches_runtime(
        *one_node("Conv", [*inputs, floats(groups * outs)], group=groups, fed=fed, **attributes, **settings)
    )


@given(windows(), st.integers(1, 2), st.sampled_from([1, 3]), st.booleans(), SETTINGS)
def test_conv_transpose(window, groups, outs, more, settings):
    sizes, attributes = window
    if more and "pads" in attributes:
        attributes["output_padding"] = [stride - 1 for stride in attributes["strides"]]
    inputs = [
        floats(2, groups * 2, *sizes),
        floats(groups * 2, outs, *attributes["kernel_shape"]),
        floats(groups * outs),
    ]
    assert_matches_runtime(*one_node("ConvTranspose", inputs, group=groups, **attributes, **settings))


@given(windows(), st.integers(1, 2), st.booleans(), SETTINGS)
def test_quantized_conv(window, groups, integer, settings):
    sizes, attributes = window
    x = (floats(2, groups * 2, *sizes) * 30 + 128).astype(np.uint8)
    w = (floats(groups * 2, 2, *attributes["kernel_shape"]) * 30 + 128).astype(np.uint8)
    zero, scales = np.uint8(120), np.float32([2**-6, 2**-7] * groups)
    inputs = [x, np.float32(0.25), zero, w, scales, zero, np.float32(1), zero, np.arange(groups * 2, dtype=np.int32)]
    op_type, inputs = ("ConvInteger", [x, w, zero, zero]) if integer else ("QLinearConv", inputs)
    assert_matches_runtime(*one_node(op_type, inputs, group=groups, **attributes, **settings))


@given(windows(), st.integers(0, 1), st.integers(1, 2), st.integers(0, 1), SETTINGS)
def test_max_pool(window, ceil, outputs, storage, settings):
    sizes, attributes = window
    attributes |= {"ceil_mode": ceil if "pads" in attributes else 0, "storage_order": storage}
    assert_matches_runtime(
        *one_node("MaxPool", [floats(2, 3, *sizes) - 2], opset=22, outputs=outputs, **attributes, **settings)
    )


@given(windows(dilated=False), st.integers(0, 1), st.sampled_from([0, 1, None]), SETTINGS)
def test_average_and_lp_pool(window, ceil, pads_count, settings):
    sizes, attributes = window
    attributes |= {"ceil_mode": ceil if "pads" in attributes else 0, "count_include_pad": pads_count}
    op_type = "LpPool" if pads_count is None else "AveragePool"
    assert_matches_runtime(*one_node(op_type, [floats(2, 3, *sizes)], opset=22, **attributes, **settings))


@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]),
    st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    st.sampled_from([(2.0, 3.0), (0.5, 0.75), (1.5, 1.0), (16, 12), (4, 3), (8, 15)]),
    st.integers(1, 4),
    SETTINGS,
)
def test_resize(mode, transformation, rounding, target, fed, settings):
    given = [np.float32([1, 1, *target])] if isinstance(target[0], float) else [None, ints(2, 3, *target)]
    attributes = {"mode": mode, "coordinate_transformation_mode": transformation, "nearest_mode": rounding}
    assert_matches_runtime(
        *one_node("Resize", [floats(2, 3, 8, 6), None, *given], opset=19, fed=fed, **attributes, **settings)
    )


def test_onednn_takes_the_same_graphs():
    """TensorFlow turns it on by the kind of CPU, and then fuses other ops."""
    command = [sys.executable, "-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", __file__, "-k", "not onednn"]
    done = subprocess.run(command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def test_a_strided_depthwise_conv_with_pads_and_a_bias():
    inputs = [floats(1, 3, 8, 8), floats(3, 1, 3, 3), floats(3)]
    assert_matches_runtime(*one_node("Conv", inputs, group=3, pads=[1, 1, 1, 1], strides=[2, 2]))
