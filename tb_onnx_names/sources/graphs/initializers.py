"""Runs the ops that give a variable or a table its first value, if they only compute."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from tb_onnx_names.program.edit import REFUSAL, ordered
from tb_onnx_names.program.program import Op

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
