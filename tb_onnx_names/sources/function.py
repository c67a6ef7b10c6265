"""A live `tf.function`, whose Python code is traced again to see its scopes, or a concrete function, which has none."""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.scope_rules import below
from tb_onnx_names.options import InputSpec, Options
from tb_onnx_names.program import tf_private
from tb_onnx_names.program.flatten import flatten
from tb_onnx_names.program.program import Loaded, Port, Program
from tb_onnx_names.program.scope_names import user_scopes
from tb_onnx_names.sources.keras import live, ports
from tb_onnx_names.sources.keras.captures import Captures
from tb_onnx_names.sources.keras.trace import Traced, trace
from tb_onnx_names.sources.memory import Memory

FUNCTIONS = tf.types.experimental.PolymorphicFunction, tf.types.experimental.ConcreteFunction
KIND = "tf.function"


def load(function: Any, options: Options, weights: bool, memory: Memory) -> Loaded:
    return live.loaded(traced(function, options), KIND, options, weights)


def traced(function: Any, options: Options) -> Traced:
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        return _read(function)
    name = getattr(function, "__name__", "function").strip("<>")
    own, fixed = _own_arguments(function, name, options), function.input_signature is not None
    return trace(function, ports.declared(own, options.input_signature, function.python_function, name, fixed), name)


def _own_arguments(function: Any, name: str, options: Options) -> ports.Arguments:
    """Its signature, or the arguments that it was traced with."""
    signature = function.input_signature
    if signature is None:
        traces = [each.structured_input_signature for each in tf_private.traces_of(function)]
        if len(traces) > 1 and not options.input_signature:
            raise ExportError(
                f"'{name}' was traced for {len(traces)} kinds of arguments. Say which to export with input_signature."
            )
        signature = traces[0][0] if len(traces) == 1 and not traces[0][1] else ()
    names = [parameter.name for parameter in ports.parameters_of(function.python_function)]
    names += [f"input_{index}" for index in range(len(names), len(signature))]

    def spec(key: str, given: Any) -> Any:
        if not isinstance(given, tf.TypeSpec):
            return given
        if not isinstance(given, tf.TensorSpec):
            raise ExportError(f"The input '{key}' of '{name}' is no dense tensor, and ONNX has no other kind.")
        own: InputSpec = ports.specs_of(given, key)
        return replace(own, name=given.name) if given.name and function.input_signature else own

    specs = (spec(*leaf) for key, entry in zip(names, signature, strict=False) for leaf in ports.leaves(entry, key))
    return ports.with_leaves(tuple(signature), specs)


def _read(function: Any) -> Traced:
    graph, captured = function.graph, function.captured_inputs
    inputs = graph.inputs[: len(graph.inputs) - len(captured)]
    captures = Captures(graph, zip(captured, graph.inputs[len(inputs) :], strict=True))
    if captures.empty_tables:
        raise ExportError(f"'{graph.name}' reads a table that is empty. Initialize it first.")
    if not graph.outputs or len(graph.outputs) != len(tf.nest.flatten(graph.structured_outputs)):
        raise ExportError(f"'{graph.name}' must return dense tensors, and at least one, to be exported.")
    outputs = list(ports.leaves(tf.nest.pack_sequence_as(graph.structured_outputs, graph.outputs)))
    flat = flatten(
        graph,
        inputs,
        [tensor for _, tensor in outputs],
        captures.named(),
        lambda op, outer: "",
        tables=captures.tables,
        substitute=captures.constant_for,
    )
    ops, top = user_scopes(flat.body.ops)
    variables = {op: replace(v, name=below(v.name, top), scope=below(v.scope, top)) for op, v in flat.variables.items()}
    ops = tuple(replace(op, scope=variables[op.name].scope) if op.name in variables else op for op in ops)
    program = Program(
        name=top or graph.name,
        inputs=tuple(map(Port, _input_names(function, inputs), flat.body.inputs)),
        outputs=tuple(
            Port(key or f"output_{index}", tensor)
            for index, ((key, _), tensor) in enumerate(zip(outputs, flat.outputs, strict=True))
        ),
        ops=ops,
        variables=variables,
    )
    return Traced(program, {op: captures.variables[f"{op}:0"] for op in variables}, bool(captures.tables))


def _input_names(function: Any, inputs: list[tf.Tensor]) -> list[str]:
    """A key of a dictionary, else the name that the placeholder was given."""
    arguments, keywords = function.structured_input_signature or ((), {})
    found = tf_private.flatten_with_paths((arguments, keywords))
    keys = [path[-1] for path, spec in found if isinstance(spec, tf.TensorSpec)]
    keys = keys if len(keys) == len(inputs) else [None] * len(inputs)
    return [key if isinstance(key, str) else tensor.op.name for key, tensor in zip(keys, inputs, strict=True)]
