"""The mapping as CSV: a row for each op and node that belong together, and one for each op without a node.

A mapping that holds measurements has further columns for them.
"""

import csv
import io
from collections.abc import Iterator

from tb_onnx_names.mapping.schema import ModelMapping, NodeEntry, ScopeEntry
from tb_onnx_names.mapping.scopes import error_of

_HEADER = ("scope", "op", "op_type", "fate", "node", "node_type", "node_scope")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def to_csv(mapping: ModelMapping) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, so that a `;` or a tab in a name starts no cell where the locale splits on those.
    writer = csv.DictWriter(text, _columns(mapping), extrasaction="ignore", quoting=csv.QUOTE_ALL)
    writer.writeheader()
    for row in _rows(mapping):
        writer.writerow({column: _as_text(cell) for column, cell in row.items()})
    # Excel reads UTF-8 only after a byte order mark.
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _columns(mapping: ModelMapping) -> list[str]:
    columns = list(_HEADER)
    if "precision" in mapping:
        columns.append("precision")
    if "comparison" in mapping:
        columns += ["inferred_from", "scope_error"]
    if "precision" in mapping or "comparison" in mapping:
        columns.append("added_error")
    if "profile" in mapping:
        columns.append("node_time_us")
    return columns


def _rows(mapping: ModelMapping) -> Iterator[dict[str, str]]:
    nodes = {node["name"]: _node_cells(node) for node in mapping["nodes"]}
    scopes = {scope["path"]: _scope_cells(scope) for scope in mapping["scopes"]}
    everywhere = {"inferred_from": mapping["comparison"]["inferred_from"]} if "comparison" in mapping else {}
    for op in mapping["ops"]:
        fate = "unsupported" if "unsupported" in op else op.get("fate", "")
        cells = {"scope": op["scope"], "op": op["name"], "op_type": op["type"], "fate": fate, **everywhere}
        for name in op["nodes"] or [""]:
            yield {**cells, **scopes.get(op["scope"], {}), "node": name, **nodes.get(name, {})}
            # Only a node's first row has its time, so that the column adds up to the whole.
            nodes.get(name, {}).pop("node_time_us", None)
    if "comparison" in mapping:
        for node in mapping["nodes"]:
            if not node["ops"]:
                yield {"node": node["name"], **nodes[node["name"]], **everywhere}


def _node_cells(node: NodeEntry) -> dict[str, str]:
    return {"node_type": node["type"], "node_scope": node["scope"], "node_time_us": str(node.get("time_us", ""))}


def _scope_cells(scope: ScopeEntry) -> dict[str, str]:
    cells = {"precision": scope.get("precision", ""), "added_error": str(scope.get("added_error", ""))}
    if (error := error_of(scope)) is not None:
        cells["scope_error"] = str(error)
    return cells


def _as_text(cell: str) -> str:
    """A spreadsheet may skip blanks and control characters before it looks for a formula."""
    first = cell[:1]
    return f"'{cell}" if first in _FORMULA_STARTS or first.isspace() or not first.isprintable() else cell
