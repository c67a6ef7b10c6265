"""Runs the float model on the calibrating rows, and makes each tensor's grid and each kernel's integers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.options import Progress, Step
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.precision.choices import Choices, Unit
from tb_onnx_names.to_onnx.precision.float_model import FloatModel
from tb_onnx_names.to_onnx.precision.int8 import rounding
from tb_onnx_names.to_onnx.precision.int8.grids import Channels, Grid, Histogram
from tb_onnx_names.to_onnx.precision.int8.heads import Heads
from tb_onnx_names.to_onnx.precision.int8.rounding import Int8Weight, Moments
from tb_onnx_names.to_onnx.precision.int8.units import DENSE, KEEPING_THE_GRID, bias_of

_VECTORS = 4096
"""How many of a kernel's inputs show which of them go together."""
_LARGEST_BIAS = 2**30
"""As an int32, with room for the products that are added to it."""


@dataclass(frozen=True)
class Calibration:
    grids: dict[Value, Grid]
    """A tensor that held NaN, infinity or only zeros has none."""
    kernels: dict[Constant, Int8Weight]
    uneven: set[Value]
    """The tensors that have no grid since their channels differ too much in size."""


def calibrate(model: FloatModel, choices: Choices, batches: Sequence[Feeds], progress: Progress) -> Calibration:
    seen = {tensor: _observer(model, units) for tensor, units in choices.units_by_tensor.items()}
    readers: dict[Constant, list[Node]] = {}
    for unit in choices.units:
        for weight in unit.weights:
            readers.setdefault(weight, []).append(unit.nodes[0])
    moments = {weight: _no_moments(model, nodes[0]) for weight, nodes in readers.items()}
    heads = Heads(model, choices)

    vectors_of_a_batch = math.ceil(_VECTORS / len(batches))
    steps, random = len(batches) + len(readers), np.random.default_rng(0)
    progress(Step.of("calibrate", 0, steps))
    for done, arrays in enumerate(model.tapped(batches, seen)):
        progress(Step.of("calibrate", done, steps))
        for tensor, observer in seen.items():
            observer.add(arrays[tensor])
        heads.add(arrays)
        for weight, nodes in readers.items():
            for node in nodes:
                moments[weight].add(_vectors(node, arrays[node.inputs[0]], vectors_of_a_batch, random))

    uneven = heads.uneven()
    grids = _grids(model, choices, {tensor: observer for tensor, observer in seen.items() if tensor not in uneven})
    kernels = {}
    for done, (weight, nodes) in enumerate(readers.items(), len(batches)):
        progress(Step.of("calibrate", done, steps))
        if all(node.inputs[0] in grids for node in nodes):
            kernels[weight] = _rounded_kernel(model, nodes, grids, moments.pop(weight))
    return Calibration(grids, kernels, uneven)


def _observer(model: FloatModel, units: Sequence[Unit]) -> Channels | Histogram:
    if all(unit.nodes[0].op_type in DENSE for unit in units):
        return Channels(_kernel_of(model, units[0].nodes[0]).shape[1])
    return Histogram()


def _grids(model: FloatModel, choices: Choices, seen: dict[Value, Channels | Histogram]) -> dict[Value, Grid]:
    grids: dict[Value, Grid] = {}
    for tensor, observer in seen.items():
        nodes = [unit.nodes[0] for unit in choices.units_by_tensor[tensor]]
        if not observer.has_a_range:
            continue
        if isinstance(observer, Channels):
            # A kernel that other tensors meet too cannot take this one's factors.
            are_its_own = all(len(model.readers[_weight_of(node)]) == 1 for node in nodes)
            kernel = np.concatenate([_kernel_of(model, node)[:, :, 0] for node in nodes]).T if are_its_own else None
            grids[tensor] = observer.grid(kernel)
        elif nodes[0].op_type in KEEPING_THE_GRID and nodes[0].output is tensor:
            if nodes[0].inputs[0] in grids:
                grids[tensor] = grids[nodes[0].inputs[0]]
        else:
            grids[tensor] = observer.grid()
    return grids


def _weight_of(node: Node) -> Constant:
    assert node.inputs[1].constant
    return node.inputs[1].constant


def _is_transposed(node: Node) -> bool:
    """Whether its weight has the inputs first."""
    return node.op_type in DENSE and not node.attr("transB")


def _kernel_of(model: FloatModel, node: Node) -> np.ndarray:
    """As [outputs, inputs, taps]."""
    array = model.array(_weight_of(node))
    array = array.T if _is_transposed(node) else array
    return array.reshape(*array.shape[:2], -1)


def _no_moments(model: FloatModel, node: Node) -> Moments:
    _, inputs, taps = _kernel_of(model, node).shape
    return Moments(node.attr("group", 1), inputs * taps)


def _vectors(node: Node, array: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """Some of the vectors that the node multiplies by its kernel, as [groups, inputs and taps, vectors]."""
    if node.op_type in DENSE:
        vectors = array.reshape(-1, array.shape[-1])
        return vectors[random.permutation(len(vectors))[:most]].T[None]
    window = [size or 0 for size in node.inputs[1].known_dims[2:]]
    dilations = node.attr("dilations", [1] * len(window))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]
    is_padded = any(node.attr("pads", ())) or node.attr("auto_pad", "").startswith("SAME")
    if is_padded:
        array = np.pad(array, [(0, 0), (0, 0), *((span // 2, span // 2) for span in spans)])
    patches = np.lib.stride_tricks.sliding_window_view(np.moveaxis(array, 1, -1), spans, range(1, len(spans) + 1))  # type: ignore[call-overload]
    patches = patches[(..., *(slice(None, None, dilation) for dilation in dilations))]
    places = patches.shape[: len(spans) + 1]
    count = math.prod(places)
    picked = patches[np.unravel_index(random.choice(count, min(most, count), replace=False), places)]
    groups = node.attr("group", 1)
    width = math.prod(picked.shape[1:]) // groups  # NumPy cannot infer it where a mask has left no rows.
    return picked.reshape(len(picked), groups, width).transpose(1, 2, 0)


def _rounded_kernel(model: FloatModel, nodes: Sequence[Node], grids: dict[Value, Grid], moments: Moments) -> Int8Weight:
    first = nodes[0]
    kernel, factors = _kernel_of(model, first), grids[first.inputs[0]].factors
    if factors is not None:
        kernel = kernel / factors[:, None]
    # A bias is stored in steps of the input's scale times the kernel's, and must fit.
    least_scale = np.zeros(len(kernel))
    for node in nodes:
        if bias := bias_of(node):
            steps = _LARGEST_BIAS * float(grids[node.inputs[0]].scale)
            least_scale = np.maximum(least_scale, np.abs(model.array(bias)) / steps)
    integers, scale = rounding.for_arithmetic(kernel, first.attr("group", 1), moments, least_scale, factors)
    if _is_transposed(first):
        return Int8Weight(integers[:, :, 0].T.copy(), scale[None], None if factors is None else factors[:, None])
    shape = model.array(_weight_of(first)).shape
    return Int8Weight(integers.reshape(shape), scale.reshape(-1, *[1] * (len(shape) - 1)), factors)
