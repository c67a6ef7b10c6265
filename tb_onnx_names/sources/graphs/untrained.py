"""Seeded initial weights for a stored graph: from its own initializers, where it has them."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import REFUSAL, attributes, ordered
from tb_onnx_names.program.program import Op, Program, Weights
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.seeded import drawn, variable_shapes

_ASSIGNING = ("Assign", "AssignVariableOp")
_HARMLESS = frozenset({
    "Const", "Identity", "Cast", "Fill", "ZerosLike", "OnesLike", "Range", "Size", "Shape", "Rank", "Pack", "ConcatV2",
    "Reshape", "Transpose", "ExpandDims", "StridedSlice", "Slice", "Tile", "Pad", "Add", "AddV2", "Sub", "Mul", "Neg",
    "RealDiv", "Sqrt", "Sign", "Log", "Exp", "Qr", "DiagPart", "MatrixDiagPartV3", "MatrixDiagV3", "AsString",
    "RandomUniform", "RandomStandardNormal", "TruncatedNormal", "StatelessRandomGetKeyCounter", "StatelessRandomGetAlg",
    "StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2",
})  # fmt: skip
"""What initializers are made of. Nothing else in a stored graph is run to make a value."""


def self_contained(made_by: Mapping[str, Op], tensor: str) -> list[Op]:
    """The ops that compute a tensor, or none if that takes more than harmless ops and constants."""
    ops = ordered(made_by, [tensor])
    return ops if all(op.type in _HARMLESS and REFUSAL not in op.attrs for op in ops) else []


def initial_weights(graph: StoredGraph, program: Program) -> Weights:
    shapes = variable_shapes(program)
    initial: dict[Op, str] = {}
    ops: dict[str, Op] = {}
    for variable, shape in shapes.items():
        if variable.outputs[0].shape != shape:
            raise ExportError(
                f"'{graph.label}' does not record the shape of '{program.variables[variable.name].name}', so no "
                "weights can be made for it. Save a tf.train.Checkpoint in the run, or use tf.summary.trace_export."
            )
        for use in graph.setup_uses.get(variable.name, ()):
            found = self_contained(graph.setup_made_by, use.inputs[1]) if use.type in _ASSIGNING else []
            if found and variable not in initial:
                initial[variable] = use.inputs[1]
                ops |= {op.name: _seeded(op) for op in found}
    values = dict(zip(initial, computed(ops.values(), list(initial.values())), strict=False))
    fitting = {op: value for op, value in values.items() if value.shape == shapes[op]}
    return {op.name: fitting[op] if op in fitting else drawn(op, shape) for op, shape in shapes.items()}


def computed(ops: Iterable[Op], tensors: Sequence[str]) -> list[np.ndarray]:
    """The values of tensors of `self_contained` ops, or none if TensorFlow cannot compute them."""
    if not tensors:
        return []
    graph_def = GraphDef()
    for op in ops:
        attrs = {key: value for key, value in op.attrs.items() if key[0] != "_"}
        graph_def.node.add(name="op/" + op.name, op=op.type, input=["op/" + name for name in op.inputs], attr=attrs)
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    try:
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            tf.import_graph_def(graph_def, name="")
            results = session.run(["op/" + name for name in tensors])
    except (tf.errors.OpError, ValueError):
        return []
    return [np.asarray(result, object if isinstance(result, bytes) else None) for result in results]


def _seeded(op: Op) -> Op:
    if "seed" not in op.attrs or op.attr("seed") or op.attr("seed2"):
        return op
    return replace(op, attrs={**op.attrs, **attributes(seed=1, seed2=zlib.crc32(op.name.encode()))})
