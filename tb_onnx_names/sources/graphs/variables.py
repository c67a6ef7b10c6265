"""The names and scopes of a stored graph's variables."""

from collections import Counter
from dataclasses import replace

from tb_onnx_names.mapping.schema import is_within
from tb_onnx_names.mapping.scope_rules import below
from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import folder_of, join
from tb_onnx_names.program.program import Program, Variable
from tb_onnx_names.sources.graphs.graph import StoredGraph


def with_variables(program: Program, graph: StoredGraph, top: str) -> Program:
    """Names come from the whole graph, so that a cut does not change them."""
    own = {name: graph.variable_names.get(name, name) for name in graph.variables}
    counts, taken = Counter(own.values()), Names()
    variables = {}
    for name, op in graph.variables.items():
        uses = graph.uses.get(name, ())
        # A function's variables were made outside it, so the scope that reads one is all that places it.
        scope = below(uses[0].scope if graph.is_function and uses else op.scope, top)
        wanted = below(own[name], top) if graph.is_keras else own[name]
        if counts[own[name]] > 1 or (graph.is_keras and not is_within(folder_of(wanted), scope)):
            wanted = join(scope, wanted.rpartition("/")[2])
        variables[name] = Variable(taken.take(wanted), scope)
    ops = tuple(replace(op, scope=variables[op.name].scope) if op.type == "Variable" else op for op in program.ops)
    return replace(program, ops=ops, variables={op.name: variables[op.name] for op in ops if op.type == "Variable"})
