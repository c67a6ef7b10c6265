"""The mapping as CSV: a row for each op and node that belong together, and one for each op without a node."""

import csv
import io
from collections.abc import Iterator

from tb_onnx_names.mapping.schema import ModelMapping

_HEADER = ("scope", "op", "op_type", "fate", "node", "node_type", "node_scope")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def to_csv(mapping: ModelMapping) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, so that a `;` or a tab in a name starts no cell where the locale splits on those.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(_HEADER)
    writer.writerows(map(_as_text, row) for row in _rows(mapping))
    # Excel reads UTF-8 only after a byte order mark.
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _rows(mapping: ModelMapping) -> Iterator[tuple[str, ...]]:
    nodes = {node["name"]: (node["type"], node["scope"]) for node in mapping["nodes"]}
    for op in mapping["ops"]:
        fate = "unsupported" if "unsupported" in op else op.get("fate", "")
        for node in op["nodes"] or [""]:
            yield op["scope"], op["name"], op["type"], fate, node, *nodes.get(node, ("", ""))


def _as_text(cell: str) -> str:
    """A spreadsheet may skip blanks and control characters before it looks for a formula."""
    first = cell[:1]
    return f"'{cell}" if first in _FORMULA_STARTS or first.isspace() or not first.isprintable() else cell
