"""Seeded initial weights for a stored graph: from its own initializers, where it has them."""

import zlib
from dataclasses import replace

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import attributes
from tb_onnx_names.program.program import Op, Program, Weights
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.initializers import computed, self_contained
from tb_onnx_names.sources.seeded import drawn, variable_shapes

_ASSIGNING = ("Assign", "AssignVariableOp")


def initial_weights(graph: StoredGraph, program: Program) -> Weights:
    """A variable gets drawn values if its initializer is missing, cannot be run, or gives another shape."""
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
            if use.type in _ASSIGNING and (found := self_contained(graph.setup_made_by, use.inputs[1])):
                initial[variable] = use.inputs[1]
                ops |= {op.name: _seeded(op) for op in found}
                break
    values = dict(zip(initial, computed(ops.values(), list(initial.values())), strict=False))
    fitting = {op: value for op, value in values.items() if value.shape == shapes[op]}
    return {op.name: fitting[op] if op in fitting else drawn(op, shape) for op, shape in shapes.items()}


def _seeded(op: Op) -> Op:
    if "seed" not in op.attrs or op.attr("seed") or op.attr("seed2"):
        return op
    return replace(op, attrs={**op.attrs, **attributes(seed=1, seed2=zlib.crc32(op.name.encode()))})
