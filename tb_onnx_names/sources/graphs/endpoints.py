"""Chooses where the exported part of a stored graph begins and ends."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tb_onnx_names.errors import ExportError, listed
from tb_onnx_names.program.cut import Places, cut
from tb_onnx_names.program.edit import REFUSAL, downstream, inputs_of, outputs_of, port_for, readers
from tb_onnx_names.program.program import Op, Port, Program, Tensor
from tb_onnx_names.program.scope_names import is_named_by_user, top_scope_of, without_top_scope
from tb_onnx_names.program.scopes import SHAPE_OPS
from tb_onnx_names.sources.graphs.graph import StoredGraph
from tb_onnx_names.sources.graphs.outputs import Outputs
from tb_onnx_names.sources.graphs.training import forward_ops

_PIPELINE = re.compile(r"IteratorGetNext(Sync)?|QueueDequeue\w*|\w*Unstage\w*")


class Endpoints:
    """Scopes and the top scope are settled on the graph's own endpoints, so that a cut does not change them."""

    def __init__(self, graph: StoredGraph) -> None:
        self._graph = graph
        self._piped = set(outputs_of(op for op in graph.ops if _PIPELINE.fullmatch(op.type)))
        inputs = self._every_input()
        self._sources = [port.tensor.name for port in inputs if not _is_switch(port.tensor)]
        outputs = graph.outputs or self._ports(self._inferred.found)
        given = {port.tensor.name for port in inputs}
        ops = [op for op in graph.ops if not (op.outputs and all(tensor.name in given for tensor in op.outputs))]
        own = _needed(Program("", tuple(inputs), tuple(outputs), tuple(ops), {}))
        self.top = top_scope_of(own.ops, self._sources)
        self.whole = Program(self.top or "model", tuple(inputs), own.outputs, without_top_scope(ops, self.top), {})
        """Every op of the graph, with every tensor that can be fed as an input."""

    def chosen(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[list[Port], list[Port], str | None]:
        """The inputs that the user gave, the outputs, given or not, and a refusal if those are only a guess."""
        given = self._places.ports(inputs, "input") if inputs else []
        if outputs:
            return given, self._places.ports(outputs, "output"), None
        if self._graph.outputs:
            return given, list(self._graph.outputs), None
        inferred = self._inferred
        if given and inferred.doubt:
            inferred = Outputs(self._graph, [*self._sources, *(port.tensor.name for port in given)])
        found = self._ports(inferred.found) or self._every_end()
        if not inferred.doubt:
            return given, found, None
        candidates = inferred.candidates or [port.name for port in found]
        refusal = (
            f"The outputs of '{self._graph.label}' cannot be inferred, because {inferred.doubt}. Name them with "
            "--output. If need be, name the inputs with --input too."
        )
        if candidates:
            refusal += f" Candidates for the outputs are {listed(candidates)}."
        return given, found, refusal

    def refuse_pipeline(self, program: Program, given: Sequence[Port]) -> None:
        """What a pipeline does to its data is not in the graph, so the user says what the model is to be fed."""
        named_already = {port.tensor.name for port in (*given, *(self._graph.inputs or ()))}
        piped = self._piped.intersection(port.tensor.name for port in program.inputs) - named_already
        if piped:
            weights = [op.outputs[0].name for op in program.ops if op.type == "Variable"]
            read_by = readers(program.ops)
            plain = downstream(read_by, piped) - downstream(read_by, weights)
            named = [op.name for op in program.ops if op in plain and is_named_by_user(op)]
            raise ExportError(
                f"The graph of '{self._graph.label}' reads its data from an input pipeline, so it has no inputs of its "
                f"own. Name them with --input. Candidates are {listed([*named, *sorted(piped)])}. "
                f"Its outputs would be {listed(port.name for port in program.outputs)}. Choose others with --output."
            )

    @cached_property
    def _inferred(self) -> Outputs:
        return Outputs(self._graph, self._sources)

    @cached_property
    def _places(self) -> Places:
        """A scope's outputs are looked for in the model alone, then with the loss, so that no gradient adds to them."""
        forward = replace(self.whole, ops=tuple(forward_ops(self.whole.ops)), outputs=tuple(self._every_end()))
        own = replace(_needed(self.whole), inputs=self.whole.inputs)
        return Places([own, forward], self.whole, self._graph.contexts)

    def _every_end(self) -> list[Port]:
        ops = [op for op in forward_ops(self._graph.ops) if op.outputs and op.inputs]
        read = inputs_of(ops).union(self._graph.contexts)
        return [port_for(op.outputs[0]) for op in ops if not any(tensor.name in read for tensor in op.outputs)]

    def _every_input(self) -> list[Port]:
        """Those that the graph declares, and then every other tensor that can be fed."""
        declared = {port.tensor.name: port for port in self._graph.inputs or ()}
        others = [port_for(tensor) for tensor in self._fed() if tensor.name not in declared]
        return [*declared.values(), *others]

    def _fed(self) -> list[Tensor]:
        """A placeholder with a default is an input if that is a pipeline's data, or if nothing else could be."""
        ops = self._graph.ops
        placeholders = {op for op in ops if op.type == "Placeholder" and REFUSAL not in op.attrs}
        has_data = self._piped or self._graph.inputs or any(not _is_switch(op.outputs[0]) for op in placeholders)

        read_by = readers(ops) if self._piped else {}
        weights = [op.outputs[0].name for op in self._graph.variables.values()]
        from_pipeline = downstream(read_by, self._piped, SHAPE_OPS) - downstream(read_by, weights)

        def is_fed(op: Op) -> bool:
            if op.type != "PlaceholderWithDefault":
                return op in placeholders or _PIPELINE.fullmatch(op.type) is not None
            if not has_data:
                return bool(op.outputs[0].shape)
            return op in from_pipeline

        return [tensor for op in ops if is_fed(op) for tensor in op.outputs]

    def _ports(self, tensors: Sequence[str]) -> list[Port]:
        return [port_for(self._graph.tensor(name)) for name in tensors]


def _needed(program: Program) -> Program:
    """Only the ops and inputs that its outputs need."""
    return cut(program, (), ())


def _is_switch(tensor: Tensor) -> bool:
    return tensor.dtype.is_bool and not tensor.shape
