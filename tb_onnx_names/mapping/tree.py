"""The mapping as lines of text: what was exported, and the scopes as a tree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tb_onnx_names.errors import listed
from tb_onnx_names.mapping.schema import ModelMapping, OpEntry, PortEntry, Profile, ScopeEntry, Shape, scopes_down_to
from tb_onnx_names.mapping.scopes import error_of

_WIDEST_COLUMN = 48
_MOST_NAMED = 3
"""How many of the slowest scopes, or of those that add the most error, the summary names."""


def headline(mapping: ModelMapping) -> dict[str, object]:
    """What `summary` tells, as data: the mapping without its long lists."""
    return {key: value for key, value in mapping.items() if key not in ("scopes", "ops", "nodes", "variables")}


def summary(mapping: ModelMapping) -> list[str]:
    """The model, its checkpoint, its inputs and outputs, and the result of the verification."""
    source = mapping["source"]
    model = [source["kind"]]
    if "signature" in source:
        model.append(f"signature {source['signature']}")
    if "opset" in mapping:
        model.append(f"opset {mapping['opset']}")
    weights = "none: UNTRAINED, with seeded initial values" if source["untrained"] else source["checkpoint"]
    if weights and "averaged" in source:
        weights += " (its moving averages)" if source["averaged"] else " (not its moving averages)"
    rows = [("Model", f"{mapping['name']} ({', '.join(model)})".strip())]
    rows += [("Checkpoint", weights)] if weights else []
    if "comparison" in mapping:
        rows.append(("Compared", f"{mapping['comparison']['file']}. The mapping is inferred from values"))
    rows += [("Input", _port(port)) for port in mapping["inputs"]]
    rows += [("Output", _port(port)) for port in mapping["outputs"]]
    verification = mapping["verification"]
    rows.append(("Verification", _verification(mapping)))
    if verification.get("reference"):
        rows.append(("Held against", str(verification["reference"])))
    elif verification["status"] == "passed" and "no_reference" in verification:
        rows.append(("Held against", f"only our own reading of the model. {verification['no_reference']}"))
    if verification["status"] == "passed" and "message" in verification:
        rows.append(("Note", verification["message"]))
    rows += _precision_rows(mapping)
    rows += _comparison_rows(mapping)
    rows += _time_rows(mapping)
    return _aligned(rows)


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
    return _aligned(rows)


def _comparison_rows(mapping: ModelMapping) -> list[tuple[str, str]]:
    if "comparison" not in mapping:
        return []
    comparison, verification = mapping["comparison"], mapping["verification"]
    rows = []
    if verification["status"] == "failed":
        rows.append(("Difference", verification.get("message", "")))
    rows += [("Cause", cause["message"]) for cause in comparison["causes"]]
    if comparison["max_error"] is not None and (costliest := by_added_error(mapping)[:_MOST_NAMED]):
        rows.append(("Most error", ", ".join(f"{each['path']} adds {each['added_error']:.2g}" for each in costliest)))
    placed = len(mapping["nodes"]) - comparison["unplaced_nodes"]
    rows.append(("Placed", f"{placed:,} of {len(mapping['nodes']):,} nodes"))
    return rows


def by_added_error(mapping: ModelMapping) -> list[ScopeEntry]:
    """The scopes that add error, the worst first. One that only repeats the error of a scope below it is left out."""
    scopes = [scope for scope in mapping["scopes"] if scope.get("added_error")]
    of_children = {(scope["path"].rpartition("/")[0], scope["added_error"]) for scope in scopes}
    own = [scope for scope in scopes if (scope["path"], scope["added_error"]) not in of_children]
    return sorted(own, key=lambda scope: -scope["added_error"])


def _precision_rows(mapping: ModelMapping) -> list[tuple[str, str]]:
    if "precision" not in mapping:
        return []
    report = mapping["precision"]
    gains = f"{report['bytes']:,} bytes, where the float file has {report['float_bytes']:,}"
    if "seconds" in report:
        gains += f"; {_duration(1e6 * report['seconds'])}, where it takes {_duration(1e6 * report['float_seconds'])}"
    rows = [("Precision", f"{report['type']}: {gains}")]
    for output in report["outputs"]:
        error = f"{output['name']}: {output['error']:.3g}, within {report['max_error']:g}"
        if "top_class_changed" in output:
            error += f". The top class changed in {output['top_class_changed']:.1%} of the rows"
        rows.append(("Error", error))
    count = f"{report['measured_rows']} {'row' if report['measured_rows'] == 1 else 'rows'}"
    measured = f"{count} of the sample" if report["measured_on"] == "sample" else f"{count} of generated inputs"
    if report["calibration_rows"]:
        measured += f", after calibrating on {report['calibration_rows']} more"
    rows.append(("Measured on", measured))
    parents = {scope["path"].rpartition("/")[0] for scope in mapping["scopes"]}
    by_reason = defaultdict(list)
    for scope in mapping["scopes"]:
        if "precision_reason" in scope and scope["path"] not in parents:
            by_reason[scope["precision_reason"]].append(scope["path"])
    rows += [("In float", f"{listed(paths, _MOST_NAMED)}. {reason}") for reason, paths in by_reason.items()]
    if "note" in report:
        rows.append(("Note", report["note"]))
    return rows


def _time_rows(mapping: ModelMapping) -> list[tuple[str, str]]:
    if "profile" not in mapping:
        return []
    profile = mapping["profile"]
    inputs = ", ".join(f"{name} {_shape(list(shape))}" for name, shape in profile["inputs"].items())
    rows = [("Time", f"{_duration(profile['time_us'])} in ONNX Runtime, for {inputs or 'one run'}")]
    own_times: defaultdict[str, float] = defaultdict(float)
    for node in mapping["nodes"]:
        own_times[node["scope"] or "(no scope)"] += node.get("time_us", 0)
    slowest = sorted(own_times, key=lambda path: -own_times[path])[:_MOST_NAMED]
    if slowest:
        rows.append(("Slowest", ", ".join(f"{path} {_share(own_times[path], profile)}" for path in slowest)))
    return rows


def _duration(microseconds: float) -> str:
    return f"{microseconds / 1000:,.2f} ms" if microseconds >= 1000 else f"{microseconds / 1000:.3f} ms"


def _share(microseconds: float, profile: Profile) -> str:
    return f"{microseconds / profile['time_us']:.0%}" if profile["time_us"] > 0 else ""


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
    shapes = [_shape(output["shape"]) for output in scope["outputs"]]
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
        time = f"{_duration(scope['time_us'])} {_share(scope['time_us'], mapping['profile']):>4}"
    return scope.get("precision", ""), error, added, time


def _op_cells(op: OpEntry) -> tuple[str, ...]:
    fate = op.get("fate", "") + (f" → {', '.join(op['nodes'])}" if op["nodes"] else "")
    if "unsupported" in op:
        fate = f"UNSUPPORTED: {op['unsupported']}"
    return op["type"], _shape(op["shape"]) if "shape" in op else "", "", "", "", "", "", fate


def _counted(nodes: Counter[str]) -> str:
    return "→ " + ", ".join(kind if n == 1 else f"{n} {kind}" for kind, n in nodes.items()) if nodes else ""


def _port(port: PortEntry) -> str:
    notes = []
    if port.get("paired_with", port["name"]) != port["name"]:
        notes.append(f"the model's '{port['paired_with']}'")
    if "perm" in port:
        notes.append("transposed")
    text = f"{port['name']}: {port['dtype']} {_shape(port['shape'])}"
    return f"{text} ({', '.join(notes)})" if notes else text


def _shape(shape: Shape) -> str:
    return "[…]" if shape is None else f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def _verification(mapping: ModelMapping) -> str:
    verification = mapping["verification"]
    if verification["status"] == "failed":
        return f"FAILED, first at {verification.get('first_difference') or 'an output'}"
    tensors = [*mapping["outputs"], *(output for scope in mapping["scopes"] for output in scope["outputs"])]
    checks = {tensor["tensor"]: tensor["check"] for tensor in tensors if "check" in tensor}
    errors = [check["error"] or 0.0 for check in checks.values() if check["status"] == "passed"]
    if verification["status"] == "skipped" or not errors:
        return verification["status"]
    passed = f"passed on {len(errors)} {'tensor' if len(errors) == 1 else 'tensors'}"
    # A mapping that an earlier release wrote has no error from inputs to outputs.
    error = verification.get("error", max(errors))
    return passed if error is None else f"{passed}, largest relative error {error:.1e}"


def _aligned(rows: Sequence[tuple[str, ...]]) -> list[str]:
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip() for row in rows
    ]
