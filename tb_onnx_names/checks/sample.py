"""A model's inputs, and the user's own sample for them."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx

from tb_onnx_names.errors import ExportError, listed

Feeds = dict[str, np.ndarray]

MOST_VALUES = 2**28
"""In one set of inputs."""


class Input(NamedTuple):
    name: str
    dtype: np.dtype
    dims: tuple[int | str, ...]


def inputs_of(model: onnx.ModelProto) -> list[Input]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [
        Input(
            value.name,
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
            tuple(
                dim.dim_value
                if dim.dim_value > 0
                else dim.dim_param or ("batch" if axis == 0 else f"{value.name} {axis}")
                for axis, dim in enumerate(value.type.tensor_type.shape.dim)
            ),
        )
        for value in model.graph.input
        if value.name not in constants
    ]


def read_sample(sample: Any, inputs: list[Input]) -> Feeds:
    """From an `.npz` file or a dict, by input name; from a list, in order; or from the array of the only input."""
    names = [each.name for each in inputs]
    if isinstance(sample, str | os.PathLike):
        sample = _load(sample)
    if isinstance(sample, Mapping) and list(sample) == [f"arr_{i}" for i in range(len(names))] != names:
        sample = list(sample.values())  # What np.savez calls arrays that were given no names.
    if not isinstance(sample, Mapping):
        listing = (
            isinstance(sample, list | tuple)
            and len(sample) == len(names)
            and (len(names) > 1 or hasattr(sample[0], "shape"))
        )
        sample = dict(zip(names, sample if listing else [sample], strict=False))
    if missing := [name for name in names if name not in sample]:
        raise ExportError(
            f"The sample has no array for {listed(missing)}. It has {listed(sample) or 'none'}. "
            f"Name one for each of {listed(names)}."
        )
    sizes: dict[str, int] = {}
    feeds = {}
    for each in inputs:
        try:
            feeds[each.name] = _fitted(np.asarray(sample[each.name]), each, sizes)
        except ValueError as error:
            raise ExportError(
                f"The sample for '{each.name}' cannot be read: {error}. Give rows of one length, and text as UTF-8."
            ) from error
    return feeds


def _load(path: Any) -> Any:
    try:
        loaded = np.load(os.path.expanduser(path), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > 8 * MOST_VALUES:
                raise ExportError(
                    f"The sample '{path}' holds more than {8 * MOST_VALUES >> 30} GB. A few rows are enough."
                )
            return dict(loaded)
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ExportError(
            f"Cannot read the sample '{path}': {error}. Save it with np.savez(path, NAME=array)."
        ) from error


def _fitted(array: np.ndarray, spec: Input, sizes: dict[str, int]) -> np.ndarray:
    fits = array.ndim == len(spec.dims) and all(
        size == (sizes.setdefault(dim, size) if isinstance(dim, str) else dim)
        for size, dim in zip(array.shape, spec.dims, strict=True)
    )
    if not fits or not 0 < array.size <= MOST_VALUES:
        wanted = ", ".join(f"{dim}={sizes[dim]}" if dim in sizes else str(dim) for dim in spec.dims)
        raise ExportError(
            f"The sample for '{spec.name}' has shape {array.shape}, "
            f"but the input takes ({wanted}), with 1 to {MOST_VALUES} values."
        )
    if spec.dtype == object and array.dtype.kind in "OSU":
        return np.array(
            [each.decode() if isinstance(each, bytes) else each for each in array.ravel().tolist()], object
        ).reshape(array.shape)
    if (
        spec.dtype == object
        or array.dtype.kind not in "biuf"
        or (spec.dtype.kind != "f" and (array.astype(spec.dtype) != array).any())
    ):
        raise ExportError(
            f"The sample for '{spec.name}' holds {array.dtype} values "
            f"that are not {'text' if spec.dtype == object else spec.dtype}."
        )
    return array.astype(spec.dtype)
