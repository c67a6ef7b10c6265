"""Nodes that compute on elements: one by one, in reductions, or in products."""

from tb_onnx_names.to_onnx.ir.draft import ELEMENTWISE, Node
from tb_onnx_names.to_onnx.ir.shape_rules.registry import Operand, Shape, Shapes, broadcast, rule, with_axis
from tb_onnx_names.to_onnx.ir.symbols import Symbols


@rule(*ELEMENTWISE, "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat")
def _elementwise(symbols: Symbols, node: Node, *operands: Operand | None) -> Shapes:
    shapes = [each.shape for each in operands if each and each.shape]
    return [shapes[0] if len(shapes) == 1 else broadcast(symbols, shapes)]


@rule("Identity", "BitCast", "BitwiseNot", "LabelEncoder", "Softmax", "LogSoftmax", "CumSum", "Trilu", "LRN")
@rule("BatchNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization")
@rule("RegexFullMatch", "StringLength", "StringRegexReplace")
@rule("QuantizeLinear", "DequantizeLinear", "ScatterElements")
def _like_the_first(symbols: Symbols, node: Node, x: Operand, *rest: Operand | None) -> Shapes:
    return [x.shape]


@rule(*(f"Reduce{name}" for name in ("L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")), "ArgMax", "ArgMin")
def _reduction(symbols: Symbols, node: Node, x: Operand, given: Operand | None = None) -> Shapes:
    rank = len(x.shape)
    listed = [node.attr("axis", 0)] if node.op_type.startswith("Arg") else node.attr("axes", range(rank))
    axes = given.axes(rank) if given and rank else [axis % rank for axis in listed]
    if not axes:
        return []
    keeps = node.attr("keepdims", 1)
    return [[1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes]]


@rule("MatMul", "MatMulInteger")
def _matmul(symbols: Symbols, node: Node, x: Operand, y: Operand) -> Shapes:
    if len(x.shape) < 2 or len(y.shape) < 2:
        return []
    symbols.same(x.shape[-1], y.shape[-2])
    return [[*broadcast(symbols, [x.shape[:-2], y.shape[:-2]]), x.shape[-2], y.shape[-1]]]


@rule("Gemm")
def _gemm(symbols: Symbols, node: Node, x: Operand, *weights: Operand | None) -> Shapes:
    return [[x.shape[node.attr("transA", 0)], None]]


@rule("Einsum")
def _einsum(symbols: Symbols, node: Node, *operands: Operand) -> Shapes:
    *terms, result = node.attr("equation").replace("->", ",").split(",")
    sizes: dict[str, Shape] = {}  # The one size of each letter, and under "." all those of the ellipsis.
    for term, operand in zip(terms, operands, strict=True):
        head, _, tail = term.partition("...")
        end = len(operand.shape) - len(tail)
        lettered = operand.shape[: len(head)] + operand.shape[end:]
        found = {letter: [size] for letter, size in zip(head + tail, lettered, strict=True)}
        found["."] = operand.shape[len(head) : end]
        for letter, shape in found.items():
            sizes[letter] = broadcast(symbols, [sizes.get(letter, []), shape])
    return [[size for letter in result.replace("...", ".") for size in sizes[letter]]]


@rule("Det")
def _determinant(symbols: Symbols, node: Node, x: Operand) -> Shapes:
    return [x.shape[:-2]]


@rule("DFT")
def _fourier(symbols: Symbols, node: Node, x: Operand, _: None = None, axis: Operand | None = None) -> Shapes:
    along = int(axis.items()[0] or 0) if axis else node.attr("axis", 1)
    length = symbols.floor_divide(x.shape[along], 2) + 1 if node.attr("onesided") else x.shape[along]
    return [with_axis([*x.shape[:-1], 2], along, length)]
