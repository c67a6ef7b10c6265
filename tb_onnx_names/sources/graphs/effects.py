"""What running a stored graph would do besides giving its outputs, and what that means for an export."""

from collections.abc import Mapping, Sequence
from itertools import chain

from tb_onnx_names.program.edit import op_of, refused, rewritten, upstream
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.program.resources import is_write, state_refusal
from tb_onnx_names.sources.graphs.batch_statistics import BatchStatistics
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.switched_updates import Update, switches_around


def side_effects(graph: StoredGraph, part: Sequence[Op]) -> list[Op]:
    """The ops that run along with `part` though no output reads them. None has bodies: their ops are listed."""
    if graph.is_function and graph.outputs:
        everything = {op.name: op for op in walk(graph.ops)}
        read = {op.name for op in walk(upstream(graph.made_by, [port.tensor.name for port in graph.outputs]))}
        # An op with no output is needed by nothing, even where its loop or branch is.
        return [op for name, op in everything.items() if not op.bodies and (name not in read or not op.outputs)]
    by_name, own = {op.name: op for op in graph.ops}, {op.name for op in part}
    # A loop or a branch runs all of its function, whichever of its results are read.
    found = [by_name[op.name] for op in part if op.bodies and op.name in by_name]
    seen = set(own)
    pending = [name for op in part for name in graph.controls.get(op.name, ())]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += graph.controls.get(name, ())
            if name in by_name:
                found.append(by_name[name])
                pending += map(op_of, by_name[name].inputs)
    return [op for op in walk(found) if not op.bodies and not op.type.startswith(("Iterator", "Queue"))]


def marked(graph: StoredGraph, part: Sequence[Op], effects: Sequence[Op]) -> tuple[tuple[Op, ...], list[Update]]:
    """Marks the variables and tables that change at every call, and statistics that are taken over the batch.

    Also gives the updates that a switch may yet turn off.
    """
    statistics = BatchStatistics(graph.ops)
    writes = [op for uses in graph.uses.values() for op in uses if is_write(op) and len(op.inputs) == 2]
    averages = {write.name: found for write in writes if (found := statistics.averaged_by(write))}
    reasons = {
        op.name: f"Batch normalization is in training mode in '{op.scope or op.name}', so a result would depend on the "
        "rest of its batch. Log or save the graph with training=False."
        for op in chain(statistics.in_layers(), *averages.values())
    }
    updates = []
    for op in effects:
        if is_write(op) and op.name not in averages and op.inputs[0] in graph.origin:
            holder = op_of(graph.origin[op.inputs[0]])
            name = graph.variable_names.get(holder, holder)
            if holder in graph.variables and (switches := switches_around(graph, op)):
                updates.append(Update(holder, switches, state_refusal(name, op)))
                continue
            reasons |= dict.fromkeys(graph.standing_for(holder), state_refusal(name, op))
    return with_refusals(part, reasons), updates


def with_refusals(ops: Sequence[Op], reasons: Mapping[str, str]) -> tuple[Op, ...]:
    """Marks each op whose name is in `reasons`, in loops and branches too."""
    if not reasons:
        return tuple(ops)
    return rewritten(ops, lambda op: [refused(op, reasons[op.name]) if op.name in reasons else op])
