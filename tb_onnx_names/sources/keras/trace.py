"""From Python code that calls TensorFlow and Keras to a Program."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.program.edit import folder_of, join, refused
from tb_onnx_names.program.flatten import flatten
from tb_onnx_names.program.program import Op, Port, Program, Tensor
from tb_onnx_names.program.prune import prune
from tb_onnx_names.sources.keras import traced_ports
from tb_onnx_names.sources.keras.arguments import Arguments
from tb_onnx_names.sources.keras.captures import Captures
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.inference import Refusals
from tb_onnx_names.sources.keras.patches import hub_attention, normalization
from tb_onnx_names.sources.keras.patches.composites import Composites
from tb_onnx_names.sources.keras.patches.hooks import Hooks
from tb_onnx_names.sources.keras.patches.recurrent import Recurrent, without_cudnn
from tb_onnx_names.sources.keras.patches.table import raise_if_about_versions
from tb_onnx_names.sources.keras.patches.tracer import Tracer
from tb_onnx_names.sources.keras.structures import Nest, leaves, specs_in, with_leaves, with_specs

_COLOURS = re.compile(r"\x1b\[\d+m")


class CannotTrace(ExportError):
    """The model's code failed on the inputs that it was given."""


@dataclass(frozen=True)
class Traced:
    """A Program, and what ties it to the live objects that it was traced from."""

    program: Program
    variables: Mapping[str, AnyVariable]
    """By the name of each one's `Variable` op."""
    has_tables: bool
    arguments: Arguments
    """Each input of the program is the leaf of its name. The states of recurrent layers follow those."""
    result: Nest
    """What the code returned, with the position among the program's outputs for each tensor."""
    calls: Sequence[tuple[Layer, list[tuple[str, ...]]]] = ()
    """Each call of a layer, with the program's names for each tensor that it returned."""
    stateful: Sequence[Layer] = ()
    """The recurrent layers whose states are further inputs and outputs, in their order."""
    seeds: Sequence[AnyVariable] = ()
    """The states of the seed generators that it draws from. The Program has none of them."""
    touched: Sequence[Layer] = ()
    """For a function, the user's layers that its code reached, also through another method than `call`."""
    autograph: bool = False
    layer: Layer | None = None
    """The model or sub-model whose `method` was traced. None for a function."""
    method: str = "call"


def trace(
    function: Callable[..., object],
    arguments: Arguments,
    name: str,
    output_names: Sequence[str] | None = None,
    needs_vocabulary: bool = True,
    autograph: bool | None = None,
    within: Layer | None = None,
) -> Traced:
    """AutoGraph is slow. By default it is used only on code that fails without it, as a branch on a tensor does.

    `within` is the layer that `function` is a method of.
    """
    try:
        call = _Call(function, arguments, name, autograph=bool(autograph), within=within)
    except CannotTrace:
        if autograph is not None:
            raise
        call = _Call(function, arguments, name, autograph=True, within=within)
    if len(call.tracer.outermost) > 1:  # Several models need a scope each, to tell their layers apart.
        call = _Call(function, arguments, name, autograph=call.autograph, hide_model=False)
    return call.to_program(output_names, needs_vocabulary)


def cause_of(error: BaseException) -> str:
    """The sentence at the heart of one of Keras's errors, which repeat whole configurations and arguments."""
    text = _COLOURS.sub("", str(error)).rpartition("Exception encountered: ")[2]
    text = re.sub(r"(?s)Exception encountered when calling .*?\n\n|in user code:.*\n\n", "", text)
    text = re.split(r"\n+\s*(?:Call a|A)rguments received|Full object config", text)[0]
    return " ".join(text.split())[:400].rstrip(".") or type(error).__name__


class _Call:
    """One traced call."""

    def __init__(
        self,
        function: Callable[..., object],
        arguments: Arguments,
        name: str,
        *,
        autograph: bool,
        hide_model: bool = True,
        within: Layer | None = None,
    ) -> None:
        self.name, self.arguments, self.autograph = name, arguments, autograph
        self.tracer = tracer = Tracer(hide_model=hide_model, autograph=autograph, within=within)
        self.composites = Composites(tracer, without_cudnn)
        self.recurrent = Recurrent(tracer, self.composites)
        self.specs = specs_in(arguments)
        try:
            with Hooks() as hooks:
                for part in tracer, self.composites, self.recurrent:
                    part.watch(hooks)
                hub_attention.watch(hooks, self.composites)
                normalization.read_variables(hooks)
                self.inputs = [tracer.placeholder(str(s.name), s.dtype, _sizes(s.shape)) for s in self.specs]
                result = tracer.run(function, *with_specs(arguments, iter(self.inputs)))
                self.result = with_leaves(result, itertools.count())
                self.outputs = [(key, self._tensor(value)) for key, value in leaves(result)]
        except Exception as error:
            raise_if_about_versions(error)
            where = f"Layer '{tracer.failed_in}' of '{name}'" if tracer.failed_in else f"'{name}'"
            shapes = ", ".join(f"'{spec.name}' {spec.dtype} {spec.shape}" for spec in self.specs)
            raise CannotTrace(
                f"{where} cannot be traced on {shapes}: {cause_of(error)}. Check the inputs, which input_signature "
                f"(--shape) declares. Also check that the code runs inside a tf.function.{self._hint(error)}"
            ) from error
        if not self.outputs:
            raise ExportError(f"'{name}' returns no tensor, so there is nothing to export. Return its results.")

    def _hint(self, error: Exception) -> str:
        """`x.shape` has None for a free size. Code that computes with that fails with a message about None."""
        free = [spec for spec in self.specs if None in (_sizes(spec.shape) or ())]
        if not free or "NoneType" not in cause_of(error):
            return ""
        return f" The code seems to need fixed sizes, so declare a number for each one of '{free[0].name}'."

    def _tensor(self, value: Any) -> tf.Tensor:
        if isinstance(value, tf.SparseTensor | tf.RaggedTensor):
            raise TypeError(f"it returns a {type(value).__name__}, and ONNX has dense outputs only")
        value = tf.convert_to_tensor(value)
        return value if tf.is_symbolic_tensor(value) else tf.identity(value)

    def to_program(self, output_names: Sequence[str] | None, needs_vocabulary: bool) -> Traced:
        tracer, states = self.tracer, list(self.recurrent.states.values())
        self.captures = captures = Captures(tracer.graph, tracer.graph.captures, tracer)
        self.refusals = Refusals(tracer, captures.empty_tables if needs_vocabulary else ())
        flat = flatten(
            tracer.graph,
            [*self.inputs, *(tensor for state in states for tensor in state.first)],
            [*(tensor for _, tensor in self.outputs), *(tensor for state in states for tensor in state.last)],
            captures.named(tracer),
            self._scope_of,
            tables=captures.tables,
            substitute=self._substitute,
        )
        calls = [(path, [flat.names_of(tensor) for tensor in tensors]) for path, tensors in tracer.calls]
        returned = _scope_outputs(calls)
        inputs = [Port(str(s.name), tensor, s.shape) for s, tensor in zip(self.specs, flat.body.inputs, strict=False)]
        results = flat.outputs[: len(self.outputs)]
        wanted = output_names or self._output_names(results, returned)
        outputs = traced_ports.named_outputs(results, wanted, inputs, tracer.layers)
        traced_ports.add_states(states, flat, inputs, outputs)
        ops = prune(tracer.stamps.expand(flat.body.ops), flat.body.outputs)
        variables = {op.name: flat.variables[op.name] for op in ops if op.type == "Variable"}
        inputs = traced_ports.without_labels(inputs, tracer.losses, ops, flat.body.outputs)
        hidden = tracer.layers.get("")
        program = Program(
            name=self.name if hidden is None else hidden.name,
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            ops=ops,
            variables=variables,
            scope_outputs=returned,
            scope_types={path: type(layer).__name__ for path, layer in tracer.layers.items() if path},
        )
        return Traced(
            program,
            variables={name: captures.variables[f"{name}:0"] for name in variables},
            has_tables=bool(captures.tables),
            arguments=self.arguments,
            result=self.result,
            calls=[(tracer.layers[path], tensors) for path, tensors in calls],
            stateful=[state.layer for state in states],
            seeds=tracer.seeds,
            autograph=self.autograph,
        )

    def _scope_of(self, op: tf.Operation, outer: str) -> str:
        frame = self.tracer.frames.get(op)
        return join(outer, folder_of(op.name)) if frame is None else frame.scope

    def _substitute(self, live: tf.Operation, op: Op) -> Op | None:
        self.tracer.stamps.flattened[live] = op
        if reason := self.refusals.reason_for(live):
            return refused(op, reason)
        return self.composites.op_for(live, op) or self.captures.constant_for(live, op)

    def _output_names(self, tensors: Sequence[Tensor], returned: Mapping[str, Sequence[str]]) -> list[str]:
        """An output with no key has the name of the outermost layer that returned it, or of the scope that made it."""
        innermost_first = sorted(returned, key=lambda path: -path.count("/"))
        makers = {name: path for path in innermost_first for name in returned[path]}
        return [
            key or makers.get(tensor.name) or self.tracer.frames[live.op].scope or "output"
            for (key, live), tensor in zip(self.outputs, tensors, strict=True)
        ]


def _scope_outputs(calls: Sequence[tuple[str, list[tuple[str, ...]]]]) -> dict[str, tuple[str, ...]]:
    """The tensors that each layer returned, over all its calls."""
    returned: dict[str, tuple[str, ...]] = {}
    for path, tensors in calls:
        names = dict.fromkeys(itertools.chain(returned.get(path, ()), *tensors))
        if path and names:
            returned[path] = tuple(names)
    return returned


def _sizes(shape: Any) -> list[int | None] | None:
    return None if shape is None else [dim if isinstance(dim, int) else None for dim in shape]
