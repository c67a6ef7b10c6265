"""Runs one op through TensorFlow's kernel for the CPU, also where that takes another layout or has a known fault."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.checks.trials import Rejected
from tb_onnx_names.program import missing_kernels, tf_private
from tb_onnx_names.program.program import Op

Compute = Callable[[list[tf.Tensor]], Sequence[tf.Tensor]]
"""Gives an op's outputs for its inputs."""

_CHANNELS_LAST_ONLY = {
    "Conv2D", "Conv3D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv3DBackpropInputV2",
    "MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D", "DepthToSpace", "SpaceToDepth",
}  # fmt: skip
"""Graphs from GPU machines hold these with channels first, for which TensorFlow has no CPU kernel."""


def kernel_of(op: Op) -> Compute:
    if op.type in _CHANNELS_LAST_ONLY:
        return partial(_run_windowed, op)
    if op.type == "Cholesky":  # Where it fails, TensorFlow leaves the upper triangle as the memory was.
        return lambda inputs: [tf.linalg.band_part(_run_kernel(op, inputs, {})[0], -1, 0)]
    return partial(tf_private.run_kernel, op.type, len(op.outputs), attrs=_attrs(op, {}))


def _run_windowed(op: Op, inputs: list[tf.Tensor]) -> Sequence[tf.Tensor]:
    is_channels_first = op.attr("data_format", "").startswith("NC")
    if "Conv" in op.type or "Pool" in op.type:
        _check_window(op, inputs, is_channels_first)
    return _run_channels_last(op, inputs) if is_channels_first else _run_on_cpu(op, inputs, {})


def _check_window(op: Op, inputs: list[tf.Tensor], is_channels_first: bool) -> None:
    """ONNX Runtime refuses a window that is larger than its input. TensorFlow gives an empty result for some, and
    with oneDNN for more, so it is not asked."""
    spatial = slice(2, None) if is_channels_first else slice(1, -1)
    if "Backprop" in op.type or op.attr("padding") == "SAME":
        sizes = tuple(inputs[2 if "Backprop" in op.type else 0].shape)[spatial]
        spans = [1] * len(sizes)
    else:
        sizes = tuple(inputs[0].shape)[spatial]
        kernel = op.attr("ksize")[spatial] if "Pool" in op.type else tuple(inputs[1].shape)[:-2]
        dilations = op.attr("dilations", [1] * (len(sizes) + 2))[spatial]
        pads = np.reshape(op.attr("explicit_paddings") or [0] * 2 * (len(sizes) + 2), (-1, 2)).sum(1)[spatial]
        spans = [(size - 1) * rate + 1 - pad for size, rate, pad in zip(kernel, dilations, pads, strict=True)]
    if any(size < span for size, span in zip(sizes, spans, strict=True)):
        raise Rejected(f"They are too small for the window of '{op.name}'.")


def _run_on_cpu(op: Op, inputs: list[tf.Tensor], changed: Mapping[str, Any]) -> Sequence[tf.Tensor]:
    if op.type in ("Conv2D", "Conv3D", "DepthwiseConv2dNative") and inputs[0].shape[0] == 0:
        # With oneDNN, the result for an empty batch has the shape of the input.
        one_row = tf.zeros([1, *inputs[0].shape[1:]], inputs[0].dtype)
        return [_run_on_cpu(op, [one_row, inputs[1]], changed)[0][:0]]
    if op.type not in missing_kernels.CONVOLUTIONS:
        return _run_kernel(op, inputs, changed)
    dilations = changed.get("dilations", op.attr("dilations"))
    return missing_kernels.convolve(
        op.type, lambda xs, more: _run_kernel(op, xs, {**changed, **more}), inputs, dilations
    )


def _run_kernel(op: Op, inputs: list[tf.Tensor], changed: Mapping[str, object]) -> Sequence[tf.Tensor]:
    return tf_private.run_kernel(op.type, len(op.outputs), inputs, _attrs(op, changed))


def _run_channels_last(op: Op, inputs: list[tf.Tensor]) -> Sequence[tf.Tensor]:
    layout = op.attr("data_format")
    last = [0, *range(2, len(layout)), 1]
    changed: dict[str, object] = {"data_format": "".join(layout[axis] for axis in last)}
    for name in ("strides", "dilations", "ksize", "explicit_paddings"):
        if values := op.attr(name):
            changed[name] = np.reshape(values, (len(last), -1))[last].ravel().tolist()
    if "Backprop" in op.type:
        inputs = [tf.gather(inputs[0], last), inputs[1], tf.transpose(inputs[2], last)]
    else:
        inputs = [tf.transpose(inputs[0], last), *inputs[1:]]
    return [tf.transpose(_run_on_cpu(op, inputs, changed)[0], np.argsort(last))]


def _attrs(op: Op, changed: Mapping[str, object]) -> tuple[object, ...]:
    """Names and values in turn, as a kernel takes them."""
    names = [each.name for each in tf_private.op_definition(op.type).attr if each.name in op.attrs]
    return tuple(itertools.chain.from_iterable((name, changed.get(name, _attr(op, name))) for name in names))


def _attr(op: Op, name: str) -> object:
    attr = op.attrs[name]
    match attr.WhichOneof("value"):
        case "s":
            return attr.s
        case "type":
            return attr.type
    return op.attr(name)
