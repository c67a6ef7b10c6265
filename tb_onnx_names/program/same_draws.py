"""Makes a Program and its reference draw the same numbers, so that the two can be compared.

On both sides, each random op becomes TensorFlow's stateless form of it, with one fixed seed. What it gives then follows
from its shape and parameters alone, so no op of one side has to be matched with an op of the other.
"""

import uuid
from collections.abc import Callable, Mapping, MutableSequence, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

from tb_onnx_names.program.draws import DRAW_OF, RANDOM_BITS, STATELESS_FORMS, attributes_as, parameters_of
from tb_onnx_names.program.edit import attributes, constant, names_beside, rewritten
from tb_onnx_names.program.program import Op, Program
from tb_onnx_names.program.tf_private import op_definition, run_last_function

_FIXED_FORMS = {
    **{draw: forms[0] for draw, forms in STATELESS_FORMS.items()},
    **{form: STATELESS_FORMS[draw][0] for form, draw in DRAW_OF.items()},
    **dict.fromkeys(RANDOM_BITS, RANDOM_BITS[0]),
}
_FIXED_SEEDS: dict[str, tuple[int | list[int], tf.DType]] = {
    "seed": ([1, 2], tf.int64),
    "key": ([1], tf.uint64),
    "counter": ([2, 3], tf.uint64),
    "alg": (1, tf.int32),
}


def in_program(program: Program) -> Program:
    names = names_beside(program.ops)

    def fixed(op: Op) -> list[Op]:
        if op.type not in _FIXED_FORMS:
            return [op]
        added = []

        def add(argument: str) -> str:
            added.append(constant(names.take(f"{op.name}/{argument}"), op.scope, *_FIXED_SEEDS[argument]))
            return added[-1].outputs[0].name

        form, inputs, attrs = _fixed(op.type, op.inputs, op.attrs, add)
        return [*added, replace(op, type=form, inputs=tuple(inputs), attrs=attrs)]

    return replace(program, ops=rewritten(program.ops, fixed))


def in_graph(graph_def: GraphDef) -> None:
    """Changes the graph and its functions in place."""
    _in_nodes(graph_def.node, is_function=False)
    for function in graph_def.library.function:
        _in_nodes(function.node_def, is_function=True)


def call(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Calls code that uses TensorFlow, by way of TensorFlow's own trace of it."""
    traced = tf.function(lambda: function(*args, **kwargs)).get_concrete_function()
    graph_def = GraphDef(library=traced.graph.as_graph_def().library)
    functions = graph_def.library.function
    functions.append(traced.function_def)
    in_graph(graph_def)
    _rename(functions)
    values = iter(run_last_function(functions, traced.captured_inputs))
    results = tf.nest.flatten(traced.structured_outputs)
    results = [None if result is None else next(values) for result in results]
    return tf.nest.pack_sequence_as(traced.structured_outputs, results)


def _fixed(
    op_type: str, inputs: Sequence[str], attrs: Mapping[str, AttrValue], add: Callable[[str], str]
) -> tuple[str, list[str], dict[str, AttrValue]]:
    """The type, inputs and attributes of the fixed form. `add` makes the constant for a part of the seed."""
    form = _FIXED_FORMS[op_type]
    parameters = iter(parameters_of(op_type, inputs))
    arguments = [argument.name for argument in op_definition(form).input_arg]
    new_inputs = [add(argument) if argument in _FIXED_SEEDS else next(parameters) for argument in arguments]
    return form, new_inputs, attributes_as(form, op_type, attrs)


def _in_nodes(nodes: MutableSequence[NodeDef], *, is_function: bool) -> None:
    for node in list(nodes):
        if node.op in _FIXED_FORMS or node.op == "RngReadAndSkip":
            nodes.extend(_fix_node(node, is_function=is_function))


def _fix_node(node: NodeDef, *, is_function: bool) -> list[NodeDef]:
    """Changes the node, and returns the constants that it now reads."""
    added = []

    def add_constant(name: str, value: object, dtype: tf.DType) -> str:
        attrs = {**attributes(dtype=dtype), "value": AttrValue(tensor=tf.make_tensor_proto(value, dtype))}
        # In a 1.x loop, only a control input ties a constant to the loop.
        waits = [] if is_function else ["^" + node.input[0].partition(":")[0]]
        added.append(NodeDef(name=f"{node.name}/fixed_{name}", op="Const", input=waits, attr=attrs))
        return added[-1].name + (":output:0" if is_function else "")

    if node.op == "RngReadAndSkip":  # It skips nothing, so the user's generator stays as it is.
        node.input[2] = add_constant("delta", 0, tf.uint64)
        return added
    controls = [name for name in node.input if name.startswith("^")]
    form, inputs, attrs = _fixed(node.op, node.input, node.attr, lambda name: add_constant(name, *_FIXED_SEEDS[name]))
    node.CopyFrom(NodeDef(name=node.name, op=form, input=[*inputs, *controls], attr=attrs))
    return added


def _rename(functions: Sequence[FunctionDef]) -> None:
    """TensorFlow keeps one function of each name in a process, and it already has those that were not changed."""
    suffix = uuid.uuid4().hex
    new_names = {function.signature.name: f"{function.signature.name}_{suffix}" for function in functions}
    for function in functions:
        function.signature.name = new_names[function.signature.name]
    for node in [node for function in functions for node in function.node_def]:
        node.op = new_names.get(node.op, node.op)
        for value in node.attr.values():
            for called in [value.func] if value.HasField("func") else value.list.func:
                called.name = new_names.get(called.name, called.name)
