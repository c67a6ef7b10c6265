"""Lower and upper case. TensorFlow changes only the letters of ASCII, unless it is given an encoding."""

from collections.abc import Sequence
from functools import cache

import tensorflow as tf

from tb_onnx_names.program import tf_private
from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops import text_nodes
from tb_onnx_names.to_onnx.lowering.ops.pieces import flat
from tb_onnx_names.to_onnx.lowering.ops.ragged_rows import starts_and_lengths
from tb_onnx_names.to_onnx.lowering.ops.text_nodes import shaped_like, text
from tb_onnx_names.to_onnx.lowering.ops.text_patterns import class_of, code_points
from tb_onnx_names.to_onnx.lowering.registry import lowers

_CODE_POINTS = (0x20000, range(0xE0000, 0xE01F0))
"""Those that case concerns: all of the first two planes, and the tags and variation selectors."""


@lowers("StringLower", "StringUpper")
def change_case(b: OpBuilder, op: Op, x: Value) -> Value:
    lower = op.type == "StringLower"
    change = _in_unicode if op.attr("encoding") else _in_ascii
    return shaped_like(b, change(b, flat(b, x), lower), x)


def _in_ascii(b: OpBuilder, vector: Value, lower: bool) -> Value:
    """Every machine has the locale C, which knows ASCII alone. The node fails with no text, so it gets a spare one."""
    action = "LOWER" if lower else "UPPER"
    padded = b.Concat(vector, text(b, [""]), axis=0)
    changed = b.StringNormalizer(padded, case_change_action=action, is_case_sensitive=1, locale="C")
    return b.Slice(changed, [0], [-1])


def _in_unicode(b: OpBuilder, vector: Value, lower: bool) -> Value:
    """Character by character, from a table that TensorFlow itself fills. 'ß' becomes 'SS' there."""
    if lower:
        vector = text_nodes.replaced(b, vector, _final_sigma(), r"\1ς\2")
    characters, splits = text_nodes.split_into_characters(b, vector)
    table = _changes(lower)
    found = b.LabelEncoder(characters, keys_strings=list(table), values_strings=list(table.values()), default_string="")
    changed = b.Where(text_nodes.is_among(b, found, [""]), characters, found)
    return text_nodes.joined_runs(b, changed, *starts_and_lengths(b, splits), "")


@cache
def _changes(lower: bool) -> dict[str, str]:
    characters = _characters()
    return {old: new for old, new in zip(characters, _changed(characters, lower), strict=True) if old != new}


@cache
def _final_sigma() -> str:
    """The pattern of a Σ that ends a word, which is the one letter whose lower case depends on its neighbours.

    Unicode's rule has letters with a case, and marks that it passes over. TensorFlow shows which are which.
    """
    characters = _characters()
    alone = _changed([f"{each}Σ" for each in characters], lower=True)
    after_a_letter = _changed([f"A{each}Σ" for each in characters], lower=True)
    letters, marks = [], []
    for character, first, second in zip(characters, alone, after_a_letter, strict=True):
        if first.endswith("ς"):
            letters.append(ord(character))
        elif second.endswith("ς"):
            marks.append(ord(character))
    letter, mark = class_of(letters), class_of(marks)
    return f"([{letter}][{mark}]*)Σ([{mark}]*(?:$|[^{letter}{mark}]))"


def _characters() -> list[str]:
    return list(map(chr, [*code_points(_CODE_POINTS[0]).tolist(), *_CODE_POINTS[1]]))


def _changed(texts: Sequence[str], lower: bool) -> list[str]:
    with tf_private.eager_mode():
        changed = (tf.strings.lower if lower else tf.strings.upper)(texts, "utf-8")
        return [each.decode() for each in changed.numpy()]
