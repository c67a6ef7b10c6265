"""Ops that reduce along axes."""

from typing import Any

import onnx_ir as ir

from tb_onnx_names.graph.model import Value
from tb_onnx_names.lowering.builder import OpBuilder
from tb_onnx_names.lowering.registry import lowers
from tb_onnx_names.program.model import Op

_NODE_TYPES = {name: f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min", "Prod")} | {
    "Any": "ReduceMax",
    "All": "ReduceMin",
}


@lowers(*_NODE_TYPES)
def reduction(b: OpBuilder, op: Op, x: Value, axes: Value) -> Any:
    if axes.array is None:
        return NotImplemented
    if not axes.array.size:
        return x
    if x.elem == ir.DataType.BOOL:
        flipped = op.type == "All"  # Counted, so that an empty axis gives what TensorFlow gives.
        count = b.reduce(
            "ReduceSum",
            b.cast(b.Not(x) if flipped else x, ir.DataType.INT32),
            axes.array.ravel().tolist(),
            op.attr("keep_dims"),
        )
        return b.Equal(count, 0) if flipped else b.Greater(count, 0)
    return b.reduce(_NODE_TYPES[op.type], x, axes.array.ravel().tolist(), op.attr("keep_dims"))
