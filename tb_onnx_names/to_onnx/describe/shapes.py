"""The shapes that a mapping gives for TensorFlow's tensors, with the names of their free sizes."""

from collections.abc import Sequence

from tb_onnx_names.mapping import schema
from tb_onnx_names.program.edit import tensors_of
from tb_onnx_names.program.port_forms import channels_first_of
from tb_onnx_names.program.program import Program, Shape, walk
from tb_onnx_names.to_onnx.naming import Named
from tb_onnx_names.to_onnx.naming.axis_names import input_names

_KEEPING_SHAPE = frozenset(
    {"Identity", "Cast", "BiasAdd", "Add", "AddV2", "Sub", "Mul", "RealDiv"}
    | {"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
)
"""The ops of a bias, a scale or a batch norm. The tensor that such an op reads is often fused away."""


def as_shape(dims: Sequence[int | str | None] | None) -> schema.Shape:
    return None if dims is None else list(dims)


def shapes_in_preview(program: Program) -> dict[str, schema.Shape]:
    """The inputs' shapes, as they are named if no two sizes turn out to be one.

    A free first axis is taken for the batch in the outputs, and in what Keras layers return. To name other sizes
    takes a conversion.
    """
    known = [port for port in program.inputs if port.tensor.shape is not None]
    names = input_names(known, [port.tensor.shape for port in known], channels_first_of(program))
    shapes = {port.tensor.name: as_shape(dims) for port, dims in zip(known, names, strict=True)}
    batches = [dims[0] for dims in names if dims and isinstance(dims[0], str)]
    results = {port.tensor.name: port.dims or port.tensor.shape for port in program.outputs}
    tensors = tensors_of(program.body)
    for layer in program.scope_types:
        for name in program.scope_outputs.get(layer, ()):
            if name in tensors:  # It may have been cut away.
                results.setdefault(name, tensors[name].shape)
    for name, dims in results.items():
        if batches and dims and dims[0] is None:
            shapes.setdefault(name, [batches[0], *dims[1:]])
    return shapes


def shapes_in_file(program: Program, named: Named) -> dict[str, schema.Shape]:
    """The shapes of TensorFlow's tensors, in their own layout, with the file's names for their free sizes."""
    shapes: dict[str, schema.Shape] = {}
    for value, dims in named.shapes.items():
        for tensor, perm in value.holds:
            shapes[tensor] = [dims[axis] for axis in perm] if perm and len(perm) == len(dims) else list(dims)
    _add_fused_away(program, shapes)
    return shapes


def _add_fused_away(program: Program, shapes: dict[str, schema.Shape]) -> None:
    """Adds tensors that the file does not hold, as that of a convolution that absorbed its batch norm.

    Such a tensor has the shape of the op that reads it, if nothing else that the op reads could broadcast it.
    """
    ops = list(walk(program.ops))
    own_shapes = {tensor.name: tensor.shape for op in ops for tensor in op.outputs}
    for op in reversed(ops):
        if op.type not in _KEEPING_SHAPE or op.outputs[0].name not in shapes:
            continue
        result = op.outputs[0]
        free = [name for name in op.inputs if not _is_fixed(own_shapes.get(name))]
        if len(free) == 1 and result.shape is not None and own_shapes.get(free[0]) == result.shape:
            shapes.setdefault(free[0], shapes[result.name])


def _is_fixed(shape: Shape) -> bool:
    return shape is not None and None not in shape
