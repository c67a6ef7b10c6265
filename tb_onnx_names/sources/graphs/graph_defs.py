"""Reads a stored `GraphDef` without importing it, so that nothing in it runs and unknown ops do no harm."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.framework.op_def_pb2 import OpDef

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import REFUSAL, attributes, op_of
from tb_onnx_names.program.functions import Function, FunctionOp
from tb_onnx_names.program.inline import MOST_OPS
from tb_onnx_names.program.op_definitions import field_of, tensor_count
from tb_onnx_names.program.program import Shape, Tensor, shape_of
from tb_onnx_names.program.tf_private import op_definition
from tb_onnx_names.runs.graph_facts import ARGUMENT_OPS, VARIABLE_OPS

LONGEST_NAME = 2048
GIVEN_NAME = "_user_specified_name"
"""The attribute in which a traced function's argument has its name."""

_PLAIN_TYPES = {
    **dict.fromkeys(VARIABLE_OPS, "Variable"),
    **dict.fromkeys([*ARGUMENT_OPS, "PlaceholderV2"], "Placeholder"),
    **{f"Ref{kind}": kind for kind in ("Identity", "Switch", "Merge", "Enter", "Exit", "NextIteration")},
}
_LAST_WITH_EMPTY_FOR_UNKNOWN = 21
"""Up to this version of the format, a placeholder of unknown shape was written like a scalar."""


class _Signature(NamedTuple):
    inputs: Sequence[OpDef.ArgDef]
    outputs: Sequence[OpDef.ArgDef]
    attrs: Sequence[tuple[str, str, AttrValue | None]]
    """The name of each, the field of an `AttrValue` that holds it, and its default."""


def tensor_name(name: str) -> str:
    return name if ":" in name else name + ":0"


class GraphReader:
    """Variables become `Variable` ops, and a traced function's arguments become placeholders."""

    def __init__(self, graph_def: GraphDef, label: str) -> None:
        self._graph_def, self._label = graph_def, label
        self._library = {function.signature.name: function for function in graph_def.library.function}

    def main(self, roots: Iterable[str] | None = None) -> Function:
        """The main graph, or as much of it as running the ops `roots` would run."""
        return Function(self._label, (), self._nodes(self._graph_def.node, roots, {}), (), self._function)

    def _function(self, name: str) -> Function:
        if name not in self._library:
            raise self._damaged(f"it calls the function '{name}', which it does not hold")
        function = self._library[name]
        inputs = tuple(_argument(function, index) for index in range(len(function.signature.input_arg)))
        flat = {op_of(tensor.name): tensor.name for tensor in inputs}
        nodes = self._nodes(function.node_def, None, flat)
        results = [flat.get(function.ret.get(result.name, "")) for result in function.signature.output_arg]
        if None in results:
            raise self._damaged(f"the function '{name}' does not make all of its results")
        return Function(name, inputs, nodes, [result for result in results if result], self._function)

    def _nodes(
        self, node_defs: Sequence[NodeDef], roots: Iterable[str] | None, flat: dict[str, str]
    ) -> list[FunctionOp]:
        """`flat` gains the `op:index` form of the names that a function gives its tensors, `op:argument:index`."""
        if len(node_defs) > MOST_OPS:
            raise ExportError(f"'{self._label}' has more than {MOST_OPS:,} ops. Log or save a part of the model.")
        by_name = {node.name: node for node in node_defs}
        if len(by_name) < len(node_defs):
            raise self._damaged("two of its ops have one name")
        if len(longest := max(by_name, key=len, default="")) > LONGEST_NAME:
            raise self._damaged(f"the name '{longest[:60]}...' has more than {LONGEST_NAME} characters")
        given = set(flat.values())
        nodes = [self._node(each, flat) for each in self._in_order(by_name, by_name if roots is None else roots, flat)]
        return self._connected(nodes, flat, given)

    def _in_order(
        self, by_name: Mapping[str, NodeDef], roots: Iterable[str], given: Mapping[str, str]
    ) -> list[NodeDef]:
        """What `roots` need, each after what it reads. The op that closes a 1.x loop becomes a further root."""
        # False while an op's inputs are being looked into, so that meeting it again shows a cycle.
        done = dict.fromkeys(given, True)
        found: list[NodeDef] = []
        later = list(roots)
        for root in later:
            pending = [(root, root, False)]
            while pending:
                name, reader, is_ready = pending.pop()
                if is_ready:
                    done[name] = True
                    found.append(by_name[name])
                elif name not in done:
                    if name not in by_name:
                        raise self._damaged(f"'{reader}' reads '{name}', which it does not hold")
                    done[name] = False
                    pending.append((name, reader, True))
                    for tensor in reversed(by_name[name].input):
                        read = tensor.removeprefix("^").partition(":")[0]
                        if by_name[name].op.endswith("Merge") and _is_back_edge(by_name.get(read)):
                            later.append(read)
                        else:
                            pending.append((read, name, False))
                elif not done[name]:
                    raise self._damaged(f"'{name}' depends on itself")
        return found

    def _node(self, node_def: NodeDef, flat: dict[str, str]) -> FunctionOp:
        name, kind, stored = node_def.name, node_def.op, node_def.attr
        inputs = [read for read in node_def.input if not read.startswith("^")]
        controls = [read[1:] for read in node_def.input if read.startswith("^")]
        attrs: dict[str, AttrValue] = {}
        if kind in self._library:
            own = self._library[kind].signature
            signature, kind = _Signature(own.input_arg, own.output_arg, ()), "PartitionedCall"
            attrs["f"] = AttrValue(func={"name": own.name})
        elif known := _signature(kind):
            signature = known
        else:
            reason = (
                f"The op '{name}' is of the type '{kind}', which this TensorFlow does not know. Cut the graph around "
                "it with --input and --output, or build the model from TensorFlow's own ops."
            )
            return FunctionOp(name, kind, inputs, (), attributes(**{REFUSAL: reason}), controls)
        attrs |= self._attributes(node_def, signature)
        if sum(tensor_count(argument, attrs) for argument in signature.inputs) != len(inputs):
            raise self._damaged(f"the op '{name}' ({kind}) cannot have {len(inputs)} inputs")
        dtypes: list[tf.DType] = []
        for argument in signature.outputs:
            if tensor_count(argument, attrs) > MOST_OPS:
                raise self._damaged(f"the op '{name}' ({kind}) has more than {MOST_OPS:,} outputs")
            for index, dtype in enumerate(_dtypes(argument, attrs)):
                flat[f"{name}:{argument.name}:{index}"] = f"{name}:{len(dtypes)}"
                dtypes.append(_dtype(dtype))
        if kind in VARIABLE_OPS:
            dtypes = [_dtype(attrs["dtype"].type)]
        if GIVEN_NAME in stored and stored[GIVEN_NAME].s:
            attrs[GIVEN_NAME] = stored[GIVEN_NAME]
        shapes = self._shapes(node_def, kind, attrs) + [None] * len(dtypes)
        outputs = tuple([Tensor(f"{name}:{index}", dtype, shapes[index]) for index, dtype in enumerate(dtypes)])
        return FunctionOp(name, _PLAIN_TYPES.get(kind, kind), inputs, outputs, attrs, controls)

    def _attributes(self, node_def: NodeDef, signature: _Signature) -> dict[str, AttrValue]:
        """Those of the op's definition, with the defaults for those that were not stored."""
        attrs, stored = {}, node_def.attr
        for key, field, default in signature.attrs:
            value = stored.get(key, default)
            if value is not None and field == "list" and not value.WhichOneof("value"):
                value = AttrValue(list={})
            if value is None or value.WhichOneof("value") != field:
                raise self._damaged(f"the op '{node_def.name}' ({node_def.op}) lacks the attribute '{key}'")
            attrs[key] = value
        return attrs

    def _shapes(self, node_def: NodeDef, kind: str, attrs: Mapping[str, AttrValue]) -> list[Shape]:
        """Of as many of the op's outputs as the graph tells."""
        if kind in VARIABLE_OPS:
            return [shape_of(attrs["shape"].shape)]
        if kind == "Const":
            return [shape_of(attrs["value"].tensor.tensor_shape)]
        if "_output_shapes" in node_def.attr and (recorded := node_def.attr["_output_shapes"].list.shape):
            return list(map(shape_of, recorded))
        if kind.startswith("Placeholder"):
            shape = shape_of(attrs["shape"].shape)
            # The empty shape of TensorFlow 1.0's `PlaceholderV2` always meant a scalar.
            return [None if shape == () and kind == "Placeholder" and self._is_old() else shape]
        if kind.startswith("IteratorGetNext"):
            return list(map(shape_of, attrs["output_shapes"].list.shape))
        return []

    def _connected(self, nodes: list[FunctionOp], flat: dict[str, str], given: set[str]) -> list[FunctionOp]:
        """Gives inputs their full names. An op of unknown type is taken to make whatever is read from it."""
        unknown: dict[str, dict[str, Tensor]] = {node.name: {} for node in nodes if REFUSAL in node.attrs}
        made = given.union(tensor.name for node in nodes for tensor in node.outputs)
        connected = []
        for node in nodes:
            inputs = [flat.get(read) or tensor_name(read) for read in node.inputs]
            for read in inputs:
                if (maker := read.partition(":")[0]) in unknown:
                    unknown[maker][read] = Tensor(read, tf.float32, None)
                elif read not in made:
                    raise self._damaged(f"'{node.name}' reads '{read}', which it does not hold")
            connected.append(node._replace(inputs=inputs))
        for index, node in enumerate(connected):
            if node.name in unknown:
                outputs = tuple(unknown[node.name].values()) or (Tensor(node.name + ":0", tf.float32, None),)
                connected[index] = node._replace(outputs=outputs)
        return connected

    def _is_old(self) -> bool:
        # Tools that edit graphs leave the version at 0, whatever wrote them.
        return 0 < self._graph_def.versions.producer <= _LAST_WITH_EMPTY_FOR_UNKNOWN

    def _damaged(self, cause: str) -> ExportError:
        return ExportError(f"The graph of '{self._label}' is damaged: {cause}. Save or log it again.")


def _is_back_edge(node: NodeDef | None) -> bool:
    return node is not None and node.op.endswith("NextIteration")


def _argument(function: FunctionDef, index: int) -> Tensor:
    argument = function.signature.input_arg[index]
    shapes = function.attr["_input_shapes"].list.shape[index:] if "_input_shapes" in function.attr else []
    return Tensor(argument.name + ":0", _dtype(argument.type), shape_of(shapes[0]) if shapes else None)


@cache
def _signature(kind: str) -> _Signature | None:
    if (op_def := op_definition(kind)) is None:
        return None
    attrs = []
    for attr in op_def.attr:
        attrs.append((attr.name, field_of(attr), attr.default_value if attr.HasField("default_value") else None))
    return _Signature(tuple(op_def.input_arg), tuple(op_def.output_arg), attrs)


def _dtypes(argument: OpDef.ArgDef, attrs: Mapping[str, AttrValue]) -> Sequence[int]:
    if argument.type_list_attr:
        return attrs[argument.type_list_attr].list.type
    dtype = attrs[argument.type_attr].type if argument.type_attr in attrs else argument.type
    return [dtype] * tensor_count(argument, attrs)


@cache
def _dtype(number: int) -> tf.DType:
    try:
        return tf.as_dtype(number).base_dtype
    except TypeError as error:
        raise ExportError(f"The graph holds a tensor of the unknown type {number}. Save or log it again.") from error
