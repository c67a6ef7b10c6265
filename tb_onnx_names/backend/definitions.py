"""Finds what defines a node: a handler, a function of the model, or the function body in ONNX's own schema."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import defs, helper

from tb_onnx_names.backend.limits import DEEPEST_NESTING, MOST_NODES, NEWEST_OPSETS
from tb_onnx_names.backend.ports import type_of
from tb_onnx_names.backend.registry import Handler, canonical, find_handler
from tb_onnx_names.backend.values import ImportedValue
from tb_onnx_names.errors import ExportError
from tb_onnx_names.onnx_walk import subgraphs_of

Opsets = dict[str, int]


@dataclass(frozen=True)
class Definition:
    opset: int
    schema: defs.OpSchema | None
    handler: Handler | None
    function: onnx.FunctionProto | None
    """The model's own. Without it or a handler, the schema has a body."""


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> Opsets:
    if isinstance(owner, onnx.ModelProto) and not owner.opset_import and owner.ir_version < 3:
        return {"": 1}
    return {canonical(entry.domain): entry.version for entry in owner.opset_import}


class Definitions:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {(canonical(each.domain), each.name, each.overload): each for each in model.functions}
        self._surveyed: dict[int, tuple[int, int]] = {}

    def find(self, node: onnx.NodeProto, opsets: Opsets) -> Definition:
        domain = canonical(node.domain)
        if domain not in opsets:
            raise ExportError(f"the model names no opset for the domain '{domain or 'ai.onnx'}'. It may be cut short")
        opset = opsets[domain]
        handler = find_handler(domain, node.op_type, opset)
        schema = _schema(domain, node.op_type, opset)
        if handler and not handler.built_in:
            return Definition(opset, schema, handler, None)
        if function := self._functions.get((domain, node.op_type, node.overload)):
            return Definition(opset, None, None, function)
        if opset > NEWEST_OPSETS.get(domain, opset):
            raise ExportError(f"opset {opset} is newer than {NEWEST_OPSETS[domain]}, the newest that is supported")
        if not schema or not (handler or _has_body(schema)):
            raise ExportError(f"there is no handler for it in opset {opset} of '{domain or 'ai.onnx'}'")
        _check_against(schema, node)
        return Definition(opset, schema, handler, None)

    def survey(self, nodes: Iterable[onnx.NodeProto], depth: int = 0) -> tuple[int, int]:
        """How many nodes there are with the model's functions expanded, and how deeply they nest, within the limits."""
        count, height = 0, 0
        for node in nodes if depth <= DEEPEST_NESTING else ():
            inner = [self.survey(graph.node, depth + 1) for _, graph in subgraphs_of(node)]
            if function := self._functions.get((canonical(node.domain), node.op_type, node.overload)):
                if id(function) not in self._surveyed:
                    self._surveyed[id(function)] = self.survey(function.node, depth + 1)
                inner.append(self._surveyed[id(function)])
            count += 1 + sum(size for size, _ in inner)
            height = max([height, *(levels + 1 for _, levels in inner)])
        if depth + height > DEEPEST_NESTING:
            raise ExportError(
                f"Subgraphs and functions nest more than {DEEPEST_NESTING} deep, or a function calls itself."
            )
        if count > MOST_NODES:
            raise ExportError(f"The model has more than {MOST_NODES:,} nodes, with its functions expanded.")
        return count, height


def schema_body(
    definition: Definition, node: onnx.NodeProto, inputs: Sequence[ImportedValue | None]
) -> onnx.FunctionProto:
    """The body that ONNX gives for this node. It may be written in a later opset than the model's."""
    schema: Any = definition.schema
    dependent = schema.has_context_dependent_function
    versions = schema.context_dependent_function_opset_versions if dependent else schema.function_opset_versions
    version = max((version for version in versions if version <= definition.opset), default=min(versions))
    if dependent:
        types = [(type_of(value) if value else onnx.TypeProto()).SerializeToString() for value in inputs]
        body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)
    else:
        body = schema.get_function_with_opset_version(version)
    function = onnx.FunctionProto.FromString(body)
    if not function.node:
        raise ExportError("ONNX defines no body for it with these attributes and inputs")
    if not function.opset_import:
        function.opset_import.append(helper.make_opsetid(schema.domain, version))
    return function


@functools.cache
def defaults_of(schema: defs.OpSchema) -> dict[str, onnx.AttributeProto]:
    return {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}


@functools.cache
def _schema(domain: str, op_type: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


def _has_body(schema: Any) -> bool:
    return schema.has_function or schema.has_context_dependent_function


def _check_against(schema: defs.OpSchema, node: onnx.NodeProto) -> None:
    """What a handler does not know, it would silently ignore."""
    known = schema.attributes
    given = [attribute.name for attribute in node.attribute]
    if unknown := [name for name in given if name not in known and not name.startswith("__")]:
        raise ExportError(f"it has no attribute '{unknown[0]}' in this opset")
    if missing := [name for name, attribute in known.items() if attribute.required and name not in given]:
        raise ExportError(f"its attribute '{missing[0]}' is missing")
    if not schema.min_input <= len(node.input) <= schema.max_input:
        raise ExportError(f"it cannot have {len(node.input)} inputs in this opset")
