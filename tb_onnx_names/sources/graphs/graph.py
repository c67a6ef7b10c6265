"""A whole stored graph, inlined and scoped, with its training ops, handles and 1.x control flow still in it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from tensorflow.core.framework.graph_pb2 import GraphDef

from tb_onnx_names.program.edit import op_of, producers
from tb_onnx_names.program.functions import Function
from tb_onnx_names.program.inline import Inliner
from tb_onnx_names.program.program import Body, Op, Port, Tensor, walk
from tb_onnx_names.program.resources import PASSING, origins
from tb_onnx_names.sources.graphs.graph_defs import GraphReader
from tb_onnx_names.sources.graphs.v1_flow import Context, contexts_of


class Original(NamedTuple):
    """The graph as it is stored, for the reference to run."""

    graph_def: GraphDef
    names: Mapping[str, str]
    """The stored name of each op that lies in a called function."""
    setup_roots: Sequence[str] = ()
    """The ops that restore variables and fill tables, where they do so by calling functions."""
    outputs: Sequence[str] = ()
    """The tensors that a signature names, in the order of the graph's outputs."""

    def tensor(self, name: str) -> str:
        op, _, index = name.rpartition(":")
        return f"{self.names.get(op, op)}:{index}"


@dataclass(frozen=True, eq=False)
class StoredGraph:
    label: str
    ops: Sequence[Op]
    """With their scopes, which hold the top scope still. Placeholders are ops here."""
    controls: Mapping[str, Sequence[str]]
    """The ops that each op waits for."""
    setup: Sequence[Op]
    """The ops that restore and initialize variables and tables, among any others."""
    original: Original
    inputs: Sequence[Port] | None = None
    outputs: Sequence[Port] | None = None
    """None, like `inputs`, where the graph does not declare them."""
    is_function: bool = False
    """Whether every op runs at every call, rather than those that the outputs wait for."""
    is_keras: bool = False
    is_served: bool = False
    """Whether it is a signature of TensorFlow 2. Keras traces those for inference, so dropout there is meant."""
    variable_names: Mapping[str, str] = field(default_factory=dict)
    """The names that variables were given, by op, where those differ from the ops' own."""
    keys: Mapping[str, str] | None = None
    """For a traced function, whose variables have no names: the key in the checkpoint that each was matched to."""
    assets: Mapping[str, str] = field(default_factory=dict)
    """The file that a tensor stands for."""
    states: Mapping[str, str] = field(default_factory=dict)
    """For each tensor that is the next value of a layer's state, the stored variable that holds that state."""

    @property
    def has_nameless_variables(self) -> bool:
        return self.keys is not None and bool(self.variables)

    @cached_property
    def made_by(self) -> dict[str, Op]:
        return producers(self.ops)

    def tensor(self, name: str) -> Tensor:
        return next(tensor for tensor in self.made_by[name].outputs if tensor.name == name)

    def assigned_to(self, variable: str) -> list[str]:
        """The tensors that initialize or restore a variable."""
        return [use.inputs[1] for use in self.setup_uses.get(variable, ()) if use.type.startswith("Assign")]

    def standing_for(self, holder: str) -> list[str]:
        """The ops to mark so as to refuse a variable or table. A table's own op is no part of a Program."""
        return [holder, *(use.name for use in self.uses.get(holder, ()) if use.type.startswith("LookupTable"))]

    @cached_property
    def variables(self) -> dict[str, Op]:
        return {op.name: op for op in self.ops if op.type == "Variable"}

    @cached_property
    def vague_variables(self) -> list[Op]:
        """Those whose shape the graph does not give in full."""
        return [op for op in self.variables.values() if op.outputs[0].shape is None or None in op.outputs[0].shape]

    @cached_property
    def origin(self) -> dict[str, str]:
        """For each tensor that is the handle of a variable or a table, the tensor that it is a copy of."""
        return handle_origins(self.ops)

    @cached_property
    def contexts(self) -> dict[str, tuple[Context, ...]]:
        """The 1.x loops and branches around each tensor that lies in any."""
        has_flow = any(op.type in ("Switch", "Enter") for op in self.ops)
        return contexts_of(self.ops, self.controls) if has_flow else {}

    @cached_property
    def uses(self) -> dict[str, list[Op]]:
        """The ops that read or write each variable or table, by the name of the op that makes its handle."""
        return uses_of(self.ops, self.origin)

    @cached_property
    def setup_uses(self) -> dict[str, list[Op]]:
        return self.uses if self.setup is self.ops else uses_of(self.setup, handle_origins(self.setup))

    @cached_property
    def setup_made_by(self) -> dict[str, Op]:
        return producers(walk(self.setup))

    def with_ops(self, ops: Sequence[Op], **changes: Any) -> "StoredGraph":
        return replace(self, ops=ops, setup=ops if self.setup is self.ops else self.setup, **changes)


def inlined(function: Function) -> tuple[Body, Mapping[str, Sequence[str]], Mapping[str, str]]:
    """The ops, as yet without scopes, their control inputs, and their stored names."""
    inliner = Inliner(lambda node, site: "")
    return inliner.run(function), inliner.controls, inliner.stored_names


def unscoped_graph(graph_def: GraphDef, label: str) -> StoredGraph:
    """All of a `GraphDef`. Its ops have no scopes yet."""
    body, controls, stored_names = inlined(GraphReader(graph_def, label).main())
    return StoredGraph(label, body.ops, controls, body.ops, Original(graph_def, stored_names))


def handle_origins(ops: Sequence[Op]) -> dict[str, str]:
    holders = (op for op in ops if op.type == "Variable" or "HashTable" in op.type or _is_captured_handle(op))
    return origins(ops, [op.outputs[0].name for op in holders])


def uses_of(ops: Iterable[Op], origin: Mapping[str, str]) -> dict[str, list[Op]]:
    found: dict[str, list[Op]] = {}
    for op in walk(ops):
        is_passed_on = op.bodies or (op.type in PASSING and op.outputs[0].name in origin)
        if op.inputs and op.inputs[0] in origin and not is_passed_on:
            found.setdefault(op_of(origin[op.inputs[0]]), []).append(op)
    return found


def _is_captured_handle(op: Op) -> bool:
    return op.type == "Placeholder" and op.outputs[0].dtype.name == "resource"
