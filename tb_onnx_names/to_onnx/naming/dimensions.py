"""Gives every tensor its shape, with a name for each free size. Two share a name only where they must be equal."""

from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import Any

import onnx

from tb_onnx_names.errors import ExportError
from tb_onnx_names.names import Names
from tb_onnx_names.onnx_walk import all_graphs
from tb_onnx_names.program.port_forms import channels_first_of
from tb_onnx_names.program.program import Port, Program
from tb_onnx_names.to_onnx.ir.draft import Draft, Value, nodes_of
from tb_onnx_names.to_onnx.ir.inference import Inference
from tb_onnx_names.to_onnx.ir.skeleton import Skeleton
from tb_onnx_names.to_onnx.ir.symbols import Size, is_free
from tb_onnx_names.to_onnx.naming.axis_names import given_names, input_names, usual_name

NamedShape = tuple[int | str, ...]


def name_dimensions(draft: Draft, skeleton: Skeleton, program: Program) -> dict[Value, NamedShape]:
    """Declares the shapes in the skeleton, and returns those whose rank is known. Constants are left out."""
    graph: Any = draft.graph
    channels_first = channels_first_of(program)
    inference, names = _with_named_inputs(draft, program.inputs, channels_first)
    namer = _Namer(inference, names)
    shapes: dict[Value, NamedShape | None] = {value: namer.input_shape(value) for value in graph.inputs}

    for port, value in zip(program.outputs, graph.outputs, strict=True):
        if inference.shape(value) is None and port.dims is None:
            raise ExportError(f"The output '{port.name}' has no known rank. Declare the inputs' shapes with --shape.")
    followers = {}
    if any(map(namer.lacks_a_name, graph.outputs)):
        followers = _following_inputs(draft, list(shapes.values()))
    outputs = {}
    for port, value in zip(program.outputs, graph.outputs, strict=True):
        outputs[value] = namer.shape(value, port.name, followers.get(value), port.name in channels_first)
        if outputs[value] is None:  # Its rank depends on the data, and the port has the usual one.
            outputs[value] = namer.new_shape(port.name, len(port.dims or ()))
    for node in nodes_of(graph):
        bodies: Any = node.bodies
        for value in (*node.outputs, *(value for body in bodies for value in body.inputs)):
            shapes[value] = namer.shape(value, node.origin.scope or node.op_type.lower())
    shapes |= outputs

    _declare(skeleton.model, shapes)
    return {value: shape for value, shape in shapes.items() if shape is not None}


def _with_named_inputs(
    draft: Draft, ports: Sequence[Port], channels_first: Container[str]
) -> tuple[Inference, dict[Size, str]]:
    """Infers the shapes, and again whenever that shows two sizes of the inputs to be one. The user's names all stay."""
    inputs: Any = draft.graph.inputs
    called, given = input_names(ports, [value.dims for value in inputs], channels_first), given_names(ports)
    while True:
        inference = Inference(draft.graph, called)
        names = {inference.symbols.of(dim): dim for dims in called for dim in dims if isinstance(dim, str)}
        renamed: dict[str, str] = {}
        for size in filter(inference.symbols.equal.__contains__, names):
            kept, dropped = names[inference.symbols.settled(size)], names[size]
            if dropped not in given:
                renamed[dropped] = kept
            elif kept not in given:
                renamed[kept] = dropped
        if not renamed:
            return inference, names
        called = [[renamed.get(dim, dim) if isinstance(dim, str) else dim for dim in dims] for dims in called]


class _Namer:
    """A size that no input has is named for the first tensor that is asked about and has it."""

    def __init__(self, inference: Inference, names: dict[Size, str]) -> None:
        self._inference, self._names, self._unique = inference, names, Names(names.values())

    def lacks_a_name(self, value: Value) -> bool:
        return any(is_free(size) and size not in self._names for size in self._inference.shape(value) or ())

    def new_shape(self, owner: str, rank: int) -> NamedShape:
        return tuple(self._unique.take(f"{owner.rpartition('/')[2]}_axis{axis}") for axis in range(rank))

    def input_shape(self, value: Value) -> NamedShape:
        """An input keeps a name that the user gave, even for a size that must equal another."""
        return tuple(self._names.get(size) or int(size) for size in self._inference.shape(value, settled=False) or ())

    def shape(
        self, value: Value, owner: str, instead: Mapping[int, str] | None = None, is_channels_first: bool = False
    ) -> NamedShape | None:
        """`instead` has names for some axes that hold for this tensor alone."""
        sizes = self._inference.shape(value)
        if sizes is None:
            return None
        dims: list[int | str] = []
        for axis, size in enumerate(sizes):
            if size in self._names:
                dims.append(self._names[size])
            elif not is_free(size):
                dims.append(int(size))
            elif instead and axis in instead:
                dims.append(instead[axis])
            else:
                fixed = [None if is_free(each) else int(each) for each in sizes]
                self._names[size] = self._unique.take(usual_name(owner, fixed, axis, is_channels_first))
                dims.append(self._names[size])
        return tuple(dims)


def _declare(model: onnx.ModelProto, shapes: Mapping[Value, NamedShape | None]) -> None:
    """Writes the type and the shape of every tensor, in subgraphs too."""
    by_name = {value.name: value for value in shapes}
    tensor_type = cache(
        onnx.helper.make_tensor_type_proto
    )  # A deep network has few kinds of tensors, and many of each.
    for graph in all_graphs(model.graph):
        outputs = {info.name for info in graph.output}
        inner = [name for node in graph.node for name in node.output if name not in outputs]
        graph.value_info.extend(onnx.ValueInfoProto(name=name) for name in inner)
        for info in (*graph.input, *graph.output, *graph.value_info):
            value = by_name[info.name]
            info.type.CopyFrom(tensor_type(int(value.elem), shapes[value]))


def _following_inputs(draft: Draft, inputs: Sequence[NamedShape | None]) -> dict[Value, dict[int, str]]:
    """For each output, the axes that follow an input's size through arithmetic that symbols do not show, as one does
    that is halved, doubled and added to the input.

    The shapes are inferred for large even sizes, for odd ones in the other order, and for small ones. A set that the
    model cannot take does not count.
    """
    outputs: Any = draft.graph.outputs
    free = dict.fromkeys(dim for shape in inputs for dim in shape or () if isinstance(dim, str))
    found = []
    large = [(101 + 2 * index**2) * 2**12 for index in range(len(free))]
    odd, small = [size + 1 for size in reversed(large)], [32 * (len(free) - index) for index in range(len(free))]
    for numbers in large, odd, small:
        sizes = dict(zip(free, numbers, strict=True))
        names: dict[Size, str] = {size: name for name, size in sizes.items()}
        fixed = [[sizes[dim] if isinstance(dim, str) else dim for dim in shape or ()] for shape in inputs]
        inference = Inference(draft.graph, fixed)
        if not inference.symbols.is_impossible:
            axes = [(value, *each) for value in outputs for each in enumerate(inference.shape(value) or [])]
            found.append({(value, axis, names[size]) for value, axis, size in axes if size in names})
    followers: dict[Value, dict[int, str]] = {}
    for value, axis, name in set.intersection(*found) if found else ():
        followers.setdefault(value, {})[axis] = name
    return followers
