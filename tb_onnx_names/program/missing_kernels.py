"""Convolutions that TensorFlow runs on a GPU only, restated in those that its CPU kernels take."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

CONVOLUTIONS = ("Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2")

Kernel = Callable[[list[Any], Mapping[str, Any]], Sequence[Any]]
"""Runs the op on these inputs, with these attributes changed."""


def convolve(op_type: str, run: Kernel, inputs: list[Any], dilations: Sequence[int]) -> Sequence[Any]:
    """For inputs with channels last."""
    if op_type == "Conv3D" and (groups := inputs[0].shape[-1] // inputs[1].shape[-2]) > 1:
        pairs = zip(*(tf.split(each, groups, -1) for each in inputs), strict=True)
        return [tf.concat([run(list(pair), {})[0] for pair in pairs], -1)]
    if "Backprop" in op_type and max(dilations) > 1:
        kernel, rates = inputs[1].numpy(), [*dilations[1:-1], 1, 1]
        spread = np.zeros((np.array(kernel.shape) - 1) * rates + 1, kernel.dtype)
        spread[tuple(slice(None, None, rate) for rate in rates)] = kernel
        return run([inputs[0], tf.constant(spread), inputs[2]], {"dilations": [1] * len(dilations)})
    return run(inputs, {})
