"""Inlines a function's calls, and gives its conditionals and loops bodies of their own."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.scope_rules import name_within
from tb_onnx_names.names import Names
from tb_onnx_names.program.edit import as_outputs_of, attributes, constant, folder_of, join, op_of, tensor_like
from tb_onnx_names.program.functions import Function, FunctionOp
from tb_onnx_names.program.program import Body, Op, Tensor

MOST_OPS = 1_000_000
DEEPEST_NESTING = 64

INSIDE = ">"
"""Joins the name of a call and that of an op in its function. TensorFlow allows it in a name."""

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
_WRAPPER = re.compile(r"(^|/)(Stateful)?PartitionedCall(_\d+)?$")
_RETURN = re.compile(r"Identity(_\d+)?")
_CHECKS = frozenset({"CheckNumerics", "CheckNumericsV2", "Print", "DebugIdentityV2"})
"""Ops that hand on their first input, and report on the side."""


class CallSite(NamedTuple):
    """Where a function is inlined."""

    scope: str = ""
    prefix: str = ""
    """What the names of its ops get in front."""
    repeated: str = ""
    """The name of the op whose body it is. A body is traced inside that name scope, so its ops' names repeat it."""
    depth: int = 0
    calls: str = ""
    """The stored names of the calls that lead to it, each followed by `INSIDE`."""


class Inliner:
    """`scope_of` gives each op's scope. `substitute` may give another op to stand for one, which is not inlined."""

    def __init__(
        self,
        scope_of: Callable[[FunctionOp, CallSite], str],
        substitute: Callable[[FunctionOp, Op], Op | None] | None = None,
    ) -> None:
        self._scope_of = scope_of
        self._substitute = substitute
        self._names = Names()
        self._functions: dict[str, Function] = {}
        self._count = 0
        self.controls: dict[str, list[str]] = {}
        """The ops that each op waits for. A call, though no op is left of it, waits for all the ops of its function,
        and what makes or reads its results waits for the call."""
        self.stored_names: dict[str, str] = {}
        """Where each op of a called function was found: `call>inner_call>op`."""
        self.copies: dict[tf.Graph, list[dict[str, str]]] = {}
        """The names that the tensors of a live graph got, each time that it was inlined."""

    def run(self, function: Function, prefix: str = "", scope: str = "") -> Body:
        """The function's own ops keep their names, behind `prefix`."""
        return self._body(function, CallSite(scope, prefix))

    def _body(self, function: Function, site: CallSite) -> Body:
        inputs = tuple(tensor_like(t, self._names, self._wanted(op_of(t.name), site)) for t in function.inputs)
        ops: list[Op] = []
        outputs = self._inline(function, [tensor.name for tensor in inputs], site, ops, is_call=False)
        return Body(inputs, tuple(ops), outputs)

    def _inline(
        self, function: Function, arguments: Sequence[str], site: CallSite, ops: list[Op], *, is_call: bool
    ) -> tuple[str, ...]:
        """Appends the function's ops to `ops`, and returns the names of its results."""
        self._check_size(function, site)
        # What each tensor of the function is called in the program.
        known = {tensor.name: argument for tensor, argument in zip(function.inputs, arguments, strict=True)}
        if function.nodes and (live := function.nodes[0].live) is not None:
            self.copies.setdefault(live.graph, []).append(known)
        # Names are taken first, so that a callee never takes one of its caller's.
        names = {node.name: self._names.take(self._wanted(node.name, site)) for node in function.nodes}
        known |= {f"{n.name}:0": f"{names[n.name]}:0" for n in function.nodes if n.type == "NextIteration"}
        returned = set(function.outputs) if is_call else ()
        calls = {tensor.name: node.name for node in function.nodes if node.type in CALLS for tensor in node.outputs}
        for node in function.nodes:
            name, inputs = names[node.name], tuple([known[read] for read in node.inputs])
            # Tracing puts an Identity before each result, which is no op of the user's.
            if node.type == "Identity" and node.outputs[0].name in returned and _RETURN.fullmatch(node.name):
                known[node.outputs[0].name] = inputs[0]
                if not node.controls:
                    continue
            outputs = node.outputs if name == node.name else as_outputs_of(name, node.outputs)
            if waits := [*node.controls, *(calls[read] for read in node.inputs if read in calls)]:
                self.controls[name] = [names[wait] for wait in waits if wait in names]
            if site.calls:
                self.stored_names[name] = site.calls + node.name
            op = Op(name, node.type, self._scope_of(node, site), inputs, outputs, node.attrs)
            for tensor, result in zip(node.outputs, self._add(function, node, op, site, ops), strict=False):
                known.setdefault(tensor.name, result)
        return tuple(known[name] for name in function.outputs)

    def _add(self, function: Function, node: FunctionOp, op: Op, site: CallSite, ops: list[Op]) -> Sequence[str]:
        """Adds what stands for one op, and returns the tensors that stand for its outputs."""
        results = [tensor.name for tensor in op.outputs]
        if self._substitute and (other := self._substitute(node, op)):
            ops.append(other)
        elif op.type in CALLS:
            inner = CallSite(op.scope, _WRAPPER.sub("", op.name), "", site.depth + 1, site.calls + node.name + INSIDE)
            first = len(ops)
            callee = self._callee(function, op.attr("f").name, op, op.inputs)
            returned = self._inline(callee, op.inputs, inner, ops, is_call=True)
            self.controls.setdefault(op.name, []).extend(each.name for each in ops[first:])
            for result in set(returned).difference(op.inputs):
                self.controls.setdefault(op_of(result), []).append(op.name)
            return returned
        elif op.type.removeprefix("Stateless") in ("If", "While", "Case"):
            self._add_flow(function, op, CallSite(op.scope, op.name, node.name, site.depth + 1), ops)
        elif op.type == "DeviceIndex":
            devices = [*op.attr("device_names"), "CPU"]
            ops.append(constant(op.name, op.scope, devices.index("CPU"), tf.int32))
        elif op.type in _CHECKS and not op.attr("debug_urls"):
            ops.append(Op(op.name, "Identity", op.scope, op.inputs[:1], op.outputs, {"T": op.attrs["T"]}))
        else:
            ops.append(op)
        return results

    def _add_flow(self, function: Function, op: Op, site: CallSite, ops: list[Op]) -> None:
        kind = op.type.removeprefix("Stateless")
        if kind == "Case":
            branches = [self._callee(function, branch.name, op, op.inputs[1:]) for branch in op.attr("branches")]
            ops += self._case(op, branches, 0, site)
            return
        keys = ("then_branch", "else_branch") if kind == "If" else ("cond", "body")
        arguments = op.inputs[1:] if kind == "If" else op.inputs
        bodies = {key: self._body(self._callee(function, op.attr(key).name, op, arguments), site) for key in keys}
        ops.append(Op(op.name, kind, op.scope, op.inputs, op.outputs, {}, bodies))

    def _case(self, op: Op, branches: list[Function], first: int, site: CallSite) -> list[Op]:
        """A chain of `If`s, each of which takes the index as its last argument. The last branch is the default."""
        take, index = self._names.take, Tensor(op.inputs[0], tf.int32, ())

        def branch(position: int) -> Body:
            body = self._body(branches[position], site._replace(depth=site.depth + position))
            own_index = tensor_like(index, self._names, join(site.prefix, "index"))
            return Body((*body.inputs, own_index), body.ops, body.outputs)

        number = constant(take(join(site.prefix, "branch")), op.scope, first, tf.int32)
        equal = tensor_like(Tensor("", tf.bool, ()), self._names, join(site.prefix, "Equal"))
        attrs = attributes(T=tf.int32, incompatible_shape_error=True)
        test = Op(op_of(equal.name), "Equal", op.scope, (index.name, number.outputs[0].name), (equal,), attrs)
        chosen = branch(first)
        if first + 2 >= len(branches):
            rest = branch(len(branches) - 1)
        else:
            inputs = tuple(tensor_like(tensor, self._names, op_of(tensor.name)) for tensor in chosen.inputs)
            name = take(join(site.prefix, "Case"))
            outputs = as_outputs_of(name, op.outputs)
            inner = Op(name, "Case", op.scope, tuple(t.name for t in (inputs[-1], *inputs[:-1])), outputs)
            rest = Body(inputs, tuple(self._case(inner, branches, first + 1, site)), tuple(t.name for t in outputs))
        bodies = {"then_branch": chosen, "else_branch": rest}
        choice = Op(op.name, "If", op.scope, (equal.name, *op.inputs[1:], index.name), op.outputs, {}, bodies)
        return [number, test, choice]

    def _callee(self, function: Function, name: str, caller: Op, arguments: Sequence[str]) -> Function:
        if name not in self._functions:
            self._functions[name] = function.callee(name)._replace(name=name)
        callee = self._functions[name]
        if len(callee.inputs) != len(arguments):
            raise ExportError(
                f"The graph is damaged: '{caller.name}' gives {len(arguments)} inputs to a function that takes "
                f"{len(callee.inputs)}. Save or log it again."
            )
        return callee

    def _wanted(self, name: str, site: CallSite) -> str:
        return f"{site.prefix}/{name_within(site.repeated, name)}" if site.prefix else name

    def _check_size(self, function: Function, site: CallSite) -> None:
        self._count += len(function.nodes) + 1
        if site.depth > DEEPEST_NESTING:
            raise ExportError(
                f"The function '{function.name}' calls itself, or lies more than {DEEPEST_NESTING} calls, branches and "
                f"loops deep, in '{folder_of(site.prefix) or site.prefix}'. Write the model with less nesting."
            )
        if self._count > MOST_OPS:
            raise ExportError(
                f"The graph has more than {MOST_OPS:,} ops once its functions are inlined. Export a part of the model, "
                "or write its repeated steps as a loop."
            )
