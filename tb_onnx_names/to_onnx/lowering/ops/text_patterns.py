"""Regular expressions. TensorFlow, ONNX Runtime and its extensions all use RE2, but in releases that are years apart.

The older ones know fewer of Unicode's characters: `\\pL` lacks some 5,000 letters. And where they cannot parse a
pattern, they replace nothing and raise no error.
"""

import re
from collections.abc import Iterable
from functools import cache

import numpy as np
import tensorflow as tf

from tb_onnx_names.program import tf_private
from tb_onnx_names.to_onnx.ir.draft import Unsupported

_TOKEN = re.compile(
    r"""(?P<quoted>\\Q.*?(?:\\E|\Z)) | (?P<property>\\[pP](?:\{[^}]*\}|.)) | \\. | \[:\^?[a-z]+:\]
    | (?P<opening>\[\^?\]?) | \(\?< | .""",
    re.VERBOSE | re.DOTALL,
)
_SURROGATES = range(0xD800, 0xE000)


def portable(pattern: str) -> str:
    """A pattern that means in any release of RE2 what this one means in TensorFlow's.

    Each Unicode class is spelled out, a `\\Q` is closed, and a named group takes the older syntax. The character NUL
    is escaped, since the extensions would end the pattern there.
    """
    _without(pattern, "")  # This refuses a pattern that TensorFlow cannot parse.
    parts, position, in_class = [], 0, False
    while token := _TOKEN.match(pattern, position):
        part = token[0]
        if token["opening"] and in_class:
            part = "["
        position += len(part)
        if token["property"]:
            part = _members(part) if in_class else f"[{_members(part)}]"
        elif part in ("\0", "\\\0"):
            part = _escaped(0)
        elif in_class:
            in_class = part != "]"
        elif token["opening"]:
            in_class = True
        elif token["quoted"]:
            part = part.removesuffix(r"\E").replace("\0", rf"\E{_escaped(0)}\Q") + r"\E"
        elif part == "(?<":
            part = "(?P<"
        parts.append(part)
    return "".join(parts)


def literal(text: str) -> str:
    """The pattern that matches just this text. It may stand in a class too."""
    return "".join(each if each.isalnum() else _escaped(ord(each)) for each in text)


def class_of(code_points: Iterable[int]) -> str:
    """What stands between the brackets of a class of these characters, which are given in order."""
    codes = np.fromiter(code_points, np.int64)
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    return "".join(_escaped(run[0]) if len(run) == 1 else f"{_escaped(run[0])}-{_escaped(run[-1])}" for run in runs)


def code_points(limit: int = 0x110000) -> np.ndarray:
    """Those below `limit` that a text can hold, but for NUL."""
    return np.concatenate([np.arange(1, _SURROGATES.start), np.arange(_SURROGATES.stop, limit)])


def _escaped(code_point: int) -> str:
    return f"\\x{{{code_point:x}}}"


@cache
def _members(unicode_class: str) -> str:
    """The ranges of characters that TensorFlow takes a class such as `\\pL` for."""
    everything = "\0" + code_points().astype("<u4").tobytes().decode("utf-32-le")
    members = _without(f"[^{unicode_class}]+", everything)
    return class_of(np.frombuffer(members.encode("utf-32-le"), "<u4")) if members else unicode_class


def _without(pattern: str, text: str) -> str:
    """The text, after TensorFlow has removed every match."""
    try:
        with tf_private.eager_mode():
            return tf.strings.regex_replace(text, pattern, "").numpy().decode()
    except tf.errors.InvalidArgumentError as error:
        raise Unsupported(f"TensorFlow itself cannot parse its pattern {pattern!r}") from error
