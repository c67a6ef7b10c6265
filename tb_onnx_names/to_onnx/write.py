"""Writes the model one weight at a time, so that the weights are never all in memory a second time.

Protocol buffers allow this: a message is its fields one after another, and every length is known from the shapes.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.internal.encoder import _VarintBytes

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.program import Weights
from tb_onnx_names.to_onnx.ir.constants import Constant
from tb_onnx_names.to_onnx.ir.skeleton import Initializer, Skeleton

MOST_BYTES = 2**31 - 2**24
"""A protocol buffer holds less than 2 GB. Larger weights go to a second file."""
_PAGE = 1 << 16
"""Runtimes map external data into memory, which takes offsets that are multiples of this on Windows."""
_SMALL_ALIGNMENT = 64
"""For a weight of less than a page."""
_HEADER_BYTES = 64
"""About what an initializer takes beside its name and its values."""
_LENGTH_DELIMITED = 2
"""The wire type of a field that holds a message or bytes."""


def data_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def file_metadata(given: Mapping[str, str], untrained: bool) -> dict[str, str]:
    """The user's entries in the order of their keys, and the mark of weights that are made up."""
    if "untrained" in given:
        raise ExportError("The metadata key 'untrained' marks a file whose weights are made up. Choose another key.")
    for key, text in given.items():
        try:
            (key + text).encode()
        except UnicodeEncodeError as error:
            raise ExportError(f"The metadata entry {key!a} is not valid Unicode. Give it as UTF-8.") from error
    entries = dict(sorted(given.items()))
    if untrained:
        entries["untrained"] = "true"
    return entries


def write_model(skeleton: Skeleton, weights: Weights, metadata: Mapping[str, str], path: Path) -> onnx.ModelProto:
    """Returns the model with each weight as a reference to where it now lies, relative to the folder of `path`."""
    model = onnx.ModelProto()
    model.CopyFrom(skeleton.model)
    onnx.helper.set_model_props(model, dict(metadata))
    values = _Values(weights)
    streamed = []
    for each in skeleton.initializers:
        if each.elem == ir.DataType.STRING:  # Texts have no length that follows from their shape.
            model.graph.initializer.append(onnx.numpy_helper.from_array(values.of(each), each.name))
        else:
            streamed.append(each)

    size = model.ByteSize() + sum(each.nbytes + len(each.name) + _HEADER_BYTES for each in streamed)
    if size > MOST_BYTES:
        model.graph.initializer.extend(_write_data_file(streamed, values, data_path(path)))
        path.write_bytes(model.SerializeToString())
    else:
        model.graph.initializer.extend(_write_one_file(model, streamed, values, path))
    return model


class _Values:
    """The initializers' values under one set of weights."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._kept: dict[Constant, np.ndarray] = {}

    def of(self, initializer: Initializer) -> np.ndarray:
        return initializer.constant.evaluate(self._weights, self._kept)

    def write(self, initializer: Initializer, file: BinaryIO, file_name: str) -> onnx.TensorProto:
        """Writes them at the file's position, and returns a tensor that refers to that place."""
        reference = initializer.header()
        reference.data_location = onnx.TensorProto.EXTERNAL
        for key, value in ("location", file_name), ("offset", file.tell()), ("length", initializer.nbytes):
            reference.external_data.add(key=key, value=str(value))
        _write_array(file, initializer, self.of(initializer))
        return reference


def _write_data_file(initializers: Sequence[Initializer], values: _Values, path: Path) -> list[onnx.TensorProto]:
    """Writes the weights alone, and returns a reference to each."""
    references = []
    with path.open("wb") as file:
        for each in initializers:
            alignment = _PAGE if each.nbytes >= _PAGE else _SMALL_ALIGNMENT
            file.write(bytes(-file.tell() % alignment))
            references.append(values.write(each, file, path.name))
    return references


def _write_one_file(
    model: onnx.ModelProto, initializers: Sequence[Initializer], values: _Values, path: Path
) -> list[onnx.TensorProto]:
    """Writes the model with its graph last and the weights at the graph's end, and returns a reference to each."""
    heads = [_initializer_head(each) for each in initializers]
    graph = model.graph.SerializeToString()
    length = len(graph) + sum(map(len, heads)) + sum(each.nbytes for each in initializers)
    rest = onnx.ModelProto(**{field.name: value for field, value in model.ListFields() if field.name != "graph"})
    references = []
    with path.open("wb") as file:
        file.write(rest.SerializeToString() + _field_head(onnx.ModelProto.GRAPH_FIELD_NUMBER, length) + graph)
        for head, each in zip(heads, initializers, strict=True):
            file.write(head)
            references.append(values.write(each, file, path.name))
    return references


def _field_head(number: int, length: int) -> bytes:
    """What a protocol buffer has before the `length` bytes of a field."""
    return _VarintBytes(number << 3 | _LENGTH_DELIMITED) + _VarintBytes(length)


def _initializer_head(initializer: Initializer) -> bytes:
    """All of one entry of the graph's initializers but its values."""
    head = initializer.header().SerializeToString()
    head += _field_head(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, initializer.nbytes)
    return _field_head(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(head) + initializer.nbytes) + head


def _write_array(file: BinaryIO, initializer: Initializer, array: np.ndarray) -> None:
    if array.shape != initializer.dims:
        raise ExportError(
            f"'{initializer.name}' needs values of shape {initializer.dims}, but the checkpoint gives {array.shape}. "
            "Choose another checkpoint with --weights."
        )
    if array.size:
        little_endian = np.ascontiguousarray(array, initializer.elem.numpy().newbyteorder("<"))
        file.write(little_endian.reshape(-1).view(np.uint8).data)
