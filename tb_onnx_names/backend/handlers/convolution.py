"""Convolutions, channels last."""

from typing import Any

import tensorflow as tf

from tb_onnx_names.backend.handlers.common import channels_last, larger, pad_or_crop, vector
from tb_onnx_names.backend.handlers.windows import Pads, Window, as_explicit, padded
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, sizes_of
from tb_onnx_names.errors import ExportError


def _window(node: HandlerNode, x: ImportedValue, weights: ImportedValue) -> Window:
    kernel = node.attrs.get("kernel_shape") or weights.shape.with_rank(weights.rank).as_list()[2:]
    if not 1 <= len(kernel) <= 3:
        raise ExportError(f"TensorFlow convolves over one to three axes, not {len(kernel)}")
    for value in (x, weights):
        if value.shape.rank is None:
            value.data.set_shape([None] * (len(kernel) + 2))
    return Window.of(node, kernel)


def _with_bias(y: tf.Tensor, bias: ImportedValue | None, fusable: bool = True) -> tf.Tensor:
    return y if bias is None else (tf.nn.bias_add if fusable else tf.add)(y, bias.tensor())


@handles("Conv", widen=True)
def conv(node: HandlerNode) -> ImportedValue:
    return convolve(node, node.value(0), node.value(1), node.get(2))


def convolve(node: HandlerNode, x: ImportedValue, weights: ImportedValue, bias: ImportedValue | None) -> ImportedValue:
    window, groups = _window(node, x, weights), node.attrs["group"]
    order, kernel_order = channels_last(x.rank), (*range(2, x.rank), 1, 0)
    held = x.tensor(order)
    strides, dilations = window.strides, window.dilations
    depthwise = groups > 1 and weights.shape[1] == 1 and x.rank < 5 and len(set(strides)) == 1
    depthwise = depthwise and not (window.is_dilated and strides[0] > 1)
    # With oneDNN, TensorFlow aborts the process when it fuses a bias into a depthwise op that has explicit pads.
    padding = window.padding_name(held) or (None if depthwise else as_explicit(window.pads(held)))
    if padding is None or (padding != "VALID" and window.is_dilated):
        held, padding = padded(held, window.pads(held)), "VALID"
    if depthwise:
        y = _depthwise(held, weights, window, groups, padding)
    elif x.rank == 5:
        kernels = _parts(_with_gaps(weights.tensor(kernel_order), window), groups)
        parts = zip(_parts(held, groups), kernels, strict=True)
        y = _joined([tf.nn.conv3d(part, kernel, [1, *strides, 1], padding) for part, kernel in parts])
    elif x.rank == 4:
        y = tf.nn.conv2d(held, weights.tensor(kernel_order), strides, padding, dilations=dilations)
    else:
        y = tf.nn.conv1d(held, weights.tensor(kernel_order), strides, padding, dilations=dilations)
    # TensorFlow would fuse a BiasAdd into a kernel that cannot do groups.
    return ImportedValue(_with_bias(y, bias, fusable=groups == 1 or depthwise), order)


def _in_two_axes(sizes: list[Any]) -> list[Any]:
    """TensorFlow's depthwise ops take only images, so a sequence becomes an image of one row."""
    return [1, *sizes] if len(sizes) == 1 else sizes


def _depthwise(x: tf.Tensor, weights: ImportedValue, window: Window, groups: int, padding: Any) -> tf.Tensor:
    flat = len(window.kernel) == 1
    shape = [*_in_two_axes(window.kernel), groups, -1]
    order = (*range(2, weights.rank), 0, 1)
    if weights.constant is not None:
        kernel = ImportedValue(weights.constant.transpose(order).reshape(shape), name=weights.name).tensor()
    else:
        kernel = tf.reshape(weights.tensor(order), shape)
    stride, x = window.strides[0], tf.expand_dims(x, 1) if flat else x
    if window.is_dilated:
        y = tf.nn.depthwise_conv2d(x, kernel, [1] * 4, padding, dilations=_in_two_axes(window.dilations))
    else:
        y = tf.compat.v1.nn.depthwise_conv2d_native(x, kernel, [1, stride, stride, 1], padding)
    return tf.squeeze(y, 1) if flat else y


@handles("ConvTranspose", widen=True)
def conv_transpose(node: HandlerNode) -> ImportedValue:
    x, weights, groups = node.value(0), node.value(1), node.attrs["group"]
    window, order = _window(node, x, weights), channels_last(x.rank)
    held, kernel = x.tensor(order), _with_gaps(weights.tensor((*range(2, x.rank), 1, 0)), window)
    batch, *sizes, _ = sizes_of(held)
    full = [(size - 1) * stride + span for size, stride, span in zip(sizes, window.strides, window.spans, strict=True)]
    if groups > 1 and weights.shape[1] == 1 and x.rank < 5 and len(set(window.strides)) == 1:
        y = _depthwise_transpose(held, kernel, window, [batch, *full, groups])
    else:
        shape = tf.cast(vector([batch, *full, weights.size(1)]), tf.int32)
        parts = zip(_parts(held, groups), _parts(kernel, groups), strict=True)
        function = {3: tf.nn.conv1d_transpose, 4: tf.nn.conv2d_transpose, 5: tf.nn.conv3d_transpose}[x.rank]
        y = _joined([function(part, kernel, shape, window.strides, "VALID") for part, kernel in parts])
    y.set_shape([None if tf.is_tensor(size) else size for size in [batch, *full, weights.size(1) * groups]])
    return ImportedValue(_with_bias(padded(y, _trim(node, window, sizes, full)), node.get(2)), order)


def _depthwise_transpose(x: tf.Tensor, kernel: tf.Tensor, window: Window, shape: list[Any]) -> tf.Tensor:
    flat, stride = len(window.kernel) == 1, window.strides[0]
    y = tf.raw_ops.DepthwiseConv2dNativeBackpropInput(
        input_sizes=tf.cast(vector([shape[0], *_in_two_axes(shape[1:-1]), shape[-1]]), tf.int32),
        filter=tf.reshape(kernel, [*_in_two_axes(window.spans), shape[-1], -1]),
        out_backprop=tf.expand_dims(x, 1) if flat else x,
        strides=[1, stride, stride, 1],
        padding="VALID",
    )
    return tf.squeeze(y, 1) if flat else y


def _trim(node: HandlerNode, window: Window, sizes: list[Any], full: list[Any]) -> Pads:
    """The pads, mostly negative, that turn the full transposed convolution into the output."""
    extra = node.attrs.get("output_padding") or [0] * len(sizes)
    if wanted := node.attrs.get("output_shape"):
        totals = [size + more - want for size, more, want in zip(full, extra, wanted[-len(sizes) :], strict=True)]
    elif window.auto_pad.startswith("SAME"):
        totals = [span + more - stride for span, more, stride in zip(window.spans, extra, window.strides, strict=True)]
    else:
        return [(-before, more - after) for (before, after), more in zip(window.explicit, extra, strict=True)]
    # An output that is larger than the full one grows at its end.
    befores = [window.halves(larger(total, 0))[0] for total in totals]
    return [(-before, more - (total - before)) for before, total, more in zip(befores, totals, extra, strict=True)]


def _with_gaps(kernel: tf.Tensor, window: Window) -> tf.Tensor:
    """Writes a kernel's dilation out as zeros, for the ops that cannot dilate on a CPU."""
    for axis, (dilation, span) in enumerate(zip(window.dilations, window.spans, strict=True)):
        if dilation > 1:
            # One zero is added behind the kernel's entries, and every gap reads it.
            pads = [(0, 1 if at == axis else 0) for at in range(len(window.kernel) + 2)]
            zero = window.kernel[axis]
            entries = [zero if at % dilation else at // dilation for at in range(span)]
            kernel = tf.gather(pad_or_crop(kernel, pads), entries, axis=axis)
    return kernel


def _parts(x: tf.Tensor, groups: int) -> list[tf.Tensor]:
    return tf.split(x, groups, -1) if groups > 1 else [x]


def _joined(parts: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat(parts, -1) if len(parts) > 1 else parts[0]
