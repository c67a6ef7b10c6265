"""A comparison's mapping, with the names that the file has."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import onnx

from tb_onnx_names.comparison.difference import squares
from tb_onnx_names.comparison.examination import Examination
from tb_onnx_names.comparison.measuring import OutputChecks, TensorChecks
from tb_onnx_names.comparison.placement import Placement
from tb_onnx_names.comparison.subject import Subject
from tb_onnx_names.comparison.verdict import Verdict
from tb_onnx_names.mapping import onnx_file, schema
from tb_onnx_names.mapping.scopes import build_scopes
from tb_onnx_names.onnx_walk import reads_of
from tb_onnx_names.program.edit import upstream
from tb_onnx_names.program.program import Op, walk
from tb_onnx_names.to_onnx import describe as describe_export


def describe(
    source: schema.Source,
    subject: Subject,
    examination: Examination,
    placement: Placement,
    outputs: OutputChecks,
    tensors: TensorChecks,
    verdict: Verdict,
) -> schema.ModelMapping:
    original = examination.matcher.original
    mapping = describe_export.describe(original.program, original.scopes, source)
    theirs = onnx_file.describe_model(subject.model)
    mapping |= {"direction": "compare", "opset": theirs["opset"], "verification": verdict.verification}
    mapping["nodes"] = theirs["nodes"]
    _place_nodes(mapping, subject, examination, placement)
    for node in mapping["nodes"]:
        if "dtype" in node and node["outputs"][0] in tensors.shapes:
            node["shape"] = [*tensors.shapes[node["outputs"][0]]]
    _give_fates(mapping, examination, placement)
    _pair_ports(mapping, theirs, examination, outputs)
    _find_initializers(mapping, subject, examination, placement)

    by_scope = {scope["path"]: scope["outputs"] for scope in mapping["scopes"]}
    for entries in by_scope.values():
        for entry in entries:
            _claim(entry, examination, tensors, verdict)
    types = original.program.scope_types
    mapping["scopes"] = build_scopes(by_scope, mapping["ops"], mapping["nodes"], mapping["variables"], types)
    for scope in mapping["scopes"]:
        if scope["path"] in verdict.added_errors:
            scope["added_error"] = verdict.added_errors[scope["path"]]
    return mapping


def _claim(entry: schema.ScopeOutput, examination: Examination, tensors: TensorChecks, verdict: Verdict) -> None:
    """`onnx` names a tensor only if that held the value in every trial."""
    matcher, name = examination.matcher, entry["tensor"]
    pair = matcher.pairs.get(name) or matcher.constants.get(name)
    check = tensors.checks.get(name)
    is_input = name in matcher.original.inputs
    if pair is None or (check is None and not is_input):
        return
    holds = check is None or check["status"] == "passed"
    if not holds and not verdict.differs:  # It was equal by chance, and is no counterpart either.
        return
    if holds and name not in tensors.encoded:
        entry["onnx"] = pair.tensor
    else:
        entry["counterpart"] = pair.tensor
    if pair.perm and name not in tensors.encoded:
        entry["perm"] = list(pair.perm)
    if check:
        entry["check"] = check


def _place_nodes(
    mapping: schema.ModelMapping, subject: Subject, examination: Examination, placement: Placement
) -> None:
    matcher = examination.matcher
    as_they_are = {pair.tensor for pair in matcher.pairs.values() if not pair.perm}
    perms = {pair.tensor: list(pair.perm) for pair in matcher.pairs.values() if pair.tensor not in as_they_are}
    op_of = placement.op_of
    for node in mapping["nodes"]:
        name = node["name"]
        node["scope"], node["ops"] = (op_of[name].scope, [op_of[name].name]) if name in op_of else ("", [])
        if subject.original_names[name] not in ("", name):
            node["original_name"] = subject.original_names[name]
        if "parent" not in node:
            if moved := {output: perms[output] for output in node["outputs"] if output in perms}:
                node["perms"] = moved
            if node["outputs"] and node["outputs"][0] in matcher.values:
                node["dtype"] = matcher.values.arrays[node["outputs"][0]].dtype.name.replace("object", "string")


def _give_fates(mapping: schema.ModelMapping, examination: Examination, placement: Placement) -> None:
    original = examination.matcher.original
    nodes = {node["name"]: node for node in mapping["nodes"]}
    nodes_of: defaultdict[str, list[str]] = defaultdict(list)
    for node in mapping["nodes"]:
        for name in node["ops"]:
            nodes_of[name].append(node["name"])

    fates: dict[str, schema.Fate] = {}

    def absorb(names: list[str], absorber: str) -> None:
        """Those of the ops that have no node of their own become part of that one."""
        for name in names:
            if nodes_of[name]:
                fates[name] = "converted"
            else:
                fates[name], nodes_of[name] = "fused", [absorber]
                nodes[absorber]["ops"].append(name)

    varying = set(original.inputs)
    for op in original.program.ops:
        is_varying = not varying.isdisjoint(op.inputs)
        if is_varying:
            varying.update(tensor.name for tensor in op.outputs)
        with_its_bodies = [each.name for each in walk([op])]
        if nodes_of[op.name]:
            absorb(with_its_bodies, nodes_of[op.name][0])
        elif not is_varying:
            fates |= dict.fromkeys(with_its_bodies, "folded")
        elif op in placement.fused:
            absorb(with_its_bodies, placement.fused[op])
        elif op in placement.removed:
            fates |= dict.fromkeys(with_its_bodies, "removed")
    for entry in mapping["ops"]:
        entry["nodes"] = nodes_of[entry["name"]]
        if entry["name"] in fates:
            entry["fate"] = fates[entry["name"]]


def _pair_ports(
    mapping: schema.ModelMapping, theirs: schema.ModelMapping, examination: Examination, outputs: OutputChecks
) -> None:
    """The ports are the file's, in its order."""
    links = {link.theirs.name: link for link in examination.inputs}
    for port in theirs["inputs"]:
        if link := links.get(port["name"]):
            port |= {"tensor": link.port.tensor.name, "paired_with": link.port.name}
            if link.perm:
                port["perm"] = list(link.perm)
    scopes = {port["name"]: port["scope"] for port in mapping["outputs"]}
    output_links = {link.pair.tensor: link for link in examination.outputs}
    for port in theirs["outputs"]:
        port["scope"] = ""
        if its := output_links.get(port["name"]):
            name = its.port.name
            port |= {"tensor": its.port.tensor.name, "paired_with": name, "scope": scopes[name]}
            port["check"] = outputs.checks[name]
            if its.pair.perm:
                port["perm"] = list(its.pair.perm)
    mapping["inputs"], mapping["outputs"] = theirs["inputs"], theirs["outputs"]


def _find_initializers(
    mapping: schema.ModelMapping, subject: Subject, examination: Examination, placement: Placement
) -> None:
    """Among the weights that a node and its ops read, one is known by its size, and else by its sum of squares."""
    original = examination.matcher.original
    ops_of: defaultdict[str, list[Op]] = defaultdict(list)
    for name, op in placement.op_of.items():
        ops_of[name].append(op)
    for op, name in placement.fused.items():
        ops_of[name].append(op)
    initializers = {tensor.name for tensor in subject.model.graph.initializer}
    entries = {entry["name"]: entry for entry in mapping["variables"]}
    for node in subject.nodes:
        stored = [name for name in dict.fromkeys(reads_of(node)) if name in initializers]
        reads = [name for op in ops_of[node.name] for name in op.inputs] if stored else []
        variables = [op for op in upstream(original.made_by, reads, original.flow) if op.type == "Variable"]
        for name in stored:
            for op in _held_by(subject.stored[name], variables, examination):
                entry = entries[original.program.variables[op.name].name]
                if name not in entry["initializers"]:
                    entry["initializers"].append(name)


def _held_by(tensor: onnx.TensorProto, variables: list[Op], examination: Examination) -> Iterator[Op]:
    size = math.prod(tensor.dims)
    alike = [op for op in variables if math.prod(each or 0 for each in op.outputs[0].shape or ()) == size]
    if len(alike) == 1 and size > 1:
        yield alike[0]
    elif alike and tensor.data_type in (tensor.FLOAT, tensor.FLOAT16, tensor.DOUBLE):
        theirs, weights = squares(onnx.numpy_helper.to_array(tensor)), examination.matcher.original.weights
        equal = [op for op in alike if math.isclose(squares(np.asarray(weights[op.name])), theirs, rel_tol=1e-5)]
        if len(equal) == 1:
            yield equal[0]
