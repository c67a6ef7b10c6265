"""Tells whether a TensorFlow checkpoint is whole, from its `.index` file: a LevelDB table of where each tensor lies."""

from collections.abc import Iterator, Sequence

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tb_onnx_names.runs import files
from tb_onnx_names.runs.stored import Stamp

LARGEST_INDEX = 64 << 20
_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER = 48


def check(prefix: str, stamps: Sequence[Stamp]) -> None:
    """Raises ValueError if a file is missing, or shorter than the index says."""
    by_path = {stamp.path: stamp for stamp in stamps}
    if f"{prefix}.index" not in by_path:
        raise ValueError("its .index file is missing")
    index = files.read(by_path[f"{prefix}.index"], LARGEST_INDEX)
    if len(index) < _FOOTER or not index.endswith(_MAGIC):
        raise ValueError("its .index file is cut short")
    try:
        header, *tensors = map(_numbers, _values(index))
    except (IndexError, ValueError) as error:
        raise ValueError("its .index file is corrupt") from error
    # BundleHeaderProto has num_shards = 1. BundleEntryProto has shard_id = 3, offset = 4 and size = 5.
    for tensor in tensors:
        suffix = f".data-{tensor.get(3, 0):05d}-of-{header.get(1, 0):05d}"
        if prefix + suffix not in by_path:
            raise ValueError(f"its {suffix} file is missing")
        if by_path[prefix + suffix].size < tensor.get(4, 0) + tensor.get(5, 0):
            raise ValueError(f"its {suffix} file is cut short")


def _values(table: bytes) -> Iterator[bytes]:
    (_, _, start, size), _ = _varints(table, len(table) - _FOOTER, 4)
    read = 0
    for handle in _block(table, start, size):
        (start, size), _ = _varints(handle, 0, 2)
        if start < read:
            raise ValueError("blocks overlap")
        read = start + size
        yield from _block(table, start, size)


def _block(table: bytes, start: int, size: int) -> Iterator[bytes]:
    if table[start + size]:
        raise ValueError("TensorFlow does not compress this table")
    restarts = int.from_bytes(table[start + size - 4 : start + size], "little")
    at, end = start, start + size - 4 * (restarts + 1)
    while at < end:
        (_, key_size, value_size), at = _varints(table, at, 3)
        at += key_size + value_size
        yield table[at - value_size : at]


def _varints(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    values = []
    for _ in range(count):
        value = 0
        for shift in range(0, 70, 7):
            value |= (data[at] & 0x7F) << shift
            at += 1
            if data[at - 1] < 0x80:
                break
        values.append(value)
    return values, at


def _numbers(message: bytes) -> dict[int, int]:
    """The whole-number fields of a message, by field number. TensorBoard does not ship these two message types."""
    fields = UnknownFieldSet(Empty.FromString(message))
    return {field.field_number: field.data for field in fields if field.wire_type == 0}
