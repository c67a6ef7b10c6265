"""The few things that nodes can do with text. TensorFlow's string ops are put together from these.

Each takes standard nodes where the opset has them, and else those of onnxruntime-extensions.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from tb_onnx_names.to_onnx.ir.builder import Builder
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.ops.pieces import flat, length, reshaped, shape_of
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import Ragged, longest

STRING, INT64 = ir.DataType.STRING, ir.DataType.INT64
TEXT_OPSET = 20
"""From here on, ONNX has StringSplit, StringConcat and RegexFullMatch."""


def text(b: Builder, value: str | Sequence[str]) -> Value:
    """A constant. It holds bytes, as TensorFlow's do."""
    return b.const(np.array(value.encode() if isinstance(value, str) else [each.encode() for each in value], object))


def decoded(texts: np.ndarray, what: str) -> list[str]:
    """For an attribute. TensorFlow's texts may be any bytes."""
    try:
        return [each.decode() for each in texts.ravel().tolist()]
    except UnicodeDecodeError as error:
        raise Unsupported(f"its {what} has {error.object[:20]!r}, which is not UTF-8. ONNX takes only UTF-8") from error


def shaped_like(b: Builder, vector: Value, x: Value) -> Value:
    result = reshaped(b, vector, shape_of(b, x))
    result.dims = x.dims
    return result


def is_among(b: Builder, x: Value, texts: Sequence[str]) -> Value:
    found = b.LabelEncoder(x, keys_strings=list(texts), values_int64s=[1] * len(texts), default_int64=0)
    return b.cast(found, ir.DataType.BOOL)


def numbered(b: Builder, first: Value, second: Value) -> tuple[Value, Value]:
    """Numbers the texts of two vectors in the order in which they first occur, so that equal texts get one number."""
    numbers = b.node("Unique", [b.Concat(first, second, axis=0)], {"sorted": 0}, 3)[2]
    return b.Slice(numbers, [0], b.size(first, 0)), b.Slice(numbers, b.size(first, 0), b.Shape(numbers))


def are_equal(b: Builder, x: Value, y: Value) -> Value:
    """Equal takes no texts before opset 19, so there the texts are numbered, and their numbers are compared."""
    if b.opset >= 19:
        return b.Equal(x, y)
    left, right = numbered(b, flat(b, x), flat(b, y))
    return b.Equal(shaped_like(b, left, x), shaped_like(b, right, y))


def replaced(b: Builder, x: Value, pattern: str, rewrite: str, everywhere: bool = True) -> Value:
    """Both are in the syntax of RE2. The kernel refuses an empty pattern."""
    attributes = [] if everywhere else [ir.AttrInt64("global_replace", 0)]
    inputs = [x, text(b, [pattern or "(?:)"]), text(b, [rewrite])]
    return b.add("StringRegexReplace", inputs, attributes, [Value(STRING, x.dims)])[0]


def character_counts(b: Builder, x: Value) -> Value:
    return b.add("StringLength", [x], [], [Value(INT64, x.dims)])[0]


def split_by_pattern(b: Builder, vector: Value, pattern: str, keep_matches: bool) -> Ragged:
    """The pieces between the matches, none of them empty, and if wanted the matches too."""
    count = vector.known_dims[0]
    splits = Value(INT64, (None if count is None else count + 1,))
    outputs = [Value(STRING, (None,)), Value(INT64, (None,)), Value(INT64, (None,)), splits]
    inputs = [vector, text(b, [f"({pattern})"]), text(b, [r"\C*" if keep_matches else ""])]
    return Ragged(b.add("StringRegexSplitWithOffsets", inputs, [], outputs)[0], splits)


def split_into_characters(b: Builder, vector: Value) -> Ragged:
    return split_by_pattern(b, vector, "(?s:.)", keep_matches=True)


def split_into_bytes(b: Builder, vector: Value) -> Ragged:
    return split_by_pattern(b, vector, r"\C", keep_matches=True)


def joined(b: Builder, parts: Sequence[Value], separator: str) -> Value:
    """Element by element, with broadcasting."""
    pieces = [parts[0]]
    for part in parts[1:]:
        pieces += [text(b, separator), part] if separator else [part]
    whole = pieces[0]
    if b.opset >= TEXT_OPSET or len(pieces) == 1:
        for piece in pieces[1:]:
            whole = b.StringConcat(whole, piece)
        return whole
    for piece in pieces[1:]:
        whole = whole if piece.dims == () else b.Expand(whole, shape_of(b, piece))
    columns = [b.Unsqueeze(flat(b, b.Expand(piece, shape_of(b, whole))), [1]) for piece in pieces]
    return shaped_like(b, _concatenated(b, b.Concat(*columns, axis=1)), whole)


def joined_runs(b: Builder, vector: Value, starts: Value, lengths: Value, separator: str) -> Value:
    """One text for each run of `lengths` elements from `starts` on. The runs are padded to a table with empty texts."""
    if separator:  # It stands in every other column. The picks -2 and -1 are the separator and the empty text.
        lengths = b.Sub(b.Mul(lengths, 2), 1)
    columns = b.range(b.Max(longest(b, lengths), 1))
    starts, lengths = b.Unsqueeze(starts, [1]), b.Unsqueeze(lengths, [1])
    if separator:
        picks = b.Where(b.Equal(b.Mod(columns, 2), 1), -2, b.Add(starts, b.Div(columns, 2)))
    else:
        picks = b.Add(starts, columns)
    choices = b.Concat(vector, text(b, [separator, ""]), axis=0)
    return _concatenated(b, b.Gather(choices, b.Where(b.Less(columns, lengths), picks, -1)))


def _concatenated(b: Builder, table: Value) -> Value:
    """Each row of a table that has at least one column, as one text."""
    if b.opset >= TEXT_OPSET:
        so_far = Value(STRING, table.known_dims[:1])
        inner, turn, going = b.loop_body(so_far)
        body = inner.finish([going, inner.StringConcat(so_far, inner.Gather(table, inner.Add(turn, 1), axis=1))])
        return b.loop(b.Sub(length(b, table, 1), 1), b.const(np.True_), [b.Gather(table, 0, axis=1)], body)[0]
    spare_row = b.Expand(text(b, ""), b.Concat([1], b.size(table, 1), axis=0))  # With no row, the kernel crashes.
    inputs = [b.Concat(table, spare_row, axis=0), text(b, [""]), b.const([1])]
    (rows,) = b.add("StringJoin", inputs, [], [Value(STRING, (None,))])
    return b.Slice(rows, [0], [-1])
