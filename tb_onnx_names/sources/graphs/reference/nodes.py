"""Takes from a stored `GraphDef` the nodes that some tensors need, checks them, and imports them into TensorFlow.

It works on the protocol buffers, and shares nothing with the reading that makes the Program.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.types_pb2 import DT_BOOL, DT_STRING

from tb_onnx_names.program import same_draws
from tb_onnx_names.program.edit import attributes
from tb_onnx_names.program.inline import CALLS, INSIDE
from tb_onnx_names.program.program import NoReference
from tb_onnx_names.program.refusals import danger_of_type
from tb_onnx_names.program.tf_private import op_definition

REPORTING = frozenset({"Assert", "PrintV2", "Print", "CheckNumerics", "CheckNumericsV2"})
"""An export has none of these, and generated inputs may not pass the checks among them."""

_WAITING = re.compile(r"\w*(Iterator|Queue|[sS]tage|Barrier|Accumulator|Mutex)\w*")


class StoredNodes:
    """The main graph's nodes, by name. Changes are made on copies, never on the stored ones."""

    def __init__(self, graph_def: GraphDef) -> None:
        self.by_name = {node.name: node for node in graph_def.node}
        self._versions = graph_def.versions
        self._library = {function.signature.name: function for function in graph_def.library.function}
        self._instead: dict[str, str] = {}
        """What is read in place of a tensor: a fed value, or what an opened call returned."""
        self._vouched_for: set[str] = set()

    def add(self, node: NodeDef) -> None:
        """Adds a node, or replaces the one of that name."""
        self.by_name[node.name] = node

    def feed(self, tensor: str, dtype: tf.DType, shape: Sequence[int]) -> str:
        """Makes all that reads the tensor read a new placeholder, whose tensor it returns."""
        name = f"fed{INSIDE}{len(self._instead)}"
        attrs = {**attributes(dtype=dtype), "shape": AttrValue(shape=tf.TensorShape(shape).as_proto())}
        self.add(NodeDef(name=name, op="Placeholder", attr=attrs))
        self._instead[tensor] = name + ":0"
        # What waited for the op now waits for the placeholder.
        self._instead["^" + op_name(tensor)] = "^" + name
        return name + ":0"

    def set_path(self, node: NodeDef, position: int, path: str) -> None:
        """Gives a node that reads a file the path of one that it may read, whatever the graph names."""
        name = f"{node.name}{INSIDE}path"
        attrs = {**attributes(dtype=tf.string), "value": AttrValue(tensor=tf.make_tensor_proto(path))}
        self.add(NodeDef(name=name, op="Const", attr=attrs))
        inputs = list(node.input)
        inputs[position] = name
        self.add(NodeDef(name=node.name, op=node.op, input=inputs, attr=node.attr))
        self._vouched_for.add(node.name)

    def open_calls_around(self, tensor: str) -> None:
        """A Session cannot feed or fetch inside a function, so the function's nodes take the place of the call."""
        parts = op_name(tensor).split(INSIDE)
        for depth in range(1, len(parts)):
            self._open(INSIDE.join(parts[:depth]))

    def open_calls_needed_by(self, roots: Iterable[str]) -> None:
        pending = [node.name for node in self.needed_by(roots)]
        while pending:
            pending += self._open(pending.pop())

    def resolved(self, tensor: str) -> str:
        """The full name of what is read for an input of a node."""
        while True:
            if ":" not in tensor and not tensor.startswith("^"):
                tensor += ":0"
            if tensor not in self._instead:
                return tensor
            tensor = self._instead[tensor]

    def source(self, tensor: str) -> NodeDef:
        """The node that makes a tensor, or the tensor of which it is a copy."""
        node = self.by_name[op_name(self.resolved(tensor))]
        seen = set()
        while node.op == "Identity" and node.name not in seen:
            seen.add(node.name)
            node = self.by_name[op_name(self.resolved(node.input[0]))]
        return node

    def needed_by(self, tensors: Iterable[str]) -> list[NodeDef]:
        found: dict[str, NodeDef] = {}
        pending = list(tensors)
        while pending:
            name = op_name(self.resolved(pending.pop()))
            if name not in found:
                found[name] = self.by_name[name]
                pending += found[name].input
        return list(found.values())

    def imported(self, tensors: Iterable[str], *, with_same_draws: bool) -> tf.Graph:
        """A graph of what the tensors need. A function that was not checked is not in it, and so cannot run."""
        graph_def = GraphDef(versions=self._versions)
        called: list[str] = []
        for node in self.needed_by(tensors):
            graph_def.node.append(self._checked(node, [self.resolved(name) for name in node.input]))
            called += self._functions_named_by(node)
        copied = set()
        for name in called:
            if name not in copied:
                copied.add(name)
                stored = self._library[name]
                function = FunctionDef(signature=stored.signature, ret=stored.ret, control_ret=stored.control_ret)
                function.node_def.extend(self._checked(node, node.input) for node in stored.node_def)
                graph_def.library.function.append(function)
                called += [inner for node in stored.node_def for inner in self._functions_named_by(node)]
        if with_same_draws:
            same_draws.in_graph(graph_def)
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
        return graph

    def _checked(self, node: NodeDef, inputs: Sequence[str]) -> NodeDef:
        """A copy with no device, no recorded shapes and no settings for compilers, which reports nothing."""
        if node.op in REPORTING:
            return _silenced(node, inputs)
        is_vouched_for = node.name in self._vouched_for and node is self.by_name[node.name]
        danger = danger_of_type(node.op)
        if not danger and may_wait(node.op):
            danger = "may wait for data"
        if danger and not is_vouched_for:
            raise NoReference(f"Running the stored graph would also run '{node.name}' ({node.op}), which {danger}.")
        ignored = ("config", "config_proto", "executor_type") if node.op in CALLS else ()
        attrs = {key: value for key, value in node.attr.items() if key[0] != "_" and key not in ignored}
        return NodeDef(name=node.name, op=node.op, input=inputs, attr=attrs)

    def _functions_named_by(self, node: NodeDef) -> list[str]:
        return [name for name in (node.op, *function_attributes(node)) if name in self._library]

    def _open(self, name: str) -> list[str]:
        """Gives the names of the nodes that replace a call. They lose the control inputs that only order effects."""
        call = self.by_name[name]
        function = self._library.get(call.attr["f"].func.name if call.op in CALLS else call.op)
        if function is None:
            return []
        arguments = {each.name: tensor for each, tensor in zip(function.signature.input_arg, call.input, strict=False)}
        inner = {node.name: node for node in function.node_def}

        def outside(read: str) -> str:
            """A function names a tensor by an argument's name, or as `op:result:index`."""
            if read in arguments:
                return arguments[read]
            op, result, index = read.split(":")
            return f"{name}{INSIDE}{op}:{self._first_index(inner[op], result) + int(index)}"

        for node in function.node_def:
            inputs = [outside(read) for read in node.input if not read.startswith("^")]
            if node.op == "ReadVariableOp":  # A stateful layer's second call reads what its first has written.
                waits = [inner[read[1:]] for read in node.input if read.startswith("^")]
                inputs += [f"^{name}{INSIDE}{wait.name}" for wait in waits if wait.op == "AssignVariableOp"]
            self.add(NodeDef(name=name + INSIDE + node.name, op=node.op, input=inputs, attr=node.attr))
        for index, result in enumerate(function.signature.output_arg):
            self._instead.setdefault(f"{name}:{index}", outside(function.ret[result.name]))
        self.add(NodeDef(name=name, op="NoOp"))
        return [name + INSIDE + op for op in inner]

    def _first_index(self, node: NodeDef, result: str) -> int:
        """Where a named result, which may be a list, begins among a node's outputs."""
        definition = self._library[node.op].signature if node.op in self._library else op_definition(node.op)
        index = 0
        for each in definition.output_arg if definition else ():
            if each.name == result:
                break
            if each.type_list_attr:
                index += len(node.attr[each.type_list_attr].list.type)
            else:
                index += node.attr[each.number_attr].i if each.number_attr else 1
        return index


def op_name(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def may_wait(op_type: str) -> bool:
    return _WAITING.fullmatch(op_type) is not None


def function_attributes(node: NodeDef) -> Iterator[str]:
    """The functions that a node calls, branches to or loops over."""
    for value in node.attr.values():
        if value.HasField("func"):
            yield value.func.name
        yield from (function.name for function in value.list.func)


def _silenced(node: NodeDef, inputs: Sequence[str]) -> NodeDef:
    """Takes the same inputs as an op that prints or asserts, and gives the same result."""
    if node.op in ("Assert", "PrintV2"):
        types = [DT_BOOL, *node.attr["T"].list.type] if node.op == "Assert" else [DT_STRING]
        return NodeDef(name=node.name, op="IdentityN", input=inputs, attr={"T": AttrValue(list={"type": types})})
    controls = [name for name in inputs if name.startswith("^")]
    return NodeDef(name=node.name, op="Identity", input=[inputs[0], *controls], attr={"T": node.attr["T"]})
