"""Folds a constant scale or shift per channel, such as a bias or a batch norm, into the node before it.

After a Conv, a ConvTranspose or a product with weights, it goes into the weights and the bias. A batch norm that
follows nothing of the kind becomes one BatchNormalization node.
"""

import math

import numpy as np

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import SINGLE_OR_HALF, Draft, Node, Value
from tb_onnx_names.to_onnx.ir.edit import absorbable, fuse, replace

_EPSILON = 1e-5
"""BatchNormalization's default, which some runtimes take as a minimum."""
_IN_NUMPY: dict[str, np.ufunc] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}


def fold_affine(draft: Draft, node: Node) -> None:
    if node.op_type not in _IN_NUMPY or node.output.elem not in SINGLE_OR_HALF:
        return
    x, constant = _operands(node)
    maker = x.producer()
    if not constant.constant or maker is None or x.dims is None or not absorbable(draft, x, node):
        return
    match maker.op_type:
        case "Conv" | "ConvTranspose" | "Gemm":
            _into_weights(draft, maker, node, _along(draft, node, constant, x, 1))
        case "MatMul" if _is_dense(maker):
            _into_weights(draft, maker, node, _along(draft, node, constant, x, x.rank - 1))
        case "Add" if _is_biased_dense(draft, maker):
            _through_bias(draft, maker, node, constant)
        case "Reshape":
            _through_heads(draft, maker, node, constant)
        case "Mul" if node.op_type == "Add":
            _as_batch_norm(draft, maker, node, constant)


def _operands(node: Node) -> tuple[Value, Value]:
    """With the constant second, where the order does not matter."""
    x, y = node.inputs
    return (y, x) if x.constant and node.op_type in ("Add", "Mul") else (x, y)


def _is_dense(node: Node | None) -> bool:
    return node is not None and node.op_type == "MatMul" and bool(node.inputs[1].constant) and node.inputs[1].rank == 2


def _is_biased_dense(draft: Draft, add: Node) -> bool:
    product, bias = _operands(add)
    return bool(bias.constant) and _is_dense(product.producer()) and absorbable(draft, product, add)


def _along(draft: Draft, node: Node, constant: Value, x: Value, axis: int) -> Value | None:
    """The constant as a vector with one value to each index of `axis`, if it varies along no other."""
    dims = (1,) * (x.rank - constant.rank) + constant.known_dims
    size = x.known_dims[axis]
    if size is None or len(dims) > x.rank or set(dims[:axis] + dims[axis + 1 :]) - {1} or dims[axis] not in (1, size):
        return None
    if constant.dims == (size,):
        return constant
    b = Builder.beside(draft, node)
    return b.derive(lambda c: np.broadcast_to(c.ravel(), size), constant, dims=(size,), recipe=("vector", size))


def _into_weights(draft: Draft, maker: Node, node: Node, vector: Value | None) -> None:
    """`vector` is the constant of `node`, with one value to each channel that `maker` gives."""
    x, weights, bias = [*maker.inputs, None][:3]
    assert x is not None and weights is not None
    op_type, attrs = maker.op_type, maker.attrs()
    if vector is None or (bias and not bias.constant) or (op_type == "Gemm" and attrs):
        return
    b = Builder.beside(draft, maker)
    if node.op_type in ("Add", "Sub"):
        if op_type == "MatMul" and node.output.rank != 2:
            return
        op_type = "Gemm" if op_type == "MatMul" else op_type
        vector = b.Neg(vector) if node.op_type == "Sub" else vector
        bias = _combined(b, np.add, bias, vector, 0) if bias else vector
    else:
        if not _can_be_scaled(draft, weights) or (op_type == "ConvTranspose" and attrs.get("group", 1) != 1):
            return
        function = _IN_NUMPY[node.op_type]
        weights = _combined(b, function, weights, vector, 0 if op_type == "Conv" else 1)
        bias = bias and _combined(b, function, bias, vector, 0)
    fuse(b.node(op_type, [x, weights, bias], attrs)[0], node, maker)


def _can_be_scaled(draft: Draft, weights: Value) -> bool:
    """Scaling a tied weight for one of its readers would store it twice."""
    return weights.constant is not None and weights.constant.original not in draft.tied


def _combined(b: Builder, function: np.ufunc, weights: Value, vector: Value, axis: int) -> Value:
    """`function` of `weights` and a vector that runs along their `axis`."""
    shape = [-1 if each == axis else 1 for each in range(weights.rank)]
    recipe = (function.__name__, axis)
    return b.derive(
        lambda w, v: function(w, v.reshape(shape)), weights, vector, dims=weights.known_dims, recipe=recipe, lead=0
    )


def _through_bias(draft: Draft, add: Node, node: Node, constant: Value) -> None:
    """For MatMul then Add, which is how a dense layer stays where its input has more than two axes."""
    product, bias = _operands(add)
    matmul = product.producer()
    assert matmul is not None
    bias_vector, vector = (_along(draft, node, each, product, product.rank - 1) for each in (bias, constant))
    if bias_vector is None or vector is None:
        return
    function = _IN_NUMPY[node.op_type]
    if node.op_type in ("Mul", "Div"):
        if not _can_be_scaled(draft, matmul.inputs[1]):
            return
        b = Builder.beside(draft, matmul)
        product = b.MatMul(matmul.inputs[0], _combined(b, function, matmul.inputs[1], vector, 1))
    b = Builder.beside(draft, add)
    fuse(b.Add(product, _combined(b, function, bias_vector, vector, 0)), node, add)


def _through_heads(draft: Draft, reshape: Node, node: Node, constant: Value) -> None:
    """Moves the node above a Reshape that splits a dense layer's output into heads, where runtimes can fuse it."""
    flat, split = reshape.inputs[0], reshape.output.known_dims
    maker = flat.producer()
    if maker is None or flat.dims is None or not absorbable(draft, flat, reshape):
        return
    heads = split[flat.rank - 1 :]
    dense = _is_dense(maker) or (maker.op_type == "Add" and _is_biased_dense(draft, maker))
    if not dense or None in heads or math.prod(heads) != flat.dims[-1] or constant.dims not in (heads, ()):  # type: ignore[arg-type]
        return
    b = Builder.beside(draft, node)
    (moved,) = b.node(node.op_type, [flat, b.Reshape(constant, [-1]) if constant.dims else constant])
    b.origin, b.fused = reshape.origin, reshape.fused
    replace(node.output, b.Reshape(moved, reshape.inputs[1], **reshape.attrs()))
    fold_affine(draft, moved.producer())  # type: ignore[arg-type]


def _as_batch_norm(draft: Draft, multiply: Node, add: Node, shift: Value) -> None:
    x, factor = _operands(multiply)
    if not factor.constant or x.dims is None or x.rank < 2 or x.dims != add.output.dims:
        return
    if any(set(each.known_dims) <= {1} for each in (factor, shift)):  # One number for all channels is no batch norm.
        return
    scale, offset = _along(draft, add, factor, x, 1), _along(draft, add, shift, x, 1)
    if scale and offset:
        b = Builder.beside(draft, multiply)
        mean, variance = (np.full(x.known_dims[1] or 0, value, x.elem.numpy()) for value in (0, 1 - _EPSILON))
        fuse(b.BatchNormalization(x, scale, offset, mean, variance), add, multiply)
