"""Makes the Program that computes inference from a part of a stored graph."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tb_onnx_names.errors import ExportError
from tb_onnx_names.mapping.schema import scopes_down_to
from tb_onnx_names.mapping.scope_rules import below
from tb_onnx_names.options import Options
from tb_onnx_names.program.cut import cut, needed_inputs
from tb_onnx_names.program.edit import REFUSAL, inputs_of, ordered, producers, upstream, with_ops, with_tensor
from tb_onnx_names.program.program import Body, Op, Port, Program, Tensor, walk
from tb_onnx_names.program.refusals import refuse_marked, refuse_unsafe
from tb_onnx_names.program.resources import to_values
from tb_onnx_names.program.shapes import is_vague, with_shapes
from tb_onnx_names.program.switches import masks_in
from tb_onnx_names.sources.graphs.effects import marked, side_effects
from tb_onnx_names.sources.graphs.endpoints import Endpoints
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.sampling import refuse_training_draws, with_drawn_seeds
from tb_onnx_names.sources.graphs.switched_updates import Update, guarded
from tb_onnx_names.sources.graphs.tables import Tables
from tb_onnx_names.sources.graphs.training_switches import Settings, switched_off
from tb_onnx_names.sources.graphs.v1_flow import FLOW_TYPES, pivots, structured
from tb_onnx_names.sources.graphs.v1_tensor_arrays import as_lists
from tb_onnx_names.sources.graphs.variables import with_variables


@dataclass(frozen=True)
class Part:
    """A Program, and where in the stored graph it was cut out."""

    program: Program
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    """The stored graph's tensors for the program's inputs and outputs, which may have got other names."""
    settings: Settings
    """The placeholders that were fixed so that it computes inference."""
    refusal: str | None
    """In a preview, why an export would be refused."""


class Exporter:
    def __init__(self, graph: StoredGraph, tables: Tables, options: Options, *, is_preview: bool) -> None:
        self._graph, self._tables, self._options, self._is_preview = graph, tables, options, is_preview
        self._endpoints = Endpoints(graph)
        self._refusal: str | None = None

    def part(self) -> Part:
        graph, options, endpoints = self._graph, self._options, self._endpoints
        given, outputs, doubt = endpoints.chosen(options.inputs, options.outputs)
        with self._checking():
            if doubt:
                raise ExportError(doubt)
        given = self._with_shapes(needed_inputs(endpoints.whole, given, outputs))
        part = self._with_pivots(cut(endpoints.whole, given, outputs))
        effects = side_effects(graph, part.ops)
        with self._checking():
            endpoints.refuse_pipeline(part, given)
            refuse_unsafe(part.ops if options.trust_code else [*part.ops, *effects])
        ops, updates = marked(graph, part.ops, effects)
        part = replace(part, ops=with_drawn_seeds(graph, ops))
        # `cut` puts the given inputs first, and may rename their tensors.
        stored = {new.tensor.name: old.tensor for old, new in zip(given, part.inputs, strict=False)}

        program, settings = self._simplified(part, given, updates, is_strict=not self._is_preview)
        with self._checking():
            refuse_training_draws(graph, program.ops)
            refuse_marked(program.ops)
            if not program.inputs and not options.outputs and not graph.outputs:
                raise ExportError(
                    f"The graph of '{graph.label}' has no inputs. Name the tensors to feed with --input. "
                    "If it needs none, name its results with --output."
                )
        if graph.inputs and graph.outputs and not options.inputs and not options.outputs:
            program = _with_declared_inputs(program, graph.inputs, inputs_of(part.ops))
        program = self._with_input_scopes(with_variables(program, graph, endpoints.top))
        inputs = tuple(stored.get(port.tensor.name, port.tensor) for port in program.inputs)
        return Part(program, inputs, tuple(port.tensor for port in outputs), settings, self._refusal)

    @contextmanager
    def _checking(self) -> Iterator[None]:
        """A preview shows what an export would refuse, and keeps the first reason."""
        try:
            yield
        except ExportError as error:
            if not self._is_preview:
                raise
            self._refusal = self._refusal or str(error)

    def _with_shapes(self, inputs: list[Port]) -> list[Port]:
        """A tensor in the middle of the graph has the shape that the ops before it give it."""
        whole = self._endpoints.whole
        inner = [port for port in inputs if port not in whole.inputs]
        if not inner:
            return inputs
        found = self._simplified(self._with_pivots(cut(whole, (), inner)), (), is_strict=False)[0].outputs
        shapes = {port.tensor.name: made.tensor.shape for port, made in zip(inner, found, strict=True)}
        shaped = []
        for port in inputs:
            # A placeholder may be fed another shape than its default has.
            if port in inner and self._graph.made_by[port.tensor.name].type != "PlaceholderWithDefault":
                port = replace(port, tensor=port.tensor._replace(shape=shapes[port.tensor.name]))
            shaped.append(port)
        return shaped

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

    def _simplified(
        self, part: Program, given: Sequence[Port], updates: Sequence[Update] = (), *, is_strict: bool
    ) -> tuple[Program, Settings]:
        """Leaves no handle, no 1.x control flow, and no switch."""
        contents = self._tables.contents if is_strict else lambda handle: None
        ops: Sequence[Op] = to_values(part.ops, self._graph.origin, contents)
        outputs = tuple(port.tensor.name for port in part.outputs)
        if any(op.type in FLOW_TYPES or op.type == "TensorArrayV3" for op in ops):
            ops = structured(as_lists(ops), outputs, self._graph.contexts)
        if updates:
            part = self._with_guards(replace(part, ops=tuple(ops)), updates)
            ops = part.ops
        own = [port.tensor for port in part.inputs if port not in given]
        settings, body = switched_off(Body(tuple(port.tensor for port in part.inputs), tuple(ops), outputs), own)

        read = inputs_of(body.ops).union(body.outputs).difference(tensor.name for tensor in settings)
        inputs = tuple(port for port in part.inputs if port in given or port.tensor.name in read)
        final = body.ops
        if is_vague(final):
            # What will be refused for a better reason need not be refused for its shapes.
            is_doomed = masks_in(final) or any(REFUSAL in op.attrs for op in walk(final))
            final = with_shapes(final, [port.tensor for port in inputs], strict=is_strict and not is_doomed)
        ports = map(with_tensor, part.outputs, body.outputs)
        return with_ops(replace(part, inputs=inputs, outputs=tuple(ports)), final), settings

    def _with_guards(self, part: Program, updates: Sequence[Update]) -> Program:
        """A switch may serve nothing but an update, and then it is not yet in the part."""
        whole, have = self._endpoints.whole, {port.tensor.name for port in part.inputs}
        conditions = [condition.tensor for update in updates for condition in update.conditions]
        switching = ordered(producers(whole.ops), conditions, have)
        read = inputs_of(switching).union(conditions) - have
        more = [port for port in whole.inputs if port.tensor.name in read]
        return replace(part, inputs=(*part.inputs, *more), ops=tuple(guarded(part.ops, updates, switching)))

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


def _with_declared_inputs(program: Program, declared: Sequence[Port], read: Container[str]) -> Program:
    """A signature keeps an input that it never `read`. It loses one that was read, and then fixed as a switch."""
    kept = [port for port in declared if port in program.inputs or port.tensor.name not in read]
    others = [port for port in program.inputs if port not in kept]
    return replace(program, inputs=(*kept, *others))
