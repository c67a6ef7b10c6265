"""Walks over the nests of dicts, lists and tuples that a model takes and returns."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tb_onnx_names.names import Names
from tb_onnx_names.options import InputSpec

Nest = Any
"""A leaf, or a dict, list or tuple of nests. None is no leaf."""


def leaves(nest: Nest, name: str = "", with_outer_keys: bool = False) -> Iterator[tuple[str, Any]]:
    """Each leaf with its innermost key, in the order that the user wrote: `tf.nest` would sort a dict."""
    if hasattr(nest, "_asdict"):
        nest = nest._asdict()
    if isinstance(nest, Mapping):
        for key, item in nest.items():
            yield from leaves(item, f"{name}_{key}" if with_outer_keys and name else str(key), with_outer_keys)
    elif isinstance(nest, list | tuple):
        for index, item in enumerate(nest):
            yield from leaves(item, f"{name}_{index}" if name and len(nest) > 1 else name, with_outer_keys)
    elif nest is not None:
        yield name, nest


def with_leaves(nest: Nest, values: Iterator[object]) -> Nest:
    """The same nest, holding other leaves."""
    if hasattr(nest, "_asdict"):
        return type(nest)(*(with_leaves(item, values) for item in nest))
    if isinstance(nest, Mapping):
        return {key: with_leaves(item, values) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        items = [with_leaves(item, values) for item in nest]
        return tuple(items) if isinstance(nest, tuple) else items
    return None if nest is None else next(values)


def specs_in(nest: Nest) -> list[InputSpec]:
    return [leaf for _, leaf in leaves(nest) if isinstance(leaf, InputSpec)]


def with_specs(nest: Nest, values: Iterator[object]) -> Nest:
    """Replaces each `InputSpec`. A function may also have been traced with plain values, which stay."""
    return with_leaves(nest, (next(values) if isinstance(leaf, InputSpec) else leaf for _, leaf in leaves(nest)))


def with_distinct_names(nest: Nest) -> Nest:
    """Inputs that would share a name get all their keys: `query_ids` and `answer_ids`."""
    counts = Counter(spec.name for spec in specs_in(nest))
    names = Names(str(name) for name in counts)
    specs = []
    for keys, leaf in leaves(nest, with_outer_keys=True):
        if isinstance(leaf, InputSpec):
            specs.append(replace(leaf, name=names.take(keys)) if counts[leaf.name] > 1 else leaf)
    return with_specs(nest, iter(specs))


def with_types(nest: Nest, dtypes: Mapping[str, str]) -> Nest:
    """Gives the inputs that `dtypes` names their types."""
    return with_specs(nest, (replace(spec, dtype=dtypes.get(str(spec.name), spec.dtype)) for spec in specs_in(nest)))


def specs_of(tensors: Nest, name: str, free_batch: bool = False) -> Nest:
    """Describes tensors, or their `TensorSpec`s. Each is named by its key, or else after `name`."""
    specs = []
    for key, tensor in leaves(tensors, name):
        shape = None if tf.TensorShape(tensor.shape).rank is None else tuple(tensor.shape)
        if shape and free_batch:
            shape = (None, *shape[1:])
        specs.append(InputSpec(key, shape, tf.as_dtype(tensor.dtype).name))
    return with_leaves(tensors, iter(specs))
