"""A mapping's scopes as a tree of text, with what became of each."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tb_onnx_names.mapping.schema import ModelMapping, OpEntry, ScopeEntry, scopes_down_to
from tb_onnx_names.mapping.scopes import error_of
from tb_onnx_names.mapping.text import aligned, duration, shape_text, share


def tree(mapping: ModelMapping, with_ops: bool = False) -> list[str]:
    """A line for each scope, with the nodes that it became, and on request one for each op."""
    scopes = {scope["path"]: scope for scope in mapping["scopes"]}
    nodes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for node in mapping["nodes"]:
        nodes[node["scope"]][node["type"]] += 1
    ops = [op for op in mapping["ops"] if with_ops or "unsupported" in op]

    children: defaultdict[str, list[str | OpEntry]] = defaultdict(list)
    paths = dict.fromkeys([*scopes, *nodes, *(op["scope"] for op in ops)])
    for path in dict.fromkeys(outer for inner in paths for outer in scopes_down_to(inner)):
        children[path.rpartition("/")[0]].append(path)
    for op in ops:
        children[op["scope"]].append(op)

    rows = []
    if nodes[""]:
        outside = ScopeEntry(path="", outputs=[], parameters=0)
        outside["time_us"] = sum(node.get("time_us", 0) for node in mapping["nodes"] if not node["scope"])
        rows.append(("(no scope)", *_scope_cells(outside, nodes[""], mapping)))
    for branch, item in _walk(children):
        if isinstance(item, str):
            scope = scopes.get(item) or ScopeEntry(path=item, outputs=[], parameters=0)
            rows.append((branch + item.rpartition("/")[2], *_scope_cells(scope, nodes[item], mapping)))
        else:
            rows.append((branch + item["name"].removeprefix(item["scope"] + "/"), *_op_cells(item)))
    return aligned(rows)


def _walk(children: defaultdict[str, list[str | OpEntry]]) -> Iterator[tuple[str, str | OpEntry]]:
    """Each scope and op in the order of the lines, with the branch that is drawn before its name."""
    stack = [("", "", item) for item in reversed(children[""])]
    while stack:
        branch, indent, item = stack.pop()
        yield branch, item
        if isinstance(item, str) and children[item]:
            *others, last = children[item]
            stack.append((indent + "└─ ", indent + "   ", last))
            stack += [(indent + "├─ ", indent + "│  ", child) for child in reversed(others)]


def _scope_cells(scope: ScopeEntry, nodes: Counter[str], mapping: ModelMapping) -> tuple[str, ...]:
    shapes = [shape_text(output["shape"]) for output in scope["outputs"]]
    fate = _counted(nodes)
    if not fate and scope.get("fate", "converted") != "converted":
        fate = f"fused into {', '.join(scope['into'])}" if scope.get("into") else scope["fate"]
    if "comparison" in mapping and "fate" not in scope and not fate:
        fate = "not found"
    if any("check" in output and output["check"]["status"] == "failed" for output in scope["outputs"]):
        fate += "  DIFFERS"
    parameters = f"{scope['parameters']:,} params" if scope["parameters"] else ""
    shown_shapes = " ".join([*shapes[:2], "…"] if len(shapes) > 2 else shapes)
    return scope.get("type", ""), shown_shapes, parameters, *_measure_cells(scope, mapping), fate.strip()


def _measure_cells(scope: ScopeEntry, mapping: ModelMapping) -> tuple[str, str, str, str]:
    """Its precision, its error, the error that it adds, and its time."""
    error = added = time = ""
    if "comparison" in mapping and (largest := error_of(scope)) is not None:
        error = f"error {largest:.1e}"
    if "added_error" in scope:
        added = f"adds {scope['added_error']:.1e}"
    if "profile" in mapping and scope.get("time_us"):
        time = f"{duration(scope['time_us'])} {share(scope['time_us'], mapping['profile']):>4}"
    return scope.get("precision", ""), error, added, time


def _op_cells(op: OpEntry) -> tuple[str, ...]:
    fate = op.get("fate", "") + (f" → {', '.join(op['nodes'])}" if op["nodes"] else "")
    if "unsupported" in op:
        fate = f"UNSUPPORTED: {op['unsupported']}"
    return op["type"], shape_text(op["shape"]) if "shape" in op else "", "", "", "", "", "", fate


def _counted(nodes: Counter[str]) -> str:
    return "→ " + ", ".join(kind if n == 1 else f"{n} {kind}" for kind, n in nodes.items()) if nodes else ""
