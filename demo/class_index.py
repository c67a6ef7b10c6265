"""Reads the names of a classifier's classes, in the forms in which they are passed around."""

import ast
import csv
import json
import re
from pathlib import Path
from typing import Any

from tb_onnx_names.errors import ExportError

_SYNSET = re.compile(r"n\d{8}")
_NOTE = re.compile(r"^(//|```|# ).*", re.MULTILINE)
_NAME_COLUMNS = ("name", "class_name", "display_name", "label", "class", "description")
_NUMBER = re.compile(r"(\d+)(?:\.0*)?")


def read_class_index(path: Path) -> list[str]:
    """From JSON (a list, names or `[synset, name]` by number, numbers by name, or `id2label`), a Python dict, a table
    of numbers and names, or one name to a line."""
    try:
        text = _NOTE.sub("", path.read_text(encoding="utf-8-sig")).strip()
    except OSError as error:
        raise ExportError(f"Cannot read the class index '{path}': {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ExportError(f"The class index '{path}' is not UTF-8 text. Save it as UTF-8.") from error
    try:
        if "\0" in text:
            raise ValueError("it is not UTF-8 text")
        return _in_order(_from_literal(text) if text.startswith(("{", "[")) else _from_lines(text))
    except (ValueError, SyntaxError, TypeError, RecursionError, csv.Error) as error:
        raise ExportError(f"Cannot read the class index '{path}': {error}.") from error


def _from_literal(text: str) -> list[tuple[int, str]]:
    try:
        index = json.loads(text)
    except ValueError:
        index = ast.literal_eval(text)
    if isinstance(index, list):
        return [(number, _name(entry)) for number, entry in enumerate(index)]
    if not isinstance(index, dict):
        raise ValueError("it holds neither a list nor a dictionary")
    index = dict(index.get("id2label", index))
    if all(isinstance(number, int) for number in index.values()):
        return [(number, _name(name)) for name, number in index.items()]
    if odd := [key for key in index if not str(key).strip().isdecimal()]:
        raise ValueError(f"the key {odd[0]!r} is not a class's number")
    return [(int(number), _name(entry)) for number, entry in index.items()]


def _name(entry: Any) -> str:
    cells = entry if isinstance(entry, list | tuple) else [entry]
    if not cells or not all(isinstance(cell, str) for cell in cells):
        raise ValueError(f"{entry!r} is not a class's name")
    cells = [" ".join(cell.split()) for cell in cells if cell.strip()]
    name = ", ".join([cell for cell in cells if not _SYNSET.fullmatch(cell)] or cells)
    return re.sub(rf"^{_SYNSET.pattern}[\s,;:]+", "", name)


def _from_lines(text: str) -> list[tuple[int, str]]:
    lines = [line.strip() for line in text.splitlines() if line.strip(' \t,;|"')]
    for delimiter in "\t;,|: ":
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(text.splitlines(True), delimiter=delimiter, skipinitialspace=True)
        ]
        rows = list(filter(any, rows))
        for column in range(max(map(len, rows), default=0)):
            numbers = [_NUMBER.fullmatch(row[column]) if 1 < len(row) > column else None for row in rows]
            if 2 * sum(map(bool, numbers)) > len(rows):
                return _from_table(rows, column, numbers, delimiter)
    return [(number, _name(line[1:-1] if line[0] == line[-1] == '"' else line)) for number, line in enumerate(lines)]


def _from_table(rows: list[list[str]], column: int, numbers: list[Any], delimiter: str) -> list[tuple[int, str]]:
    """Rows without a number are titles, headers and notes. A class that is lost among them leaves a gap."""
    first = next(at for at, number in enumerate(numbers) if number)
    header = [cell.lower().replace(" ", "_") for cell in rows[first - 1]] if first and delimiter != " " else []
    named = [header.index(title) for title in _NAME_COLUMNS if title in header and header.index(title) != column]
    names = []
    for row, number in zip(rows, numbers, strict=True):
        if number:
            cells = [row[named[0]]] if named and len(row) == len(header) else row[:column] + row[column + 1 :]
            names.append((int(number[1]), _name(" ".join(cells) if delimiter == " " else cells)))
    return names


def _in_order(pairs: list[tuple[int, str]]) -> list[str]:
    """Numbers may begin at 0 or 1."""
    if not pairs:
        raise ValueError("it names no class")
    pairs = sorted(pairs)
    for expected, (number, name) in enumerate(pairs, min(pairs[0][0], 1)):
        if number != expected:
            raise ValueError(f"class {number} is named twice" if number < expected else f"class {expected} is missing")
        if not name:
            raise ValueError(f"class {number} has no name")
    return [name for _, name in pairs]
