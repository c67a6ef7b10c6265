"""The options of an export, which mean the same in the API, the command and the tab."""

import math
import numbers
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from tb_onnx_names.errors import ExportError, listed

DEFAULT_OPSET = 18
OLDEST_OPSET = 13
NEWEST_OPSET = 28
"""The newest that the tests cover and the tab offers. An export takes any that the installed ONNX Runtime runs."""

Dim = int | str | None
"""A size, the name of a free dimension, or None for a free dimension with no name."""

Precision = Literal["float16", "int8"]
DEFAULT_MAX_ERROR: dict[Precision, float] = {"float16": 0.01, "int8": 0.03}

Stage = Literal["load", "convert", "optimize", "write", "verify", "calibrate", "rank", "search"]
"""The last three are those of a precision. It ranks the scopes only if its first file misses the budget."""


class Step(str):
    """The name of a long stage, which also tells how far that stage is. `total` is the most steps that it may take."""

    done: int
    total: int

    @classmethod
    def of(cls, stage: Stage, done: int, total: int) -> "Step":
        step = cls(stage)
        step.done, step.total = done, total
        return step


Progress = Callable[[Stage | Step], None]
"""Called as each stage begins, and before each step of a long one. What it raises ends the export."""


@dataclass(frozen=True)
class InputSpec:
    """One entry of `input_signature`, without TensorFlow's types. None leaves the model's own."""

    name: str | None
    shape: tuple[Dim, ...] | None
    dtype: str | None = None

    @classmethod
    def parse(cls, text: str) -> "InputSpec":
        """Reads `NAME=DIMS[:DTYPE]`, such as `image=batch,224,224,3`. `?`, `-1` and `None` are free dimensions.

        `NAME:DTYPE`, such as `image:uint8`, gives only the type.
        """
        if only_type := re.fullmatch(r"\s*([^=]+?)\s*:\s*([a-z]+\d*)\s*", text):
            return cls(only_type[1], None, only_type[2])
        name, equals, rest = text.rpartition("=")
        if not equals or not name.strip():
            raise ExportError(f"'{text}' is not a shape. Write NAME=DIMS, such as image=batch,224,224,3.")
        dims, _, dtype = rest.partition(":")
        return cls(name.strip(), parse_dims(dims, name), dtype.strip() or None)


def parse_dims(text: str, input_name: str) -> tuple[Dim, ...]:
    """Reads a shape as users type or paste it: `batch,224,224,3`, `(None, 224, 224, 3)` or `1 × 224 × 224 × 3`."""
    bare = unicodedata.normalize("NFKC", text).strip().strip("()[]").strip().removesuffix(",").strip()
    words = re.split(r"\s*[,×]\s*|\s+", bare) if bare else []
    return tuple(_dim(word, input_name) for word in words)


@dataclass(frozen=True)
class Options:
    """See docs/options.md for what each one does."""

    weights: str | None = None
    untrained: bool = False
    averaged: bool | None = None
    """Whether to take the moving averages that a checkpoint holds beside its weights. None leaves it open."""
    signature: str | None = None
    input_signature: tuple[Any, ...] = ()
    """One `InputSpec` to an input, or a dict or list of them where a live model's argument is one."""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    channels_first: tuple[str, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    extensions: bool = False
    precision: Precision | None = None
    max_error: float | None = None
    """What a precision may cost: the norm of an output's error over its norm. None is the precision's own default."""
    keep_float: tuple[str, ...] = ()
    profile: bool = False
    opset: int = DEFAULT_OPSET
    optimize: bool = True
    verify: bool = True
    sample: Any = None
    """The path of an `.npz` file, a dict of arrays by input name, a list of arrays, one array, or a dataset."""
    custom_objects: Mapping[str, Any] = field(default_factory=dict)
    imports: tuple[str, ...] = ()
    """Modules, by name or by the path of a `.py` file, whose classes and functions count as `custom_objects`."""
    trust_code: bool = False

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Checks and normalizes options as a user writes them. None stands for the default."""
        known = [option.name for option in fields(cls)]
        if unknown := [name for name in given if name not in known]:
            raise ExportError(f"There is no option {listed(unknown)}. The options are {listed(known, len(known))}.")
        given = {name: value for name, value in given.items() if value is not None}
        for name, normalize in _NORMALIZERS.items():
            if name in given:
                try:
                    given[name] = normalize(given[name])
                except _Unfit as remedy:
                    raise ExportError(f"The option '{name}' cannot be {given[name]!r}. {remedy}") from None
        options = cls(**given)
        if options.untrained and options.weights:
            raise ExportError("'untrained' and 'weights' exclude each other. Give one of them.")
        return options

    def check_for_export(self) -> None:
        """A comparison takes `max_error` by itself. In an export it would have no effect."""
        for name in "max_error", "keep_float":
            if getattr(self, name) and not self.precision:
                raise ExportError(f"'{name}' needs a precision. Choose float16 or int8 with --precision.")


def check_path(given: object, doing: str) -> None:
    """For a file that is given beside the options. `doing` completes "The file to"."""
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        what = repr(given) if isinstance(given, str | int | None) else f"a {type(given).__name__}"
        raise ExportError(f"The file to {doing} cannot be {what}. Give its path, such as 'model.onnx'.")


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise ExportError(f"'progress' cannot be {progress!r}. Give a function, which is called with each stage.")


class _Unfit(Exception):
    """An option's value is of no use. The message is the remedy."""


def _dim(dim: object, input_name: str) -> Dim:
    text = str(dim).strip()
    if text in ("?", "-1", "None"):
        return None
    if text.isdecimal() and len(text) < 19 and int(text) > 0:
        return int(text)
    if not text.isidentifier():
        raise ExportError(f"'{text}' in the shape of '{input_name}' is no dimension. Give a size, a name, or ?.")
    return text


def _spec(value: Any, key: str | None = None) -> Any:
    """An `InputSpec`, or a dict or list of them. `key` is what a dict called the value."""
    if isinstance(value, InputSpec):
        return value
    if isinstance(value, str):
        return InputSpec.parse(f"{key}={value}" if key else value)
    if isinstance(value, Mapping):
        return {name: _spec(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        if key and all(item is None or isinstance(item, int | str) for item in value):
            return InputSpec(key, tuple(_dim(dim, key) for dim in value))
        return [_spec(item) for item in value]
    if not isinstance(getattr(value, "shape", None), Iterable) or not hasattr(value, "dtype"):
        raise _Unfit("Give tf.TensorSpecs, or strings such as 'image=batch,224,224,3'.")
    shape = None if getattr(value.shape, "rank", 0) is None else tuple(value.shape)
    return InputSpec(getattr(value, "name", None) or key, shape, getattr(value.dtype, "name", value.dtype))


def _signature(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Mapping):
        return tuple(_spec(value).values())
    return tuple(_spec(value)) if isinstance(value, list | tuple) else (_spec(value),)


def _text(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise _Unfit("A name must be a string that is not empty.")
    return value


def _checkpoint(value: object) -> str:
    """An empty one, as from a shell variable that was never set, must not stand for the newest."""
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path:
        raise _Unfit("Give the path of a checkpoint.")
    return path


def _one_or_many(value: object) -> Iterable[object]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _names(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_text, _one_or_many(value))))


def _modules(value: object) -> tuple[str, ...]:
    return _names([os.fspath(each) if isinstance(each, os.PathLike) else each for each in _one_or_many(value)])


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise _Unfit("Give True or False.")
    return value


def _opset(value: object) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < OLDEST_OPSET:
        raise _Unfit(f"Give a whole number, {OLDEST_OPSET} or higher.")
    return int(value)


def _dict(value: Any) -> dict[Any, Any]:
    """Of a dict, or of pairs, as the command gathers them."""
    try:
        return dict(value)
    except (TypeError, ValueError):
        raise _Unfit("Give a dict.") from None


def _renamings(value: object) -> dict[str, str]:
    return {_text(old): _text(new) for old, new in _dict(value).items()}


def _metadata(value: object) -> dict[str, str]:
    entries = _dict(value)
    if not all(isinstance(text, str) for text in entries.values()):
        raise _Unfit("Each value must be a string.")
    return {_text(key): text for key, text in entries.items()}


def _precision(value: object) -> str:
    if not isinstance(value, str) or value not in get_args(Precision):
        raise _Unfit("Give 'float16' or 'int8'.")
    return value


def _max_error(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise _Unfit("Give a number above 0, such as 0.01 for one percent.")
    return float(value)


_NORMALIZERS: dict[str, Callable[[Any], Any]] = {
    "weights": _checkpoint,
    "signature": _text,
    "input_signature": _signature,
    "inputs": _names,
    "outputs": _names,
    "imports": _modules,
    "rename": _renamings,
    "custom_objects": _dict,
    "channels_first": _names,
    "metadata": _metadata,
    "precision": _precision,
    "max_error": _max_error,
    "keep_float": _names,
    "opset": _opset,
    **dict.fromkeys(["untrained", "averaged", "extensions", "profile", "optimize", "verify", "trust_code"], _switch),
}
