"""Arithmetic on words of 64 bits, written with Python's operators, so that a hash reads like its definition.

Words are held as int64, which wraps around just as uint64 does, and for which ONNX Runtime has more kernels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.ops.pieces import END
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import longest
from tb_onnx_names.to_onnx.lowering.ops.text_bytes import Bytes

_OVERREACH = 72
"""How many bytes past its start or before its end a hash may read a text that is too short, and drop the result."""


@dataclass(frozen=True)
class Word:
    """A vector of words, one for each text. An operator adds its nodes with the builder of its left side."""

    b: Builder
    value: Value

    def __add__(self, other: "Word | int") -> "Word":
        return self._with("Add", other)

    def __mul__(self, other: "Word | int") -> "Word":
        return self._with("Mul", other)

    def __xor__(self, other: "Word | int") -> "Word":
        return self._with("BitwiseXor", other)

    def __and__(self, other: "Word | int") -> "Word":
        return self._with("BitwiseAnd", other)

    def __lshift__(self, bits: int) -> "Word":
        return self * (1 << bits)

    def __rshift__(self, bits: int) -> "Word":
        return Word(self.b, self.b.cast(self.b.BitShift(self._unsigned(), bits, direction="RIGHT")))

    def __mod__(self, divisor: int) -> "Word":
        return Word(self.b, self.b.cast(self.b.Mod(self._unsigned(), divisor)))

    def rotated(self, bits: int) -> "Word":
        """To the right."""
        return (self >> bits) + (self << 64 - bits)

    def shift_mixed(self) -> "Word":
        return self ^ (self >> 47)

    def unless(self, condition: Value, other: "Word | int") -> "Word":
        return Word(self.b, self.b.Where(condition, _operand(other), self.value))

    def filled(self, number: int) -> "Word":
        """As many words, which are all `number`."""
        return self * 0 + number

    def _with(self, op_type: str, other: "Word | int") -> "Word":
        return Word(self.b, self.b.node(op_type, [self.value, _operand(other)])[0])

    def _unsigned(self) -> Value:
        return self.b.cast(self.value, ir.DataType.UINT64)


def _operand(word: Word | int) -> Value | int:
    return word.value if isinstance(word, Word) else (word + 2**63) % 2**64 - 2**63


@dataclass(frozen=True)
class Reader:
    """Reads little-endian numbers from one place in each text."""

    b: Builder
    numbers: dict[int, Value]
    """By their width in bytes: the number that starts at each byte of the data."""
    place: Value

    @classmethod
    def at_starts(cls, b: Builder, texts: Bytes) -> "Reader":
        numbers = {1: b.Pad(texts.data, [0, _OVERREACH + 8])}
        for width in (1, 2, 4):
            low, high = b.Slice(numbers[width], [0], [-width]), b.Slice(numbers[width], [width], [END])
            numbers[2 * width] = b.Add(low, b.Mul(high, 256**width))
        return cls(b, numbers, texts.starts)

    def moved(self, distance: Value | int) -> "Reader":
        return Reader(self.b, self.numbers, self.b.Add(self.place, distance))

    def within(self, inner: Builder) -> "Reader":
        return Reader(inner, self.numbers, self.place)

    def read(self, offset: int = 0, width: int = 8) -> Word:
        return Word(self.b, self.b.Gather(self.numbers[width], self.moved(offset).place if offset else self.place))


def over_blocks(
    reader: Reader, counts: Value, size: int, state: Sequence[Word], step: Callable[[Reader, list[Word]], list[Word]]
) -> list[Word]:
    """The state after `step` has taken in the first `counts` blocks of each text, one after another."""
    b = reader.b
    carried = [Value(word.value.elem, counts.dims) for word in state]
    inner, turn, going = b.loop_body(*carried)
    block = reader.within(inner).moved(inner.Mul(inner.Min(turn, counts), size))
    after = step(block, [Word(inner, value) for value in carried])
    has_block = inner.Less(turn, counts)
    kept = [inner.Where(has_block, new.value, old) for new, old in zip(after, carried, strict=True)]
    results = b.loop(
        longest(b, counts), b.const(np.True_), [word.value for word in state], inner.finish([going, *kept])
    )
    return [Word(b, value) for value in results]
