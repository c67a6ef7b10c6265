"""Which weights can be stored as int8, and which nodes ONNX Runtime fuses into int8 kernels."""

from collections.abc import Collection

import numpy as np

from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.draft import Node, Value
from tb_onnx_names.to_onnx.precision.choices import Choices, Unit
from tb_onnx_names.to_onnx.precision.float_model import FLOAT, FloatModel, Shapes, size_of
from tb_onnx_names.to_onnx.precision.int8 import speed

DENSE = ("MatMul", "Gemm")
"""In int8, these give floats. Every other unit gives int8."""
KEEPING_THE_GRID = ("MaxPool", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
"""These only move or pick values of their first input."""

_FEWEST_VALUES = 32
_RECURRENT = ("LSTM", "GRU", "RNN")
_MULTIPLYING = ("Conv", "ConvTranspose", "Einsum", *DENSE, *_RECURRENT)
_READING_TABLES = ("Gather", "Slice", "Add", "Concat", "Expand", "Tile", "Transpose", "Reshape", "Cast")
_LEAST_TABLE = 4096
"""A smaller table that is no variable is more likely a mask or a list of anchors than a frozen weight."""


def storable_weights(model: FloatModel, kept: Collection[Node]) -> list[Constant]:
    """Kernels and tables. Biases and the like are small, and are not worth their error."""
    weights = []
    for constant, value in model.constants.items():
        if size_of(value) < _FEWEST_VALUES or value.rank < 2:
            continue
        readers = model.readers[constant]
        is_weight = all(node not in kept and _reads_a_weight(node, index, value) for node, index in readers)
        if is_weight and np.isfinite(model.array(constant)).all():
            weights.append(constant)
    return weights


def _reads_a_weight(node: Node, index: int, value: Value) -> bool:
    if node.op_type in _MULTIPLYING:
        return node.op_type == "Einsum" or index < (3 if node.op_type in _RECURRENT else 2)
    is_learned = bool(value.constant and value.constant.variables) or size_of(value) >= _LEAST_TABLE
    is_table = sum(size != 1 for size in value.known_dims) > 1
    return node.op_type in _READING_TABLES and is_learned and is_table


def shared_axes(model: FloatModel, weight: Constant) -> tuple[int, ...]:
    """The axes along which a weight's values share a scale: those that its first reader sums over."""
    node, index = model.readers[weight][0]
    dims = model.constants[weight].known_dims
    every = range(len(dims))
    if node.op_type == "ConvTranspose":
        return (0, *every[2:])
    if node.op_type == "Gemm":
        is_transposed = node.attr("transB" if index else "transA")
        return (index if is_transposed else 1 - index,)
    if node.op_type == "MatMul":
        return (every[-1 - index],)
    if node.op_type == "Conv" or (node.op_type == "Gather" and size_of(model.constants[weight]) >= 8 * (dims[0] or 0)):
        return tuple(every[1:])
    if node.op_type in _RECURRENT:
        return (every[-1],)
    return (max(every, key=lambda axis: dims[axis] or 0),)


def choices_for_arithmetic(
    model: FloatModel, weights: Collection[Constant], kept: Collection[Node], shapes: Shapes
) -> Choices:
    chains: list[tuple[Node, ...]] = []
    images: set[Value] = set()
    """What convolutions make, and what follows from that in int8. Elsewhere, nodes without weights gain nothing."""
    for node in model.nodes:
        if node.output.elem != FLOAT or len(node.outputs) > 1:
            continue
        if _has_kernel(model, node, weights) or _follows(node, images):
            chain = (node,) if node.op_type in DENSE else _with_activation(node)
            if all(each not in kept for each in chain):
                chains.append(chain)
                if node.op_type not in DENSE:
                    images.add(chain[-1].output)

    times = {chain[0]: speed.times(chain[0], shapes) for chain in chains}
    others = set(model.nodes).difference(*chains)
    total = sum(each.float32 for each in times.values())
    total += sum(speed.other_time(node, shapes) for node in model.nodes if node in others) + 1
    units = []
    conversions: dict[Value, float] = {}
    for chain in chains:
        node, is_dense = chain[0], chain[0].op_type in DENSE
        kernel = node.inputs[1].constant if is_dense or node.op_type == "Conv" else None
        gain = (times[node].float32 - times[node].int8) / total
        makes = () if is_dense else (chain[-1].output,)
        units.append(Unit(chain, gain, _data_of(node), makes, (kernel,) if kernel else ()))
        for tensor in (*units[-1].reads, *makes):
            is_image = not is_dense and len(shapes[tensor]) > 2 and tensor.producer() is not None
            conversions[tensor] = max(conversions.get(tensor, 0), speed.conversion(tensor, shapes, is_image) / total)
    return Choices(units, model.share_saved(weights, 1), conversions)


def bias_of(node: Node) -> Constant | None:
    return node.inputs[2].constant if len(node.inputs) > 2 and node.inputs[2] is not None else None


def _has_kernel(model: FloatModel, node: Node, weights: Collection[Constant]) -> bool:
    """Whether it multiplies a tensor by a weight in a way that has an int8 kernel."""
    if node.op_type not in ("Conv", *DENSE) or node.inputs[0].constant or len(node.inputs[0].dims or ()) < 2:
        return False
    kernel = node.inputs[1]
    if kernel.constant is None or kernel.constant not in weights:
        return False
    # The integers are made for one way of multiplying.
    ways = {
        (each.op_type, index, each.attr("transB", 0), each.attr("group", 1))
        for each, index in model.readers[kernel.constant]
    }
    if len(ways) > 1:
        return False
    if len(node.inputs) > 2:
        bias, outputs = bias_of(node), (node.output.dims or (None, None))[1]
        if bias is None or node.inputs[2].dims != (outputs,) or not np.isfinite(model.array(bias)).all():
            return False
    is_plain = node.attr("alpha", 1) == node.attr("beta", 1) == 1 and not node.attr("transA")
    return node.op_type == "Conv" or (kernel.rank == 2 and is_plain)


def _follows(node: Node, images: Collection[Value]) -> bool:
    if node.op_type not in speed.PER_VALUE or "dilations" in node.attributes:
        return False
    data = _data_of(node)
    return any(value in images for value in data) and not any(value.constant for value in data)


def _data_of(node: Node) -> tuple[Value, ...]:
    return tuple(node.inputs if node.op_type in ("Add", "Mul", "Concat") else node.inputs[:1])


def _with_activation(node: Node) -> tuple[Node, ...]:
    """Rounding clips, so a Relu or a Clip that starts at 0 costs nothing."""
    readers = node.output.consumers()
    if len(readers) != 1 or node.output.is_graph_output() or node.op_type in KEEPING_THE_GRID:
        return (node,)
    (reader,) = readers
    bounds = [bound and bound.scalar for bound in reader.inputs[1:]]
    is_clip = reader.op_type == "Clip" and len(bounds) == 2 and bounds[0] == 0 and bounds[1] is not None
    return (node, reader) if reader.graph is node.graph and (reader.op_type == "Relu" or is_clip) else (node,)
