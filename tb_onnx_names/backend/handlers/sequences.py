"""Sequences and optionals, each held as a vector of serialized tensors, which can be fed, fetched and saved."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from onnx import helper

from tb_onnx_names.backend import dtypes
from tb_onnx_names.backend.handlers.common import as_size, count_to
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.ports import contents_of
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import Elements, ImportedValue, positive_axis
from tb_onnx_names.errors import ExportError

_NOTHING = np.empty(0, object)


def _sequence(node: HandlerNode) -> tuple[tf.Tensor, Elements]:
    value = _unwrapped(node.value(0))
    if value.contents is None:
        raise ExportError("its input is no sequence")
    return value.tensor(), value.contents


def _holding(value: ImportedValue) -> Elements:
    return Elements(value.dtype, value.shape)


def _serialized(value: ImportedValue) -> tf.Tensor:
    return tf.io.serialize_tensor(value.tensor())[None]


def _parsed(item: tf.Tensor, contents: Elements) -> tf.Tensor:
    tensor = tf.io.parse_tensor(item, contents.dtype)
    tensor.set_shape(contents.shape)
    return tensor


def _position(node: HandlerNode, index: int, items: tf.Tensor, default: Any) -> tf.Tensor:
    position = as_size(node.item(index, default))
    return tf.where(position < 0, position + tf.size(items, tf.int64), position)


@handles("SequenceEmpty")
def sequence_empty(node: HandlerNode) -> ImportedValue:
    contents = Elements(dtypes.to_tensorflow(node.attrs.get("dtype", 1)), None)
    return ImportedValue(tf.constant(_NOTHING, tf.string), contents=contents)


@handles("SequenceConstruct")
def sequence_construct(node: HandlerNode) -> ImportedValue:
    contents = _holding(node.value(0))
    for value in node.values():
        contents = contents.joined(_holding(value))
    return ImportedValue(tf.concat([_serialized(value) for value in node.values()], 0), contents=contents)


@handles("SequenceInsert", containers=True)
def sequence_insert(node: HandlerNode) -> ImportedValue:
    (items, contents), new = _sequence(node), node.value(1)
    if node.get(2):
        position = _position(node, 2, items, None)
        parts = [items[:position], _serialized(new), items[position:]]
    else:
        parts = [items, _serialized(new)]
    return ImportedValue(tf.concat(parts, 0), contents=contents.joined(_holding(new)))


@handles("SequenceErase", containers=True)
def sequence_erase(node: HandlerNode) -> ImportedValue:
    items, contents = _sequence(node)
    position = _position(node, 1, items, -1)
    return ImportedValue(tf.concat([items[:position], items[position + 1 :]], 0), contents=contents)


@handles("SequenceAt", containers=True)
def sequence_at(node: HandlerNode) -> tf.Tensor:
    items, contents = _sequence(node)
    return _parsed(items[as_size(node.item(1, None))], contents)


@handles("SequenceLength", containers=True)
def sequence_length(node: HandlerNode) -> tf.Tensor:
    return tf.size(_sequence(node)[0], tf.int64)


@handles("SplitToSequence")
def split_to_sequence(node: HandlerNode) -> ImportedValue:
    x, split = node.value(0), node.get(1)
    axis, tensor = positive_axis(node.attrs["axis"], x.rank), x.tensor()
    size, keep = as_size(x.size(axis)), bool(split or node.attrs["keepdims"])
    if split and split.rank:
        lengths = split.cast(tf.int64).tensor()
    else:
        each = node.item(1, 1)
        lengths = tf.minimum(size - tf.range(0, size, each, tf.int64), each)

    def part(place: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        return tf.io.serialize_tensor(tf.gather(tensor, place[0] + count_to(place[1]) if keep else place[0], axis=axis))

    starts = tf.cumsum(lengths, exclusive=True)
    items = tf.map_fn(part, (starts, lengths), fn_output_signature=tf.TensorSpec([], tf.string))
    kept_axis = [None if split else 1] if keep else []
    shape = x.shape[:axis].concatenate(kept_axis).concatenate(x.shape[axis + 1 :])
    return ImportedValue(items, contents=Elements(x.dtype, shape))


@handles("ConcatFromSequence", containers=True)
def concat_from_sequence(node: HandlerNode) -> tf.Tensor:
    (items, contents), axis = _sequence(node), node.attrs["axis"]

    def element(index: Any) -> tf.Tensor:
        tensor = _parsed(items[index], contents)
        return tf.expand_dims(tensor, axis) if node.attrs["new_axis"] else tensor

    first = element(0)
    shape = first.shape
    if shape.rank is not None:
        shape = tf.TensorShape([None if at == axis % shape.rank else size for at, size in enumerate(shape)])

    def join(index: tf.Tensor, joined: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return index + 1, tf.ensure_shape(tf.concat([joined, element(index)], axis), shape)

    return tf.while_loop(lambda index, _: index < tf.size(items), join, (1, first), (tf.TensorShape([]), shape))[1]


def as_optional(value: ImportedValue) -> ImportedValue:
    if value.contents and value.contents.optional:
        return value
    contents = replace(value.contents or replace(_holding(value), sequence=False), optional=True)
    return ImportedValue(_serialized(value), contents=contents)


def _unwrapped(value: ImportedValue) -> ImportedValue:
    contents = value.contents
    if not contents or not contents.optional:
        return value
    if not contents.sequence:
        return ImportedValue(_parsed(value.tensor()[0], contents))
    items = _parsed(value.tensor()[0], Elements(tf.string, tf.TensorShape([None])))
    return ImportedValue(items, contents=replace(contents, optional=False))


@handles("Optional", containers=True)
def optional(node: HandlerNode) -> ImportedValue:
    if given := node.get(0):
        return as_optional(given)
    contents = contents_of(helper.make_optional_type_proto(node.attrs["type"]))
    return ImportedValue(tf.constant(_NOTHING, tf.string), contents=contents)


@handles("OptionalHasElement", containers=True)
def optional_has_element(node: HandlerNode) -> Any:
    given = node.get(0)
    if given and given.contents and given.contents.optional:
        return tf.size(given.tensor()) > 0
    return np.array(given is not None)


@handles("OptionalGetElement", containers=True)
def optional_get_element(node: HandlerNode) -> ImportedValue:
    return _unwrapped(node.value(0))
