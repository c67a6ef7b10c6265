"""Nodes that arrange, join, split or repeat whole tensors."""

import functools
import itertools
import math
from fractions import Fraction

from tb_onnx_names.to_onnx.ir.draft import Node, target_of
from tb_onnx_names.to_onnx.ir.shape_rules.registry import Operand, Shape, Shapes, broadcast, rule, with_axis
from tb_onnx_names.to_onnx.ir.symbols import Size, Symbols, is_free


@rule("Transpose")
def _transpose(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [[x.shape[axis] for axis in node.attr("perm")] if node.attr("perm") else x.shape[::-1]]


@rule("Unsqueeze")
def _unsqueeze(symbols: Symbols, node: Node, x: Operand, axes: Operand) -> Shapes:
    added = axes.axes(len(x.shape) + len(axes.items()))
    if added is None:
        return []
    sizes = iter(x.shape)
    return [[1 if axis in added else next(sizes) for axis in range(len(x.shape) + len(added))]]


@rule("Squeeze")
def _squeeze(symbols: Symbols, node: Node, x: Operand, axes: Operand | None = None) -> Shapes:
    dropped = axes and axes.axes(len(x.shape))
    return [[size for axis, size in enumerate(x.shape) if axis not in dropped]] if dropped else []


@rule("Flatten")
def _flatten(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    axis = node.attr("axis", 1)
    return [[math.prod(x.shape[:axis]), math.prod(x.shape[axis:])]]


@rule("Reshape")
def _reshape(symbols: Symbols, node: Node, x: Operand, target: Operand) -> Shapes:
    if node.output.dims is None:
        return []
    sizes: list[Size | None] = []
    is_behind_where = target_of(node) is not node.inputs[1]  # Then a 0 stays an empty axis, but for the first.
    for axis, (asked, fixed) in enumerate(itertools.zip_longest(target.items(), node.output.dims)):
        zero_copies = not node.attr("allowzero") and (axis == 0 or not is_behind_where)
        if asked == 0 and zero_copies and axis < len(x.shape):
            asked = x.shape[axis]
        sizes.append(fixed if fixed is not None or asked == -1 else asked)
    known = [size for size in sizes if size is not None]
    if len(known) == len(sizes) - 1 and 0 not in known:
        rest = Fraction(math.prod(x.shape), math.prod(known))
        sizes[sizes.index(None)] = int(rest) if rest.denominator == 1 else rest
    elif len(known) == len(sizes):
        _match_inputs(symbols, x.shape, known)
    return [sizes]


def _match_inputs(symbols: Symbols, before: Shape, after: Shape) -> None:
    """Where one input is given the shape of another, as a mask is that of its tokens, their sizes are the same."""
    lost = [size for size in before if size != 1 and size not in after]
    gained = [size for size in after if size != 1 and size not in before]
    if len(lost) != len(gained) or not all(size in symbols.given for size in lost + gained):
        return
    if _fixed_count(before) == _fixed_count(after):
        for one, other in zip(lost, gained, strict=True):
            symbols.same(one, other)


def _fixed_count(shape: Shape) -> Size:
    return math.prod(size for size in shape if not is_free(size))


@rule("Expand")
def _expand(symbols: Symbols, node: Node, x: Operand, target: Operand) -> Shapes:
    if target.contents is None:
        return []
    return [broadcast(symbols, [x.shape, [symbols.new() if size is None else size for size in target.items()]])]


@rule("ConstantOfShape")
def _constant_of_shape(symbols: Symbols, node: Node, target: Operand) -> Shapes:
    return [] if target.contents is None else [target.items()]


@rule("Range")
def _range(symbols: Symbols, node: Node, *bounds: Operand) -> Shapes:
    start, limit, step = ((each.items() or [None])[0] for each in bounds)
    if start is None or limit is None or step is None or not node.output.elem.is_integer():
        return []
    if step and not any(map(is_free, (start, limit, step))):
        return [[len(range(int(start), int(limit), int(step)))]]
    is_a_size = symbols.settled(limit) in symbols.sizes
    return [[limit if (start, step) == (0, 1) and is_a_size else symbols.of("range", start, limit, step)]]


@rule("Tile")
def _tile(symbols: Symbols, node: Node, x: Operand, repeats: Operand) -> Shapes:
    if not repeats.items():
        return []
    return [[None if count is None else size * count for size, count in zip(x.shape, repeats.items(), strict=False)]]


@rule("Concat")
def _concat(symbols: Symbols, node: Node, *parts: Operand) -> Shapes:
    along = node.attr("axis") % len(parts[0].shape)
    columns = enumerate(zip(*(part.shape for part in parts), strict=False))
    return [[sum(sizes) if axis == along else functools.reduce(symbols.same, sizes) for axis, sizes in columns]]


@rule("Split")
def _split(symbols: Symbols, node: Node, x: Operand, sizes: Operand | None = None) -> Shapes:
    axis, count = node.attr("axis", 0), len(node.outputs)
    if sizes is None:
        return [with_axis(x.shape, axis, symbols.floor_divide(x.shape[axis], count))] * count
    lengths = sizes.items() or [None] * count
    return [with_axis(x.shape, axis, length) for length in lengths]


@rule("Pad")
def _pad(symbols: Symbols, node: Node, x: Operand, pads: Operand, *rest: Operand | None) -> Shapes:
    rank, sides = len(x.shape), pads.items()
    if len(sides) != 2 * rank:
        return []
    triples = zip(x.shape, sides[:rank], sides[rank:], strict=True)
    return [[None if before is None or after is None else size + before + after for size, before, after in triples]]
