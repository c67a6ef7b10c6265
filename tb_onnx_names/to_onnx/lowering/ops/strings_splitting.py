"""Ops that split texts into words, characters or code points."""

from collections.abc import Sequence
from typing import Any

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops import text_nodes
from tb_onnx_names.to_onnx.lowering.ops.pieces import flat, length, operand
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import (
    Ragged,
    filtered,
    places,
    sparse_parts,
    splits_of,
    starts_and_lengths,
    where,
)
from tb_onnx_names.to_onnx.lowering.ops.strings import WHITE_SPACE, known_text
from tb_onnx_names.to_onnx.lowering.ops.text_bytes import byte_values
from tb_onnx_names.to_onnx.lowering.ops.text_nodes import TEXT_OPSET, is_among, text
from tb_onnx_names.to_onnx.lowering.ops.text_patterns import literal
from tb_onnx_names.to_onnx.lowering.registry import lowers


@lowers("StringSplitV2")
def split(b: OpBuilder, op: Op, x: Value, given: Value) -> Any:
    """Like Python's `str.split`, where no separator means runs of white space."""
    separator, most = known_text(given, "separator"), op.attr("maxsplit")
    if most == 0:  # Each text stays whole, with its white space.
        return _as_sparse(b, Ragged(x, b.range(b.Add(length(b, x, 0), 1))), x)
    if not separator and most > 0:
        raise Unsupported("it has a maxsplit but no separator. Give it a separator")
    rows = _split(b, x, [separator] if separator else list(WHITE_SPACE), skip_empty=not separator)
    return _as_sparse(b, _rejoined(b, rows, separator, most) if most > 0 else rows, x)


@lowers("StringSplit")
def split_at_any(b: OpBuilder, op: Op, x: Value, given: Value) -> Any:
    """Each byte of the delimiter splits, and none at all gives single bytes. An empty text has no pieces."""
    delimiters = known_text(given, "delimiter")
    if not delimiters.isascii():
        raise Unsupported("its delimiter is not ASCII, so it would cut characters apart. Use tf.strings.split")
    if not delimiters:
        return _as_sparse(b, text_nodes.split_into_bytes(b, x), x)
    rows = _split(b, x, sorted(set(delimiters)), op.attr("skip_empty"))
    if not op.attr("skip_empty"):
        row, _ = places(b, starts_and_lengths(b, rows.splits)[1])
        rows = filtered(b, rows, b.Gather(b.Not(is_among(b, x, [""])), row))
    return _as_sparse(b, rows, x)


def _as_sparse(b: OpBuilder, rows: Ragged, x: Value) -> list[Value]:
    indices, shape = sparse_parts(b, starts_and_lengths(b, rows.splits)[1])
    return [indices, rows.values, b.Concat(b.size(x, 0), b.Gather(shape, [1]), axis=0)]


def _split(b: OpBuilder, x: Value, delimiters: Sequence[str], skip_empty: bool) -> Ragged:
    if b.opset < TEXT_OPSET:
        pattern = "|".join(map(literal, delimiters))
        rows = text_nodes.split_by_pattern(b, x, pattern, keep_matches=not skip_empty)
        return rows if skip_empty else _between(b, rows, is_among(b, rows.values, delimiters))
    # The standard node takes one delimiter. With none, ONNX Runtime splits at spaces but not at tabs.
    rows = _split_at(b, x, delimiters[0])
    for delimiter in delimiters[1:]:
        finer = _split_at(b, rows.values, delimiter)
        rows = Ragged(finer.values, b.Gather(finer.splits, rows.splits))
    return filtered(b, rows, b.Not(is_among(b, rows.values, [""]))) if skip_empty else rows


def _split_at(b: OpBuilder, x: Value, delimiter: str) -> Ragged:
    """With the standard node. It gives a padded table, and no piece for an empty text, which should have one."""
    table, counts = b.node("StringSplit", [x], {"delimiter": delimiter}, 2)
    counts = b.Max(counts, 1)
    spare_column = b.Expand(text(b, ""), b.Concat(b.size(x, 0), [1], axis=0))
    indices, _ = sparse_parts(b, counts)
    return Ragged(b.GatherND(b.Concat(table, spare_column, axis=1), indices), splits_of(b, counts))


def _between(b: OpBuilder, rows: Ragged, is_delimiter: Value) -> Ragged:
    """From rows of delimiters and pieces that are not empty, to all pieces: one more in a row than its delimiters."""
    delimiters_before = splits_of(b, is_delimiter)
    splits = b.Add(b.Gather(delimiters_before, rows.splits), b.range(length(b, rows.splits, 0)))
    row, _ = places(b, starts_and_lengths(b, rows.splits)[1])
    pieces = where(b, b.Not(is_delimiter))
    targets = b.Add(b.Gather(delimiters_before, pieces), b.Gather(row, pieces))
    empty = b.Expand(text(b, ""), b.Gather(splits, [-1]))
    return Ragged(b.ScatterElements(empty, targets, b.Gather(rows.values, pieces)), splits)


def _rejoined(b: OpBuilder, rows: Ragged, separator: str, most: int) -> Ragged:
    """With all pieces after the first `most` of a row joined again."""
    starts, lengths = starts_and_lengths(b, rows.splits)
    counts = b.Min(lengths, most + 1)
    row, column = places(b, counts)
    run_lengths = b.Where(b.Equal(column, most), b.Sub(b.Gather(lengths, row), most), 1)
    values = text_nodes.joined_runs(b, rows.values, b.Add(b.Gather(starts, row), column), run_lengths, separator)
    return Ragged(values, splits_of(b, counts))


@lowers("UnicodeDecode", "UnicodeDecodeWithOffsets")
def decode(b: OpBuilder, op: Op, x: Value) -> Any:
    """A character's first byte says how many follow, and each of those adds six bits."""
    _check_plain_utf8(op)
    data, splits = byte_values(b, flat(b, x))
    is_first = b.Not(b.Equal(b.Div(data, 64), 2))
    firsts = where(b, is_first)
    padded = b.Concat(data, [0, 0, 0], axis=0)
    codes = first = b.Gather(data, firsts)
    for index, (least_first, marker) in enumerate([(0xC0, 0xC0), (0xE0, 0x20 << 6), (0xF0, 0x10 << 12)], 1):
        longer = b.Add(b.Mul(b.Sub(codes, marker), 64), b.Sub(b.Gather(padded, b.Add(firsts, index)), 0x80))
        codes = b.Where(b.Less(first, least_first), codes, longer)
    _, offsets = places(b, starts_and_lengths(b, splits)[1])
    return [b.Gather(splits_of(b, is_first), splits), codes, b.Gather(offsets, firsts)]


@lowers("UnicodeEncode")
def encode(b: OpBuilder, op: Op, codes: Value, splits: Value) -> Value:
    """`tf.strings.unicode_split` decodes a text, and then encodes each code point by itself."""
    source = op.inputs[0]
    while step := b.maker(source, "Reshape", "ExpandDims"):
        source = step.inputs[0]
    decoder = b.maker(source, "UnicodeDecode", "UnicodeDecodeWithOffsets")
    if decoder is None or b.values[source] is not b.values[decoder.outputs[1].name]:
        raise Unsupported("ONNX cannot make text from code points. Look them up in a StringLookup with invert=True")
    _check_plain_utf8(op)
    _check_plain_utf8(decoder)
    b.absorb(decoder)
    characters, _ = text_nodes.split_into_characters(b, flat(b, b.values[decoder.inputs[0]]))
    if _counts_up(b, op.inputs[1]):
        return characters
    return text_nodes.joined_runs(b, characters, *starts_and_lengths(b, splits), "")


def _counts_up(b: OpBuilder, splits: str) -> bool:
    """Whether they are 0, 1, 2 and so on, as TensorFlow computes them for rows of one value."""
    product = b.maker(splits, "Mul")
    numbers = product and b.maker(product.inputs[0], "Range")
    if not product or not numbers:
        return False
    return [operand(b, numbers, 0).scalar, operand(b, numbers, 2).scalar, operand(b, product, 1).scalar] == [0, 1, 1]


def _check_plain_utf8(op: Op) -> None:
    encoding = op.attr("input_encoding") or op.attr("output_encoding")
    if encoding.upper().replace("-", "") != "UTF8":
        raise Unsupported(f"its encoding is {encoding}, and ONNX's texts are UTF-8. Use UTF-8")
    if op.attr("replace_control_characters"):
        raise Unsupported("it replaces control characters. Do that with tf.strings.regex_replace")
