"""Makes inputs and outputs of the state that a SavedModel's Keras layers carry from one call to the next."""

from dataclasses import replace

from tb_onnx_names.mapping.scope_rules import below
from tb_onnx_names.program.edit import identity, op_of, state_names
from tb_onnx_names.program.program import Op, Port
from tb_onnx_names.sources.graphs.endpoints import Endpoints
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.training import is_training


def with_state_ports(graph: StoredGraph) -> StoredGraph:
    """Each state's variable becomes a placeholder, and what is last written to it becomes an output."""
    states = [name for name in graph.variables if _is_state(graph, name)]
    if not states or not graph.inputs or not graph.outputs or is_training(graph.ops):
        return graph

    ops: list[Op] = []
    values = {name: f"{name}:0" for name in states}
    """The tensor that holds each state's value by now."""
    last_writes: dict[str, Op] = {}
    for op in graph.ops:
        holder = op_of(graph.origin.get(op.inputs[0], "")) if op.inputs else ""
        if op.name in values:
            ops.append(replace(op, type="Placeholder", attrs={}))
        elif holder not in values:
            ops.append(op)
        elif op.type == "ReadVariableOp":
            ops.append(identity(op.name, op.scope, values[holder], op.outputs[0]))
        elif op.type == "AssignVariableOp":
            values[holder] = op.inputs[1]
            result = graph.variables[holder].outputs[0]._replace(name=f"{op.name}:0")
            last_writes[holder] = identity(op.name, op.scope, values[holder], result)
            ops.append(last_writes[holder])

    by_layer: dict[str, list[str]] = {}
    top = Endpoints(graph).top
    for holder, write in last_writes.items():
        by_layer.setdefault(below(write.scope, top), []).append(holder)
    inputs, outputs, holders = list(graph.inputs), list(graph.outputs), {}
    for path, own in by_layer.items():
        for holder, (first, last) in zip(own, state_names(path, len(own)), strict=True):
            inputs.append(Port(first, graph.variables[holder].outputs[0]))
            outputs.append(Port(last, last_writes[holder].outputs[0]))
            holders[outputs[-1].tensor.name] = holder
    return replace(graph, ops=ops, inputs=inputs, outputs=outputs, states=holders)


def _is_state(graph: StoredGraph, name: str) -> bool:
    """A recurrent layer reads rows of floats, one for each of the batch, and then overwrites them.

    A counter or a moving average has another shape or is added to, and stays refused.
    """
    (value,), uses = graph.variables[name].outputs, graph.uses.get(name, [])
    if {op.type for op in uses} != {"ReadVariableOp", "AssignVariableOp"}:
        return False
    if not value.dtype.is_floating or len(value.shape or ()) < 2 or uses[0].type != "ReadVariableOp":
        return False
    handles = {handle for handle, origin in graph.origin.items() if origin == value.name}
    return not any(op.bodies and handles.intersection(op.inputs) for op in graph.ops)
