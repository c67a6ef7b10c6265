"""Estimates of the nanoseconds that a node takes in ONNX Runtime, from its shapes alone.

No clock is read, so the same model always gets the same plan. The figures were fitted to one thread of an x86 CPU with
AVX-512 and VNNI. Only their ratios matter.
"""

import math
from typing import NamedTuple

from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.precision.float_model import Shapes

_FLOAT_PRODUCT, _INT8_PRODUCT = 0.0085, 0.0022
_LANES = 16
"""Kernels compute this many channels at once, so fewer take just as long."""


class Times(NamedTuple):
    float32: float
    int8: float


PER_VALUE = {
    "Add": Times(0.04, 0.1),
    "Mul": Times(0.09, 0.19),
    "Sigmoid": Times(0.24, 0.25),
    "LeakyRelu": Times(0.1, 0.25),
    "Concat": Times(0.14, 0.3),
    "MaxPool": Times(0.08, 0.08),
    "AveragePool": Times(0.05, 0.3),
    "GlobalAveragePool": Times(0.04, 0.04),
    "Transpose": Times(0.05, 0.04),
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze"], Times(0, 0)),
}
"""The nodes without weights that ONNX Runtime runs in int8, for each value of their largest tensor."""
_OTHER_NODE = 0.1


def times(node: Node, shapes: Shapes) -> Times:
    """For a Conv, MatMul or Gemm with a constant kernel, or a node of `PER_VALUE`."""
    if node.op_type == "Conv":
        return _convolution(node, shapes[node.output])
    if node.op_type in ("MatMul", "Gemm"):
        *others, outputs = shapes[node.output]
        inputs, vectors = shapes[node.inputs[0]][-1], math.prod(others)
        products = inputs * _padded(outputs)
        return Times(vectors * products * _FLOAT_PRODUCT, vectors * (products * _INT8_PRODUCT + 0.15 * outputs))
    values = _most_values(node, shapes)
    return Times(*(values * each for each in PER_VALUE[node.op_type]))


def other_time(node: Node, shapes: Shapes) -> float:
    """For any other node."""
    return _OTHER_NODE * _most_values(node, shapes)


def conversion(tensor: Value, shapes: Shapes, is_image: bool) -> float:
    """Between float and int8. Convolutions use another layout in each, so their tensors are also transposed."""
    return math.prod(shapes[tensor]) * (0.2 if is_image else 0.07)


def _convolution(node: Node, shape: tuple[int, ...]) -> Times:
    outputs, inputs, *window = (size or 0 for size in node.inputs[1].known_dims)
    groups, taps, pixels = node.attr("group", 1), math.prod(window), shape[0] * math.prod(shape[2:])
    if groups > 1 and groups == outputs and inputs == 1:
        depthwise = 6 + 0.2 * outputs if outputs % _LANES == 0 else 12 + 0.55 * outputs
        return Times(pixels * _padded(outputs) * (0.13 + 0.008 * taps), pixels * depthwise * (taps + 3) / 12)
    products = groups * taps * inputs * _padded(outputs // groups)
    in_int8 = products * _INT8_PRODUCT + 0.05 * outputs
    if groups > 1 or inputs % 4 or outputs % 4 or outputs < _LANES:  # The fast kernel does not take it.
        in_int8 += groups * (10 + 0.7 * taps) * (1.5 if groups > 1 else 1)
    if len(window) > 2:
        in_int8 = products * _FLOAT_PRODUCT
    return Times(pixels * (products * _FLOAT_PRODUCT + 0.02 * outputs), pixels * in_int8)


def _most_values(node: Node, shapes: Shapes) -> int:
    return max((math.prod(shapes[value]) for value in (*node.inputs, *node.outputs) if value in shapes), default=0)


def _padded(channels: int) -> int:
    return -(-channels // _LANES) * _LANES
