"""A model's inputs, and the user's own sample for them."""

import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.onnx_file import declared_shape
from tb_onnx_names.onnx_walk import inputs_of

Feeds = dict[str, np.ndarray]

MOST_VALUES = 2**28
"""In one set of inputs."""


class Input(NamedTuple):
    name: str
    dtype: np.dtype
    dims: tuple[int | str, ...]
    """Sizes, and the names of free dimensions. One name means one size."""

    @classmethod
    def of(cls, name: str, dtype: np.dtype, shape: Sequence[int | str | None]) -> "Input":
        """A free dimension with no name is the batch if it comes first, and else has a size of its own."""
        return cls(name, dtype, tuple(dim or (f"{name} {axis}" if axis else "batch") for axis, dim in enumerate(shape)))


def declared_inputs(model: onnx.ModelProto) -> list[Input]:
    inputs = []
    for value in inputs_of(model.graph):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        inputs.append(Input.of(value.name, dtype, declared_shape(value.type) or ()))
    return inputs


def read_sample(sample: Any, inputs: list[Input]) -> Feeds:
    """From an `.npz` file or a dict, by input name; from a list, in order; or from the array of the only input."""
    names = [each.name for each in inputs]
    if isinstance(sample, str | os.PathLike):
        sample = _load(sample)
    unnamed = [f"arr_{index}" for index in range(len(names))]  # What np.savez calls arrays that were given no names.
    if isinstance(sample, Mapping) and list(sample) == unnamed and names != unnamed:
        sample = list(sample.values())
    if not isinstance(sample, Mapping):
        sample = dict(zip(names, sample if _lists_arrays(sample, len(names)) else [sample], strict=False))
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


def _lists_arrays(sample: object, count: int) -> bool:
    """Whether it is a list of one array to an input. For a single input, a list may also be the rows of its array."""
    return isinstance(sample, list | tuple) and len(sample) == count and (count > 1 or hasattr(sample[0], "shape"))


def _load(path: str | os.PathLike[str]) -> np.ndarray | Feeds:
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
    if spec.dtype == object:
        if array.dtype.kind in "OSU":
            texts = [each.decode() if isinstance(each, bytes) else each for each in array.ravel().tolist()]
            return np.array(texts, object).reshape(array.shape)
    elif array.dtype.kind in "biuf" and (spec.dtype.kind == "f" or (array.astype(spec.dtype) == array).all()):
        return array.astype(spec.dtype)
    wanted = "text" if spec.dtype == object else spec.dtype.name
    raise ExportError(f"The sample for '{spec.name}' holds {array.dtype} values that are not {wanted}.")
