"""Hashed features. The hashes are computed in standard nodes, since those of the extensions are not TensorFlow's."""

import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops import text_bytes
from tb_onnx_names.to_onnx.lowering.ops.pieces import END, flat, length, shape_of
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import (
    Ragged,
    counts_of,
    places,
    sparse_parts,
    splits_of,
    starts_and_lengths,
)
from tb_onnx_names.to_onnx.lowering.ops.strings import known_text
from tb_onnx_names.to_onnx.lowering.ops.text_bytes import Bytes
from tb_onnx_names.to_onnx.lowering.ops.text_farmhash import fingerprint
from tb_onnx_names.to_onnx.lowering.ops.text_nodes import STRING, joined, shaped_like
from tb_onnx_names.to_onnx.lowering.ops.text_words import Reader, Word, over_blocks
from tb_onnx_names.to_onnx.lowering.registry import lowers

_MURMUR_FACTOR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE
_SIP_STATE = b"somepseudorandomlygeneratedbytes"


@lowers("StringToHashBucketFast", "StringToHashBucketStrong", "StringToHashBucket")
def hash_bucket(b: OpBuilder, op: Op, x: Value) -> Value:
    """Integers that were written as text just to be hashed are read directly, which needs no extensions."""
    writer = b.maker(op.inputs[0], "AsString")
    numbers = b.values[writer.inputs[0]] if writer and writer.attr("width") == -1 else None
    if writer and numbers and numbers.elem.is_integer() and numbers.elem != ir.DataType.UINT64:
        b.absorb(writer)
        x = numbers
    if op.attr("num_buckets") == 1:
        return b.full(shape_of(b, x), 0, ir.DataType.INT64)
    texts = text_bytes.of_texts(b, flat(b, x)) if x.elem == STRING else text_bytes.of_integers(b, flat(b, b.cast(x)))
    if op.type == "StringToHashBucketFast":
        hashes = fingerprint(b, texts)
    elif op.type == "StringToHashBucketStrong":
        hashes = _sip_hash(b, texts, op.attr("key"))
    else:
        hashes = _murmur_hash(b, texts)
    return shaped_like(b, (hashes % op.attr("num_buckets")).value, x)


def _whole_words_and_rest(b: OpBuilder, start: Reader, texts: Bytes) -> tuple[Value, Word]:
    """How many words of 8 bytes each text has, and the bytes that are left over, as one more."""
    counts = b.Div(texts.lengths, 8)
    mask = b.Gather(b.const([256**size - 1 for size in range(8)]), b.Mod(texts.lengths, 8))
    return counts, start.moved(b.Mul(counts, 8)).read() & Word(b, mask)


def _murmur_hash(b: OpBuilder, texts: Bytes) -> Word:
    """MurmurHash64A."""

    def step(block: Reader, state: list[Word]) -> list[Word]:
        return [_murmur_absorbed(state[0], block.read())]

    start = Reader.at_starts(b, texts)
    counts, rest = _whole_words_and_rest(b, start, texts)
    (state,) = over_blocks(start, counts, 8, [(Word(b, texts.lengths) * _MURMUR_FACTOR) ^ _MURMUR_SEED], step)
    state = ((state ^ rest) * _MURMUR_FACTOR).unless(b.Equal(b.Mod(texts.lengths, 8), 0), state)
    return _murmur_finished(state)


def _murmur_absorbed(state: Word, word: Word) -> Word:
    return (state ^ ((word * _MURMUR_FACTOR).shift_mixed() * _MURMUR_FACTOR)) * _MURMUR_FACTOR


def _murmur_finished(state: Word) -> Word:
    return (state.shift_mixed() * _MURMUR_FACTOR).shift_mixed()


def _sip_hash(b: OpBuilder, texts: Bytes, key: list[int]) -> Word:
    """SipHash-2-4."""
    start, size = Reader.at_starts(b, texts), Word(b, texts.lengths)
    counts, rest = _whole_words_and_rest(b, start, texts)
    state = [size.filled(int.from_bytes(_SIP_STATE[8 * i : 8 * i + 8], "big") ^ key[i % 2]) for i in range(4)]
    state = over_blocks(start, counts, 8, state, lambda block, words: _sip_absorbed(words, block.read()))
    v0, v1, v2, v3 = _sip_absorbed(state, rest + (size << 56))
    v0, v1, v2, v3 = _sip_rounds([v0, v1, v2 ^ 0xFF, v3], 4)
    return v0 ^ v1 ^ v2 ^ v3


def _sip_absorbed(state: list[Word], word: Word) -> list[Word]:
    v0, *others = _sip_rounds([*state[:3], state[3] ^ word], 2)
    return [v0 ^ word, *others]


def _sip_rounds(state: list[Word], count: int) -> list[Word]:
    v0, v1, v2, v3 = state
    for first, second in [(13, 16), (17, 21)] * count:
        v0, v2 = v0 + v1, v2 + v3
        v0, v1, v2, v3 = v2, v1.rotated(64 - first) ^ v0, v0.rotated(32), v3.rotated(64 - second) ^ v2
    return [v0, v1, v2, v3]


@lowers("SparseCross", "SparseCrossV2")
def cross(b: OpBuilder, op: Op, *inputs: Value) -> list[Value]:
    """Each row has one value for each choice of a value from every feature. The last feature changes fastest."""
    separator = "_X_"
    if op.type == "SparseCrossV2":
        inputs, separator = inputs[:-1], known_text(inputs[-1], "separator")
    features = _features(b, inputs, op.attr("N"))
    extents = [starts_and_lengths(b, feature.splits) for feature in features]
    counts = extents[0][1]
    for _, lengths in extents[1:]:
        counts = b.Mul(counts, lengths)
    row, number = places(b, counts)
    chosen: list[Value] = []
    for feature, (starts, lengths) in reversed(list(zip(features, extents, strict=True))):
        choices = b.Gather(lengths, row)
        chosen.insert(0, b.Gather(feature.values, b.Add(b.Gather(starts, row), b.Mod(number, choices))))
        number = b.Div(number, choices)

    indices, shape = sparse_parts(b, counts)
    if not op.attr("hashed_output"):
        return [indices, joined(b, [b.cast(each, STRING) for each in chosen], separator), shape]
    hashes = Word(b, row).filled(op.attr("hash_key"))
    for each in chosen:
        word = fingerprint(b, text_bytes.of_texts(b, each)) if each.elem == STRING else Word(b, each)
        hashes = _murmur_finished(_murmur_absorbed(hashes ^ _MURMUR_FACTOR, word))  # TensorFlow's FingerprintCat64
    return [indices, (hashes % (op.attr("num_buckets") or END)).value, shape]


def _features(b: OpBuilder, inputs: tuple[Value, ...], sparse_count: int) -> list[Ragged]:
    """The op reads the indices of all sparse features, then their values, their shapes, and the dense features."""
    features = []
    for index in range(sparse_count):
        indices, values, shape = inputs[index : 3 * sparse_count : sparse_count]
        features.append(Ragged(values, splits_of(b, counts_of(b, b.Gather(indices, 0, axis=1), b.Gather(shape, 0)))))
    for table in inputs[3 * sparse_count :]:
        splits = b.Mul(b.range(b.Add(length(b, table, 0), 1)), length(b, table, 1))
        features.append(Ragged(flat(b, table), splits))
    return features
