"""A model's inputs, and the user's own sample for them."""

import contextlib
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from tb_onnx_names.checks import datasets, sample_files
from tb_onnx_names.checks.sample_files import Member, StoredArray
from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.onnx_file import declared_shape
from tb_onnx_names.onnx_walk import inputs_of

Feeds = dict[str, np.ndarray]
_Arrays = Mapping[str, np.ndarray | StoredArray]

MOST_VALUES = 2**28
"""In one set of inputs."""


class Limit(NamedTuple):
    """How much is taken of a larger sample. That is one batch at least."""

    rows: int
    values: int


_TO_VERIFY = Limit(rows=2**16, values=2**22)
_TO_VERIFY_OF_A_DATASET = Limit(rows=32, values=2**20)
_TO_CALIBRATE = Limit(rows=2048, values=2**26)


class Input(NamedTuple):
    name: str
    dtype: np.dtype
    dims: tuple[int | str, ...]
    """Sizes, and the names of free dimensions. One name means one size."""

    @classmethod
    def of(cls, name: str, dtype: np.dtype, shape: Sequence[int | str | None]) -> "Input":
        """A free dimension with no name is the batch if it comes first, and else has a size of its own."""
        free = [f"{name} {axis}" if axis else "batch" for axis in range(len(shape))]
        return cls(name, dtype, tuple(free[axis] if dim is None else dim for axis, dim in enumerate(shape)))


def declared_inputs(model: onnx.ModelProto) -> list[Input]:
    inputs = []
    for value in inputs_of(model.graph):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        inputs.append(Input.of(value.name, dtype, declared_shape(value.type) or ()))
    return inputs


def read_sample(sample: Any, inputs: list[Input]) -> Feeds:
    """One set of inputs to verify on."""
    limit = _TO_VERIFY_OF_A_DATASET if datasets.is_dataset(sample) else _TO_VERIFY
    feeds = read_parts(sample, inputs, limit)[0]
    if size := fixed_batch(inputs):
        return {name: array[:size] if array.ndim else array for name, array in feeds.items()}
    return feeds


def shapes_in(sample: Any, names: list[str]) -> list[tuple[int, ...]]:
    """The shape of the sample's array for each of these inputs. A dataset gives none, as reading may use it up."""
    if datasets.is_dataset(sample):
        return []
    with _opened(sample) as given:
        return [array.shape for array in _by_input(given, names).values()]


def read_rows(sample: Any, inputs: list[Input]) -> Feeds:
    """As many rows as a calibration uses, in one array for each input. Of rows of several shapes, the commonest."""
    return max(read_all(sample, inputs), key=lambda part: row_count(part, inputs) or 1)


def read_all(sample: Any, inputs: list[Input]) -> list[Feeds]:
    """As many rows as a calibration uses, in one part for each shape that they have. No part is empty."""
    parts = [part for part in read_parts(sample, inputs) if not _is_empty(part, inputs)]
    if not parts:
        raise ExportError("The sample holds no values. Give real inputs, with one row at least.")
    return parts


def read_parts(sample: Any, inputs: list[Input], limit: Limit = _TO_CALIBRATE) -> list[Feeds]:
    """The sample's rows, in one part for each shape that they have.

    `sample` is an `.npz` file or a dict, by input name; a list, in order; the array of the only input; or a dataset of
    any of these. Of too many rows, a dataset gives its first, and arrays give rows that are evenly spread.
    """
    if datasets.is_dataset(sample):
        return _read_dataset(sample, inputs, limit)
    with _opened(sample) as given:
        arrays = _by_input(given, [each.name for each in inputs])
        _check_shapes(arrays, inputs)
        return [_taken(arrays, inputs, limit)]


def fixed_batch(inputs: Sequence[Input]) -> int | None:
    """The first size of all inputs but scalars, where it is one and the same number."""
    firsts = {each.dims[0] for each in inputs if each.dims}
    first = firsts.pop() if len(firsts) == 1 else None
    return first if isinstance(first, int) else None


def inputs_with_rows(inputs: Sequence[Input]) -> list[str]:
    """The inputs whose first axis may be the batch. Any other goes whole into each batch."""
    is_fixed = fixed_batch(inputs) is not None
    return [each.name for each in inputs if each.dims and (is_fixed or isinstance(each.dims[0], str))]


def row_count(arrays: _Arrays, inputs: Sequence[Input]) -> int | None:
    """None where the arrays cannot be cut into rows, since their lengths differ or are needed on another axis too."""
    firsts = {each.dims[0] for each in inputs if each.dims and isinstance(each.dims[0], str)}
    if any(dim in firsts for each in inputs for dim in each.dims[1:]):
        return None
    lengths = {arrays[name].shape[0] for name in inputs_with_rows(inputs)}
    return lengths.pop() if len(lengths) == 1 else None


def _is_empty(feeds: Feeds, inputs: Sequence[Input]) -> bool:
    """A model without inputs needs no values, so its sample is never empty."""
    has_values = any(array.size for array in feeds.values())
    return bool(inputs) and (not has_values or row_count(feeds, inputs) == 0)


def _read_dataset(dataset: object, inputs: list[Input], limit: Limit) -> list[Feeds]:
    with_rows = inputs_with_rows(inputs)
    by_shape: defaultdict[object, list[Feeds]] = defaultdict(list)
    least_rows = fixed_batch(inputs) or 1
    rows = values = 0
    for index, element in enumerate(datasets.inputs_of_elements(dataset, len(inputs))):
        arrays = _as_batch(_by_input(element, [each.name for each in inputs]), inputs)
        _check_shapes(arrays, inputs, any_batch=True)
        feeds = {each.name: _converted(_whole(arrays[each.name]), each) for each in inputs}
        count = row_count(feeds, inputs)
        can_be_joined = count and len(with_rows) == len(inputs)
        by_shape[tuple(array.shape[1:] for array in feeds.values()) if can_be_joined else index].append(feeds)
        rows += count or 1
        values += sum(array.size for array in feeds.values())
        if rows >= least_rows and (rows >= limit.rows or values >= limit.values):
            break
    parts = []
    for elements in by_shape.values():
        joined = elements[0] | {name: np.concatenate([each[name] for each in elements]) for name in with_rows}
        count = row_count(joined, inputs)
        if not count or count >= least_rows:
            parts.append(_taken(joined, inputs, limit))
    if not parts:
        raise ExportError(f"The sample's dataset has {rows} rows. The model needs {least_rows} or more.")
    return parts


def _as_batch(arrays: _Arrays, inputs: list[Input]) -> _Arrays:
    """An element of a dataset that was not batched becomes a batch of one."""
    if all(len(arrays[each.name].shape) == len(each.dims) - 1 for each in inputs):
        return {name: _whole(array)[None] for name, array in arrays.items()}
    return arrays


def _opened(sample: Any) -> contextlib.AbstractContextManager[Any]:
    return sample_files.opened(sample) if isinstance(sample, str | os.PathLike) else contextlib.nullcontext(sample)


def _by_input(sample: Any, names: list[str]) -> _Arrays:
    unnamed = [f"arr_{index}" for index in range(len(names))]  # What np.savez calls arrays that were given no names.
    if isinstance(sample, Mapping) and list(sample) == unnamed and names != unnamed:
        sample = list(sample.values())
    if not isinstance(sample, Mapping):
        sample = dict(zip(names, sample if _lists_arrays(sample, len(names)) else [sample], strict=False))
    arrays = {name: _as_array(sample[name], name) for name in names if name in sample}
    if missing := [name for name in names if name not in arrays]:
        raise ExportError(
            f"The sample has no array for {listed(missing)}. It has {listed(sample) or 'none'}. "
            f"Name one for each of {listed(names)}."
        )
    return arrays


def _lists_arrays(sample: object, count: int) -> bool:
    """Whether it is a list of one array to an input. For a single input, a list may also be the rows of its array."""
    if not isinstance(sample, list | tuple) or len(sample) != count:
        return False
    return count > 1 or hasattr(sample[0], "shape") or isinstance(sample[0], Member)


def _as_array(given: object, name: str) -> np.ndarray | StoredArray:
    if isinstance(given, Member):
        return given.open()
    with _reading(name):
        return given if isinstance(given, StoredArray) else np.asarray(given)


def _whole(array: np.ndarray | StoredArray) -> np.ndarray:
    return array.whole() if isinstance(array, StoredArray) else array


def _check_shapes(arrays: _Arrays, inputs: list[Input], any_batch: bool = False) -> None:
    """A model with a fixed batch takes any number of whole batches, and with `any_batch` any number of rows."""
    sizes: dict[str, int] = {}
    batch = fixed_batch(inputs)
    rows = 0  # With a fixed batch, all arrays must have as many as the first.
    for each in inputs:
        shape = fitted = arrays[each.name].shape
        if batch and shape and shape[0] and (any_batch or shape[0] % batch == 0):
            rows = rows or shape[0]
            if shape[0] != rows:
                raise _misfit(each, shape, sizes)
            fitted = (batch, *shape[1:])
        fits = len(fitted) == len(each.dims) and all(
            size == (sizes.setdefault(dim, size) if isinstance(dim, str) else dim)
            for size, dim in zip(fitted, each.dims, strict=True)
        )
        if not fits:
            raise _misfit(each, shape, sizes)


def _misfit(spec: Input, shape: tuple[int, ...], sizes: Mapping[str, int]) -> ExportError:
    wanted = ", ".join(f"{dim}={sizes[str(dim)]}" if dim in sizes else str(dim) for dim in spec.dims)
    return ExportError(
        f"The sample for '{spec.name}' has shape {shape}, but the input takes ({wanted}). Give an array of that shape."
    )


def _taken(arrays: _Arrays, inputs: list[Input], limit: Limit) -> Feeds:
    """The rows that the limit allows, in the inputs' types."""
    count, with_rows = row_count(arrays, inputs), inputs_with_rows(inputs)
    rows = None
    if count:
        batch = fixed_batch(inputs) or 1
        row_size = sum(math.prod(arrays[name].shape[1:]) for name in with_rows)
        most_rows = min(count, limit.rows, limit.values // max(row_size, 1))
        wanted = max(most_rows // batch, 1)  # In whole batches, which are evenly spread.
        batches = np.arange(wanted) * (count // batch) // wanted
        rows = (batches[:, None] * batch + np.arange(batch)).ravel()
    feeds = {}
    for each in inputs:
        array = arrays[each.name]
        picked = rows if each.name in with_rows else None
        if math.prod(array.shape if picked is None else (len(picked), *array.shape[1:])) > MOST_VALUES:
            raise ExportError(
                f"The sample for '{each.name}' has shape {array.shape}, but an input takes at most {MOST_VALUES} "
                "values at a time. Give a smaller one."
            )
        feeds[each.name] = _converted(_whole(array) if picked is None else array[picked], each)
    return feeds


def _converted(array: np.ndarray, spec: Input) -> np.ndarray:
    converted = _as_texts(array, spec.name) if spec.dtype == object else _as_numbers(array, spec.dtype)
    if converted is None:
        wanted = "text" if spec.dtype == object else spec.dtype.name
        raise ExportError(
            f"The sample for '{spec.name}' holds {array.dtype} values that are not {wanted}. "
            "Give the values as the model takes them."
        )
    return converted


def _as_texts(array: np.ndarray, name: str) -> np.ndarray | None:
    if array.dtype.kind not in "OSU":
        return None
    with _reading(name):
        texts = [each.decode() if isinstance(each, bytes) else each for each in array.ravel().tolist()]
    if not all(isinstance(each, str) for each in texts):  # A table of data has NaN or None for a missing text.
        return None
    return np.array(texts, object).reshape(array.shape)


def _as_numbers(array: np.ndarray, dtype: np.dtype) -> np.ndarray | None:
    """Floats may be rounded, but not to infinity. Whole numbers must stay as they are."""
    if array.dtype.kind not in "biuf":
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        converted = array.astype(dtype)
    is_kept = np.isinf(converted) == np.isinf(array) if dtype.kind == "f" else converted == array
    return converted if is_kept.all() else None


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        cause = str(error).rstrip(".")
        raise ExportError(
            f"The sample for '{name}' cannot be read: {cause}. Give rows of one length, and text as UTF-8."
        ) from error
