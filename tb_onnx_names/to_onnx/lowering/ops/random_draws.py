"""Ops that draw random numbers anew at every call. Each becomes one of ONNX's random nodes, which has no seed."""

import onnx_ir as ir

from tb_onnx_names.program.draws import FRACTION_BITS, TRUNCATED_SHARE
from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.ops.special import ndtri
from tb_onnx_names.to_onnx.lowering.registry import lowers

_T = ir.DataType


@lowers("RandomStandardNormal")
def normal(b: OpBuilder, op: Op, shape: Value) -> Value:
    return _drawn(b, "RandomNormal", shape, _float_for(op))


@lowers("RandomUniform")
def uniform(b: OpBuilder, op: Op, shape: Value) -> Value:
    values = _drawn(b, "RandomUniform", shape, _float_for(op))
    if bits := FRACTION_BITS.get(op.outputs[0].dtype.name):
        return b.Mul(b.Floor(b.Mul(values, 2**bits)), 2**-bits)
    return values


@lowers("TruncatedNormal")
def truncated_normal(b: OpBuilder, op: Op, shape: Value) -> Value:
    """The normal quantile of a uniform draw that leaves out both tails."""
    if _float_for(op) == _T.DOUBLE:
        raise Unsupported("ONNX has no counterpart to it that is as exact as float64. Draw it in float32")
    values = _drawn(b, "RandomUniform", shape, _T.FLOAT)
    shares = b.Add(b.Mul(values, TRUNCATED_SHARE), (1 - TRUNCATED_SHARE) / 2)
    return b.Clip(ndtri(b, op, shares), -2, 2)


@lowers("RandomUniformInt")
def integers(b: OpBuilder, op: Op, shape: Value, low: Value, high: Value) -> Value:
    """In float64, since float32 would favour some integers of a wide range and miss others."""
    may_exceed_int64 = low.elem == _T.INT64 and (low.scalar is None or low.scalar < 0)
    counting = _T.UINT64 if may_exceed_int64 else _T.INT64
    count = b.cast(b.cast(b.Sub(b.cast(high), b.cast(low)), counting), _T.DOUBLE)
    offsets = b.cast(b.Mul(_drawn(b, "RandomUniform", shape, _T.DOUBLE), count), counting)
    return b.cast(offsets) if low.scalar == 0 else b.Add(b.cast(offsets), b.cast(low))


@lowers("Multinomial")
def categorical(b: OpBuilder, op: Op, logits: Value, count: Value) -> Value:
    logits, elem = b.cast(logits, _T.FLOAT), int(onnx_type(op.outputs[0].dtype))
    if count.scalar:
        return b.Multinomial(logits, sample_size=count.scalar, dtype=elem)
    # The node takes the number of samples as an attribute, so each row is repeated, and sampled once.
    count = b.reshape(b.cast(count), (1,))
    drawn = b.Max(count, [1])  # ONNX Runtime refuses to draw nothing.
    repeated = b.Expand(b.Unsqueeze(logits, [1]), b.Concat([1], drawn, [1], axis=0))
    samples = b.Multinomial(b.Flatten(repeated, axis=2), sample_size=1, dtype=elem)
    by_row = b.Reshape(samples, b.Concat(b.size(logits, 0), drawn, axis=0))
    return b.Slice(by_row, [0], count, [1])


@lowers("RandomShuffle")
def shuffle(b: OpBuilder, op: Op, x: Value) -> Value:
    """Sorts the rows by a number that is drawn for each."""
    if x.rank == 0:
        return x
    rows = b.size(x, 0)
    _, order = b.node("TopK", [_drawn(b, "RandomUniform", rows, _T.DOUBLE), rows], count=2)
    return b.Gather(x, order, axis=0)


@lowers(
    "RandomGamma",
    "RandomPoisson",
    "RandomPoissonV2",
    "ParameterizedTruncatedNormal",
    "StatefulRandomBinomial",
    "StatelessRandomGammaV2",
    "StatelessRandomGammaV3",
    "StatelessRandomPoisson",
    "StatelessRandomBinomial",
    "StatelessParameterizedTruncatedNormal",
)
def other_distribution(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    raise Unsupported("ONNX has no node that draws from this distribution. Pass the numbers in as an input")


@lowers("SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2", "StatelessSampleDistortedBoundingBox")
def distorted_box(b: OpBuilder, op: Op, *inputs: Value) -> Value:
    raise Unsupported("it draws a crop for augmentation, which is training's work")


def _float_for(op: Op) -> ir.DataType:
    """ONNX Runtime draws no halves."""
    return _T.DOUBLE if onnx_type(op.outputs[0].dtype) == _T.DOUBLE else _T.FLOAT


def _drawn(b: OpBuilder, node_type: str, shape: Value, elem: ir.DataType) -> Value:
    # In a subgraph the node needs an input, for `passes/draws.py` to move it by.
    if shape.array is not None and shape.array.size and b.graph is b.draft.graph:
        return b.node(node_type, [], {"shape": shape.array.tolist(), "dtype": int(elem)})[0]
    return b.node(f"{node_type}Like", [b.full(b.cast(shape), 0, elem)], {"dtype": int(elem)})[0]
