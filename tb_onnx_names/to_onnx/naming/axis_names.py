"""What a free size is called, going by its tensor's name and shape alone: `batch`, `image_height`, `ids_length`."""

from collections.abc import Container, Sequence

from tb_onnx_names.errors import ExportError
from tb_onnx_names.names import Names
from tb_onnx_names.program.program import Port
from tb_onnx_names.to_onnx.ir.draft import Dims

_BATCH = "batch"
_IMAGE_AXES = {4: ("height", "width"), 5: ("depth", "height", "width")}
"""The usual names of the axes beside the batch and the channels, by rank."""
_IMAGE_CHANNELS = (1, 3)


def input_names(
    ports: Sequence[Port], shapes: Sequence[Dims | None], channels_first: Container[str] = ()
) -> list[list[int | str]]:
    """The inputs' shapes with the user's names, else `batch` for the first free first axis, else a usual name."""
    given = given_names(ports)
    unique, has_batch = Names(given), _BATCH in given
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
                called[-1].append(unique.take(_BATCH))
                has_batch = True
            else:
                called[-1].append(unique.take(usual_name(port.name, shape, axis, port.name in channels_first)))
    return called


def given_names(ports: Sequence[Port]) -> list[str]:
    return [dim for port in ports for dim in port.dims or () if isinstance(dim, str)]


def usual_name(owner: str, shape: Sequence[int | None], axis: int, is_channels_first: bool) -> str:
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
    if len(shape) <= 3 and axis == 1:
        return "length"
    # A cache of keys and values has its length between its heads and their size, as its last free axis.
    if len(shape) > 3 and None not in shape[axis + 1 :]:
        return "length"
    return f"axis{axis}"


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
