"""Keras's attention, which `sources/keras/patches/composites.py` traces as one op."""

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import length, widened
from tb_onnx_names.to_onnx.lowering.registry import lowers

_HIDDEN = -1e30
"""Added to a score, it leaves nothing of it. A query that sees no key thus weighs all values alike, as in Keras."""


@lowers("KerasAttention")
def attention(b: OpBuilder, op: Op, query: Value, key: Value, value: Value, mask: Value | None = None) -> Value:
    query, key, value = (widened(b, each) for each in (query, key, value))
    is_fused = b.opset >= 23 and query.elem == ir.DataType.FLOAT
    if mask is not None and mask.rank == 3:
        mask = b.Unsqueeze(mask, [1])
    if op.attr("causal") and (mask is not None or not is_fused):
        mask = _causal(b, query, key) if mask is None else b.And(mask, _causal(b, query, key))
    bias = None if mask is None else b.Where(mask, b.const(0, query.elem), b.const(_HIDDEN, query.elem))
    result = (_fused if is_fused else _plain)(b, op, query, key, value, bias)
    if op.attr("zero_masked") and len(op.inputs) > 3:
        assert mask is not None
        sees = b.reduce("ReduceMax", b.cast(mask, result.elem), [-1], keepdims=True)
        result = b.Mul(result, sees)
    return b.transpose(result, [0, 2, 1, 3])


def _plain(b: OpBuilder, op: Op, query: Value, key: Value, value: Value, bias: Value | None) -> Value:
    key, value = (_for_each_head(b, each, query) for each in (key, value))
    scores = b.MatMul(b.transpose(query, [0, 2, 1, 3]), b.transpose(key, [0, 2, 3, 1]))
    scores = b.Mul(scores, b.const(_scale(op, key), key.elem))
    weights = b.Softmax(scores if bias is None else b.Add(scores, bias), axis=-1)
    return b.MatMul(weights, b.transpose(value, [0, 2, 1, 3]))


def _fused(b: OpBuilder, op: Op, query: Value, key: Value, value: Value, bias: Value | None) -> Value:
    if bias is not None:  # ONNX Runtime broadcasts a mask over the batch and the heads only.
        bias = b.Expand(bias, b.Concat(b.size(query, 1), b.size(key, 1), axis=0))
    heads_first = [b.transpose(each, [0, 2, 1, 3]) for each in (query, key, value)]
    return b.Attention(*heads_first, bias, is_causal=int(op.attr("causal") and bias is None), scale=op.attr("scale"))


def _scale(op: Op, key: Value) -> float:
    """An attribute has single precision only, so the usual scale is worked out again."""
    usual = key.known_dims[3] ** -0.5  # type: ignore[operator]
    return usual if np.float32(usual) == op.attr("scale") else op.attr("scale")


def _for_each_head(b: OpBuilder, x: Value, query: Value) -> Value:
    """Repeats each head of a key or value for the group of the query's heads that it serves."""
    heads, query_heads = x.known_dims[2], query.known_dims[2]
    assert heads and query_heads
    if heads in (1, query_heads):
        return x
    return b.Gather(x, np.repeat(np.arange(heads, dtype=np.int64), query_heads // heads), axis=2)


def _causal(b: OpBuilder, query: Value, key: Value) -> Value:
    return b.GreaterOrEqual(b.Unsqueeze(b.range(length(b, query, 1)), [1]), b.range(length(b, key, 1)))
