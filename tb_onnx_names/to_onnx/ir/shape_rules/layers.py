"""Nodes that stand for a layer of a network: attention, recurrence, convolution, pooling and resizing."""

from tb_onnx_names.to_onnx.ir.draft import Node
from tb_onnx_names.to_onnx.ir.shape_rules.registry import Operand, Shapes, rule
from tb_onnx_names.to_onnx.ir.symbols import Size, Symbols


@rule("Attention")
def _attention(symbols: Symbols, node: Node, query: Operand, *rest: Operand | None) -> Shapes:
    return [[*query.shape[:-1], None]]


@rule("LSTM", "GRU", "RNN")
def _recurrent(symbols: Symbols, node: Node, x: Operand, *rest: Operand | None) -> Shapes:
    time, batch, _ = x.shape
    initial_states = rest[4:6]
    for state in filter(None, initial_states):
        batch = symbols.same(batch, state.shape[1])
    return [[time, None, batch, None], [None, batch, None], [None, batch, None]]


@rule("Conv", "ConvTranspose", "MaxPool", "AveragePool")
def _windowed(symbols: Symbols, node: Node, x: Operand, *weights: Operand | None) -> Shapes:
    batch, channels, *sizes = x.shape
    shape: list[Size | None] = [batch, None if weights else channels]
    if not node.attr("kernel_shape") or (node.output.dims and None not in node.output.dims[2:]):
        return [[*shape, *[None] * len(sizes)]] * 2
    count = len(sizes)
    strides, dilations = node.attr("strides", [1] * count), node.attr("dilations", [1] * count)
    pads, extra = node.attr("pads", [0] * 2 * count), node.attr("output_padding", [0] * count)
    for axis, size in enumerate(sizes):
        span = (node.attr("kernel_shape")[axis] - 1) * dilations[axis] + 1
        # By how much a window is longer than the padding. SAME padding always leaves 1.
        excess = 1 if str(node.attr("auto_pad")).startswith("SAME") else span - pads[axis] - pads[axis + count]
        if node.op_type == "ConvTranspose":
            shape.append((size - 1) * strides[axis] + excess + extra[axis])
        else:
            shape.append(symbols.floor_divide(size - excess, strides[axis]) + 1)
    return [shape] * 2


@rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [[*x.shape[:2], *[1] * (len(x.shape) - 2)]]


@rule("DepthToSpace", "SpaceToDepth")
def _blocks(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    block, grows = node.attr("blocksize"), node.op_type == "DepthToSpace"
    return [[x.shape[0], None, *(size * block if grows else symbols.floor_divide(size, block) for size in x.shape[2:])]]


@rule("Resize")
def _resize(symbols: Symbols, node: Node, x: Operand, _: None, scales: Operand, sizes: Operand | None = None) -> Shapes:
    if sizes:
        return [sizes.items() or None]
    return [[_scaled(symbols, size, scale) for size, scale in zip(x.shape, scales.items(), strict=False)] or None]


def _scaled(symbols: Symbols, size: Size, scale: Size | None) -> Size | None:
    if scale is None:
        return None
    return size * int(scale) if scale % 1 == 0 else symbols.of("scaled", size, scale)
