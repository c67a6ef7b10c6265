"""Nodes that pick some of the elements, or some pieces of a text."""

from tb_onnx_names.to_onnx.ir.draft import Node
from tb_onnx_names.to_onnx.ir.shape_rules.registry import Operand, Shapes, rule, with_axis
from tb_onnx_names.to_onnx.ir.symbols import Size, Symbols, is_free

_PAST_ANY_AXIS = 2**31 - 1


@rule("Slice")
def _slice(
    symbols: Symbols,
    node: Node,
    x: Operand,
    starts: Operand,
    ends: Operand,
    axes: Operand | None = None,
    steps: Operand | None = None,
) -> Shapes:
    count = len(starts.items())
    along = axes.axes(len(x.shape)) if axes else range(count)
    strides = steps.items() if steps else [1] * count
    if not along or not count == len(ends.items()) == len(along) == len(strides):
        return []
    shape: list[Size | None] = list(x.shape)
    for axis, start, end, step in zip(along, starts.items(), ends.items(), strides, strict=True):
        shape[axis] = _sliced(symbols, x.shape[axis], start, end, step)
    return [shape]


def _sliced(symbols: Symbols, size: Size, start: Size | None, end: Size | None, step: Size | None) -> Size | None:
    if start is None or end is None or step is None:
        return None
    if step and not any(map(is_free, (size, start, end, step))):
        return len(range(int(size))[int(start) : int(end) : int(step)])
    is_open = not is_free(end) and end * step >= _PAST_ANY_AXIS
    if is_open and (start, step) in ((0, 1), (-1, -1)):
        return size
    if (start, step) == (0, 1) and is_free(end) and symbols.settled(end) in symbols.sizes:
        return symbols.cut_short(end, size)
    return symbols.of("slice", size, start, end, step)


@rule("Gather")
def _gather(symbols: Symbols, node: Node, x: Operand, indices: Operand) -> Shapes:
    return [with_axis(x.shape, node.attr("axis", 0), *indices.shape)]


@rule("GatherElements")
def _gather_elements(symbols: Symbols, node: Node, x: Operand, indices: Operand) -> Shapes:
    return [indices.shape]


@rule("GatherND")
def _gather_nd(symbols: Symbols, node: Node, x: Operand, indices: Operand) -> Shapes:
    *places, depth = indices.shape
    return [] if is_free(depth) else [[*places, *x.shape[node.attr("batch_dims", 0) + depth :]]]


@rule("ScatterND")
def _scatter_nd(symbols: Symbols, node: Node, x: Operand, indices: Operand, updates: Operand) -> Shapes:
    inner = updates.shape[len(indices.shape) - 1 :]
    depth = len(x.shape) - len(inner)
    return [[*x.shape[:depth], *map(symbols.same, x.shape[depth:], inner)]]


@rule("NonZero")
def _non_zero(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [[len(x.shape), None]]


@rule("TopK")
def _top_k(symbols: Symbols, node: Node, x: Operand, count: Operand) -> Shapes:
    (size,) = count.items() or [None]
    return [with_axis(x.shape, node.attr("axis", -1), symbols.new() if size is None else size)] * 2


@rule("StringSplit")
def _split_texts(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [[*x.shape, None], x.shape]


@rule("StringRegexSplitWithOffsets")
def _split_texts_by_pattern(symbols: Symbols, node: Node, x: Operand, *patterns: Operand) -> Shapes:
    pieces, splits = [symbols.new()], [x.shape[0] + 1]
    return [pieces, pieces, pieces, splits]  # The texts, where they start, and where they end.
