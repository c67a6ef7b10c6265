"""A concrete function. It has no Python code to trace again, so its scopes come from the names in its graph."""

from collections import Counter
from dataclasses import replace
from itertools import count

import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.scope_rules import below
from tb_onnx_names.names import Names
from tb_onnx_names.options import InputSpec
from tb_onnx_names.program import tf_private
from tb_onnx_names.program.flatten import Flat, flatten
from tb_onnx_names.program.program import Port, Program
from tb_onnx_names.program.scope_names import user_scopes
from tb_onnx_names.sources.keras.arguments import Arguments
from tb_onnx_names.sources.keras.captures import Captures
from tb_onnx_names.sources.keras.structures import leaves, with_leaves
from tb_onnx_names.sources.keras.trace import Traced


def read(function: tf.types.experimental.ConcreteFunction) -> Traced:
    graph, captured = function.graph, function.captured_inputs
    inputs = graph.inputs[: len(graph.inputs) - len(captured)]
    captures = Captures(graph, zip(captured, graph.inputs[len(inputs) :], strict=True))
    if captures.empty_tables:
        raise ExportError(f"'{graph.name}' reads a table that is empty. Initialize it first.")
    if not graph.outputs or len(graph.outputs) != len(tf.nest.flatten(graph.structured_outputs)):
        raise ExportError(f"'{graph.name}' cannot be exported. Make it return dense tensors only, and at least one.")
    outputs = list(leaves(tf.nest.pack_sequence_as(graph.structured_outputs, graph.outputs)))
    flat = flatten(
        graph,
        inputs,
        [tensor for _, tensor in outputs],
        captures.named(),
        lambda op, outer: "",
        tables=captures.tables,
        substitute=captures.constant_for,
    )
    output_names = [key or f"output_{index}" for index, (key, _) in enumerate(outputs)]
    program = _program(flat, graph.name, _input_names(function, inputs), output_names)
    sources = {op: captures.variables[f"{op}:0"] for op in program.variables}
    result = with_leaves(graph.structured_outputs, count())
    return Traced(program, sources, bool(captures.tables), _arguments(function, program), result)


def _program(flat: Flat, name: str, input_names: list[str], output_names: list[str]) -> Program:
    """A scope that holds everything becomes the program's name."""
    ops, top = user_scopes(flat.body.ops)
    variables = {}
    for op_name, variable in flat.variables.items():
        variables[op_name] = replace(variable, name=below(variable.name, top), scope=below(variable.scope, top))
    return Program(
        name=top or name,
        inputs=tuple(map(Port, input_names, flat.body.inputs)),
        outputs=tuple(map(Port, output_names, flat.outputs)),
        ops=tuple(replace(op, scope=variables[op.name].scope) if op.name in variables else op for op in ops),
        variables=variables,
    )


def _arguments(function: tf.types.experimental.ConcreteFunction, program: Program) -> Arguments:
    """A function that was pruned from a graph has no structure, and takes its inputs in order."""
    specs = [InputSpec(port.name, port.tensor.shape, port.tensor.dtype.name) for port in program.inputs]
    signature = function.structured_input_signature
    given = tf.nest.flatten(signature)
    if not signature or sum(isinstance(leaf, tf.TensorSpec) for leaf in given) != len(specs):
        return Arguments(tuple(specs), {})
    in_order = iter(specs)
    given = [next(in_order) if isinstance(leaf, tf.TensorSpec) else leaf for leaf in given]
    return Arguments(*tf.nest.pack_sequence_as(signature, given))


def _input_names(function: tf.types.experimental.ConcreteFunction, inputs: list[tf.Tensor]) -> list[str]:
    """A key of a dictionary, else the name that the placeholder was given.

    Inputs that would share a name get their parameter's name and all their keys: `query_ids` and `answer_ids`.
    """
    names = [tensor.op.name for tensor in inputs]
    positional, keywords = function.structured_input_signature or ((), {})
    found = tf_private.flatten_with_paths((positional, keywords))
    paths = [path[1:] for path, leaf in found if isinstance(leaf, tf.TensorSpec)]
    if len(paths) != len(inputs):
        return names
    for index, path in enumerate(paths):
        if isinstance(path[-1], str):
            names[index] = path[-1]
    counts = Counter(names)
    free = Names(name for name in names if counts[name] == 1)
    for index, (parameter, *keys) in enumerate(paths):
        if counts[names[index]] > 1:
            if isinstance(parameter, int):
                parameter = list(function.function_type.parameters)[parameter]
            names[index] = free.take("_".join(map(str, [parameter, *keys])))
    return names
