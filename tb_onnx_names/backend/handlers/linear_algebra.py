"""Products of matrices."""

import tensorflow as tf

from tb_onnx_names.backend.handlers.common import via
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue, size_of


def matrix_product(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """As NumPy's matmul."""
    if a.dtype.is_unsigned:
        return via(tf.int64, matrix_product, a, b)
    if b.shape.rank == 1:
        return tf.squeeze(matrix_product(a, tf.expand_dims(b, 1)), -1)
    if a.shape.rank == 1:
        return tf.squeeze(matrix_product(tf.expand_dims(a, 0), b), -2)
    return tf.matmul(a, b)


@handles("MatMul", widen=True)
def matmul(node: HandlerNode) -> tf.Tensor:
    return matrix_product(node.tensor(0), node.tensor(1))


@handles("Gemm", widen=True)
def gemm(node: HandlerNode) -> tf.Tensor:
    left = node.value(0)
    if node.opset < 29:
        left = left if left.shape.rank else ImportedValue(tf.ensure_shape(left.tensor(), [None, None]))
    turned = node.attrs["transA"] and left.rank > 1
    a = left.tensor((*range(left.rank - 2), left.rank - 1, left.rank - 2) if turned else None)
    b = node.value(1).tensor((1, 0) if node.attrs["transB"] else None)
    y, bias = _scaled(matrix_product(a, b), node.attrs["alpha"]), node.get(2)
    if bias is None or node.attrs["beta"] == 0:
        return y
    fits = bias.shape.is_fully_defined() and bias.shape == [y.shape[-1]] and y.shape.rank == 2
    return (tf.nn.bias_add if fits else tf.add)(y, _scaled(bias.tensor(), node.attrs["beta"]))


def _scaled(x: tf.Tensor, factor: float) -> tf.Tensor:
    if factor == 1:
        return x
    return x * factor if x.dtype.is_floating else via(tf.float64, lambda x: x * factor, x)


@handles("Einsum", widen=True)
def einsum(node: HandlerNode) -> tf.Tensor:
    equation = node.attrs["equation"].replace(" ", "")
    operands = [value.tensor() for value in node.values()]
    terms, arrow, result = equation.partition("->")
    if not arrow:
        once = sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1)
        result = ("..." if "..." in terms else "") + "".join(once)
    operands = _stretched(terms.split(","), operands)

    def contract(*operands: tf.Tensor) -> tf.Tensor:
        return tf.einsum(f"{terms}->{result}", *operands)

    return via(tf.int64, contract, *operands) if operands[0].dtype.is_integer else contract(*operands)


def _stretched(terms: list[str], operands: list[tf.Tensor]) -> list[tf.Tensor]:
    """ONNX Runtime broadcasts a lettered axis of size 1. TensorFlow does that only within an ellipsis."""
    axes = [
        [(letter, at) for at, letter in enumerate(head)] + [(letter, at - len(tail)) for at, letter in enumerate(tail)]
        for head, _, tail in (term.partition("...") for term in terms)
    ]
    long = {
        letter: (operand, at)
        for operand, letters in zip(operands, axes, strict=True)
        for letter, at in letters
        if operand.shape[at] != 1
    }
    for index, letters in enumerate(axes):
        for letter, at in letters:
            if operands[index].shape[at] == 1 and letter in long:
                operands[index] = tf.gather(operands[index], tf.zeros([size_of(*long[letter])], tf.int32), axis=at)
    return operands


@handles("Det", widen=True)
def determinant(node: HandlerNode) -> ImportedValue:
    return ImportedValue(tf.linalg.det(node.tensor(0)))
