"""Names for free dimensions. Two share a name only where they must be equal, since runtimes rely on that."""

import contextlib
from collections.abc import Iterator
from functools import cache
from typing import Any

import onnx

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.onnx_file import declared_shape
from tb_onnx_names.names import Names
from tb_onnx_names.program.program import Port, Program
from tb_onnx_names.to_onnx.ir.skeleton import Skeleton
from tb_onnx_names.to_onnx.naming.rows import Shapes, first_dimensions

BATCH = "batch"
_AXES = {3: ("length",), 4: ("height", "width"), 5: ("depth", "height", "width")}
"""The usual names of the axes between the batch and the channels, by rank."""
_JOINING = {"Add", "Sub", "Mul", "Div", "Max", "Min", "And", "Or", "Where", "Equal", "Concat"}


def name_dimensions(skeleton: Skeleton, program: Program) -> None:
    graph = skeleton.model.graph
    given = dict.fromkeys(dim for port in program.inputs for dim in port.dims or () if isinstance(dim, str))
    names = Names(given)
    ours: list[str] = []
    for port, value in zip(program.inputs, graph.input, strict=True):
        if not value.type.tensor_type.HasField("shape"):
            raise ExportError(f"The input '{port.name}' has no known rank. Declare it with --shape {port.name}=DIMS.")
        for axis, dim in _free(value):
            if not (wanted := _given(port, axis)):
                wanted = names.take(_default(port, value, axis, BATCH not in (*given, *ours)))
                ours.append(wanted)
            dim.dim_param = wanted

    shapes = _inferred(skeleton.without_weights())
    rank = {name: index for index, name in enumerate([*given, *ours])}
    while same := _found_equal(graph, shapes, rank, ours):
        for value in graph.input:
            for _, dim in _free(value):
                dim.dim_param = same.get(dim.dim_param, dim.dim_param)
        shapes = _inferred(skeleton.without_weights())
    _name_outputs(skeleton, program, shapes, names)


def _found_equal(graph: onnx.GraphProto, shapes: Shapes, rank: dict[str, int], ours: list[str]) -> dict[str, str]:
    """The earlier name that each of our own gives way to. A name that the user gave stays."""
    pairs = [*_equal_rows(graph, shapes, rank), *_equal_pairs(graph, shapes, rank)]
    return {late: early for early, late in pairs if late in ours}


def _name_outputs(skeleton: Skeleton, program: Program, shapes: Shapes, names: Names) -> None:
    graph = skeleton.model.graph
    probed = cache(lambda: _probed(skeleton))
    known = {dim.dim_param: dim.dim_param for value in graph.input for _, dim in _free(value)}
    rows = first_dimensions(graph, shapes)
    for port, value in zip(program.outputs, graph.output, strict=True):
        inferred = shapes.get(value.name)
        if not value.type.tensor_type.HasField("shape"):
            if inferred is None:
                raise ExportError(
                    f"The output '{port.name}' has no known rank. Declare the inputs' shapes with --shape."
                )
            value.type.tensor_type.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in inferred)
            value.type.tensor_type.shape.SetInParent()
        for axis, dim in _free(value):
            found = inferred[axis] if inferred else None
            if isinstance(found, int):
                dim.dim_value = found
            elif found in known or (axis == 0 and value.name in rows):
                dim.dim_param = known.get(found) or rows[value.name]
            elif (value.name, axis) in probed():
                dim.dim_param = probed()[value.name, axis]
            else:
                dim.dim_param = names.take(_default(port, value, axis, False))
                known |= {found: dim.dim_param} if found else {}


def _free(value: onnx.ValueInfoProto) -> list[tuple[int, Any]]:
    return [(axis, dim) for axis, dim in enumerate(value.type.tensor_type.shape.dim) if not dim.HasField("dim_value")]


def _given(port: Port, axis: int) -> str | None:
    dim = port.dims[axis] if port.dims else None
    return dim if isinstance(dim, str) else None


def _default(port: Port, value: onnx.ValueInfoProto, axis: int, may_be_batch: bool) -> str:
    if axis == 0 and may_be_batch:
        return BATCH
    dims = value.type.tensor_type.shape.dim
    usual = _AXES.get(3 if len(dims) == 2 else len(dims), ())
    inner = axis - (2 if len(dims) > 3 and dims[1].HasField("dim_value") and not dims[-1].HasField("dim_value") else 1)
    role = usual[inner] if 0 <= inner < len(usual) else "count" if axis == 0 else f"axis{axis}"
    return f"{port.name.rpartition('/')[2]}_{role}"


def _probed(skeleton: Skeleton) -> dict[tuple[str, int], str]:
    """The axes of outputs that follow an input's dimension through arithmetic, as in a convolution with SAME padding.

    ONNX's inference only does arithmetic on numbers. So it is given large sizes: even ones, and then odd ones unless
    the model cannot take those.
    """
    model = skeleton.without_weights()
    free = [(dim, dim.dim_param) for value in model.graph.input for _, dim in _free(value)]
    found = []
    for offset in (0, 1):
        sizes = {name: (2 * i + 3) * 2**12 + offset for i, name in enumerate(dict.fromkeys(name for _, name in free))}
        for dim, name in free:
            dim.dim_value = sizes[name]
        with contextlib.suppress(onnx.shape_inference.InferenceError):
            shapes = _inferred(model, strict=True)
            names = {size: name for name, size in sizes.items()}
            axes = [(out.name, *each) for out in model.graph.output for each in enumerate(shapes.get(out.name, []))]
            found.append({((port, axis), names[size]) for port, axis, size in axes if size in names})
    return dict(set.intersection(*found)) if found else {}


def _inferred(model: onnx.ModelProto, strict: bool = False) -> Shapes:
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=strict, data_prop=True).graph
    shapes = {value.name: declared_shape(value.type) for value in (*graph.input, *graph.value_info, *graph.output)}
    return {name: shape for name, shape in shapes.items() if shape is not None}


def _equal_pairs(graph: onnx.GraphProto, shapes: Shapes, rank: dict[Any, int]) -> Iterator[tuple[Any, Any]]:
    """Dimensions of the inputs that meet in one node, the earlier first."""
    for node in graph.node:
        operands = [shapes[name] for name in node.input if name in shapes]
        columns: list[Any] = []
        if node.op_type in _JOINING:
            columns = list(zip(*(reversed(shape) for shape in operands if shape), strict=False))
            if node.op_type == "Concat" and len(operands) > 1:
                del columns[-1 - node.attribute[0].i % len(columns)]
        elif node.op_type == "MatMul" and len(operands) == 2 and min(map(len, operands)) > 1:
            left, right = operands
            columns = [(left[-1], right[-2]), *zip(left[-3::-1], right[-3::-1], strict=False)]
        for column in columns:
            met = sorted({dim for dim in column if dim in rank}, key=rank.__getitem__)
            yield from ((met[0], other) for other in met[1:])


def _equal_rows(graph: onnx.GraphProto, shapes: Shapes, rank: dict[Any, int]) -> Iterator[tuple[Any, Any]]:
    """The same for first dimensions that ONNX's inference lost."""
    rows = first_dimensions(graph, shapes)
    for node in graph.node:
        operands = [name for name in node.input if name in rows]
        ranks = {len(shapes[name]) if name in shapes else None for name in operands}
        if node.op_type == "Concat":
            is_aligned = node.attribute[0].i not in (0, *(-each for each in ranks if each))
        else:
            is_aligned = node.op_type in _JOINING and len(ranks) == 1 and None not in ranks
        met = sorted({rows[name] for name in operands if is_aligned}, key=rank.__getitem__)
        yield from ((met[0], other) for other in met[1:])
