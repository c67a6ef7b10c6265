"""Seeded initial weights for a stored graph: from its own initializers, where it has them."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program import session
from tb_onnx_names.program.edit import REFUSAL, attributes, ordered
from tb_onnx_names.program.model import Op, Program, Weights
from tb_onnx_names.sources.stored_graph.graph import StoredGraph

MOST_VALUES = 1 << 31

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
    variables = [op for op in program.ops if op.type == "Variable"]
    shapes = {op.name: _full_shape(op, graph) for op in variables}
    if sum(map(math.prod, shapes.values())) > MOST_VALUES:
        raise ExportError(f"The variables hold more than {MOST_VALUES:,} values. Cut the graph with --output.")
    initial: dict[str, str] = {}
    ops: dict[str, Op] = {}
    for name in shapes:
        for use in graph.setup_uses.get(name, ()):
            found = self_contained(graph.setup_made_by, use.inputs[1]) if use.type in _ASSIGNING else []
            if found and name not in initial:
                initial[name] = use.inputs[1]
                ops |= {op.name: _seeded(op) for op in found}
    values = dict(zip(initial, session.run(ops.values(), {}, list(initial.values())) if initial else (), strict=True))
    return {
        op.name: values[op.name]
        if np.shape(values.get(op.name, [[]])) == shapes[op.name]
        else _drawn(op, shapes[op.name])
        for op in variables
    }


def _full_shape(op: Op, graph: StoredGraph) -> tuple[int, ...]:
    shape = op.outputs[0].shape
    if shape is None or None in shape:
        use = graph.uses[op.name][0]
        raise ExportError(
            f"'{graph.label}' does not record the shape of the variable that '{use.scope or use.name}' reads, so no "
            "weights can be made for it. Save a tf.train.Checkpoint in the run, or log the graph with tf.summary.graph."
        )
    return tuple(size or 0 for size in shape)


def _seeded(op: Op) -> Op:
    if "seed" not in op.attrs or op.attr("seed") or op.attr("seed2"):
        return op
    return replace(op, attrs={**op.attrs, **attributes(seed=1, seed2=zlib.crc32(op.name.encode()))})


def _drawn(op: Op, shape: tuple[int, ...]) -> np.ndarray:
    """Matrices keep the scale of what they multiply. Vectors are positive, since one may be a variance."""
    dtype, random = op.outputs[0].dtype, np.random.default_rng(zlib.crc32(op.name.encode()))
    if not dtype.is_floating:
        return np.full(shape, b"" if dtype.name == "string" else 0, dtype.as_numpy_dtype)
    if sum(size > 1 for size in shape) < 2:
        return np.asarray(random.uniform(0.25, 0.75, shape), dtype.as_numpy_dtype)
    values = random.standard_normal(shape, np.float32) / np.float32(math.sqrt(max(math.prod(shape[:-1]), 1)))
    return values.astype(dtype.as_numpy_dtype, copy=False)
