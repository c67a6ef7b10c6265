"""The definition of a composite: the layer's own trace. Layers that compute alike are traced once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tb_onnx_names.program.flatten import flatten
from tb_onnx_names.program.program import Body, Op, Tensor, Variable
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks
from tb_onnx_names.sources.keras.patches.tracer import Tracer

_NAMES = ("name", "_name", "_path", "_parent_path")


class Composite(NamedTuple):
    type: str
    attrs: Mapping[str, Any]
    compute: Callable[..., Sequence[tf.Tensor]]
    """Runs the layer's own code on the op's inputs, short of its variables."""
    inputs: Sequence[tf.Tensor]
    variables: Sequence[AnyVariable] = ()
    layer: Layer | None = None
    """With it, the definition is shared among layers of its class that have the same settings."""


class Definitions:
    """Those of one trace."""

    def __init__(self, plain: Callable[[Hooks], None]) -> None:
        """`plain` adds the hooks that a definition is traced with."""
        self._plain = plain
        self._firsts: dict[tuple[object, ...], tuple[Op, Body]] = {}

    def of(self, composite: Composite, op: Op) -> Body:
        if composite.layer is None:
            return self._traced(composite, op)
        key = _likeness(composite, composite.layer)
        if key in self._firsts:
            return _copied(*self._firsts[key], op)
        body = self._traced(composite, op)
        if not any(inner.bodies for inner in body.ops):
            self._firsts[key] = op, body
        return body

    def _traced(self, composite: Composite, op: Op) -> Body:
        tracer = Tracer()
        with Hooks() as hooks:
            tracer.watch(hooks)
            self._plain(hooks)
            inputs = [tracer.placeholder("input", spec.dtype, spec.shape) for spec in composite.inputs]
            held = [
                tracer.get_current_value(v)
                if isinstance(v, keras.Variable)
                else tracer.graph.capture(generations.unwrapped(v).handle)
                for v in composite.variables
            ]
            outputs = tracer.run(composite.compute, inputs, {})
        variables = {tensor.name: Variable(tensor.name, op.scope) for tensor in held}
        flat = flatten(tracer.graph, inputs, outputs, variables, lambda *_: op.scope, prefix=op.name)
        read = {variable.name: flat.tensors[f"{name}:0"] for name, variable in flat.variables.items()}
        arguments = [read.get(t.name) or Tensor(f"{op.name}/unused_{t.name}", t.dtype, None) for t in held]
        ops = tuple(inner for inner in flat.body.ops if inner.type != "Variable")
        return Body((*flat.body.inputs, *arguments), ops, flat.body.outputs)


def _likeness(composite: Composite, layer: Layer) -> tuple[object, ...]:
    """All that a definition depends on. A layer's settings are its attributes that hold plain values."""
    settings = []
    for name, value in vars(layer).items():
        values = tuple(value) if isinstance(value, list | tuple) else (value,)
        if name not in _NAMES and all(isinstance(each, str | int | float | None) for each in values):
            settings.append((name, values))
    arguments = [(str(each.dtype), tuple(each.shape)) for each in (*composite.inputs, *composite.variables)]
    return type(layer), layer.dtype_policy.name, *settings, *arguments, *composite.attrs.items()


def _copied(first: Op, body: Body, op: Op) -> Body:
    """The definition of `first`, for another op. Every name in a definition begins with that of its op."""

    def renamed(name: str) -> str:
        return op.name + name.removeprefix(first.name)

    def tensors(old: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(tensor._replace(name=renamed(tensor.name)) for tensor in old)

    ops = []
    for inner in body.ops:
        inputs = tuple(map(renamed, inner.inputs))
        ops.append(
            replace(inner, name=renamed(inner.name), scope=op.scope, inputs=inputs, outputs=tensors(inner.outputs))
        )
    return Body(tensors(body.inputs), tuple(ops), tuple(map(renamed, body.outputs)))
