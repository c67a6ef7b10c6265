"""What the mapping says of each scope: its precision, why it is not the one that was asked for, and its error."""

import difflib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, cast

from tb_onnx_names.checks import runtime
from tb_onnx_names.checks.error_norm import error_norm
from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.mapping.schema import ScopePrecision, is_within, scopes_down_to
from tb_onnx_names.options import Precision
from tb_onnx_names.program.program import Program, walk
from tb_onnx_names.to_onnx.ir.draft import Node, Value, nodes_of
from tb_onnx_names.to_onnx.precision.choices import Plan
from tb_onnx_names.to_onnx.precision.float_model import FLOATS, FloatModel, name_of, opened, reads_of
from tb_onnx_names.to_onnx.precision.measuring import Candidate
from tb_onnx_names.to_onnx.precision.probes import Probe
from tb_onnx_names.to_onnx.precision.scheme import Scheme

_KEPT = "It was named to be kept in float."
_TOO_COSTLY = "It would cost too much of the error budget."


class Verdict(NamedTuple):
    precision: ScopePrecision
    reason: str | None


def check_exist(paths: Iterable[str], program: Program) -> None:
    known = list(dict.fromkeys(path for op in walk(program.ops) for path in scopes_down_to(op.scope)))
    for path in paths:
        if path not in known:
            near = [each for each in known if each.endswith(f"/{path}")][:6] or difflib.get_close_matches(path, known)
            hint = f"The nearest are {listed(near)}." if near else f"Its scopes are {listed(known) or 'none'}."
            raise ExportError(
                f"Cannot keep '{path}' in float, since the model has no such scope. {hint} "
                "`tb-onnx-names map` shows them all."
            )


def scopes_of_nodes(model: FloatModel, program: Program) -> dict[Node, list[str]]:
    """Each node's own scope, and those whose ops it absorbed."""
    scope_of = {op.name: op.scope for op in walk(program.ops)}
    return {
        node: list(dict.fromkeys([node.origin.scope, *(scope_of[op] for op in node.fused)]))
        for node in nodes_of(model.draft.graph)
    }


def nodes_within(paths: Collection[str], scopes: Mapping[Node, list[str]]) -> set[Node]:
    return {node for node in scopes if any(is_within(scope, path) for scope in scopes[node] for path in paths)}


def verdicts(
    scopes: Mapping[Node, list[str]], precision: Precision, scheme: Scheme, plan: Plan, kept: Collection[Node]
) -> dict[str, Verdict]:
    """By scope. A node that there was no choice about, such as a reshape, counts only in a scope without others."""
    boldest = scheme.choices.boldest()
    could_have, has = _precisions(scopes, precision, boldest), _precisions(scopes, precision, plan)
    reasons = dict(scheme.reasons(boldest)) | dict.fromkeys(kept, _KEPT)
    reasons |= {node: _TOO_COSTLY for node in has if has[node] != could_have[node]}
    with_weights = {node for unit in scheme.choices.units if unit.weights for node in unit.nodes}
    by_scope = defaultdict(list)
    for node in has:
        for path in {path for scope in scopes[node] for path in scopes_down_to(scope)}:
            by_scope[path].append(node)
    found = {}
    for path, nodes in by_scope.items():
        chosen = [node for node in nodes if node in reasons or has[node].startswith(precision)]
        if precision == "int8":  # Around a kernel, the rest follows whatever is fastest.
            chosen = [node for node in chosen if "weights" in has[node] or node in with_weights] or chosen
        kinds = {has[node] for node in chosen or nodes}
        reason = next((reasons[node] for node in chosen if node in reasons), None)
        found[path] = Verdict(kinds.pop() if len(kinds) == 1 else "mixed", reason)
    return found


def _precisions(nodes: Iterable[Node], precision: Precision, plan: Plan) -> dict[Node, ScopePrecision]:
    """For each node that computes with floats."""
    lowered = {node for unit in plan.units for node in unit.nodes}
    found: dict[Node, str] = {}
    for node in nodes:
        floats = [value for value in (*node.outputs, *node.inputs) if value is not None and value.elem in FLOATS]
        if node in lowered:
            found[node] = precision
        elif any(value.constant in plan.weights for value in floats):
            found[node] = f"{precision} weights"
        elif floats:
            found[node] = floats[0].elem.numpy().name
    return cast(dict[Node, ScopePrecision], found)


def added_errors(model: FloatModel, scheme: Scheme, candidate: Candidate, feeds: Feeds) -> dict[str, float]:
    """Each scope of the float model starts from the values that the new file gives it, and the results are compared."""
    makers = _leaving_their_scope(model)
    strict, halves = candidate.strictly()
    new_names = {tensor: name_of(candidate.new[tensor]) for tensor in makers}
    with opened(strict, candidate.path, [*halves, *new_names.values()]) as session:
        arrays = runtime.run(session, feeds, list(dict.fromkeys(new_names.values())))
    got = {tensor: arrays[name].astype(tensor.elem.numpy(), copy=False) for tensor, name in new_names.items()}
    for unit in candidate.plan.units:
        got |= {tensor: scheme.rounded_tensor(tensor, got[tensor]) for tensor in unit.makes if tensor in got}

    probe = Probe(model.model)
    computed = probe.cut([name_of(tensor) for tensor in makers])
    with opened(probe.model, model.path, ()) as session:
        want = runtime.run(session, feeds | {name_of(tensor): array for tensor, array in got.items()})
    errors: dict[str, float] = {}
    for tensor, maker in makers.items():
        error = error_norm(got[tensor], want[computed[name_of(tensor)]])
        for path in scopes_down_to(maker.origin.scope):
            errors[path] = max(errors.get(path, 0), error if math.isfinite(error) else 1)
    return errors


def _leaving_their_scope(model: FloatModel) -> dict[Value, Node]:
    """The outputs, and the tensors that a node of another scope reads, each with the node that makes it."""
    leaving = set(model.outputs)
    for node in model.nodes:
        for value in reads_of(node):
            if (maker := value.producer()) and maker.origin.scope != node.origin.scope:
                leaving.add(value)
    leaving = {value for value in leaving if value.elem.numpy().isbuiltin == 1}  # The runtime returns no other types.
    return {value: node for node in model.nodes for value in node.outputs if value in leaving}
