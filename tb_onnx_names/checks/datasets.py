"""Samples that come an element at a time, as `fit` takes them: a `tf.data.Dataset`, a `PyDataset` or a generator."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from tb_onnx_names.errors import ExportError


def is_dataset(sample: object) -> bool:
    return isinstance(sample, Iterator) or hasattr(sample, "as_numpy_iterator") or hasattr(sample, "on_epoch_end")


def inputs_of_elements(dataset: Any, input_count: int) -> Iterator[object]:
    """Yields each element without its labels and weights. A dataset may be endless."""
    try:
        for element in _elements(dataset):
            yield _without_labels(element, input_count)
    except Exception as error:  # A dataset runs the user's own code, which may raise anything.
        raise ExportError(f"The sample's dataset fails as it is read: {error}") from error


def _elements(dataset: Any) -> Iterator[object]:
    if isinstance(dataset, Iterator):
        return dataset
    if hasattr(dataset, "as_numpy_iterator"):
        return dataset.as_numpy_iterator()
    count = dataset.num_batches if hasattr(dataset, "num_batches") else len(dataset)
    return (dataset[index] for index in (itertools.count() if count is None else range(count)))


def _without_labels(element: object, input_count: int) -> object:
    """Of `(x, y)` and `(x, y, weights)`, that is `x`. Several inputs may also stand first in a flat tuple."""
    if not isinstance(element, tuple) or not element:
        return element
    if input_count == 1 or isinstance(element[0], Mapping | tuple | list):
        return element[0]
    return element[:input_count]
