"""FarmHash's Fingerprint64, which is TensorFlow's usual hash, in standard nodes.

It has one formula for each range of lengths. All texts go through each, and then take the result that is theirs.
"""

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import longest
from tb_onnx_names.to_onnx.lowering.ops.text_bytes import Bytes
from tb_onnx_names.to_onnx.lowering.ops.text_words import Reader, Word, over_blocks

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEED = 81
_SHORT = 32
"""Bytes. The formulas for longer texts have most of the nodes, so they run only if a batch has such a text."""


def fingerprint(b: Builder, texts: Bytes) -> Word:
    start = Reader.at_starts(b, texts)
    short = _up_to_32(start, texts.lengths)
    if texts.most is not None and texts.most <= _SHORT:
        return short
    inner = b.body()
    start = start.within(inner)
    long = _over_64(start, texts.lengths).unless(inner.Less(texts.lengths, 65), _up_to_64(start, texts.lengths))
    either = long.unless(inner.Less(texts.lengths, _SHORT + 1), short)
    any_is_long = b.Greater(longest(b, texts.lengths), _SHORT)
    return Word(b, b.branch(any_is_long, inner.finish([either.value]), b.body().finish([short.value]))[0])


def _up_to_32(start: Reader, lengths: Value) -> Word:
    b, end, size = start.b, start.moved(lengths), Word(start.b, lengths)
    factor = size * 2 + _K2
    head, tail = start.read(), end.read(-8)
    from_17 = _paired(head * _K1, start.read(8), tail * factor, end.read(-16) * _K2, _K2)
    head += _K2
    from_8 = tail.rotated(37) * factor + head, (head.rotated(25) + tail) * factor
    from_4 = size + (start.read(width=4) << 3), end.read(-4, width=4)
    below_17, below_8 = b.Less(lengths, 17), b.Less(lengths, 8)
    u, v = (from_17[i].unless(below_17, from_8[i]).unless(below_8, from_4[i]) for i in range(2))

    first, middle, last = start.read(width=1), start.moved(b.Div(lengths, 2)).read(width=1), end.read(-1, width=1)
    from_1 = (((first + (middle << 8)) * _K2) ^ ((size + (last << 2)) * _K0)).shift_mixed() * _K2
    return _mixed(u, v, factor).unless(b.Less(lengths, 4), from_1).unless(b.Less(lengths, 1), _K2)


def _up_to_64(start: Reader, lengths: Value) -> Word:
    end, factor = start.moved(lengths), Word(start.b, lengths) * 2 + _K2
    head = start.read() * _K2
    u, v = _paired(head, start.read(8), end.read(-8) * factor, end.read(-16) * _K2, _K2)
    third, fourth = (u + end.read(-32)) * factor, (_mixed(u, v, factor) + end.read(-24)) * factor
    return _mixed(*_paired(start.read(16) * factor, start.read(24), third, fourth, head), factor)


def _over_64(start: Reader, lengths: Value) -> Word:
    """Blocks of 64 bytes from the start, and then the last 64 bytes, which may overlap them."""
    b, size = start.b, Word(start.b, lengths)
    y = size.filled(_SEED * _K1 + 113)
    state = [start.read() + _SEED * _K2, y, (y * _K2 + 113).shift_mixed() * _K2, *[size.filled(0)] * 4]
    blocks = b.Div(b.Max(b.Sub(lengths, 1), 0), 64)
    state = over_blocks(start, blocks, 64, state, lambda block, words: _with_block(block, words, _K1, 1))

    x, y, z, v0, v1, w0, w1 = state
    factor = ((z & 0xFF) << 1) + _K1
    w0 += (size + -1) & 63
    v0 += w0
    last = start.moved(lengths).moved(-64)
    x, y, z, v0, v1, w0, w1 = _with_block(last, [x, y, z, v0, v1, w0 + v0, w1], factor, 9)
    return _mixed(_mixed(v0, w0, factor) + y.shift_mixed() * _K0 + z, _mixed(v1, w1, factor) + x, factor)


def _with_block(block: Reader, state: list[Word], factor: Word | int, weight: int) -> list[Word]:
    x, y, z, v0, v1, w0, w1 = state
    words = [block.read(offset) for offset in range(0, 64, 8)]
    x = ((x + y + v0 + words[1]).rotated(37) * factor) ^ (w1 * weight)
    y = (y + v1 + words[6]).rotated(42) * factor + v0 * weight + words[5]
    z = (z + w0).rotated(33) * factor
    return [z, y, x, *_with_half(words[:4], v1 * factor, x + w0), *_with_half(words[4:], z + w1, y + words[2])]


def _with_half(words: list[Word], first: Word, second: Word) -> tuple[Word, Word]:
    first += words[0]
    total = first + words[1] + words[2]
    return total + words[3], (second + first + words[3]).rotated(21) + total.rotated(44) + first


def _paired(first: Word, second: Word, third: Word, fourth: Word, salt: Word | int) -> tuple[Word, Word]:
    """Four words as two."""
    return (first + second).rotated(43) + third.rotated(30) + fourth, first + (second + salt).rotated(18) + third


def _mixed(u: Word, v: Word, factor: Word) -> Word:
    """Two words as one."""
    return ((((u ^ v) * factor).shift_mixed() ^ v) * factor).shift_mixed() * factor
