"""Ops that look at or change each text by itself."""

from typing import Any

import numpy as np
import onnx_ir as ir

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Unsupported, Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.dtypes import onnx_type
from tb_onnx_names.to_onnx.lowering.ops import text_nodes
from tb_onnx_names.to_onnx.lowering.ops.pieces import flat, known, shape_of
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import starts_and_lengths
from tb_onnx_names.to_onnx.lowering.ops.text_nodes import TEXT_OPSET, decoded, replaced, shaped_like, text
from tb_onnx_names.to_onnx.lowering.ops.text_patterns import literal, portable
from tb_onnx_names.to_onnx.lowering.registry import lowers, lowers_for

WHITE_SPACE = " \t\n\v\f\r"
"""All that TensorFlow takes for white space. A no-break space is none."""


def known_text(value: Value, what: str) -> str:
    return decoded(known(value, what), what)[0]


@lowers_for("string", "Equal", "NotEqual")
def same_text(b: OpBuilder, op: Op, x: Value, y: Value) -> Any:
    """Beside a constant, the other side is looked up among its texts."""
    if x.array is not None:  # A constant goes second.
        x, y = y, x
    if y.array is not None:
        texts, numbers = np.unique(y.array, return_inverse=True)
        keys = decoded(texts, "constant")
        found = b.LabelEncoder(x, keys_strings=keys, values_int64s=list(range(len(keys))), default_int64=-1)
        equal = b.Equal(found, numbers.reshape(y.array.shape).astype(np.int64))
    else:
        equal = text_nodes.are_equal(b, x, y)
    return equal if op.type == "Equal" else b.Not(equal)


@lowers("AsString")
def as_text(b: OpBuilder, op: Op, x: Value) -> Value:
    if x.elem.is_floating_point() or op.attr("width") != -1:
        raise Unsupported("ONNX writes floats and padded numbers unlike TensorFlow. Format them outside the model")
    if x.elem == ir.DataType.BOOL:
        return b.Gather(text(b, ["false", "true"]), b.cast(x))
    return b.cast(x, ir.DataType.STRING)


@lowers("StaticRegexReplace", "RegexReplace")
def replace_matches(b: OpBuilder, op: Op, x: Value, *settings: Value) -> Value:
    pattern = known_text(settings[0], "pattern") if settings else op.attr("pattern")
    rewrite = known_text(settings[1], "rewrite") if settings else op.attr("rewrite")
    return replaced(b, x, portable(pattern), rewrite, op.attr("replace_global"))


@lowers("StaticRegexFullMatch", "RegexFullMatch")
def matches(b: OpBuilder, op: Op, x: Value, given: Value | None = None) -> Value:
    """The extensions can only replace, so there a text that matches is made longer."""
    pattern = portable(known_text(given, "pattern") if given else op.attr("pattern"))
    if b.opset >= TEXT_OPSET:
        return b.RegexFullMatch(x, pattern=pattern)
    marked = replaced(b, x, rf"\A(?:{pattern})\z", r"\0+", everywhere=False)
    return b.Greater(text_nodes.character_counts(b, marked), text_nodes.character_counts(b, x))


@lowers("StringStrip")
def strip(b: OpBuilder, op: Op, x: Value) -> Value:
    spaces = f"[{literal(WHITE_SPACE)}]+"
    return replaced(b, x, f"^{spaces}|{spaces}$", "")


@lowers("StringLength")
def text_length(b: OpBuilder, op: Op, x: Value) -> Value:
    return text_nodes.character_counts(b, replaced(b, x, r"\C", "x") if op.attr("unit") == "BYTE" else x)


@lowers("Substr")
def substring(b: OpBuilder, op: Op, x: Value, position: Value, count: Value) -> Value:
    """A negative position counts from the end. A negative count takes the rest in bytes, and nothing in characters."""
    if position.dims != ():
        x = b.Expand(x, shape_of(b, position))
    position, count = (flat(b, b.Expand(b.cast(each), shape_of(b, x))) for each in (position, count))
    split = text_nodes.split_into_bytes if op.attr("unit") == "BYTE" else text_nodes.split_into_characters
    units, splits = split(b, flat(b, x))
    starts, lengths = starts_and_lengths(b, splits)
    position = b.Where(b.Less(position, 0), b.Max(b.Add(position, lengths), 0), position)
    left = b.Sub(lengths, position)
    count = b.Where(b.Less(count, 0), left if op.attr("unit") == "BYTE" else 0, b.Min(count, left))
    return shaped_like(b, text_nodes.joined_runs(b, units, b.Add(starts, position), count, ""), x)


@lowers("StringToNumber")
def parse(b: OpBuilder, op: Op, x: Value) -> Value:
    return b.cast(x, onnx_type(op.attr("out_type")))
