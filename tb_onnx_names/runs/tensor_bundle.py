"""Tells whether a TensorFlow checkpoint is whole, from its `.index` file: a LevelDB table of where each tensor lies."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tb_onnx_names.runs import files
from tb_onnx_names.runs.stored import Stamp

LARGEST_INDEX = 64 << 20
_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER = 48
_PLAIN, _SNAPPY = 0, 1
# The numbers of fields, in BundleHeaderProto and in BundleEntryProto.
_NUM_SHARDS = 1
_SHARD_ID, _OFFSET, _SIZE = 3, 4, 5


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
    except (IndexError, ValueError, DecodeError) as error:
        raise ValueError("its .index file is corrupt") from error
    for tensor in tensors:
        suffix = f".data-{tensor.get(_SHARD_ID, 0):05d}-of-{header.get(_NUM_SHARDS, 0):05d}"
        if prefix + suffix not in by_path:
            raise ValueError(f"its {suffix} file is missing")
        if by_path[prefix + suffix].size < tensor.get(_OFFSET, 0) + tensor.get(_SIZE, 0):
            raise ValueError(f"its {suffix} file is cut short")


def is_table(file: Stamp) -> bool:
    """Whether a file ends as an index does. Before TensorFlow 0.12, a whole checkpoint was one such table."""
    if file.size < _FOOTER:
        return False
    with files.opened(file.path) as stream:
        stream.seek(file.size - len(_MAGIC))
        return stream.read(len(_MAGIC)) == _MAGIC


def _values(table: bytes) -> Iterator[bytes]:
    """The table's values in order. Its footer locates a block whose values locate the blocks of data."""
    footer = BytesIO(table[-_FOOTER:])
    _, _, start, size = (_varint(footer) for _ in range(4))
    end_of_last = 0
    for handle in map(BytesIO, _block(table, start, size)):
        start, size = _varint(handle), _varint(handle)
        if start < end_of_last:
            raise ValueError("blocks overlap")
        end_of_last = start + size
        yield from _block(table, start, size)


def _block(table: bytes, start: int, size: int) -> Iterator[bytes]:
    """The values of one block, which ends in a list of 4-byte offsets and their count."""
    block = _uncompressed(table[start : start + size], codec=table[start + size])
    entries, end = BytesIO(block), len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    while entries.tell() < end:
        _, key_size, value_size = (_varint(entries) for _ in range(3))
        yield entries.read(min(key_size + value_size, end))[key_size:]


def _uncompressed(block: bytes, codec: int) -> bytes:
    """TensorFlow leaves its blocks plain, but Google's own builds of it compress them."""
    if codec == _PLAIN:
        return block
    import cramjam  # Few checkpoints need it, and it does not load under Wine 8.

    with suppress(cramjam.DecompressionError):
        # Snappy shrinks data at most about 21 times. A larger claim would only reserve memory.
        if codec == _SNAPPY and cramjam.snappy.decompress_raw_len(block) <= 32 * len(block):
            return bytes(cramjam.snappy.decompress_raw(block))
    raise ValueError("a block cannot be decompressed")


def _varint(stream: BytesIO) -> int:
    """A number in groups of seven bits, the lowest first. The top bit of each byte says that more follow."""
    value = 0
    for shift in range(0, 70, 7):
        (byte,) = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value


def _numbers(message: bytes) -> dict[int, int]:
    """The whole-number fields of a message, by field number. TensorBoard does not ship these two message types."""
    fields = UnknownFieldSet(Empty.FromString(message))
    return {field.field_number: field.data for field in fields if field.wire_type == 0}
