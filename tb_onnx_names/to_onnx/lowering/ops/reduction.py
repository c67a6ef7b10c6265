"""Ops that reduce or accumulate along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.kernels import allowed
from tb_onnx_names.to_onnx.lowering.ops.axes import AroundAxis, each_of
from tb_onnx_names.to_onnx.lowering.ops.pieces import (
    backwards,
    is_size,
    length,
    moved,
    reshaped,
    shape_of,
    widened,
)
from tb_onnx_names.to_onnx.lowering.ops.special import log1p
from tb_onnx_names.to_onnx.lowering.registry import lowers

_NODE_TYPES = {name: f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min", "Prod")} | {"EuclideanNorm": "ReduceL2"}


@lowers(*_NODE_TYPES, "Any", "All")
def reduction(b: OpBuilder, op: Op, x: Value, axes: Value) -> Value:
    if axes.array is None:
        return _along_computed_axes(b, op, x, axes)
    return reduced(b, op.type, x, axes.array.ravel().tolist(), op.attr("keep_dims"))


def reduced(b: OpBuilder, op_type: str, x: Value, along: list[int], keep: bool) -> Value:
    """As TensorFlow's op of this type reduces. The result may have a wider type."""
    if not along:
        return b.Abs(x) if op_type == "EuclideanNorm" else x
    if x.elem == ir.DataType.BOOL:
        flipped = op_type == "All"  # Counted, so that an empty axis gives what TensorFlow gives.
        count = b.reduce("ReduceSum", b.cast(b.Not(x) if flipped else x, ir.DataType.INT32), along, keep)
        return b.Equal(count, 0) if flipped else b.Greater(count, 0)
    if x.elem.is_integer() and op_type in ("Sum", "Prod") and not _is_small(x, op_type):
        return _wrapping(b, op_type, x, along, keep)
    if op_type == "Mean" and x.elem.is_floating_point() and _is_selected(x):
        # The mean of no values is NaN, which models test for. ONNX Runtime's own gives 0.
        count = b.reduce("ReduceProd", b.Gather(b.Shape(x), along), None)
        wide = widened(b, x)
        return b.Div(b.reduce("ReduceSum", wide, along, keep), b.cast(count, wide.elem))
    return b.reduce(_NODE_TYPES[op_type], allowed(b, _NODE_TYPES[op_type], x), along, keep)


def _along_computed_axes(b: OpBuilder, op: Op, x: Value, axes: Value) -> Value:
    """One node where the opset lets it take its axes as an input. Otherwise the axes are reduced one at a time."""
    keep = op.attr("keep_dims")
    count = 1 if axes.dims == () else (axes.dims or (None,))[0]
    listed = b.Reshape(b.cast(axes), [-1])
    has_a_node = op.type == "Sum" or (op.type in _NODE_TYPES and b.opset >= 18)
    if has_a_node and (x.elem.is_floating_point() or op.type not in ("Sum", "Prod")):
        kind = _NODE_TYPES[op.type]
        (y,) = b.node(kind, [allowed(b, kind, x), listed], {"keepdims": int(keep), "noop_with_empty_axes": 1})
    elif op.type == "Mean" and x.elem.is_integer() and count != 1:  # Each axis would round by itself.
        raise Unsupported("it averages integers over axes that are computed while the model runs. Use --opset 18")
    else:
        y = x
        for axis in each_of(b, axes):
            around = AroundAxis(b, y, axis)
            y = around.leave(reduced(b, op.type, around.enter(y), [1], keep=True))
        y = b.Squeeze(y, listed) if count and not keep else y
    if y is not x and x.dims is not None and (keep or count is not None):
        y.dims = (None,) * (x.rank if keep else x.rank - (count or 0))
    return y


def _is_selected(x: Value, depth: int = 12) -> bool:
    """Whether the data decides how many values there are, as after `boolean_mask`, so that there may be none."""
    pending = [x]
    for _ in range(depth):
        makers = {value.producer() for value in pending if value.dims is None or None in value.dims}
        if any(node.op_type in ("NonZero", "NonMaxSuppression") for node in makers if node):
            return True
        pending = [value for node in makers if node for value in node.inputs if value is not None]
    return False


def _is_small(x: Value, op_type: str) -> bool:
    cast = x.made_by("Cast")
    counted = cast is not None and cast.inputs[0].elem == ir.DataType.BOOL
    return counted or is_size(x) or (op_type == "Prod" and x.dims is not None and x.rank == 1 and x.elem.bitwidth == 32)


def _wrapping(b: OpBuilder, op_type: str, x: Value, axes: list[int], keep: bool) -> Value:
    """ONNX Runtime reduces integers in float64 and saturates, which would spoil a hash. These nodes do neither."""
    if op_type == "Sum" and x.elem.bitwidth < 64:
        return b.reduce("ReduceSum", b.cast(x), axes, keep)
    x = b.cast(x)
    for axis in sorted((axis % x.rank for axis in axes), reverse=True):
        if op_type == "Sum":
            padded = b.Pad(x, [int(each == axis) for each in range(2 * x.rank)])  # For an axis that is empty.
            x = b.Gather(b.CumSum(padded, axis), -1, axis=axis)
        else:
            x = _scan(b, moved(b, x, axis, 0), 1, lambda inner, total, each: inner.Mul(total, each))[0]
    return b.Unsqueeze(x, axes) if keep else x


@lowers("L2Loss")
def l2_loss(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.Mul(b.reduce("ReduceSumSquare", x, None), 0.5)


@lowers("ArgMax", "ArgMin")
def arg_extreme(b: OpBuilder, op: Op, x: Value, axis: Value) -> Value:
    if axis.array is None:
        around = AroundAxis(b, x, axis)
        return around.leave(arg_extreme(b, op, around.enter(x), b.const(1)))
    along = axis.array.item() % x.rank if x.dims else axis.array.item()  # Not negative, as in `Builder.reduce`.
    return b.node(op.type, [allowed(b, op.type, x)], {"axis": along, "keepdims": 0})[0]


@lowers("Cumsum")
def cumsum(b: OpBuilder, op: Op, x: Value, axis: Value) -> Value:
    x = allowed(b, "CumSum", x)
    return b.CumSum(x, axis, exclusive=int(op.attr("exclusive")) or None, reverse=int(op.attr("reverse")) or None)


@lowers("Cumprod", "CumulativeLogsumexp")
def accumulate(b: OpBuilder, op: Op, x: Value, axis: Value) -> Value:
    def log_add(inner: OpBuilder, total: Value, each: Value) -> Value:
        high, low = inner.Max(total, each), inner.Min(total, each)
        added = inner.Add(high, log1p(inner, op, inner.Exp(inner.Sub(low, high))))
        return inner.Where(inner.Equal(high, -math.inf), high, added)

    if axis.array is None:
        around = AroundAxis(b, x, axis)
        return around.leave(accumulate(b, op, around.enter(x), b.const(1)))
    along = axis.array.item() % x.rank
    steps = moved(b, allowed(b, "Mul", x), along, 0)
    start, combine = (1, lambda inner, *pair: inner.Mul(*pair)) if op.type == "Cumprod" else (-math.inf, log_add)
    totals = _scan(b, steps, start, combine, op.attr("exclusive"), op.attr("reverse"))[1]
    return moved(b, totals, 0, along)


def _scan(
    b: OpBuilder, x: Value, start: float, combine: Callable[..., Value], exclusive: bool = False, reverse: bool = False
) -> tuple[Value, Value]:
    """Folds along the first axis in a Loop. Returns the last total, and all of them."""
    total = Value(x.elem, x.known_dims[1:])
    inner, turn, going = b.loop_body(total)
    new = combine(inner, total, inner.Gather(x, inner.Sub(-1, turn) if reverse else turn))
    body = inner.finish([going, new, total if exclusive else new])
    first = b.full(b.Slice(shape_of(b, x), [1], [x.rank]), start, x.elem)
    first.dims = total.dims
    last, totals = b.loop(length(b, x, 0), b.const(np.True_), [first], body)
    totals = reshaped(b, totals, shape_of(b, x))  # A loop that never ran does not know its shape.
    totals.dims = x.dims
    return last, backwards(b, totals) if reverse else totals


@lowers("SoftmaxCrossEntropyWithLogits")
def cross_entropy(b: OpBuilder, op: Op, logits: Value, labels: Value) -> Any:
    loss = b.Neg(b.reduce("ReduceSum", b.Mul(labels, b.LogSoftmax(logits, axis=-1)), [-1]))
    return [loss, b.Sub(b.Softmax(logits, axis=-1), labels)]


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(b: OpBuilder, op: Op, logits: Value, labels: Value) -> Any:
    labels = b.Unsqueeze(b.cast(labels), [1])
    loss = b.Neg(b.Squeeze(b.GatherElements(b.LogSoftmax(logits, axis=-1), labels, axis=1), [1]))
    hot = b.cast(b.Equal(labels, b.range(length(b, logits, 1))), logits.elem)
    return [loss, b.Sub(b.Softmax(logits, axis=-1), hot)]
