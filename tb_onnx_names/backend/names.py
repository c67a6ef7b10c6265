"""Gives each node its scope, and the name scope that holds its ops in TensorFlow."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import onnx

from tb_onnx_names.mapping.onnx_file import scope_of
from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.names import Names
from tb_onnx_names.onnx_walk import in_order, subgraphs_of


@dataclass(eq=False)
class PlacedNode:
    """A node, and where its ops go."""

    proto: onnx.NodeProto
    name: str
    """The node's own, unless that is empty or taken."""
    scope: str
    prefix: str = ""
    """TensorFlow's name scope: the scope and the last part of the name, in the characters that TensorFlow allows."""
    bodies: dict[str, list["PlacedNode"]] = field(default_factory=dict)
    parent: "PlacedNode | None" = None
    caller: "PlacedNode | None" = None
    """The node of the model that it stands for, if it belongs to the body of a function."""

    def walk(self) -> Iterator["PlacedNode"]:
        yield self
        for body in self.bodies.values():
            for site in body:
                yield from site.walk()


def allowed(part: str, *, first: bool = True) -> str:
    """One part of a path in TensorFlow's characters: `é` is `e`, `层` is `u5c42`, and any other sign is `_`."""
    plain = "".join(char for char in unicodedata.normalize("NFD", part) if not unicodedata.combining(char))
    text = re.sub(r"[^A-Za-z0-9_.-]", lambda sign: f"u{ord(sign[0]):04x}" if sign[0].isalnum() else "_", plain) or "_"
    return f"x{text}" if first and text[0] in "_-" else text


def allowed_path(path: str) -> str:
    return "/".join(allowed(part, first=not index) for index, part in enumerate(_parts(path) or [""]))


def name_sites(graph: onnx.GraphProto) -> tuple[list[PlacedNode], dict[str, str]]:
    """The graph's nodes in the order of computation, and TensorFlow's path for each scope."""
    top = _sites(graph, None)
    sites = [site for root in top for site in root.walk()]
    names = Names(reserved=(site.proto.name for site in sites))
    for site in sites:
        site.name = names.take(site.name, owner=bool(site.proto.name))

    scopes = dict.fromkeys(scope for site in sites for scope in scopes_down_to(site.scope))
    scope_paths = Names(reserved=scopes)
    paths = {"": ""}
    for scope in scopes:
        parent, _, last = scope.rpartition("/")
        path = _below(paths[parent], last)
        paths[scope] = scope_paths.take(path, owner=path == scope)
    prefixes = Names()
    for site in sites:
        site.prefix = prefixes.take(_below(paths[site.scope], (_parts(site.name) or [site.proto.op_type])[-1]))
    return top, paths


def called_sites(nodes: Iterable[onnx.NodeProto], call: PlacedNode, *, nest: bool) -> list[PlacedNode]:
    """The nodes of a function's body. With `nest`, those that have names get scopes below the call's."""
    sites = []
    for node in nodes:
        prefix = f"{call.prefix}/{allowed_path(node.name)}" if nest and node.name else call.prefix
        site = PlacedNode(node, call.name, call.scope, prefix, caller=call.caller or call)
        site.bodies = {name: called_sites(in_order(body), site, nest=nest) for name, body in subgraphs_of(node)}
        sites.append(site)
    return sites


def _sites(graph: onnx.GraphProto, parent: PlacedNode | None) -> list[PlacedNode]:
    sites = []
    for node in in_order(graph):
        scope = scope_of(node) or (parent.scope if parent else "")
        site = PlacedNode(node, node.name or f"{scope}/{node.op_type}".lstrip("/"), scope, parent=parent)
        site.bodies = {name: _sites(body, site) for name, body in subgraphs_of(node)}
        sites.append(site)
    return sites


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part]


def _below(path: str, part: str) -> str:
    return f"{path}/{allowed(part, first=False)}" if path else allowed(part)
