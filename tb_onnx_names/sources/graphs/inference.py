"""Makes the Program that computes inference from a part of a stored graph."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.mapping.scope_rules import below
from tb_onnx_names.options import Options
from tb_onnx_names.program.cut import cut
from tb_onnx_names.program.edit import REFUSAL, constant, identity, inputs_of, op_of, producers, upstream, with_tensor
from tb_onnx_names.program.ports import with_ops
from tb_onnx_names.program.program import Body, Op, Port, Program, walk
from tb_onnx_names.program.prune import prune
from tb_onnx_names.program.refusals import refuse_marked, refuse_unsafe
from tb_onnx_names.program.resources import to_values
from tb_onnx_names.program.shapes import is_vague, with_shapes
from tb_onnx_names.program.switches import folded, masks_in
from tb_onnx_names.sources.graphs import v1_session
from tb_onnx_names.sources.graphs.effects import marked, side_effects
from tb_onnx_names.sources.graphs.endpoints import Endpoints
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.tables import Tables
from tb_onnx_names.sources.graphs.v1_flow import FLOW_TYPES, pivots, structured
from tb_onnx_names.sources.graphs.v1_tensor_arrays import as_lists
from tb_onnx_names.sources.graphs.variables import with_variables

_TRAINING_SWITCH = re.compile(r"(?i)(?!.*(not?|non|pre|cons)_?train).*(train|learning_phase).*|phase(_\d+)?")


class Exporter:
    def __init__(self, graph: StoredGraph, tables: Tables, options: Options, *, is_preview: bool) -> None:
        self._graph, self._tables, self._options, self._is_preview = graph, tables, options, is_preview
        self._endpoints = Endpoints(graph)

    def program(self) -> Program:
        graph, options, endpoints = self._graph, self._options, self._endpoints
        given, outputs = endpoints.chosen(options.inputs, options.outputs, may_guess=self._is_preview)
        given = self._with_shapes(given)
        part = self._with_pivots(cut(endpoints.whole, given, outputs))
        if not self._is_preview:
            endpoints.refuse_pipeline(part, given)
            effects = side_effects(graph, part.ops)
            refuse_unsafe([*part.ops, *(() if options.trust_code else effects)])
            part = replace(part, ops=marked(graph, part.ops, effects))
        program = self._simplified(part, given, is_strict=not self._is_preview)
        if not self._is_preview:
            refuse_marked(program.ops)
            if not program.inputs:
                raise ExportError(f"The graph of '{graph.label}' has no inputs. Name the tensors to feed with --input.")
        if graph.inputs and graph.outputs and not options.inputs and not options.outputs:
            # A signature keeps an input that it does not read.
            read = inputs_of(part.ops)
            kept = [port for port in graph.inputs if port in program.inputs or port.tensor.name not in read]
            program = replace(program, inputs=(*kept, *(port for port in program.inputs if port not in kept)))
        return self._with_input_scopes(with_variables(program, graph, endpoints.top))

    def _with_shapes(self, inputs: list[Port]) -> list[Port]:
        """A tensor in the middle of the graph has the shape that the ops before it give it."""
        whole = self._endpoints.whole
        inner = [port for port in inputs if port not in whole.inputs]
        if not inner:
            return inputs
        found = self._simplified(self._with_pivots(cut(whole, (), inner)), (), is_strict=False).outputs
        shapes = {port.tensor.name: made.tensor.shape for port, made in zip(inner, found, strict=True)}
        return [
            replace(port, tensor=port.tensor._replace(shape=shapes[port.tensor.name]))
            if port in inner and self._graph.made_by[port.tensor.name].type != "PlaceholderWithDefault"
            else port
            for port in inputs
        ]

    def _with_pivots(self, part: Program) -> Program:
        """Adds the ops that tie constants to their 1.x branches and loops, and the inputs that those read."""
        if not self._graph.contexts:
            return part
        whole, waits = self._endpoints.whole, pivots(self._graph.ops, self._graph.controls)
        made_by, inputs = producers(whole.ops), {port.tensor.name for port in part.inputs}
        ops = {op.name: op for op in part.ops}
        added: Sequence[Op] = part.ops
        while added:
            have = inputs.union(producers(ops.values()))
            added = list(upstream(made_by, [name for op in added for name in waits.get(op.name, ())], have))
            ops |= {op.name: op for op in added}
        read = inputs_of(ops.values()) - inputs
        more = [port for port in whole.inputs if port.tensor.name in read]
        in_order = tuple(ops[op.name] for op in whole.ops if op.name in ops)
        return replace(part, inputs=(*part.inputs, *more), ops=in_order)

    def _simplified(self, part: Program, given: Sequence[Port], *, is_strict: bool) -> Program:
        """Leaves no handle, no 1.x control flow, and no switch."""
        contents = self._tables.contents if is_strict else lambda handle: None
        plain = [_at_default(op) for op in to_values(part.ops, self._graph.origin, contents)]
        outputs = tuple(port.tensor.name for port in part.outputs)
        has_flow = any(op.type in FLOW_TYPES or op.type == "TensorArrayV3" for op in plain)
        ops = structured(as_lists(plain), outputs, self._graph.contexts) if has_flow else plain
        own = [port for port in part.inputs if port not in given]
        fixed, body = self._switched_off(own, Body((), tuple(ops), outputs))

        read = inputs_of(body.ops).union(body.outputs)
        inputs = tuple(p for p in part.inputs if p in given or (p.tensor.name in read and p.tensor.name not in fixed))
        final = body.ops
        if is_vague(final):
            final = with_shapes(final, [port.tensor for port in inputs], strict=is_strict and not _objections(body))
        ports = map(with_tensor, part.outputs, body.outputs)
        program = with_ops(replace(part, inputs=inputs, outputs=tuple(ports)), final)
        if not has_flow or not all(map(v1_session.can_run, plain)):
            return program
        feeds = [port.tensor for port in part.inputs if port.tensor.name not in fixed]
        waits = pivots(self._graph.ops, self._graph.controls)
        return replace(program, reference=v1_session.reference([*fixed.values(), *plain], feeds, waits))

    def _switched_off(self, inputs: Sequence[Port], body: Body) -> tuple[Mapping[str, Op], Body]:
        """Fixes the inputs that only switch training on: a flag, or a rate of dropout. Gives their constants."""

        def setting(port: Port, value: float) -> dict[str, Op]:
            return {port.tensor.name: constant(op_of(port.tensor.name), "", value, port.tensor.dtype)}

        def fold(fixed: Mapping[str, Op]) -> Body:
            result = folded(replace(body, ops=(*fixed.values(), *body.ops)))
            return replace(result, ops=prune(result.ops, result.outputs))

        scalars = [port for port in inputs if not port.tensor.shape and port.tensor.name.endswith(":0")]
        flags = [port for port in scalars if port.tensor.dtype.is_bool and _is_training_switch(port.name)]
        fixed = {} if self._graph.inputs else {k: op for port in flags for k, op in setting(port, False).items()}
        best = fold(fixed)
        trials = [setting(port, False) for port in flags]
        trials += [setting(port, value) for port in scalars if port.tensor.dtype.is_floating for value in (0.0, 1.0)]
        for trial in trials:
            if (objections := _objections(best)) and trial.keys().isdisjoint(fixed):
                result = fold(fixed | trial)
                (op,) = trial.values()
                if _objections(result) < objections and (op.outputs[0].dtype.is_bool or op not in result.ops):
                    fixed, best = fixed | trial, result
        return fixed, best

    def _with_input_scopes(self, program: Program) -> Program:
        """A scope that holds only placeholders has no op to show it."""
        computing = {path for op in walk(program.ops) for path in scopes_down_to(op.scope)}
        returned: dict[str, tuple[str, ...]] = {}
        for port in program.inputs:
            op = self._graph.made_by.get(port.tensor.name)
            scope = below(op.scope, self._endpoints.top) if op and op.type.startswith("Placeholder") else ""
            if scope and scope not in computing:
                returned[scope] = (*returned.get(scope, ()), port.tensor.name)
        return replace(program, scope_outputs=returned)


def _at_default(op: Op) -> Op:
    if op.type != "PlaceholderWithDefault":
        return op
    if op.outputs[0].dtype.is_bool and not op.outputs[0].shape and _is_training_switch(op.name):
        return constant(op.name, op.scope, False)
    return identity(op.name, op.scope, op.inputs[0], op.outputs[0])


def _is_training_switch(name: str) -> bool:
    return _TRAINING_SWITCH.fullmatch(name.rpartition("/")[2]) is not None


def _objections(body: Body) -> int:
    return len(masks_in(body.ops)) + sum(REFUSAL in op.attrs for op in walk(body.ops))
