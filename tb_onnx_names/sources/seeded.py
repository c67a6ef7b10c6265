"""Weights for `untrained`, where a model no longer knows its initializers."""

import math
from functools import partial

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.model import Op, Program, Weights
from tb_onnx_names.sources.lazy_weights import LazyWeights
from tb_onnx_names.sources.stored_graph.untrained import MOST_VALUES, _drawn


def seeded_weights(program: Program) -> Weights:
    return LazyWeights({op.name: partial(_drawn, op, shape) for op, shape in variable_shapes(program).items()})


def variable_shapes(program: Program) -> dict[Op, tuple[int, ...]]:
    """Refuses more values than should be made up for a file that merely declares them."""
    variables = [op for op in program.ops if op.type == "Variable"]
    shapes = {op: tuple(size or 0 for size in op.outputs[0].shape or ()) for op in variables}
    if sum(map(math.prod, shapes.values())) > MOST_VALUES:
        raise ExportError(f"'{program.name}' has more than {MOST_VALUES:,} weights, the limit for --untrained.")
    return shapes
