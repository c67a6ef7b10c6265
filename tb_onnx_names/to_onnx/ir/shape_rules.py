"""How each type of node makes the shapes of its outputs from those of its inputs.

A rule returns one shape for each output. It may leave out what the draft already knows, which is every fixed size: a
size that is None, a shape that is None and an output with no shape all get new symbols where they are free.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeVar

import numpy as np

from tb_onnx_names.to_onnx.ir.draft import ELEMENTWISE, Node, target_of
from tb_onnx_names.to_onnx.ir.symbols import Size, Symbols, is_free

Shape = list[Size]
Shapes = Sequence[Sequence[Size | None] | None]

_PAST_ANY_AXIS = 2**31 - 1


class Operand(NamedTuple):
    shape: Shape
    contents: np.ndarray | None
    """Its elements, where it is a constant or holds sizes."""

    def items(self) -> list[Size | None]:
        """Empty where not even their number is known."""
        return [] if self.contents is None else self.contents.ravel().tolist()

    def axes(self, rank: int) -> list[int] | None:
        """Its elements as axes, counted from the front, if they are all fixed."""
        items = self.items()
        fixed = [int(item) % rank for item in items if item is not None and not is_free(item)]
        return fixed if self.contents is not None and len(fixed) == len(items) else None


RULES: dict[str, Callable[..., Shapes]] = {}
_Rule = TypeVar("_Rule", bound=Callable[..., Shapes])


def _rule(*op_types: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def _broadcast(symbols: Symbols, shapes: Sequence[Shape]) -> Shape:
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return [functools.reduce(symbols.broadcast, column) for column in columns][::-1]


def _with(shape: Sequence[Size | None], axis: int, *sizes: Size | None) -> list[Size | None]:
    """With `sizes` in the place of one axis."""
    axis %= len(shape)
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


@_rule(*ELEMENTWISE, "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat")
def _elementwise(symbols: Symbols, node: Node, *operands: Operand | None) -> Shapes:
    shapes = [each.shape for each in operands if each and each.shape]
    return [shapes[0] if len(shapes) == 1 else _broadcast(symbols, shapes)]


@_rule("Identity", "BitCast", "BitwiseNot", "LabelEncoder", "Softmax", "LogSoftmax", "CumSum", "Trilu", "LRN")
@_rule("BatchNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization")
@_rule("RegexFullMatch", "StringLength", "StringRegexReplace")
@_rule("QuantizeLinear", "DequantizeLinear", "ScatterElements")
def _like_the_first(symbols: Symbols, node: Node, x: Operand, *rest: Operand | None) -> Shapes:
    return [x.shape]


@_rule("Transpose")
def _transpose(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [[x.shape[axis] for axis in node.attr("perm")] if node.attr("perm") else x.shape[::-1]]


@_rule("Unsqueeze")
def _unsqueeze(symbols: Symbols, node: Node, x: Operand, axes: Operand) -> Shapes:
    added = axes.axes(len(x.shape) + len(axes.items()))
    if added is None:
        return []
    sizes = iter(x.shape)
    return [[1 if axis in added else next(sizes) for axis in range(len(x.shape) + len(added))]]


@_rule("Squeeze")
def _squeeze(symbols: Symbols, node: Node, x: Operand, axes: Operand | None = None) -> Shapes:
    dropped = axes and axes.axes(len(x.shape))
    return [[size for axis, size in enumerate(x.shape) if axis not in dropped]] if dropped else []


@_rule("Flatten")
def _flatten(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    axis = node.attr("axis", 1)
    return [[math.prod(x.shape[:axis]), math.prod(x.shape[axis:])]]


@_rule("Reshape")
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
    lost, gained = ([size for size in one if size not in other] for one, other in ((before, after), (after, before)))
    lost, gained = ([size for size in sizes if size != 1] for sizes in (lost, gained))
    if len(lost) == len(gained) and all(size in symbols.given for size in lost + gained):
        fixed = [math.prod(size for size in shape if not is_free(size)) for shape in (before, after)]
        if fixed[0] == fixed[1]:
            for one, other in zip(lost, gained, strict=True):
                symbols.same(one, other)


@_rule("Expand")
def _expand(symbols: Symbols, node: Node, x: Operand, target: Operand) -> Shapes:
    if target.contents is None:
        return []
    return [_broadcast(symbols, [x.shape, [symbols.new() if size is None else size for size in target.items()]])]


@_rule("ConstantOfShape")
def _constant_of_shape(symbols: Symbols, node: Node, target: Operand) -> Shapes:
    return [] if target.contents is None else [target.items()]


@_rule("Range")
def _range(symbols: Symbols, node: Node, *bounds: Operand) -> Shapes:
    start, limit, step = ((each.items() or [None])[0] for each in bounds)
    if start is None or limit is None or step is None or not node.output.elem.is_integer():
        return []
    if step and not any(map(is_free, (start, limit, step))):
        return [[len(range(int(start), int(limit), int(step)))]]
    is_a_size = symbols.settled(limit) in symbols.sizes
    return [[limit if (start, step) == (0, 1) and is_a_size else symbols.of("range", start, limit, step)]]


@_rule("Tile")
def _tile(symbols: Symbols, node: Node, x: Operand, repeats: Operand) -> Shapes:
    return [[count and size * count for size, count in zip(x.shape, repeats.items(), strict=False)] or None]


@_rule("Concat")
def _concat(symbols: Symbols, node: Node, *parts: Operand) -> Shapes:
    along = node.attr("axis") % len(parts[0].shape)
    columns = enumerate(zip(*(part.shape for part in parts), strict=False))
    return [[sum(sizes) if axis == along else functools.reduce(symbols.same, sizes) for axis, sizes in columns]]


@_rule("Split")
def _split(symbols: Symbols, node: Node, x: Operand, sizes: Operand | None = None) -> Shapes:
    axis, count = node.attr("axis", 0), len(node.outputs)
    lengths = sizes.items() or [None] * count if sizes else [symbols.floor_divide(x.shape[axis], count)] * count
    return [_with(x.shape, axis, length) for length in lengths]


@_rule("Pad")
def _pad(symbols: Symbols, node: Node, x: Operand, pads: Operand, *rest: Operand | None) -> Shapes:
    rank, sides = len(x.shape), pads.items()
    if len(sides) != 2 * rank:
        return []
    triples = zip(x.shape, sides[:rank], sides[rank:], strict=True)
    return [[None if before is None or after is None else size + before + after for size, before, after in triples]]


@_rule("Slice")
def _slice(symbols: Symbols, node: Node, x: Operand, *settings: Operand | None) -> Shapes:
    starts, ends, axes, steps = ([] if each is None else each.items() for each in (*settings, None, None)[:4])
    if not starts or len(starts) != len(ends) or None in axes or (len(settings) > 2 and settings[2] and not axes):
        return []
    shape: list[Size | None] = list(x.shape)
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis = int(axes[index] or 0) if axes else index
        shape[axis] = _sliced(symbols, x.shape[axis], start, end, steps[index] if steps else 1)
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


@_rule("Gather")
def _gather(symbols: Symbols, node: Node, x: Operand, indices: Operand) -> Shapes:
    return [_with(x.shape, node.attr("axis", 0), *indices.shape)]


@_rule("GatherElements")
def _gather_elements(symbols: Symbols, node: Node, x: Operand, indices: Operand) -> Shapes:
    return [indices.shape]


@_rule("GatherND")
def _gather_nd(symbols: Symbols, node: Node, x: Operand, indices: Operand) -> Shapes:
    *places, depth = indices.shape
    return [] if is_free(depth) else [[*places, *x.shape[node.attr("batch_dims", 0) + depth :]]]


@_rule("ScatterND")
def _scatter_nd(symbols: Symbols, node: Node, x: Operand, indices: Operand, updates: Operand) -> Shapes:
    inner = updates.shape[len(indices.shape) - 1 :]
    depth = len(x.shape) - len(inner)
    return [[*x.shape[:depth], *map(symbols.same, x.shape[depth:], inner)]]


@_rule("NonZero")
def _non_zero(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [[len(x.shape), None]]


@_rule("StringSplit")
def _split_texts(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [[*x.shape, None], x.shape]


@_rule("StringRegexSplitWithOffsets")
def _split_texts_by_pattern(symbols: Symbols, node: Node, x: Operand, *patterns: Operand) -> Shapes:
    return [*[[symbols.new()]] * 3, [x.shape[0] + 1]]


@_rule("TopK")
def _top_k(symbols: Symbols, node: Node, x: Operand, count: Operand) -> Shapes:
    (size,) = count.items() or [None]
    return [_with(x.shape, node.attr("axis", -1), symbols.new() if size is None else size)] * 2


@_rule(*(f"Reduce{name}" for name in ("L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")), "ArgMax", "ArgMin")
def _reduction(symbols: Symbols, node: Node, x: Operand, given: Operand | None = None) -> Shapes:
    rank = len(x.shape)
    listed = [node.attr("axis", 0)] if node.op_type.startswith("Arg") else node.attr("axes", range(rank))
    axes = given.axes(rank) if given and rank else [axis % rank for axis in listed]
    if not axes:
        return []
    keeps = node.attr("keepdims", 1)
    return [[1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes]]


@_rule("MatMul", "MatMulInteger")
def _matmul(symbols: Symbols, node: Node, x: Operand, y: Operand) -> Shapes:
    if len(x.shape) < 2 or len(y.shape) < 2:
        return []
    symbols.same(x.shape[-1], y.shape[-2])
    return [[*_broadcast(symbols, [x.shape[:-2], y.shape[:-2]]), x.shape[-2], y.shape[-1]]]


@_rule("Gemm")
def _gemm(symbols: Symbols, node: Node, x: Operand, *weights: Operand | None) -> Shapes:
    return [[x.shape[node.attr("transA", 0)], None]]


@_rule("Einsum")
def _einsum(symbols: Symbols, node: Node, *operands: Operand) -> Shapes:
    *terms, result = node.attr("equation").replace("->", ",").split(",")
    sizes: dict[str, Shape] = {}
    for term, operand in zip(terms, operands, strict=True):
        head, _, tail = term.partition("...")
        end = len(operand.shape) - len(tail)
        found = dict(
            zip(head + tail, ([size] for size in operand.shape[: len(head)] + operand.shape[end:]), strict=True)
        )
        for letter, shape in {**found, ".": operand.shape[len(head) : end]}.items():
            sizes[letter] = _broadcast(symbols, [sizes.get(letter, []), shape])
    return [[size for letter in result.replace("...", ".") for size in sizes[letter]]]


@_rule("Det")
def _determinant(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [x.shape[:-2]]


@_rule("DFT")
def _fourier(symbols: Symbols, node: Node, x: Operand, _: None = None, axis: Operand | None = None) -> Shapes:
    along = int(axis.items()[0] or 0) if axis else node.attr("axis", 1)
    length = symbols.floor_divide(x.shape[along], 2) + 1 if node.attr("onesided") else x.shape[along]
    return [_with([*x.shape[:-1], 2], along, length)]


@_rule("Attention")
def _attention(symbols: Symbols, node: Node, query: Operand, *rest: Operand | None) -> Shapes:
    return [[*query.shape[:-1], None]]


@_rule("LSTM", "GRU", "RNN")
def _recurrent(symbols: Symbols, node: Node, x: Operand, *rest: Operand | None) -> Shapes:
    time, batch, _ = x.shape
    for state in filter(None, rest[4:6]):
        batch = symbols.same(batch, state.shape[1])
    return [[time, None, batch, None], [None, batch, None], [None, batch, None]]


@_rule("Conv", "ConvTranspose", "MaxPool", "AveragePool")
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


@_rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [[*x.shape[:2], *[1] * (len(x.shape) - 2)]]


@_rule("DepthToSpace", "SpaceToDepth")
def _blocks(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    block, grows = node.attr("blocksize"), node.op_type == "DepthToSpace"
    return [[x.shape[0], None, *(size * block if grows else symbols.floor_divide(size, block) for size in x.shape[2:])]]


@_rule("Resize")
def _resize(symbols: Symbols, node: Node, x: Operand, _: None, scales: Operand, sizes: Operand | None = None) -> Shapes:
    if sizes:
        return [sizes.items() or None]
    return [[_scaled(symbols, size, scale) for size, scale in zip(x.shape, scales.items(), strict=False)] or None]


def _scaled(symbols: Symbols, size: Size, scale: Size | None) -> Size | None:
    if scale is None:
        return None
    return size * int(scale) if scale % 1 == 0 else symbols.of("scaled", size, scale)
