"""From a live `tf.Graph` to the ops of a Program."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import tensorflow as tf

from tb_onnx_names.program import tf_private
from tb_onnx_names.program.edit import op_of, refused, rewritten, tensors_of
from tb_onnx_names.program.functions import FunctionOp, live_function
from tb_onnx_names.program.inline import Inliner
from tb_onnx_names.program.program import Body, Op, Tensor, Variable, shape_of, walk
from tb_onnx_names.program.prune import prune
from tb_onnx_names.program.resources import Table, is_write, origins, state_refusal, to_values
from tb_onnx_names.program.shapes import is_vague, with_shapes


@dataclass(frozen=True)
class Flat:
    body: Body
    """Its inputs and outputs are in the order given. It serves as it is for a composite's `definition`."""
    variables: Mapping[str, Variable]
    """Those that the outputs need, by the name of their `Variable` op, which is the name of the op that was given."""
    _copies: Mapping[tf.Graph, Sequence[Mapping[str, str]]]

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:
        """Every tensor by its name, in bodies too."""
        return tensors_of(self.body)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return tuple(self.tensors[name] for name in self.body.outputs)

    def names_of(self, tensor: tf.Tensor) -> tuple[str, ...]:
        """What a tensor became: nothing if it was pruned, and one name for each call if it lies in a function."""
        names = (copy.get(tensor.name, "") for copy in self._copies.get(tensor.graph, ()))
        return tuple(name for name in names if name in self.tensors)


def flatten(
    graph: tf.Graph,
    inputs: Sequence[tf.Tensor],
    outputs: Sequence[tf.Tensor],
    variables: Mapping[str, Variable],
    scope_of: Callable[[tf.Operation, str], str],
    *,
    tables: Mapping[str, Table] | None = None,
    substitute: Callable[[tf.Operation, Op], Op | None] | None = None,
    prefix: str = "",
    scope: str = "",
) -> Flat:
    """Inlines calls, replaces handles by values, and keeps what `outputs` need. Nothing is run.

    Args:
        inputs: Placeholders.
        variables: By the name of the placeholder's tensor, which holds the value or is a resource handle.
        scope_of: Gives the scope of an op, from the op and the scope of the call, branch or loop whose function holds
            it (`scope` for the ops of `graph` itself).
        tables: By the name of the handle's tensor.
        substitute: Sees each op, and may give the `Op` that stands for it, such as a composite for its marker.
        prefix: Goes in front of every name, which keeps the names of a composite's definition unique.
    """
    stand_in = substitute and (lambda node, op: substitute(node.live, op))
    inliner = Inliner(lambda node, site: scope_of(node.live, site.scope), stand_in)
    function = live_function(graph, inputs, outputs)
    nodes = [_variable(node) if f"{node.name}:0" in variables else node for node in function.nodes]
    body = inliner.run(function._replace(nodes=nodes), prefix, scope)
    # The inliner records no names for a graph that has nothing but its inputs.
    arguments = {old.name: new.name for old, new in zip(inputs, body.inputs, strict=True)}
    renamed = inliner.copies.setdefault(graph, [arguments])[0]
    owners = {op_of(renamed[name]): variable for name, variable in variables.items() if name in renamed}
    ops = tuple(replace(op, scope=owners[op.name].scope) if op.name in owners else op for op in body.ops)
    handles = [renamed[name] for name in variables if graph.get_tensor_by_name(name).dtype == tf.resource]
    contents = {renamed[name]: table for name, table in (tables or {}).items()}
    if handles or contents:
        origin = origins(ops, [*handles, *contents])
        ops = to_values(_refuse_state(ops, origin, owners), origin, contents.get)
    ops = prune(ops, body.outputs)
    if len(inliner.copies) > 1 and is_vague(ops):
        # A function may have been traced for looser shapes than it is called with.
        ops = with_shapes(ops, body.inputs, strict=False)
    used = {op.name: owners[op.name] for op in ops if op.type == "Variable"}
    return Flat(Body(body.inputs, ops, body.outputs), used, inliner.copies)


def definition_from(function: Callable[..., tf.Tensor], inputs: Sequence[Tensor], name: str) -> Callable[[], Body]:
    """The `definition` of a composite called `name`, which computes what `function` does. It is traced once at most."""

    @cache
    def definition() -> Body:
        with tf.Graph().as_default() as graph:
            arguments = [tf.compat.v1.placeholder(tensor.dtype, tensor.shape) for tensor in inputs]
            result = function(*arguments)
        return flatten(graph, arguments, [result], {}, lambda op, scope: scope, prefix=name + "/").body

    return definition


def _variable(node: FunctionOp) -> FunctionOp:
    (value,) = node.outputs
    if value.dtype == tf.resource and node.live is not None:
        (held,) = tf_private.handle_data(node.live.outputs[0]).shape_and_type
        value = Tensor(value.name, tf.as_dtype(held.dtype), shape_of(held.shape))
    return node._replace(type="Variable", inputs=(), outputs=(value,), attrs={})


def _refuse_state(ops: Sequence[Op], origin: Mapping[str, str], owners: Mapping[str, Variable]) -> Sequence[Op]:
    """Marks each variable that the graph writes, which matters only if the outputs need it."""
    writers = {op_of(origin[op.inputs[0]]): op for op in walk(ops) if is_write(op) and op.inputs[0] in origin}

    def mark(op: Op) -> list[Op]:
        if op.name in writers and op.name in owners:
            return [refused(op, state_refusal(owners[op.name].name, writers[op.name]))]
        return [op]

    return rewritten(ops, mark) if writers else ops
