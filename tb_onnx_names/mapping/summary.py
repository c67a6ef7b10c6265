"""What a command says of a mapping in a few lines: the model, its checks, and what was measured."""

from collections import defaultdict

from tb_onnx_names.errors import listed
from tb_onnx_names.mapping.schema import ModelMapping, PortEntry, ScopeEntry
from tb_onnx_names.mapping.text import aligned, duration, shape_text, share

_MOST_NAMED = 3
"""How many of the slowest scopes, or of those that add the most error, the summary names."""


def headline(mapping: ModelMapping) -> dict[str, object]:
    """What `summary` tells, as data: the mapping without its long lists."""
    return {key: value for key, value in mapping.items() if key not in ("scopes", "ops", "nodes", "variables")}


def summary(mapping: ModelMapping) -> list[str]:
    """The model, its checkpoint, its inputs and outputs, and the result of the verification."""
    rows = _source_rows(mapping)
    rows += [("Input", _port(port)) for port in mapping["inputs"]]
    rows += [("Output", _port(port)) for port in mapping["outputs"]]
    rows += _verification_rows(mapping)
    rows += _precision_rows(mapping)
    rows += _comparison_rows(mapping)
    rows += _time_rows(mapping)
    return aligned(rows)


def by_added_error(mapping: ModelMapping) -> list[ScopeEntry]:
    """The scopes that add error, the worst first. One that only repeats the error of a scope below it is left out."""
    scopes = [scope for scope in mapping["scopes"] if scope.get("added_error")]
    of_children = {(scope["path"].rpartition("/")[0], scope["added_error"]) for scope in scopes}
    own = [scope for scope in scopes if (scope["path"], scope["added_error"]) not in of_children]
    return sorted(own, key=lambda scope: -scope["added_error"])


def _source_rows(mapping: ModelMapping) -> list[tuple[str, str]]:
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
    if weights:
        rows.append(("Checkpoint", weights))
    if "comparison" in mapping:
        rows.append(("Compared", f"{mapping['comparison']['file']}. The mapping is inferred from values"))
    return rows


def _port(port: PortEntry) -> str:
    notes = []
    if port.get("paired_with", port["name"]) != port["name"]:
        notes.append(f"the model's '{port['paired_with']}'")
    if "perm" in port:
        notes.append("transposed")
    text = f"{port['name']}: {port['dtype']} {shape_text(port['shape'])}"
    return f"{text} ({', '.join(notes)})" if notes else text


def _verification_rows(mapping: ModelMapping) -> list[tuple[str, str]]:
    verification = mapping["verification"]
    rows = [("Verification", _verification(mapping))]
    if verification.get("reference"):
        rows.append(("Held against", str(verification["reference"])))
    elif verification["status"] == "passed" and "no_reference" in verification:
        rows.append(("Held against", f"only our own reading of the model. {verification['no_reference']}"))
    if verification["status"] == "passed" and "message" in verification:
        rows.append(("Note", verification["message"]))
    return rows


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


def _precision_rows(mapping: ModelMapping) -> list[tuple[str, str]]:
    if "precision" not in mapping:
        return []
    report = mapping["precision"]
    gains = f"{report['bytes']:,} bytes, where the float file has {report['float_bytes']:,}"
    if "seconds" in report:
        gains += f"; {duration(1e6 * report['seconds'])}, where it takes {duration(1e6 * report['float_seconds'])}"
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


def _time_rows(mapping: ModelMapping) -> list[tuple[str, str]]:
    if "profile" not in mapping:
        return []
    profile = mapping["profile"]
    inputs = ", ".join(f"{name} {shape_text(list(shape))}" for name, shape in profile["inputs"].items())
    rows = [("Time", f"{duration(profile['time_us'])} in ONNX Runtime, for {inputs or 'one run'}")]
    own_times: defaultdict[str, float] = defaultdict(float)
    for node in mapping["nodes"]:
        own_times[node["scope"] or "(no scope)"] += node.get("time_us", 0)
    slowest = sorted(own_times, key=lambda path: -own_times[path])[:_MOST_NAMED]
    if slowest:
        rows.append(("Slowest", ", ".join(f"{path} {share(own_times[path], profile)}" for path in slowest)))
    return rows
