"""Computes what is known while the graph is built, so that shape arithmetic leaves no ops and keeps shapes static.

A node is folded by running its own handler eagerly, so a folded node cannot mean anything else than one that runs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import Kind
from tb_onnx_names.backend.values import ImportedValue, is_static
from tb_onnx_names.program.tf_private import eager_mode

MOST_FOLDED = 1 << 16
"""Elements. TensorFlow folds larger constants itself when the graph first runs."""

Apply = Callable[[HandlerNode], list[ImportedValue]]


def folded(node: HandlerNode, kind: Kind, apply: Apply) -> list[ImportedValue]:
    """The node's outputs: constants where they can be known, else tensors with what is known of them."""
    known = _known_outputs(node, kind, apply)
    if known and not any(np.ma.is_masked(value.data) for value in known):
        return [replace(value, data=np.ma.getdata(value.data)) for value in known]
    outputs = apply(node)
    for output, value in zip(outputs, known, strict=False):
        output.partial = value.data
    return outputs


def precomputed(function: Callable[..., Sequence[tf.Tensor]], *arguments: Any) -> Sequence[Any]:
    """Calls a function of small tensors: at once, giving arrays, if every argument is a plain number."""
    if not is_static(*arguments) or any(abs(argument) > MOST_FOLDED for argument in arguments):
        return function(*arguments)
    with eager_mode():
        return [np.asarray(result) for result in function(*arguments)]


def _known_outputs(node: HandlerNode, kind: Kind, apply: Apply) -> list[ImportedValue]:
    given = [value for value in node.inputs if value is not None]
    if kind == "other" or not given or any(value.contents for value in given):
        return []
    if all(value.constant is not None for value in given):
        small = _most_elements(node, [value.data.size for value in given]) <= MOST_FOLDED
        return _eagerly(node, apply, [value and value.data for value in node.inputs]) if small else []
    if kind == "pure" or any(value.dtype == tf.string for value in given):
        return []
    known: list[Any] = [value and _known(value) for value in node.inputs]
    parts = [part for value, part in zip(node.inputs, known, strict=True) if value]
    if any(part is None for part in parts) or _most_elements(node, [part.size for part in parts]) > MOST_FOLDED:
        return []
    if all(np.ma.getmaskarray(part).all() for part in parts):
        return []
    # An unknown element stands in as 1, which no division minds.
    outputs = _eagerly(node, apply, [None if part is None else part.filled(1) for part in known])
    masks = _masks(node, kind, apply, known) if outputs else []
    return [
        replace(value, data=np.ma.masked_array(value.data, np.broadcast_to(mask, value.data.shape)))
        for value, mask in zip(outputs, masks, strict=False)
        if value.dtype != tf.string
    ]


def _known(value: ImportedValue) -> Any:
    """Also gives a short vector of integers of which nothing is known: a shape may be joined from it."""
    if value.known is None and value.dtype == tf.int64 and value.shape.rank in (0, 1):
        count = value.shape.num_elements()
        return np.ma.masked_all(tuple(value.shape), np.int64) if count is not None and count <= 8 else None
    return value.known


def _masks(node: HandlerNode, kind: Kind, apply: Apply, known: list[Any]) -> list[np.ndarray]:
    """Which elements of each output are not known."""
    if kind == "elementwise":
        masks = [np.ma.getmaskarray(part) for part in known if part is not None]
        return [np.any(np.broadcast_arrays(*masks), axis=0)]
    data = len(known) if node.op_type == "Concat" else 1
    if any(part is not None and np.ma.is_masked(part) for part in known[data:]):
        return []
    masks = [np.ma.getmaskarray(part) for part in known[:data]]
    rest = [None if part is None else np.ma.getdata(part) for part in known[data:]]
    return [value.data for value in _eagerly(node, apply, masks + rest)]


def _most_elements(node: HandlerNode, sizes: list[int]) -> int:
    return sum(sizes) if node.op_type == "Concat" else math.prod(max(size, 1) for size in sizes)


def _eagerly(node: HandlerNode, apply: Apply, arrays: list[Any]) -> list[ImportedValue]:
    inputs = [
        value and ImportedValue(array, narrow=value.narrow) for value, array in zip(node.inputs, arrays, strict=True)
    ]
    with eager_mode():
        try:
            outputs = apply(replace(node, inputs=inputs))
        except tf.errors.OpError:
            # It may lie in a branch that is never taken. If not, it fails again when it runs.
            return []
        return [
            ImportedValue(np.asarray(value.tensor().numpy(), value.dtype.as_numpy_dtype), narrow=value.narrow)
            for value in outputs
        ]
