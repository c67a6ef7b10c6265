"""Weights for `untrained`, where a model no longer knows its initializers."""

import math
import zlib
from functools import partial

import numpy as np

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.program import Op, Program, Weights
from tb_onnx_names.sources.lazy_weights import LazyWeights

MOST_VALUES = 1 << 31


def seeded_weights(program: Program) -> Weights:
    return LazyWeights({op.name: partial(drawn, op, shape) for op, shape in variable_shapes(program).items()})


def variable_shapes(program: Program) -> dict[Op, tuple[int, ...]]:
    """Refuses more values than should be made up for a file that merely declares them."""
    variables = [op for op in program.ops if op.type == "Variable"]
    shapes = {op: tuple(size or 0 for size in op.outputs[0].shape or ()) for op in variables}
    if sum(map(math.prod, shapes.values())) > MOST_VALUES:
        raise ExportError(f"'{program.name}' has more than {MOST_VALUES:,} weights, the limit for --untrained.")
    return shapes


def drawn(op: Op, shape: tuple[int, ...]) -> np.ndarray:
    """Matrices keep the scale of what they multiply. Vectors are positive, since one may be a variance."""
    dtype, random = op.outputs[0].dtype, np.random.default_rng(zlib.crc32(op.name.encode()))
    if not dtype.is_floating:
        return np.full(shape, b"" if dtype.name == "string" else 0, dtype.as_numpy_dtype)
    if sum(size > 1 for size in shape) < 2:
        return np.asarray(random.uniform(0.25, 0.75, shape), dtype.as_numpy_dtype)
    values = random.standard_normal(shape, np.float32) / np.float32(math.sqrt(max(math.prod(shape[:-1]), 1)))
    return values.astype(dtype.as_numpy_dtype, copy=False)
