"""The bytes of texts as numbers, which no node gives."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.ops import text_nodes
from tb_onnx_names.to_onnx.lowering.ops.pieces import length
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import Ragged, starts_and_lengths

_LONGEST_INTEGER = 20
"""Bytes, with the sign."""


class Bytes(NamedTuple):
    """A vector of texts."""

    data: Value
    """int64, one to a byte."""
    starts: Value
    lengths: Value
    most: int | None = None
    """What no length exceeds, if that is known."""


def byte_values(b: Builder, vector: Value) -> Ragged:
    """The texts are cut into bytes, and each is looked for among those of a text that has them all.

    A table of single bytes would be simpler, but half of them are not UTF-8, so no file may hold them as texts.
    """
    alphabet = _text_with_every_byte()
    every_byte = text_nodes.split_into_bytes(b, text_nodes.text(b, [alphabet])).values
    pieces, splits = text_nodes.split_into_bytes(b, vector)
    _, numbers = text_nodes.numbered(b, every_byte, pieces)
    return Ragged(b.Gather(b.const(list(dict.fromkeys(alphabet.encode()))), numbers), splits)


def of_texts(b: Builder, vector: Value) -> Bytes:
    data, splits = byte_values(b, vector)
    return Bytes(data, *starts_and_lengths(b, splits))


def of_integers(b: Builder, vector: Value) -> Bytes:
    """In decimal, with standard nodes alone. Each number gets 20 bytes: minus signs, and then its digits."""
    powers = 10 ** np.arange(_LONGEST_INTEGER - 2, -1, -1, dtype=np.int64)
    heads = b.Div(b.Unsqueeze(vector, [1]), powers)
    digits = b.Abs(b.Sub(heads, b.Mul(b.Div(heads, 10), 10)))
    is_written = b.Or(b.Not(b.Equal(heads, 0)), powers == 1)
    table = b.Pad(b.Where(is_written, b.Add(digits, ord("0")), ord("-")), [0, 1, 0, 0], ord("-"))
    lengths = b.Add(b.reduce("ReduceSum", b.cast(is_written), [1]), b.cast(b.Less(vector, 0)))
    ends = b.Mul(b.Add(b.range(length(b, vector, 0)), 1), _LONGEST_INTEGER)
    return Bytes(b.Reshape(table, [-1]), b.Sub(ends, lengths), lengths, _LONGEST_INTEGER)


@cache
def _text_with_every_byte() -> str:
    """Every one that UTF-8 uses, but for 0, at which the extensions end a text."""
    one_and_two = [*range(1, 0xC0), *range(0xC0, 0x800, 0x40)]
    three, four = [0x800, *range(0x1000, 0x10000, 0x1000)], [0x10000, *range(0x40000, 0x110000, 0x40000)]
    return "".join(map(chr, [*one_and_two, *three, *four]))
