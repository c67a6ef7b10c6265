"""Reads and writes `model.mapping.json`."""

import json
import math
import os
from pathlib import Path
from typing import Any

import msgspec

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import FORMAT, ModelMapping

MAX_BYTES = 512 * 2**20
DEEPEST_SCOPE = 1000
IMPORT_MAPPING = "onnx_names_import.mapping.json"
"""What `tb-onnx-names import` calls the mapping in the run that it logs."""

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def mapping_path(onnx_path: str | os.PathLike[str]) -> Path:
    """`model.onnx` has `model.mapping.json`. Any other suffix stays, so `net.v1` and `net.v2` share no mapping."""
    path = Path(onnx_path)
    return path.with_name(f"{path.stem if path.suffix.lower() == '.onnx' else path.name}.mapping.json")


def dumps(mapping: ModelMapping) -> bytes:
    """Gives each scope, op and node a line of its own, so that `diff` and `grep` work on the file."""
    members = ",\n".join(f"  {_encode(key)}: {_member(value)}" for key, value in mapping.items())
    # A file name that is not UTF-8 holds lone surrogates, whose backslash form is JSON's own escape.
    return f"{{\n{members}\n}}\n".encode(errors="backslashreplace")


def read(path: str | os.PathLike[str]) -> ModelMapping:
    try:
        with open(path, "rb") as file:
            data = file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise ExportError(f"Cannot read the mapping '{path}': {error.strerror}.") from error
    return loads(data, Path(path).name)


def loads(data: bytes, label: str) -> ModelMapping:
    """Parses and checks a mapping, and keeps the keys that it does not know. Messages call it `label`."""
    if len(data) > MAX_BYTES:
        raise ExportError(f"'{label}' is larger than {MAX_BYTES >> 20} MB, the limit for a mapping.")
    try:
        mapping = json.loads(data, parse_float=_finite, parse_constant=_finite)
        if isinstance(mapping, dict) and isinstance(mapping.get("format"), int) and mapping["format"] > FORMAT:
            raise ExportError(f"'{label}' has mapping format {mapping['format']}. Upgrade tb-onnx-names to read it.")
        msgspec.convert(mapping, ModelMapping)
    except (ValueError, RecursionError) as error:
        raise ExportError(f"'{label}' is not a whole mapping: {error}. Export the model again.") from error
    if any(path.count("/") > DEEPEST_SCOPE for path in _scope_paths(mapping)):
        raise ExportError(f"'{label}' has scopes more than {DEEPEST_SCOPE} deep, the limit for a mapping.")
    return mapping


def _finite(text: str) -> float:
    """Python reads `NaN` and `1e999`, which no browser does."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number")
    return number


def _scope_paths(mapping: ModelMapping) -> list[str]:
    owners = [item["scope"] for key in ("ops", "nodes") for item in mapping[key]]
    return [*owners, *(scope["path"] for scope in mapping["scopes"])]


def _member(value: Any) -> str:
    if isinstance(value, list) and value:
        return "[\n    " + ",\n    ".join(map(_encode, value)) + "\n  ]"
    return _encode(value)
