"""JSON objects that hold their own checksum.

An op or a shape that was edited can still be well-formed, and would then fail anywhere in an export.
"""

import json
import zlib
from typing import Any

_KEY = "checksum"


def dumps(document: dict[str, Any]) -> bytes:
    data = _compact(document)
    return data.removesuffix(b"}") + f',"{_KEY}":{zlib.crc32(data)}}}'.encode()


def check(document: dict[str, Any], file_name: str) -> None:
    """Raises ValueError if anything but white space has changed. The format does not require a checksum."""
    rest = {key: value for key, value in document.items() if key != _KEY}
    if _KEY in document and document[_KEY] != zlib.crc32(_compact(rest)):
        raise ValueError(f"its {file_name} was changed after it was logged")


def _compact(document: dict[str, Any]) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
