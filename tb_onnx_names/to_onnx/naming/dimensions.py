"""Gives every tensor its shape, with a name for each free size. Two share a name only where they must be equal."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import onnx

from tb_onnx_names.errors import ExportError
from tb_onnx_names.names import Names
from tb_onnx_names.onnx_walk import all_graphs
from tb_onnx_names.program.port_forms import channels_first_of
from tb_onnx_names.program.program import Port, Program
from tb_onnx_names.to_onnx.ir.draft import Dims, Draft, Value, nodes_of
from tb_onnx_names.to_onnx.ir.inference import Inference
from tb_onnx_names.to_onnx.ir.skeleton import Skeleton
from tb_onnx_names.to_onnx.ir.symbols import Size, is_free

BATCH = "batch"
_IMAGE_AXES = {4: ("height", "width"), 5: ("depth", "height", "width")}
"""The usual names of the axes beside the batch and the channels, by rank."""
_IMAGE_CHANNELS = (1, 3)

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
    followers = _following_inputs(draft, list(shapes.values())) if any(map(namer.lacks_a_name, graph.outputs)) else {}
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

    by_name = {value.name: (value, shape) for value, shape in shapes.items()}
    for proto in all_graphs(skeleton.model.graph):
        ports = {info.name for info in proto.output}
        proto.value_info.extend(
            onnx.ValueInfoProto(name=name) for node in proto.node for name in node.output if name not in ports
        )
        infos = [*proto.input, *proto.output, *proto.value_info]
        _declare(infos, [by_name[info.name] for info in infos])
    return {value: shape for value, shape in shapes.items() if shape is not None}


def input_names(
    ports: Sequence[Port], shapes: Sequence[Dims | None], channels_first: Container[str] = ()
) -> list[list[int | str]]:
    """The inputs' shapes with the user's names, else `batch` for the first free first axis, else a usual name."""
    given = _given_names(ports)
    unique, has_batch = Names(given), BATCH in given
    called: list[list[int | str]] = []
    for port, shape in zip(ports, shapes, strict=True):
        if shape is None:
            raise ExportError(f"The input '{port.name}' has no known rank. Declare it with --shape {port.name}=DIMS.")
        called.append([])
        for axis, size in enumerate(shape):
            name = port.dims[axis] if port.dims else None
            if size is not None:
                called[-1].append(size)
            elif isinstance(name, str):
                called[-1].append(name)
            elif axis == 0 and not has_batch:
                called[-1].append(unique.take(BATCH))
                has_batch = True
            else:
                called[-1].append(unique.take(_usual_name(port.name, shape, axis, port.name in channels_first)))
    return called


def _given_names(ports: Sequence[Port]) -> list[str]:
    return [dim for port in ports for dim in port.dims or () if isinstance(dim, str)]


def _with_named_inputs(
    draft: Draft, ports: Sequence[Port], channels_first: Container[str]
) -> tuple[Inference, dict[Size, str]]:
    """Infers the shapes, and again whenever that shows two sizes of the inputs to be one. The user's names all stay."""
    inputs: Any = draft.graph.inputs
    called, given = input_names(ports, [value.dims for value in inputs], channels_first), _given_names(ports)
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
                self._names[size] = self._unique.take(_usual_name(owner, fixed, axis, is_channels_first))
                dims.append(self._names[size])
        return tuple(dims)


def _usual_name(owner: str, shape: Sequence[int | None], axis: int, is_channels_first: bool) -> str:
    """Such as `image_height`, for a free axis of a tensor. `shape` has None for each free size."""
    if is_channels_first and axis:  # It is named as it would be without that option.
        shape = [shape[0], *shape[2:], shape[1]]
        axis = len(shape) - 1 if axis == 1 else axis - 1
    return f"{owner.rpartition('/')[2]}_{_role(shape, axis)}"


def _role(shape: Sequence[int | None], axis: int) -> str:
    if axis == 0:
        return "count"
    if roles := _image_axes(shape):
        return roles.get(axis, f"axis{axis}")
    # A sequence, or a cache of keys and values, whose length lies between its heads and their size.
    is_last_free = None not in shape[axis + 1 :]
    is_length = axis == 1 if len(shape) <= 3 else is_last_free
    return "length" if is_length else f"axis{axis}"


def _image_axes(shape: Sequence[int | None]) -> dict[int, str]:
    """Empty unless it looks like images or volumes: its height and width are both free, or it has their channels."""
    roles = _IMAGE_AXES.get(len(shape))
    if roles is None:
        return {}
    is_channels_first = shape[1] is not None and shape[-1] is None
    channels, first = (shape[1], 2) if is_channels_first else (shape[-1], 1)
    height, width = shape[first : first + len(roles)][-2:]
    if channels in _IMAGE_CHANNELS or (height is None and width is None):
        return dict(enumerate(roles, first))
    return {}


def _declare(infos: Sequence[onnx.ValueInfoProto], shapes: Sequence[tuple[Value, NamedShape | None]]) -> None:
    types: dict[tuple[int, NamedShape | None], onnx.TypeProto] = {}
    for info, (value, shape) in zip(infos, shapes, strict=True):
        key = int(value.elem), shape
        if key not in types:
            types[key] = onnx.helper.make_tensor_type_proto(*key)
        info.type.CopyFrom(types[key])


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
