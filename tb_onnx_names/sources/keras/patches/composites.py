"""Traces a normalization layer, or the core of an attention layer, as one op, which ONNX has a node for.

| op | inputs | attributes |
|---|---|---|
| `KerasLayerNormalization` | x, [gamma], [beta] | `axis` (the first one), `epsilon`, `scale`, `center` |
| `KerasRMSNormalization` | x, scale | `axis`, `epsilon` |
| `KerasGroupNormalization` | x, [gamma], [beta] | `axis`, `groups`, `epsilon`, `scale`, `center` |
| `KerasAttention` | query, key, value (batch, length, heads, size), [mask] | `scale`, `causal`, `zero_masked` |
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

from tb_onnx_names.program.edit import attributes
from tb_onnx_names.program.flatten import flatten
from tb_onnx_names.program.program import Body, Op, Tensor, Variable
from tb_onnx_names.sources.keras import generations
from tb_onnx_names.sources.keras.generations import AnyVariable, Layer
from tb_onnx_names.sources.keras.patches.hooks import Hooks, Original, overridden
from tb_onnx_names.sources.keras.patches.tracer import Tracer
from tb_onnx_names.sources.keras.patches.twins import marker


class Composite(NamedTuple):
    type: str
    attrs: Mapping[str, Any]
    compute: Callable[..., Sequence[tf.Tensor]]
    """Runs the layer's own code on the op's inputs, short of its variables."""
    inputs: Sequence[tf.Tensor]
    variables: Sequence[AnyVariable] = ()


class Composites:
    """The composites of one trace. In its graph, each is a marker with the right inputs and outputs."""

    def __init__(self, tracer: Tracer, plain: Callable[[Hooks], None]) -> None:
        """`plain` adds the hooks that a definition is traced with."""
        self._tracer = tracer
        self._plain = plain
        self._marked: dict[tf.Operation, Composite] = {}

    def watch(self, hooks: Hooks) -> None:
        hooks.add("*.layers.LayerNormalization.call", self._layer_normalization)
        hooks.add("keras.layers.RMSNormalization.call", self._rms_normalization)
        hooks.add("keras.layers.GroupNormalization.call", self._group_normalization)
        hooks.add("*.layers.MultiHeadAttention._compute_attention", self._attention)
        hooks.add("keras.layers.GroupQueryAttention._compute_attention", self._attention)

    def add(self, composite: Composite, dtype: Any, shapes: Sequence[Any]) -> list[tf.Tensor]:
        values = [
            self._tracer.get_current_value(v) if isinstance(v, keras.Variable) else generations.unwrapped(v).value()
            for v in composite.variables
        ]
        graph = tf.compat.v1.get_default_graph()
        outputs = marker(graph, composite.type, [*composite.inputs, *values], [dtype] * len(shapes))
        for output, shape in zip(outputs, shapes, strict=True):
            output.set_shape(shape)
        self._marked[outputs[0].op] = composite
        return outputs

    def op_for(self, live: tf.Operation, op: Op) -> Op | None:
        if (composite := self._marked.get(live)) is None:
            return None
        attrs = {
            key: AttrValue(f=value) if isinstance(value, float) else attributes(value=value)["value"]
            for key, value in composite.attrs.items()
        }
        # The definition must not hold on to the traced graph.
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in composite.inputs]
        detached, plain = composite._replace(inputs=specs), self._plain
        return replace(op, type=composite.type, attrs=attrs, definition=cache(lambda: _define(detached, op, plain)))

    def _layer_normalization(self, call: Original, layer: Layer, inputs: tf.Tensor) -> Any:
        def compute(x: tf.Tensor) -> list[tf.Tensor]:
            # Keras 2 would use a batch norm in training mode for this.
            with overridden(layer, _fused=False):
                return [call(layer, x)]

        axis = _first_axis(layer, inputs)
        if axis is None or getattr(layer, "rms_scaling", False):
            return compute(inputs)[0]
        scale, center = layer.gamma is not None, layer.beta is not None
        attrs = {"axis": axis, "epsilon": float(layer.epsilon), "scale": scale, "center": center}
        variables = [each for each in (layer.gamma, layer.beta) if each is not None]
        composite = Composite("KerasLayerNormalization", attrs, compute, [inputs], variables)
        return self.add(composite, inputs.dtype, [inputs.shape])[0]

    def _rms_normalization(self, call: Original, layer: Layer, x: tf.Tensor) -> Any:
        if (axis := _first_axis(layer, x)) is None:
            return call(layer, x)
        attrs = {"axis": axis, "epsilon": float(layer.epsilon)}
        composite = Composite("KerasRMSNormalization", attrs, lambda x: [call(layer, x)], [x], [layer.scale])
        return self.add(composite, x.dtype, [x.shape])[0]

    def _group_normalization(self, call: Original, layer: Layer, x: tf.Tensor) -> Any:
        rank = (x.shape.rank or 0) if isinstance(x, tf.Tensor) else 0
        if rank < 3 or layer.axis not in (-1, 1, rank - 1) or x.dtype != layer.compute_dtype:
            return call(layer, x)
        # Before Keras 3.15 its weights take the type of mixed precision, which they would not in the definition.
        if any(weight.dtype != layer.variable_dtype for weight in layer.weights):
            return call(layer, x)
        attrs = {"axis": layer.axis % rank, "groups": layer.groups, "epsilon": float(layer.epsilon)}
        attrs |= {"scale": bool(layer.scale), "center": bool(layer.center)}
        variables = [each for each in (layer.gamma, layer.beta) if each is not None]
        composite = Composite("KerasGroupNormalization", attrs, lambda x: [call(layer, x)], [x], variables)
        return self.add(composite, x.dtype, [x.shape])[0]

    def _attention(self, attend: Original, layer: Layer, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(attend).bind(layer, *args, **kwargs).arguments
        query, key, value, mask = given["query"], given["key"], given["value"], given.get("attention_mask")
        frame = self._tracer.frame
        if (
            given.get("training")
            or given.get("return_attention_scores")
            or frame.arguments.get("return_attention_scores")
            or not generations.is_builtin(type(layer))
            or any(tensor.shape.rank != 4 or None in tensor.shape[2:] for tensor in (query, key, value))
            or tuple(getattr(layer, "_attention_axes", (1,))) != (1,)
            or (mask is not None and (mask.dtype != tf.bool or mask.shape.rank not in (2, 3, 4)))
        ):
            return attend(layer, *args, **kwargs)
        causal = {"use_causal_mask": True} if given.get("use_causal_mask") else {}

        def compute(query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, mask: Any = None) -> list[tf.Tensor]:
            return [attend(layer, query, key, value, mask, False, **causal)[0]]

        # Where a query sees no key, Keras averages all values, except in Keras 3 for a layer that has dropout.
        zero_masked = generations.generation_of(layer) == 3 and layer.dropout > 0
        attrs = {"scale": key.shape[3] ** -0.5, "causal": bool(causal), "zero_masked": bool(zero_masked)}
        inputs = [query, key, value] + ([] if mask is None else [mask])
        shape = [*query.shape[:3], value.shape[3]]
        return self.add(Composite("KerasAttention", attrs, compute, inputs), value.dtype, [shape])[0], None


def _first_axis(layer: Layer, x: tf.Tensor) -> int | None:
    """None unless the layer normalizes the last axes of a tensor of its own type."""
    if not isinstance(x, tf.Tensor) or not x.shape.rank or x.dtype != layer.compute_dtype:
        return None
    axes = [axis % x.shape.rank for axis in tf.nest.flatten(layer.axis)]
    return -len(axes) if axes == list(range(x.shape.rank - len(axes), x.shape.rank)) else None


def _define(composite: Composite, op: Op, plain: Callable[[Hooks], None]) -> Body:
    tracer = Tracer()
    with Hooks() as hooks:
        tracer.watch(hooks)
        plain(hooks)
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
