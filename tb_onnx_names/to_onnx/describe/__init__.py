"""An export's mapping, read off the program and the lineage of the named graph. Needs TensorFlow and ONNX."""

from collections import defaultdict
from collections.abc import Mapping as ReadOnlyDict
from typing import Any

import onnx

from tb_onnx_names.mapping import schema
from tb_onnx_names.mapping.onnx_file import declared_shape
from tb_onnx_names.mapping.scopes import build_scopes
from tb_onnx_names.program.port_forms import Form, forms_of
from tb_onnx_names.program.program import Port, Program, Tensor, walk
from tb_onnx_names.to_onnx.describe.shapes import as_shape, shapes_in_file, shapes_in_preview
from tb_onnx_names.to_onnx.ir.draft import Held, nodes_of
from tb_onnx_names.to_onnx.naming import Named

Scopes = ReadOnlyDict[str, tuple[Tensor, ...]]


def describe(
    program: Program,
    scopes: Scopes,
    source: schema.Source,
    named: Named | None = None,
    checks: ReadOnlyDict[str, schema.Check] | None = None,
) -> schema.ModelMapping:
    """The mapping of an export. Without `named` it is a preview, which has no nodes and no fates."""
    checks = checks or {}
    nodes = _nodes(named) if named else []
    variables = _variables(program, named)
    holders = named.holders if named else {}
    shapes = shapes_in_file(program, named) if named else shapes_in_preview(program)
    outputs = {
        path: [_output(each, holders.get(each.name), shapes, checks) for each in scopes[path]] for path in scopes
    }
    ops = _ops(program, named, nodes, shapes)
    made_in = {tensor.name: op.scope for op in program.ops for tensor in op.outputs}
    forms = forms_of(program)
    if forms:
        ops = _in_the_models_terms(ops, forms)
        made_in |= {name: made_in.get(form.own.name, "") for name, form in forms.items()}
    graph = named.skeleton.model.graph if named else onnx.GraphProto()
    ports = {port.name: shapes.get(port.tensor.name) for port in (*program.inputs, *program.outputs)}
    ports |= {value.name: declared_shape(value.type) for value in (*graph.input, *graph.output)}
    return schema.ModelMapping(
        format=schema.FORMAT,
        direction="export",
        name=program.name,
        source=source,
        inputs=[_port(port, "", ports, {}, forms) for port in program.inputs],
        outputs=[_port(port, made_in.get(port.tensor.name, ""), ports, checks, forms) for port in program.outputs],
        scopes=build_scopes(outputs, ops, nodes, variables, program.scope_types),
        ops=ops,
        nodes=nodes,
        variables=variables,
        verification=schema.Verification(status="skipped"),
    )


def _port(
    port: Port,
    scope: str,
    shapes: ReadOnlyDict[str, schema.Shape],
    checks: ReadOnlyDict[str, schema.Check],
    forms: ReadOnlyDict[str, Form],
) -> schema.PortEntry:
    tensor = port.tensor
    shape = shapes[port.name] or as_shape(port.dims or tensor.shape)
    entry = schema.PortEntry(name=port.name, dtype=tensor.dtype.name, shape=shape, tensor=tensor.name, scope=scope)
    if tensor.name in checks:
        entry["check"] = checks[tensor.name]
    if form := forms.get(tensor.name):
        entry["tensor"] = form.own.name
        if form.perm:
            entry["perm"] = form.perm
        if form.own.dtype != tensor.dtype:
            entry["own_dtype"] = form.own.dtype.name
    return entry


def _in_the_models_terms(ops: list[schema.OpEntry], forms: ReadOnlyDict[str, Form]) -> list[schema.OpEntry]:
    """An op that changes the form of a port is not the model's, so it is listed only if a node stands for it."""
    own_tensors = {form.op.name: form.own.name for form in forms.values()}
    kept = []
    for op in ops:
        if op["name"] not in own_tensors:
            kept.append(op)
        elif op["nodes"]:
            op["inputs"] = [own_tensors[op["name"]]]
            kept.append(op)
    return kept


def _output(
    tensor: Tensor,
    holder: Held | None,
    shapes: ReadOnlyDict[str, schema.Shape],
    checks: ReadOnlyDict[str, schema.Check],
) -> schema.ScopeOutput:
    name = holder.tensor if holder else None
    shape = shapes.get(tensor.name) or as_shape(tensor.shape)
    entry = schema.ScopeOutput(onnx=name, tensor=tensor.name, dtype=tensor.dtype.name, shape=shape)
    if holder and holder.perm:
        entry["perm"] = list(holder.perm)
    if tensor.name in checks:
        entry["check"] = checks[tensor.name]
    return entry


def _nodes(named: Named) -> list[schema.NodeEntry]:
    entries = []
    parents: dict[int, str] = {}  # The name of the node that holds each subgraph, by the subgraph's id.
    node: Any
    for node in nodes_of(named.draft.graph):
        entry = schema.NodeEntry(
            name=node.name,
            type=node.op_type,
            scope=node.origin.scope,
            ops=list(dict.fromkeys([node.origin.op, *node.fused])),
            inputs=[value.name for value in node.inputs if value is not None],
            outputs=[value.name for value in node.outputs],
            dtype=node.output.elem.numpy().name.replace("object", "string"),
            shape=as_shape(named.shapes.get(node.output)),
        )
        if node.domain:
            entry["domain"] = node.domain
        # Where a value holds several tensors, one in its own layout shows that it needs no transposing.
        moved = [value for value in node.outputs if value.holds and all(held.perm for held in value.holds)]
        if moved:
            entry["perms"] = {value.name: list(value.holds[0].perm) for value in moved}
        if id(node.graph) in parents:
            entry["parent"] = parents[id(node.graph)]
        parents |= {id(body): node.name for body in node.bodies}
        entries.append(entry)
    return entries


def _ops(
    program: Program, named: Named | None, nodes: list[schema.NodeEntry], shapes: ReadOnlyDict[str, schema.Shape]
) -> list[schema.OpEntry]:
    nodes_of_op = defaultdict(list)
    for node in nodes:
        for name in node["ops"]:
            nodes_of_op[name].append(node["name"])
    converted = {node["ops"][0] for node in nodes}
    entries = []
    for op in walk(program.ops):
        entry = schema.OpEntry(
            name=op.name, type=op.type, scope=op.scope, nodes=nodes_of_op[op.name], inputs=list(op.inputs)
        )
        if named and entry["nodes"]:
            entry["fate"] = "converted" if op.name in converted else "fused"
        elif named:
            entry["fate"] = "folded" if op.name in named.draft.folded else "removed"
        if op.outputs:
            first = op.outputs[0]
            entry["dtype"], entry["shape"] = first.dtype.name, shapes.get(first.name) or as_shape(first.shape)
        entries.append(entry)
    return entries


def _variables(program: Program, named: Named | None) -> list[schema.VariableEntry]:
    initializers = defaultdict(list)
    for initializer in named.skeleton.initializers if named else ():
        for name in initializer.constant.variables:
            initializers[name].append(initializer.name)
    return [
        schema.VariableEntry(
            name=program.variables[op.name].name,
            scope=program.variables[op.name].scope,
            dtype=op.outputs[0].dtype.name,
            shape=as_shape(op.outputs[0].shape),
            initializers=initializers[op.name],
        )
        for op in walk(program.ops)
        if op.type == "Variable"
    ]
